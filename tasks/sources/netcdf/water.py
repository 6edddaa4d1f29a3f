"""Cells that have numbers, but no land."""

import math
import re

import numpy as np

from ....warehouse.project.datasets import Series
from .file import Cells, NetCDF, count_cells
from .time import Times

_MASK_NAMES = ("LANDMASK", "land_mask", "NLDAS_mask", "lsm")
_SHARE_NAMES = ("landfrac", "sftlf")
"""A climate model gives the values of a cell's land, however little of it there is."""
_MAY_BE_MASK = re.compile("mask|land|lsm", re.IGNORECASE)


def in_water(nc: NetCDF, cells: Cells, times: Times, soil_names: list[str], keys: Series) -> np.ndarray:
    """For each station, by the file's land mask or by what it writes for soil moisture."""
    return _is_masked(nc, cells, keys) | _is_placeholder(nc, cells, times, soil_names)


def _is_masked(nc: NetCDF, cells: Cells, keys: Series) -> np.ndarray:
    def first(*names: str) -> np.ndarray | None:
        """The first of these maps that lies on the grid, at its first time."""
        for name in filter(None, map(nc.first_of, names)):
            if cells.keys() <= set(dimensions := nc.field(name).dimensions):
                return nc.at(name, cells, dict.fromkeys(dimensions, slice(1))).ravel()
        return None

    def called(standard_name: str) -> list[str]:
        likely = filter(_MAY_BE_MASK.search, nc.names)
        return [name for name in likely if nc.field(name).text("standard_name") == standard_name]

    if named := keys.columns.get("land_mask"):
        nc.field(nc.first_of(named) or named)  # raises, with the nearest name
        if (mask := first(named)) is not None:
            return ~(mask >= 0.5)
    if (mask := first(*_MASK_NAMES, *called("land_binary_mask"))) is not None:
        return mask < 0.5
    if (mask := first(*called("sea_binary_mask"))) is not None:
        return mask > 0.5
    if (share := first(*_SHARE_NAMES, *called("land_area_fraction"))) is not None:
        return share <= 0
    if (kind := first("XLAND")) is not None:
        return kind > 1.5
    if (cover := first("IVGTYP")) is not None:
        return np.isin(cover, [nc.attributes.get(key, np.nan) for key in ("ISWATER", "ISLAKE")])
    return np.zeros(count_cells(cells), bool)


def _is_placeholder(nc: NetCDF, cells: Cells, times: Times, soil_names: list[str]) -> np.ndarray:
    """Over water, WRF writes a soil moisture of 1 and ERA5 one of 0, in every layer and at all times."""
    samples = [
        nc.at(name, cells, {times.dimension or "": slice(record, record + 1)})
        for name in soil_names
        if len(cells) > 1 and cells.keys() <= set(nc.field(name).dimensions)
        for record in {0, len(times.stamps) - 1}
    ]
    if not samples:
        return np.zeros(count_cells(cells), bool)
    soil = np.concatenate([each.reshape(math.prod(each.shape[:-1]), -1) for each in samples])
    highest, lowest = np.fmax.reduce(soil), np.fmin.reduce(soil)
    return (np.maximum(highest, -lowest) < 1e-5) | ((lowest == 1) & (highest == 1))
