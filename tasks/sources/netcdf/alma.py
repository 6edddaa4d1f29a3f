"""`format = "alma"`: one tower's PALS or PLUMBER2 files, and model output in their layout."""

import math
import re
from dataclasses import replace

import polars as pl

from ....warehouse.errors import InputError
from ..base import Context, Delivery, File
from ..clock import DAY
from .file import NetCDF, open_netcdf
from .formulas import Column, flags_where
from .places import Places, locate
from .series import NETCDF_PATTERNS, Reading, for_role, plan_for, station_details
from .time import read_times

PATTERNS = NETCDF_PATTERNS

_FORMULAS = {
    "latent_heat": ("Qle", "Qle_cor", "f_lfevpa", "Evap"),
    "sensible_heat": ("Qh", "Qh_cor", "f_fsena"),
    "ground_heat": ("Qg",),
    "net_radiation": ("Rnet", "SWnet + LWnet"),
    "shortwave_up": ("SWup",),
    "longwave_up": ("LWup",),
    "surface_temperature": ("RadT", "AvgSurfT"),
    "shortwave_down": ("SWdown",),
    "longwave_down": ("LWdown",),
    "air_temperature": ("Tair",),
    "specific_humidity": ("Qair",),
    "wind_speed": ("Wind", "Wind_E, Wind_N"),
    "pressure": ("PSurf",),
    "precipitation": ("Precip", "Rainf + Snowf", "Rainf"),
}
_FLUXNET_SITE = re.compile(r"(?<![A-Za-z])[A-Z]{2}-[A-Za-z0-9]{3}(?![A-Za-z0-9])")


def read(file: File, context: Context) -> Delivery:
    keys = context.keys
    with open_netcdf(file.path or file.read()) as nc:
        # ALMA files do not say how deep their soil layers are.
        formulas = _FORMULAS | ({"soil_moisture": ("SoilMoist",)} if keys.layer_bottoms_cm else {})
        plan = plan_for(nc, for_role(formulas, context) if context.role == "models" else formulas, context)
        times = read_times(nc, keys.columns.get("time"))
        reading = Reading(nc, context, _tower(nc, file, context), times)
        step = keys.step_seconds or times.step
        # PALS stamps the end of each interval, so its years begin at 00:30. PLUMBER2 stamps the start.
        is_pals = "PALS_dataset_name" in nc.attributes
        usual = "end" if is_pals or times.stamps[0] % DAY == step else "start"
        intervals = times.intervals(keys.stamp or (usual if times.bounds is None else None), step)

        def flagged(tile: Reading) -> dict[str, Column]:
            columns = tile.columns(plan, lambda *_: intervals)
            return {name: replace(c, flags=_gap_flags(tile, name, is_pals)) for name, c in columns.items()}

        delivery = reading.deliver(plan, flagged, clock="local-standard")
        if "soil_moisture" not in plan and nc.first_of("SoilMoist") and not keys.variables:
            note = "SoilMoist is left out until `layer_bottoms_cm` gives its layers"
            return replace(delivery, notes=[*delivery.notes, note])
        return delivery


def _tower(nc: NetCDF, file: File, context: Context) -> Places:
    latitude = nc.first_of("latitude", "lat")
    if latitude and math.prod(nc.field(latitude).shape) > 1:
        raise InputError('it holds more than one place; read it with format = "netcdf"')
    pals = str(nc.attributes.get("PALS_dataset_name", ""))
    own = [str(nc.attributes.get("site_code", "")), pals.removesuffix("Fluxnet"), pals]
    names = [name for name in (*own, *_FLUXNET_SITE.findall(file.name)) if name]
    if not names and not context.keys.site:
        return locate(nc, context)
    details = station_details(
        nc,
        latitude=("latitude", "lat"),
        longitude=("longitude", "lon"),
        elevation_m=("elevation",),
        measurement_height_m=("reference_height",),
        canopy_height_m=("canopy_height",),
    )
    if name := nc.attributes.get("site_name"):
        details["name"] = [str(name)]
    if cover := nc.first_of("IGBP_veg_short"):
        details["land_cover"] = ["".join(nc.labels(cover))]
    return Places([context.site_named(*names)], details=details if context.role != "models" else {})


def _gap_flags(reading: Reading, name: str, is_pals: bool) -> pl.Series | None:
    """PALS marks a measured value with 1, and PLUMBER2 with 0."""
    quality = reading.nc.first_of(f"{name}_qc", f"{name.removesuffix('_cor')}_qc")
    if quality is None:
        return None
    codes = reading.values(quality)[0]
    return flags_where(codes == 0 if is_pals else codes > 0, "gap-filled")
