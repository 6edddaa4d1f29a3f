"""Find the project's stations in a file: on a grid, or among its named or unnamed points."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from ....warehouse.errors import InputError, listed
from ..base import Context
from .file import Cells, NetCDF

KM_PER_DEGREE = 111.2

_LATITUDES = ("lat", "latitude", "xlat", "nav_lat")
_LONGITUDES = ("lon", "longitude", "xlong", "nav_lon")
_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True)
class Places:
    """The stations that a file covers."""

    sites: list[str]
    cells: Cells = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_grid: bool = False
    details: dict[str, list] = field(default_factory=dict)
    """Columns of the `sites` table, where the file describes its own stations."""


@dataclass(frozen=True)
class Stations:
    """The project's stations that have a position."""

    sites: np.ndarray
    latitudes: np.ndarray
    longitudes: np.ndarray

    @classmethod
    def of(cls, context: Context) -> "Stations":
        columns = (context.sites[name].to_numpy() for name in ("site", "latitude", "longitude"))
        sites, latitudes, longitudes = columns
        wanted = np.isfinite(latitudes + longitudes)
        if only := getattr(context.section, "site", None):
            wanted &= sites == only
        if not wanted.any():
            raise InputError(
                "no station's position is known. Give [sites] a table with latitude and longitude"
            )
        return cls(sites[wanted], latitudes[wanted], longitudes[wanted])

    def found(self, cells: Cells, is_inside: np.ndarray, *, is_grid: bool = True) -> Places:
        if not is_inside.any():
            raise InputError(f"none of the project's {len(self.sites)} stations lies within it")
        outside = self.sites[~is_inside].tolist()
        notes = [f"outside the area covered, and left out: {listed(outside)}"] if outside else []
        inside = {dimension: indices[is_inside] for dimension, indices in cells.items()}
        return Places(self.sites[is_inside].tolist(), inside, notes, is_grid)

    def on_axes(
        self, rows: tuple[str, np.ndarray], columns: tuple[str, np.ndarray], cell_degrees: float | None = None
    ) -> Places:
        """The cell that holds each station, from the dimensions and centres of latitude and longitude."""
        spacings = [abs(centres[1] - centres[0]) for _, centres in (rows, columns) if len(centres) > 1]
        width = cell_degrees or spacings[0]
        row, is_in_rows = _cell_along(rows[1], self.latitudes, width)
        column, is_in_columns = _cell_along(columns[1], self.longitudes, width)
        return self.found({rows[0]: row, columns[0]: column}, is_in_rows & is_in_columns)


def locate(nc: NetCDF, context: Context, cell_degrees: float | None = None) -> Places:
    """`cell_degrees` is the size of a cell, for a product whose files may be cut down to a single one."""
    columns, site = context.section.columns, getattr(context.section, "site", None)
    latitude = columns.get("latitude") or _coordinate(nc, _LATITUDES, "degrees_north")
    longitude = columns.get("longitude") or _coordinate(nc, _LONGITUDES, "degrees_east")
    if latitude is None or longitude is None:
        if names := columns.get("site") or _identifiers(nc):
            return _named(nc, names, context, {})
        if site:
            return Places([site])
        raise InputError(
            "it has no latitude and longitude. Name them in `columns`, or its one station in `site`"
        )
    north, east = nc.field(latitude), nc.field(longitude)
    is_point = math.prod(north.shape) == math.prod(east.shape) == 1
    has_axes = len(north.shape) == len(east.shape) == 1 and north.dimensions != east.dimensions
    if has_axes and (cell_degrees or not is_point):
        rows, across = (north.dimensions[0], nc.values(latitude)), (east.dimensions[0], nc.values(longitude))
        return Stations.of(context).on_axes(rows, across, cell_degrees)
    if not is_point and (north.dimensions != east.dimensions or len(north.shape) > 2):
        raise InputError(f"{latitude} and {longitude} form neither a grid nor a list of points")
    if len(north.shape) == 2 and min(north.shape) > 1:
        return _on_mesh(nc, latitude, longitude, Stations.of(context))
    position = {"latitude": nc.values(latitude).ravel(), "longitude": nc.values(longitude).ravel()}
    if is_point and site:
        return Places([site])
    if names := columns.get("site") or _identifiers(nc):
        return _named(nc, names, context, position)
    stations = Stations.of(context)
    nearest, km = _nearest(position["latitude"], position["longitude"], stations)
    if not (is_near := km <= context.section.max_distance_km).any():
        raise InputError(
            f"its nearest point is {km.min():.1f} km from a station. Raise `max_distance_km`, or set `site`"
        )
    cells = dict(zip(north.dimensions, np.unravel_index(nearest, north.shape or 1), strict=False))
    places = stations.found({} if is_point else cells, is_near, is_grid=False)
    return replace(places, notes=[]) if is_point else places


def _coordinate(nc: NetCDF, names: tuple[str, ...], unit: str) -> str | None:
    by_unit = (name for name in nc.names if nc.field(name).text("units").replace("e_", "es_") == unit)
    return nc.first_of(*names) or next(by_unit, None)


def _identifiers(nc: NetCDF) -> str | None:
    by_role = (name for name in nc.names if nc.field(name).text("cf_role") == "timeseries_id")
    usual = nc.first_of("site", "station", "site_id", "station_id", "station_name", "site_name")
    return next(by_role, usual if usual and nc.field(usual).is_text else None)


