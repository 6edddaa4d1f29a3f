"""`format = "arm"`: DOE ARM's Bowen-ratio (EBBR), eddy-covariance (ECOR), radiometer and weather files."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ....warehouse.errors import InputError
from ..base import Context, Delivery, File
from ..units import convert
from .file import open_netcdf
from .formulas import Column, Formulas, evaluate, flags_where, provider_flags
from .places import Places
from .series import NETCDF_PATTERNS, Reading, deliver, plan_for, station_details
from .time import read_times

PATTERNS = NETCDF_PATTERNS

_DATASTREAM = re.compile(r"([a-z]{3})([a-z0-9]+?)([A-Z]\d+)\.[a-z0-9]{2}")
_BELOW_MINIMUM = 2
_NIGHT_OFFSET = -20
"""W/m2. Pyranometers read a little below zero in the dark, which ARM marks as below the minimum."""


@dataclass(frozen=True)
class Instrument:
    formulas: Formulas
    stamp: str
    step: int


_SKY: dict[str, tuple[str, ...]] = {
    "shortwave_down": ("down_short_hemisp",),
    "longwave_down": ("down_long_hemisp_shaded", "down_long_hemisp1", "down_long_hemisp_shaded1"),
}
_GROUND = {"shortwave_up": ("up_short_hemisp",), "longwave_up": ("up_long_hemisp",)}
_INSTRUMENTS = {
    # Its fluxes are positive towards the surface, whatever their standard names say.
    "ebbr": Instrument(
        {
            "latent_heat": ("-latent_heat_flux", "-e"),
            "sensible_heat": ("-sensible_heat_flux", "-h"),
            "ground_heat": ("-surface_soil_heat_flux_avg", "-ave_shf"),
            "net_radiation": ("net_radiation", "q"),
        },
        "end",
        1800,
    ),
    "ecor": Instrument(
        {
            "latent_heat": ("corrected_latent_heat_flux", "corrected_lv_e", "latent_flux", "lv_e"),
            "sensible_heat": ("corrected_sensible_heat_flux", "corrected_h", "sensible_heat_flux", "h"),
        },
        "start",
        1800,
    ),
    "sirs": Instrument(_SKY | _GROUND, "end", 60),
    "skyrad|brs": Instrument(_SKY, "end", 60),
    "gndrad": Instrument(_GROUND, "end", 60),
    "met$": Instrument(
        {
            "air_temperature": ("temp_mean",),
            "pressure": ("atmos_pressure",),
            "wind_speed": ("wspd_arith_mean",),
            "precipitation": ("tbrg_precip_total_corr", "tbrg_precip_total"),
        },
        "end",
        60,
    ),
}


@dataclass(frozen=True)
class Datastream:
    observatory: str
    platform: str
    facility: str
    instrument: Instrument

    @classmethod
    def named(cls, *texts: object) -> "Datastream":
        """From the first of `texts` that begins like sgp30ebbrE13.b1."""
        match = next(filter(None, (_DATASTREAM.match(str(text)) for text in texts)), None)
        if match is None:
            raise InputError("it does not name an ARM datastream, such as sgp30ebbrE13.b1")
        for name, instrument in _INSTRUMENTS.items():
            if re.search(name, match[2]):
                return cls(match[1], match[2], match[3], instrument)
        raise InputError(f"the instrument {match[2]!r} is not EBBR, ECOR, a radiometer or surface weather")

    @property
    def has_fluxes(self) -> bool:
        return "latent_heat" in self.instrument.formulas

    def site(self, context: Context) -> str:
        return context.site_named(self.observatory + self.facility, self.facility)


def read(file: File, context: Context) -> Delivery:
    keys = context.keys
    with open_netcdf(file.path or file.read()) as nc:
        stream = Datastream.named(
            nc.attributes.get("datastream"), nc.attributes.get("zeb_platform"), file.name
        )
        instrument = stream.instrument
        details = station_details(nc, latitude=("lat",), longitude=("lon",), elevation_m=("alt",))
        if place := nc.attributes.get("location_description"):
            details["name"] = [str(place)]
        places = Places([stream.site(context)], details=details)
        times = read_times(nc)
        stamp = keys.stamp or (instrument.stamp if times.bounds is None else None)
        step = keys.step_seconds or (times.step if len(times.stamps) > 2 else None) or instrument.step
        intervals = times.intervals(stamp, step)
        reading = Reading(nc, context, places, times, keep_invalid=True)
        plan = plan_for(nc, instrument.formulas, context)
        has_vapour = "pressure" in plan and "vapor_pressure_mean" in nc.names
        vapour = {"specific_humidity": [(1, "vapor_pressure_mean")]} if has_vapour else {}
        columns = reading.columns(plan | vapour, lambda *_: intervals)
        for variable, terms in (plan | vapour).items():
            for _, name in terms:
                columns[name] = replace(columns[name], flags=_flags(reading, columns[name], variable))
        results = evaluate(plan, columns, keys)
        if has_vapour:
            pressure = next(column for column in results if column.name == "pressure")
            results.append(_specific_humidity(columns["vapor_pressure_mean"], pressure))
    delivery = deliver([(places.sites, results)], places, context)
    # A facility may have both kinds of flux station.
    is_flux = pl.col("variable").is_in(["latent_heat", "sensible_heat"])
    rows = delivery.series
    return replace(
        delivery,
        series=None
        if rows is None
        else rows.with_columns(sensor=pl.when(is_flux).then(pl.lit(stream.platform))),
    )


def _flags(reading: Reading, column: Column, variable: str) -> pl.Series:
    values = column.values[0]
    quality = reading.nc.first_of(f"qc_{column.name}")
    codes = reading.values(quality)[0] if quality else np.zeros(values.shape)
    if variable.startswith("shortwave"):
        codes = np.where((codes == _BELOW_MINIMUM) & (values > _NIGHT_OFFSET), 0, codes)
    flags = provider_flags(codes)
    if variable in ("latent_heat", "sensible_heat") and (name := reading.nc.first_of("bowen_ratio", "bowen")):
        # The method divides by 1 + β.
        is_singular = np.abs(reading.values(name)[0] + 1) < 0.3
        flags = flags.fill_null(flags_where(is_singular, "provider: Bowen ratio near -1"))
    return flags


def _specific_humidity(vapour: Column, pressure: Column) -> Column:
    partial = convert(vapour.values, vapour.unit, "pressure")
    values = 0.622 * partial / (pressure.values - 0.378 * partial)
    flags = (
        vapour.flags
        if pressure.flags is None or vapour.flags is None
        else vapour.flags.fill_null(pressure.flags)
    )
    return replace(vapour, name="specific_humidity", values=values, flags=flags)
