"""The soil levels of a variable: which dimension they lie along, and how deep each one is."""

import re
from collections.abc import Iterable

import numpy as np

from ....warehouse.errors import InputError
from ..base import Context
from .convention import Convention
from .file import Field, NetCDF
from .formulas import layer_in_name, stacked

_METRES = {"m": 1, "meter": 1, "metre": 1, "cm": 0.01, "centimeter": 0.01, "centimetre": 0.01, "mm": 0.001}
_VERTICAL = re.compile(r"soil|lev|depth|layer|profile|^z", re.IGNORECASE)
_NOT_VERTICAL = re.compile(r"expver|number|member|ens|realization|tile|patch|pft", re.IGNORECASE)
_SLACK_M = 0.002


def vertical_dimension(nc: NetCDF, field: Field, candidates: Iterable[str]) -> str | None:
    """Of the dimensions that are neither time nor place."""
    possible = [d for d in candidates if field.sizes[d] > 1 and not _NOT_VERTICAL.search(d)]
    likely = [d for d in possible if _VERTICAL.search(d) or _axis(nc, field, d)]
    return likely[0] if likely else possible[0] if len(possible) == 1 else None


def bottoms_from_middles(middles: np.ndarray) -> np.ndarray | None:
    """The lower edges of layers that follow one another from the surface, if they can have these middles."""
    bottoms = [0.0]
    for middle in middles:
        if not middle > bottoms[-1]:
            break
        bottoms.append(round(2 * float(middle) - bottoms[-1], 4))
    return np.array(bottoms[1:]) if len(bottoms) > len(middles) else None


def layers_of(
    nc: NetCDF, field: Field, dimension: str | None, variable: str, convention: Convention, context: Context
) -> np.ndarray | None:
    """Each level's top and bottom in metres, in the file's order. The two are equal for a probe."""
    keys, axis = context.keys, _axis(nc, field, dimension)
    count = field.sizes[dimension] - convention.snow_levels.get(dimension, 0) if dimension else 1
    depths = stated = None
    if axis and not (dimension and dimension in convention.snow_levels):
        metres = _METRES[_length_unit(axis)]
        depths = np.abs(nc.values(axis.name).ravel()[:count]) * metres
        if axis.text("bounds") in nc.names:
            stated = np.sort(np.abs(nc.values(axis.text("bounds")).reshape(-1, 2))) * metres
    rank = _ranks(nc, dimension, depths, count)
    if (
        stated is None
        and dimension
        and convention.bottoms_m is not None
        and len(convention.bottoms_m) >= count
    ):
        stated = stacked(convention.bottoms_m)[rank]
    if dimension and keys.layer_bottoms_cm and len(keys.layer_bottoms_cm) == count:
        given = stacked(np.array(keys.layer_bottoms_cm) / 100)[rank]
        _require_agreement(field, given, stated, depths)
        return given
    if stated is not None:
        return stated
    if depths is not None and axis:
        if context.role == "observations" or variable == "soil_temperature":
            return depths[:, None].repeat(2, axis=1)
        # A model's bare depths may be its layers' middles or their lower edges.
        bottoms = bottoms_from_middles(np.sort(depths))
        are_middles = re.search("mid|cent|node", f"{axis.name} {axis.text('long_name')}", re.IGNORECASE)
        if bottoms is not None and (are_middles or {0.1, 1.0} <= set(bottoms)):
            return stacked(bottoms)[rank]
    usual = convention.usual_bottoms_m
    if dimension and usual is not None and len(usual) == count and depths is None:
        return stacked(usual)[rank]
    if field.name in keys.depths:
        return np.full((1, 2), keys.depths[field.name])
    return None if dimension else layer_in_name(field.name)


def _length_unit(axis: Field) -> str:
    return axis.text("units").lower().removesuffix("s")


def _axis(nc: NetCDF, field: Field, dimension: str | None) -> Field | None:
    """The coordinate that gives the levels' depths, if there is one."""
    for name in (*field.dimensions, *field.text("coordinates").split(), nc.first_of("depth")):
        if name not in nc.names or _length_unit(axis := nc.field(name or "")) not in _METRES:
            continue
        if dimension and axis.dimensions == (dimension,):
            return axis
        is_depth = "depth" in axis.name.lower() or axis.text("positive") == "down"
        if not dimension and axis.shape in ((), (1,)) and (is_depth or axis.text("bounds")):
            return axis
    return None


def _ranks(nc: NetCDF, dimension: str | None, depths: np.ndarray | None, count: int) -> np.ndarray:
    """Each level's place from the surface down. Some models list the deepest first."""
    if depths is None and dimension in nc.names and not (axis := nc.field(dimension or "")).is_text:
        numbers = nc.values(axis.name).ravel()[-count:]
        is_upward = axis.text("positive").lower() == "up" and (numbers >= 0).all()
        depths = -numbers if is_upward else np.abs(numbers)
    return np.arange(count) if depths is None else np.argsort(np.argsort(depths, kind="stable"))


def _require_agreement(
    field: Field, given: np.ndarray, stated: np.ndarray | None, depths: np.ndarray | None
) -> None:
    if stated is not None and not np.allclose(given, stated, rtol=0.02, atol=_SLACK_M):
        said = f"layers that end at {_in_cm(stated[:, 1])} cm"
    elif depths is not None and (np.abs(depths - np.clip(depths, *given.T)) > _SLACK_M).any():
        said = f"levels at {_in_cm(depths)} cm"
    else:
        return
    remedy = "Correct the key" + ", or leave it out" * (stated is not None)
    raise InputError(
        f"`layer_bottoms_cm` is {_in_cm(given[:, 1])}, but the file gives {field.name} {said}. {remedy}"
    )


def _in_cm(metres: np.ndarray) -> str:
    return ", ".join(f"{100 * depth:.4g}" for depth in np.sort(metres))
