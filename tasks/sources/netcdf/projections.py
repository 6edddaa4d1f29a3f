"""Grids that give a map projection in place of latitudes and longitudes, as HRLDAS and the NWM do."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ....warehouse.errors import InputError
from .file import Field, NetCDF

_WRF_RADIUS_M = 6_370_000
_WRF_PROJECTIONS = {
    1: "+proj=lcc +lat_1={TRUELAT1} +lat_2={TRUELAT2} +lat_0={TRUELAT1} +lon_0={STAND_LON}",
    2: "+proj=stere +lat_0={pole} +lat_ts={TRUELAT1} +lon_0={STAND_LON}",
    3: "+proj=merc +lat_ts={TRUELAT1} +lon_0={STAND_LON}",
}
_WRF_ATTRIBUTES = ("MAP_PROJ", "TRUELAT1", "TRUELAT2", "STAND_LON", "LAT1", "LON1", "DX", "DY")


@dataclass(frozen=True)
class Projected:
    dimensions: tuple[str, str]
    y: np.ndarray
    x: np.ndarray
    to_map: Any
    """A pyproj transformer from longitude and latitude."""

    def cells(
        self, latitudes: np.ndarray, longitudes: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each place's cell, and whether it lies inside."""
        x, y = self.to_map.transform(longitudes.tolist(), latitudes.tolist())
        cells, is_inside = {}, np.ones(len(latitudes), bool)
        width = max(np.abs(np.diff(centres[:2])).max(initial=0) for centres in (self.y, self.x))
        for dimension, centres, places in zip(self.dimensions, (self.y, self.x), (y, x), strict=True):
            distances = np.abs(centres - np.array(places)[:, None])
            cells[dimension] = distances.argmin(axis=1)
            is_inside &= (
                distances.min(axis=1)
                <= np.abs(np.diff(centres)).max(initial=0 if len(centres) > 1 else width) / 2
            )
        return cells, is_inside

    def degrees(self) -> tuple[np.ndarray, np.ndarray]:
        east, north = self.to_map.transform(*np.meshgrid(self.x, self.y), direction="INVERSE")
        return north, east


def projected(nc: NetCDF, field: Field) -> Projected | None:
    mapping = field.text("grid_mapping") if field.text("grid_mapping") in nc.names else nc.first_of("crs")
    y, x = nc.first_of("y", "rlat"), nc.first_of("x", "rlon")
    if mapping and y and x and len(nc.field(y).shape) == len(nc.field(x).shape) == 1:
        attributes = nc.field(mapping).attributes.items()
        plain = ((key, tuple(v.tolist()) if np.ndim(v) else np.asarray(v).item()) for key, v in attributes)
        metres = 1000 if nc.field(x).text("units") == "km" else 1
        dimensions = nc.field(y).dimensions[0], nc.field(x).dimensions[0]
        return Projected(dimensions, nc.values(y) * metres, nc.values(x) * metres, _transformer(tuple(plain)))
    given = {key: float(nc.attributes[key]) for key in _WRF_ATTRIBUTES if key in nc.attributes}
    is_described = len(given) == len(_WRF_ATTRIBUTES) and given["MAP_PROJ"] in _WRF_PROJECTIONS
    # Some versions write the spacing in kilometres, which cannot be told from a very fine grid.
    if not is_described or given["DX"] < 100 or not {"south_north", "west_east"} <= field.sizes.keys():
        return None
    text = _WRF_PROJECTIONS[int(given["MAP_PROJ"])].format(pole=np.copysign(90, given["TRUELAT1"]), **given)
    to_map = _transformer(f"{text} +R={_WRF_RADIUS_M}")
    west, south = to_map.transform(given["LON1"], given["LAT1"])
    rows, columns = (np.arange(field.sizes[d]) for d in ("south_north", "west_east"))
    return Projected(
        ("south_north", "west_east"), south + given["DY"] * rows, west + given["DX"] * columns, to_map
    )


@lru_cache(maxsize=8)
def _transformer(description: str | tuple[tuple[str, Any], ...]) -> Any:
    import pyproj

    try:
        crs = (
            pyproj.CRS(description) if isinstance(description, str) else pyproj.CRS.from_cf(dict(description))
        )
        return pyproj.Transformer.from_crs(crs.source_crs or crs.geodetic_crs, crs, always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError) as error:
        raise InputError(f"its map projection cannot be understood ({str(error)[:100]})") from None
