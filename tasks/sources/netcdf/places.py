"""Find the project's stations in a file: on a grid, or among its named or unnamed points."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import xarray as xr

from ....warehouse.errors import InputError, listed
from ..base import Context
from . import basins
from .basins import Cover
from .file import Cells, Field, NetCDF, open_netcdf
from .projections import Projected, projected

KM_PER_DEGREE = 111.2
ONLY_POINTS = "a basin, and this source gives single points, not a grid to take its mean from"

_LATITUDES = ("lat", "latitude", "xlat", "xlat_m", "nav_lat", "local_lat", "latixy")
_LONGITUDES = ("lon", "longitude", "xlong", "xlong_m", "nav_lon", "local_lon", "longxy")
_BLOCK_CELLS = 1_000_000
_NO_COORDINATES = (
    "it has no latitude and longitude. Name them in `columns`, or a file that has them in `coordinates`"
)


@dataclass(frozen=True)
class Places:
    """The stations that a file covers."""

    sites: list[str]
    cells: Cells = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The project's other stations, each with the reason."""
    is_grid: bool = False
    details: dict[str, list] = field(default_factory=dict)
    """Columns of the `sites` table, where the file describes its own stations."""
    distances_km: Mapping[str, float] = field(default_factory=dict)
    """Where stations are matched to unnamed points."""
    basins: Mapping[str, Cover] = field(default_factory=dict)
    """The cells under each site that has an outline. In `cells` it has only the one that covers most."""

    def without_basins(self, reason: str) -> "Places":
        """For a source that gives single cells, of which none may pass for a basin's mean."""
        is_kept = np.array([site not in self.basins for site in self.sites])
        return replace(
            self,
            sites=[site for site in self.sites if site not in self.basins],
            cells={dimension: along[is_kept] for dimension, along in self.cells.items()},
            left_out={**self.left_out, **dict.fromkeys(self.basins, reason)},
            basins={},
        )


@dataclass(frozen=True)
class Stations:
    """The project's stations that have a position."""

    sites: np.ndarray
    latitudes: np.ndarray
    longitudes: np.ndarray
    outlines: Mapping[str, str] = field(default_factory=dict)
    """Of those that are basins."""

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
        outlines = {site: its for site in sites[wanted] if (its := context.details[site].get("outline"))}
        return cls(sites[wanted], latitudes[wanted], longitudes[wanted], outlines)

    def found(
        self,
        cells: Cells,
        is_inside: np.ndarray,
        covers: Mapping[str, Cover] | None = None,
        *,
        is_grid: bool = True,
    ) -> Places:
        """`cells` and `is_inside` are for the sites' points. For a basin, its cover counts instead."""
        cells, is_inside = {dimension: along.copy() for dimension, along in cells.items()}, is_inside.copy()
        partly, kept = {}, {}
        for index in np.flatnonzero(np.isin(self.sites, list(covers))) if covers else ():
            cover = (covers or {})[site := self.sites[index]]
            is_inside[index] = (share := cover.shares.sum()) >= basins.LEAST_COVER
            if is_inside[index]:
                kept[site] = cover
                for along, indices in zip(cells.values(), cover, strict=False):
                    along[index] = indices[cover.shares.argmax()]
            elif share:
                partly[site] = f"a basin of which the grid covers less than {basins.LEAST_COVER:.0%}"
        if not is_inside.any():
            hint = f" ({next(iter(partly))} is {next(iter(partly.values()))})" if partly else ""
            raise InputError(f"none of the project's {len(self.sites)} stations lies within it{hint}")
        outside = dict.fromkeys(self.sites[~is_inside].tolist(), "outside the area covered") | partly
        inside = {dimension: indices[is_inside] for dimension, indices in cells.items()}
        return Places(self.sites[is_inside].tolist(), inside, outside, is_grid, basins=kept)

    def on_axes(
        self, rows: tuple[str, np.ndarray], columns: tuple[str, np.ndarray], cell_degrees: float | None = None
    ) -> Places:
        """The cell that holds each station, from the dimensions and centres of latitude and longitude."""
        spacings = [abs(centres[1] - centres[0]) for _, centres in (rows, columns) if len(centres) > 1]
        width = cell_degrees or spacings[0]
        row, is_in_rows = _cell_along(rows[1], self.latitudes, width)
        column, is_in_columns = _cell_along(columns[1], self.longitudes, width)
        edges = [basins.edges_between(_tidied(its), width) for _, its in (rows, columns) if self.outlines]
        covers = {site: basins.on_degrees(outline, *edges) for site, outline in self.outlines.items()}
        return self.found({rows[0]: row, columns[0]: column}, is_in_rows & is_in_columns, covers)

    def on_map(self, grid: Projected) -> Places:
        shared = grid.to_map.transform, grid.y.astype(float).tobytes(), grid.x.astype(float).tobytes()
        covers = {site: basins.on_map(outline, *shared) for site, outline in self.outlines.items()}
        return self.found(*grid.cells(self.latitudes, self.longitudes), covers)


