"""Open two versions' grids, and check that they are the same grid."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

from ...lib.drought.reach import EARTH_RADIUS_KM, cell_areas, on_sphere
from ...warehouse.errors import InputError
from ...warehouse.project.models import Model
from ..sources.netcdf.grid import open_grid
from .inputs import NotGridded

_SAME_PLACE = 0.02  # of a cell's width


@dataclass(frozen=True)
class Grid:
    """A version's files. Its cells are counted row by row."""

    name: str
    data: xr.Dataset
    dims: tuple[str, ...]
    latitude: np.ndarray
    """Of each cell, shaped as `dims`."""
    longitude: np.ndarray

    @property
    def targets(self) -> list[str]:
        return [
            str(name) for name, its in self.data.data_vars.items() if set(its.dims) == {"time", *self.dims}
        ]

    @property
    def places(self) -> np.ndarray:
        return on_sphere(self.latitude.ravel(), self.longitude.ravel())

    @property
    def areas(self) -> np.ndarray:
        return cell_areas(self.latitude, self.longitude).ravel()

    def __str__(self) -> str:
        north, east = self.latitude, self.longitude
        return (
            f"{self.name} has {' by '.join(map(str, north.shape))} cells, from latitude {north.min():g} to "
            f"{north.max():g} and longitude {east.min():g} to {east.max():g}"
        )


def open_version(name: str, section: Model, files: list[Path]) -> Grid:
    try:
        data = open_grid(files, section)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    latitude, longitude = xr.broadcast(data["latitude"], data["longitude"])
    if latitude.ndim != 2:
        raise NotGridded(name, "its files hold stations or a list of points")
    north, east = (its.to_numpy().astype(float) for its in (latitude, longitude))
    if np.isnan(north + east).any():
        raise InputError(f"{name}: some cells have no latitude or longitude, so their areas are unknown.")
    return Grid(name, data, tuple(map(str, latitude.dims)), north, east)


def matching_cells(old: Grid, new: Grid) -> np.ndarray:
    """For each cell of `old`, its number in `new`, whose rows or columns may run the other way."""
    if old.latitude.size == new.latitude.size:
        chord, order = KDTree(new.places).query(old.places)
        if (chord * EARTH_RADIUS_KM <= _SAME_PLACE * np.sqrt(old.areas) + 0.002).all():
            # A row of cells at a pole is all one place, so only their order tells them apart.
            return np.where(np.isclose(old.places, new.places, 0, 1e-9).all(1), np.arange(len(order)), order)
    raise InputError(
        f"The two versions are on different grids: {old}, but {new}. landaudit does not interpolate, since "
        "that would itself change the map. Put one on the other's grid first, such as with `cdo remapcon`."
    )