def _named(nc: NetCDF, name: str, context: Context, position: dict[str, np.ndarray]) -> Places:
    """A station file's own stations. Observations bring them into the project; other datasets do not."""
    sites = np.array(nc.labels(name), dtype=object)
    if len(set(sites)) < len(sites) or not all(sites):
        raise InputError(f"{name} does not give every station a name of its own")
    is_taken = np.array([context.role == "observations" or site in context.details for site in sites])
    if not context.details:
        is_taken[:] = True
    if not is_taken.any():
        raise InputError(f"none of its stations ({listed(sites.tolist())}) is a site of the project")
    details = {
        key: values[is_taken].tolist() for key, values in position.items() if len(values) == len(sites)
    }
    cells = {nc.field(name).dimensions[0]: np.flatnonzero(is_taken)} if len(sites) > 1 else {}
    return Places(sites[is_taken].tolist(), cells, details=details)


def _cell_along(centres: np.ndarray, degrees: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """A point on an edge belongs to the cell to its north or east."""
    sixteenths = np.round(centres * 16) / 16
    if np.abs(centres - sixteenths).max() < 1e-3:
        centres = sixteenths  # GRIB-1 rounds 25.0625 to 25.063, which would move the edges
    if np.ptp(centres) > 180:
        centres = np.unwrap(centres, period=360)
    order = np.argsort(centres)
    ascending = centres[order]
    gaps = np.diff(ascending) if len(centres) > 1 else np.array([width])
    if not (gaps > 0).all():
        raise InputError("its latitudes or longitudes are missing or repeated")
    edges = np.concatenate([ascending[:1] - gaps[0] / 2, ascending + np.append(gaps, gaps[-1]) / 2])
    turned = degrees - np.floor((degrees - edges[0]) / 360) * 360
    cell = np.searchsorted(edges, turned, side="right") - 1
    return order[np.clip(cell, 0, len(order) - 1)], cell < len(order)


def _on_mesh(nc: NetCDF, latitude: str, longitude: str, stations: Stations) -> Places:
    """A grid whose coordinates are themselves grids."""
    (down, across), shape = nc.field(latitude).dimensions, nc.field(latitude).shape
    corner = [
        nc.attributes.get(key) for key in ("SOUTH_WEST_CORNER_LAT", "SOUTH_WEST_CORNER_LON", "DY", "DX")
    ]
    if "EQUIDISTANT" in str(nc.attributes.get("MAP_PROJECTION")) and None not in corner:
        # LIS blanks its coordinates over water, but describes the grid.
        south, west, dy, dx = (float(str(value)) for value in corner)
        rows, columns = south + dy * np.arange(shape[0]), west + dx * np.arange(shape[1])
        return stations.on_axes((down, rows), (across, columns))
    sampled = [0, shape[0] // 2, shape[0] - 1]
    sample = (nc.stored(name, row).tobytes() for name in (latitude, longitude) for row in sampled)
    memo = _memo(shape, *sample, stations.latitudes.tobytes(), stations.longitudes.tobytes())
    if not memo:
        memo.append(_search_mesh(nc, latitude, longitude, stations))
    nearest, is_inside = memo[0]
    return stations.found(dict(zip((down, across), np.divmod(nearest, shape[1]), strict=True)), is_inside)


@lru_cache(maxsize=8)
def _memo(*_grid_and_stations: object) -> list[tuple[np.ndarray, np.ndarray]]:
    """A run's files share their grid, so it is searched once."""
    return []


def _search_mesh(
    nc: NetCDF, latitude: str, longitude: str, stations: Stations
) -> tuple[np.ndarray, np.ndarray]:
    height, width = nc.field(latitude).shape
    count = len(stations.sites)
    best, best_km, is_inside = np.zeros(count, int), np.full(count, np.inf), np.zeros(count, bool)
    block = max(_BLOCK_CELLS // width, 2)
    for start in range(0, height - 1, block - 1):
        north, east = (nc.values(name, slice(start, start + block)) for name in (latitude, longitude))
        nearest, km = _nearest(north.ravel(), east.ravel(), stations)
        points = _in_space(north, east)
        diagonals = np.sqrt(sum((np.gradient(points, axis=axis) ** 2).sum(-1) for axis in (0, 1))).ravel()
        known = diagonals[np.isfinite(diagonals)]
        reach = np.nan_to_num(diagonals[nearest], nan=np.median(known) if len(known) else 0) / 2
        is_better = km < best_km
        best[is_better], best_km[is_better] = start * width + nearest[is_better], km[is_better]
        is_inside[is_better] = (km <= 1.01 * reach)[is_better]
    return best, is_inside


def _nearest(
    latitudes: np.ndarray, longitudes: np.ndarray, stations: Stations
) -> tuple[np.ndarray, np.ndarray]:
    """For each station, the nearest point and the kilometres to it."""
    from scipy.spatial import KDTree

    known = np.flatnonzero(np.isfinite(latitudes + longitudes))
    if not len(known):
        return np.zeros(len(stations.sites), int), np.full(len(stations.sites), np.inf)
    tree = KDTree(_in_space(latitudes[known], longitudes[known]), balanced_tree=False, compact_nodes=False)
    km, nearest = tree.query(_in_space(stations.latitudes, stations.longitudes))
    return known[nearest], km


def _in_space(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    north, east = np.radians(latitudes), np.radians(longitudes)
    on_sphere = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)
    return on_sphere * np.degrees(KM_PER_DEGREE)
