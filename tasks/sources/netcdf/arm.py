"""`format = "arm"`: DOE ARM's Bowen-ratio (EBBR), eddy-covariance (ECOR), radiometer and weather files."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from ....warehouse.errors import InputError
from ....warehouse.variables import names_of
from ..base import Context, Delivery, File
from .file import NETCDF_PATTERNS, NetCDF, open_netcdf
from .formulas import Column, Formulas, flags_where, provider_flags
from .places import Places
from .reading import Reading
from .series import deliver_reading, plan_for, station_details
from .time import read_times
from .timing import Timing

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


_GAUGES = names_of("arm_met")["precipitation"]
"""The tipping bucket twice, the optical gauge and the present-weather detector."""
_DQMS_PASSED = (1, 2, 3)
_INSTRUMENTS = {
    "ebbr": Instrument(names_of("arm_ebbr"), "end", 1800),
    "ecor": Instrument(names_of("arm_ecor"), "start", 1800),
    "sirs": Instrument(names_of("arm_sky") | names_of("arm_ground"), "end", 60),
    "skyrad|brs": Instrument(names_of("arm_sky"), "end", 60),
    "gndrad": Instrument(names_of("arm_ground"), "end", 60),
    "met$": Instrument(names_of("arm_met"), "end", 60),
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
        timing = Timing(*times.intervals(stamp, step))
        plan = plan_for(nc, instrument.formulas, context, partial(_if_working, nc))
        flags = partial(_flags, "ebbr" in stream.platform)
        reading = Reading(file, nc, context, times, plan, lambda *_: timing, flags=flags, keep_invalid=True)
        delivery = deliver_reading(reading, places)
    if "precipitation" in (keys.variables or instrument.formulas) and "precipitation" in instrument.formulas:
        gauge = plan["precipitation"][0][1] if "precipitation" in plan else None
        if gauge is None or gauge in _GAUGES[2:]:
            instead = f"precipitation is from {gauge}" if gauge else "there is no precipitation"
            delivery = replace(
                delivery, notes=[*delivery.notes, f"no tipping bucket has values, so {instead}"]
            )
    # A facility may have both kinds of flux station.
    is_flux = pl.col("variable").is_in(["latent_heat", "sensible_heat"])
    rows = delivery.series
    return replace(
        delivery,
        series=None
        if rows is None
        else rows.with_columns(sensor=pl.when(is_flux).then(pl.lit(stream.platform))),
    )


def _if_working(nc: NetCDF, name: str) -> str | None:
    """The file's spelling of a name. A gauge that gave nothing makes way for the next."""
    found = nc.first_of(name)
    return None if found and name in _GAUGES and np.isnan(nc.values(found)).all() else found


def _flags(is_bowen_method: bool, reading: Reading, column: Column, variable: str) -> pl.Series:
    values = column.values[0]
    quality = reading.nc.first_of(f"qc_{column.name}")
    codes = reading.values(quality)[0] if quality else np.zeros(values.shape)
    if (
        reading.nc.text("qc_method") == "DQMS"
    ):  # numbered outcomes, where other files have a bit for each test
        codes = np.where(np.isin(codes, _DQMS_PASSED), 0, codes)
    elif variable.startswith("shortwave"):
        codes = np.where((codes == _BELOW_MINIMUM) & (values > _NIGHT_OFFSET), 0, codes)
    flags = provider_flags(codes)
    ratio = reading.nc.first_of("bowen_ratio", "bowen")
    if is_bowen_method and ratio and variable in ("latent_heat", "sensible_heat"):
        # The method divides by 1 + β.
        is_singular = np.abs(reading.values(ratio)[0] + 1) < 0.3
        flags = flags.fill_null(flags_where(is_singular, "provider: Bowen ratio near -1"))
    return flags
