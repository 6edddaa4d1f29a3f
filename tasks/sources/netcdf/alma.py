"""`format = "alma"`: one tower's PALS or PLUMBER2 files, and model output in their layout."""

import math
import re
from dataclasses import replace
from functools import partial

import polars as pl

from ....warehouse.errors import InputError
from ....warehouse.variables import names_of
from ..base import Context, Delivery, File
from ..clock import DAY
from .cf import times_and_convention
from .convention import Convention
from .file import NETCDF_PATTERNS, NetCDF, open_netcdf
from .formulas import PROFILES, Column, flags_where
from .mappings import recognise
from .places import Places, locate
from .reading import Reading
from .series import deliver_reading, for_role, plan_for, station_details
from .timing import timing_of

PATTERNS = NETCDF_PATTERNS

_FLUXNET_SITE = re.compile(r"(?<![A-Za-z])[A-Z]{2}-[A-Za-z0-9]{3}(?![A-Za-z0-9])")


def read(file: File, context: Context) -> Delivery:
    keys = context.keys
    with open_netcdf(file.path or file.read()) as nc:
        model = keys.mapping or recognise(nc)
        times, convention = times_and_convention(nc, context, model if model in ("cable", "colm") else None)
        is_pals = "PALS_dataset_name" in nc.attributes
        if not convention.formulas:
            # PALS stamps the end of each interval, so its years begin at 00:30. PLUMBER2 stamps the start.
            is_end = is_pals or times.stamps[0] % DAY == (keys.step_seconds or times.step)
            # ALMA files do not say how deep their soil layers are.
            left_out = () if keys.layer_bottoms_cm else PROFILES
            formulas = {name: its for name, its in names_of("alma").items() if name not in left_out}
            convention = Convention(formulas, {"*": "end" if is_end else "start"})
        ready = for_role(convention.formulas, context) if context.role == "models" else convention.formulas
        plan = plan_for(nc, ready, context)
        timing = partial(timing_of, nc, times, convention, context)
        reading = Reading(file, nc, context, times, plan, timing, convention, partial(_gap_flags, is_pals))
        delivery = deliver_reading(reading, _tower(nc, file, context), "local-standard")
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


def _gap_flags(is_pals: bool, reading: Reading, column: Column, _variable: str) -> pl.Series | None:
    """PALS marks a measured value with 1, and PLUMBER2 with 0."""
    name = column.name
    quality = reading.nc.first_of(f"{name}_qc", f"{name.removesuffix('_cor')}_qc")
    if quality is None:
        return None
    codes = reading.values(quality)[0]
    return flags_where(codes == 0 if is_pals else codes > 0, "gap-filled")