@dataclass(frozen=True)
class _Coordinate:
    """Latitude or longitude, without the time along which some models repeat it."""

    nc: NetCDF
    name: str
    time: str | None

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {d: size for d, size in self.nc.field(self.name).sizes.items() if not self._is_time(d)}

    @property
    def dimensions(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    def values(self, rows: Any = None, record: int = 0) -> np.ndarray:
        dimensions = self.nc.field(self.name).dimensions
        if rows is None and dimensions == self.dimensions:
            return self.nc.values(self.name)
        index = {d: record for d in dimensions if self._is_time(d)}
        index |= {} if rows is None else dict.fromkeys(self.dimensions[:1], rows)
        return self.nc.values(self.name, tuple(index.get(d, slice(None)) for d in dimensions))

    def require_fixed(self) -> None:
        is_repeated = math.prod(self.nc.field(self.name).shape) > math.prod(self.shape)
        if is_repeated and not np.allclose(self.values(0), self.values(0, -1), 0, 0.005, equal_nan=True):
            raise InputError(f"{self.name} changes with time; moving grids and platforms are not read")

    def _is_time(self, dimension: str) -> bool:
        return dimension == self.time or dimension.lower() == "time"


def locate(
    nc: NetCDF,
    context: Context,
    field: Field | None = None,
    time: str | None = None,
    cell_degrees: float | None = None,
) -> Places:
    """Where the stations are in `field`, whose times lie along the dimension `time`.

    `cell_degrees` is the size of a cell, for a product whose files may be cut down to a single one.
    """
    if field and context.section.coordinates:
        with _other_file(context) as other:
            places = locate(other, context)
            names = _matching_dimensions(other, context, field)
        return replace(places, cells={names[d]: along for d, along in places.cells.items()})
    columns, site = context.section.columns, getattr(context.section, "site", None)
    north, east = _coordinates(nc, context, field, time)
    if north is None or east is None:
        if names_in := columns.get("site") or _identifiers(nc):
            return _named(nc, names_in, context, {})
        if field and (grid := projected(nc, field)) and len(grid.x) * len(grid.y) > 1:
            return Stations.of(context).on_map(grid)
        if site:
            return Places([site])
        raise InputError(f"{_NO_COORDINATES}, or its one station in `site`")
    is_point = math.prod(north.shape) == math.prod(east.shape) == 1
    has_axes = len(north.shape) == len(east.shape) == 1 and north.dimensions != east.dimensions
    if has_axes and (cell_degrees or not is_point):
        rows, across = (north.dimensions[0], north.values()), (east.dimensions[0], east.values())
        return Stations.of(context).on_axes(rows, across, cell_degrees)
    if not is_point and (north.dimensions != east.dimensions or len(north.shape) > 2):
        raise InputError(f"{north.name} and {east.name} form neither a grid nor a list of points")
    if len(north.shape) == 2 and min(north.shape) > 1:
        return _on_mesh(north, east, Stations.of(context))
    position = {"latitude": north.values().ravel(), "longitude": east.values().ravel()}
    if is_point and site:
        return Places([site])
    if names_in := columns.get("site") or _identifiers(nc):
        return _named(nc, names_in, context, position)
    stations = Stations.of(context)
    if stations.outlines and len(stations.outlines) == len(stations.sites):
        raise InputError("it has single points, not a grid, so no mean over a basin can be taken from it")
    nearest, km = _nearest(position["latitude"], position["longitude"], stations)
    km[np.isin(stations.sites, list(stations.outlines))] = np.inf
    if not (is_near := km <= context.section.max_distance_km).any():
        raise InputError(
            f"its nearest point is {km.min():.1f} km from a station. Raise `max_distance_km`, or set `site`"
        )
    cells = dict(zip(north.dimensions, np.unravel_index(nearest, north.shape or 1), strict=False))
    distances = dict(zip(stations.sites.tolist(), km.tolist(), strict=True))
    places = stations.found({} if is_point else cells, is_near, is_grid=not is_point)
    too_far = {
        site: "further from the points of the files than `max_distance_km`"
        if is_point
        else f"{distances[site]:.1f} km from the nearest point, which is over `max_distance_km`"
        for site in places.left_out
    }
    too_far |= dict.fromkeys(stations.outlines, ONLY_POINTS)
    return replace(places, left_out=too_far, distances_km={site: distances[site] for site in places.sites})


def positions(nc: NetCDF, context: Context, field: Field | None, time: str | None) -> dict[str, xr.Variable]:
    """The `latitude` and `longitude` of all of `field`'s cells."""
    if field and context.section.coordinates:
        with _other_file(context) as other:
            names, found = _matching_dimensions(other, context, field), positions(other, context, None, None)
        return {key: xr.Variable([names[str(d)] for d in its.dims], its.values) for key, its in found.items()}
    north, east = _coordinates(nc, context, field, time)
    if north is None or east is None:
        if not field or not (grid := projected(nc, field)):
            raise InputError(_NO_COORDINATES)
        both = [(grid.dimensions, degrees) for degrees in grid.degrees()]
    else:
        both = _described_axes(north, east) or [(each.dimensions, each.values()) for each in (north, east)]
    return {key: xr.Variable(*its) for key, its in zip(("latitude", "longitude"), both, strict=True)}


@contextmanager
def _other_file(context: Context) -> Iterator[NetCDF]:
    name = context.section.coordinates or ""
    if not (context.folder / name).is_file():
        raise FileNotFoundError(
            0, f"`coordinates` names {name}, which does not exist"
        )  # so it is tried again
    with open_netcdf(context.folder / name) as nc:
        yield nc


def _matching_dimensions(other: NetCDF, context: Context, field: Field) -> dict[str, str]:
    """For each dimension of space in the file that `coordinates` names, that of `field`."""
    sizes = {
        d: size for each in _coordinates(other, context, None, None) if each for d, size in each.sizes.items()
    }
    free, names = list(field.dimensions), {}
    for dimension, size in reversed(sizes.items()):
        alike = [d for d in free if field.sizes[d] == size]
        if not alike:
            raise InputError(
                f"its grid is not that of {context.section.coordinates}, which `coordinates` names"
            )
        names[dimension] = dimension if dimension in alike else alike[-1]
        free.remove(names[dimension])
    return names


def _coordinates(
    nc: NetCDF, context: Context, field: Field | None, time: str | None
) -> tuple[_Coordinate | None, _Coordinate | None]:
    """Of several, the first that lies along `field`'s dimensions."""

    def find(kind: str, usual: tuple[str, ...]) -> _Coordinate | None:
        named = context.section.columns.get(kind)
        names = [named] if named else [name for each in usual if (name := nc.first_of(each))]
        found = [_Coordinate(nc, name, time) for name in names or nc.cf.coordinates.get(kind, [])]
        fitting = [each for each in found if not field or set(each.dimensions) <= set(field.dimensions)]
        for coordinate in fitting or found:
            coordinate.require_fixed()
            return coordinate
        return None

    return find("latitude", _LATITUDES), find("longitude", _LONGITUDES)


def _identifiers(nc: NetCDF) -> str | None:
    usual = nc.first_of("site", "station", "site_id", "station_id", "station_name", "site_name")
    by_role = (name for name in nc.names if nc.field(name).text("cf_role") == "timeseries_id")
    return next(by_role, usual if usual and nc.field(usual).is_text else None)


def _named(nc: NetCDF, name: str, context: Context, position: dict[str, np.ndarray]) -> Places:
    """A station file's own stations. Observations bring them into the project; other datasets do not."""
    sites = np.array([context.known_site(label) for label in nc.labels(name)], dtype=object)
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
    return _cells_on_axis(centres.astype(float).tobytes(), degrees.astype(float).tobytes(), width)


@lru_cache(maxsize=8)  # a run's files share their axes
def _cells_on_axis(axis: bytes, places: bytes, width: float) -> tuple[np.ndarray, np.ndarray]:
    """A point on an edge belongs to the cell to its north or east."""
    centres, degrees = _tidied(np.frombuffer(axis)), np.frombuffer(places)
    order = np.argsort(centres)
    ascending = centres[order]
    gaps = np.diff(ascending) if len(centres) > 1 else np.array([width])
    if not (gaps > 0).all():
        raise InputError("its latitudes or longitudes are missing or repeated")
    edges = np.concatenate([ascending[:1] - gaps[0] / 2, ascending + np.append(gaps, gaps[-1]) / 2])
    turned = degrees - np.floor((degrees - edges[0]) / 360) * 360
    cell = np.searchsorted(edges, turned, side="right") - 1
    return order[np.clip(cell, 0, len(order) - 1)], cell < len(order)


def _tidied(centres: np.ndarray) -> np.ndarray:
    sixteenths = np.round(centres * 16) / 16
    if np.abs(centres - sixteenths).max() < 1e-3:
        centres = sixteenths  # GRIB-1 rounds 25.0625 to 25.063, which would move the edges
    if np.ptp(centres) > 180:
        centres = np.unwrap(centres, period=360)
    return centres


def _described_axes(north: _Coordinate, east: _Coordinate) -> list[Any] | None:
    """LIS blanks its coordinates over water, but describes the grid."""
    keys = ("SOUTH_WEST_CORNER_LAT", "SOUTH_WEST_CORNER_LON", "DY", "DX")
    corner = [north.nc.text(key) for key in keys]
    if len(north.shape) != 2 or "EQUIDISTANT" not in north.nc.text("MAP_PROJECTION") or not all(corner):
        return None
    south, west, dy, dx = map(float, corner)
    (down, height), (across, width) = north.sizes.items()
    axes = south + dy * np.arange(height), west + dx * np.arange(width)
    # A file that was cut down keeps the description of the whole grid.
    middle = height // 2
    errors = np.abs(north.values(middle) - axes[0][middle]) / dy, np.abs(east.values(middle) - axes[1]) / dx
    return None if (np.array(errors) > 0.25).any() else [(down, axes[0]), (across, axes[1])]


def _on_mesh(north: _Coordinate, east: _Coordinate, stations: Stations) -> Places:
    """A grid whose coordinates are themselves grids."""
    if axes := _described_axes(north, east):
        return stations.on_axes(*axes)
    (down, across), shape = north.dimensions, north.shape
    sample = (
        each.values(row).tobytes() for each in (north, east) for row in (0, shape[0] // 2, shape[0] - 1)
    )
    memo = _memo(
        shape,
        *sample,
        stations.latitudes.tobytes(),
        stations.longitudes.tobytes(),
        *stations.outlines.items(),
    )
    if not memo:
        found = basins.on_mesh(stations.outlines, north.values(), east.values()) if stations.outlines else {}
        memo.append((*_search_mesh(north, east, stations), found))
    nearest, is_inside, covers = memo[0]
    return stations.found(
        dict(zip((down, across), np.divmod(nearest, shape[1]), strict=True)), is_inside, covers
    )


@lru_cache(maxsize=8)
def _memo(*_grid_and_stations: object) -> list[tuple[np.ndarray, np.ndarray, Mapping[str, Cover]]]:
    """A run's files share their grid, so it is searched once."""
    return []


def _search_mesh(
    latitude: _Coordinate, longitude: _Coordinate, stations: Stations
) -> tuple[np.ndarray, np.ndarray]:
    height, width = latitude.shape
    count = len(stations.sites)
    best, best_km, is_inside = np.zeros(count, int), np.full(count, np.inf), np.zeros(count, bool)
    block = max(_BLOCK_CELLS // width, 2)
    for start in range(0, height - 1, block - 1):
        north, east = (each.values(slice(start, start + block)) for each in (latitude, longitude))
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
