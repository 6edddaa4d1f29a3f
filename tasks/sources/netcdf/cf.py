"""`format = "netcdf"`: any CF grid or station file, described by the project file or by a ready mapping."""

from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

import numpy as np

from ....warehouse.errors import InputError
from ....warehouse.variables import VARIABLES
from ..base import Context, Delivery, File
from ..clock import DAY
from .file import Field, NetCDF, open_netcdf
from .formulas import Column, Formulas, Terms, lacking_keys, provider_flags
from .mappings import CONVENTIONS, PLAIN, STANDARD_NAMES, Convention
from .places import locate
from .series import COORDINATES, NETCDF_PATTERNS, Reading, for_role, plan_for
from .time import Times, read_times

PATTERNS = NETCDF_PATTERNS
IS_GRIDDED = True


def read(file: File, context: Context) -> Delivery:
    keys = context.keys
    convention = CONVENTIONS[keys.mapping] if keys.mapping else PLAIN
    with open_netcdf(file.path or file.read()) as nc:
        if keys.mapping:
            ready = for_role(convention.formulas, context)
        else:
            ready = {} if set(keys.columns) - set(COORDINATES) else _self_described(nc)
        plan = plan_for(nc, ready, context)
        reading = Reading(nc, context, locate(nc, context), read_times(nc, keys.columns.get("time")))
        return reading.deliver(plan, partial(_columns, plan, convention))


def _columns(plan: Mapping[str, Terms], convention: Convention, tile: Reading) -> dict[str, Column]:
    causes: dict[str, None] = {}

    def timing(field: Field, variable: str) -> tuple[np.ndarray, np.ndarray]:
        """A refusal waits, so that it can name the other keys that are needed."""
        try:
            return _timing(tile.times, convention, tile.context, field, variable)
        except InputError as error:
            causes[str(error)] = None
            return tile.times.intervals("instant", None)

    columns = tile.columns(plan, timing)
    flag = tile.context.keys.columns.get("flag")
    flags = provider_flags(tile.values(flag)[0]) if flag else None
    layers = _declared_layers(tile.nc, convention)
    for name, column in columns.items():
        is_profile = column.layers is None and layers is not None and len(column.values) == len(layers)
        columns[name] = replace(column, flags=flags, layers=layers if is_profile else column.layers)
    if causes:
        raise InputError("; ".join([*causes, *lacking_keys(plan, columns, tile.context.keys)]))
    return columns


def _self_described(nc: NetCDF) -> Formulas:
    """Variables under the registry's own names, or under a CF standard name that only one of them has."""
    standard = [nc.field(name).text("standard_name") for name in nc.names]
    formulas = {variable: list(options) for variable, options in PLAIN.formulas.items()}
    for standard_name, variable in STANDARD_NAMES.items():
        if standard.count(standard_name) == 1:
            formulas[variable].append(nc.names[standard.index(standard_name)])
    return formulas


def _timing(
    times: Times, convention: Convention, context: Context, field: Field, variable: str
) -> tuple[np.ndarray, np.ndarray]:
    keys = context.keys
    ready = next((stamp for name, stamp in convention.stamps.items() if fnmatchcase(field.name, name)), None)
    is_point = ready == "instant" or (ready is None and "time: point" in field.text("cell_methods"))
    is_long = times.bounds is not None and times.bounds[0, 1] - times.bounds[0, 0] >= DAY
    if keys.step == "instant" or (is_point and not VARIABLES[variable].is_sum and not (ready and is_long)):
        return times.intervals("instant", None)
    stamp: str | None = keys.stamp
    if stamp is None and times.bounds is None:
        # An overpass is an instant, but a product stamped at midnight stands for a day or more.
        is_overpass = context.role == "satellite" and not keys.step and (times.stamps % (DAY // 2)).any()
        stamp = "end" if ready == "instant" else ready or ("instant" if is_overpass else None)
    return times.intervals(stamp, keys.step_seconds or times.step or convention.step)


def _declared_layers(nc: NetCDF, convention: Convention) -> np.ndarray | None:
    if "SOIL_LAYER_THICKNESSES" in nc.attributes:
        bottoms = np.cumsum(nc.attributes["SOIL_LAYER_THICKNESSES"], dtype=float)
        bottoms /= 100 if bottoms[-1] > 20 else 1  # LIS writes centimetres, or for some models metres
    elif convention.layer_bottoms_cm:
        bottoms = np.array(convention.layer_bottoms_cm) / 100
    else:
        return None
    return np.array([(0, *bottoms[:-1]), bottoms]).T.round(4)
