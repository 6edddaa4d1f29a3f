"""The cells of a grid that lie under a basin's outline, and means over them by area."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .file import Cells
from .formulas import Column

LEAST_COVER = 0.8
"""The share of a basin that must have values for its mean to count."""


class Cover(NamedTuple):
    """The cells under one basin."""

    rows: np.ndarray
    columns: np.ndarray
    shares: np.ndarray
    """Of the basin's area. They add up to less than 1 where it reaches beyond the grid."""


def on_degrees(outline: str, north_edges: np.ndarray, east_edges: np.ndarray) -> Cover:
    """On a grid of latitude and longitude, whose rows and columns lie between these edges."""
    return _on_degrees(outline, north_edges.astype(float).tobytes(), east_edges.astype(float).tobytes())


@lru_cache(maxsize=4096)  # a run's files share their grid
def _on_degrees(outline: str, north_edges: bytes, east_edges: bytes) -> Cover:
    norths, easts = np.frombuffer(north_edges), np.frombuffer(east_edges)
    shape, heights = _projected(outline, _equal_area), _equal_area(easts, norths.clip(-90, 90))[1]
    return Cover(
        *map(
            np.concatenate,
            zip(*(_on_boxes(shape, heights, easts + turn) for turn in (-360, 0, 360)), strict=True),
        )
    )


@lru_cache(maxsize=4096)
def on_map(outline: str, to_map: Callable[..., Any], y_centres: bytes, x_centres: bytes) -> Cover:
    """On a projected grid. A projection's scale hardly changes across a basin."""
    shape = _projected(outline, to_map)
    if not np.isfinite(shape.bounds).all():
        return Cover(np.empty(0, int), np.empty(0, int), np.empty(0))
    return _on_boxes(shape, edges_between(np.frombuffer(y_centres)), edges_between(np.frombuffer(x_centres)))


def on_mesh(outlines: Mapping[str, str], latitudes: np.ndarray, longitudes: np.ndarray) -> dict[str, Cover]:
    """On a grid known only by its cells' centres. A cell's corners lie halfway to its neighbours."""
    import shapely

    unbroken = np.unwrap(np.unwrap(longitudes, period=360), period=360, axis=0)
    unbroken = np.where(np.isnan(unbroken), longitudes, unbroken)
    north, east = (edges_between(edges_between(its).T).T for its in (latitudes, unbroken))
    points = np.stack(_equal_area(east, north.clip(-90, 90)), axis=-1)
    corners = [points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]]
    low, high, covers = np.minimum.reduce(corners), np.maximum.reduce(corners), {}
    for site, outline in outlines.items():
        shape, parts = _projected(outline, _equal_area), []
        for turn in np.array([[-360, 0], [0, 0], [360, 0]]):
            is_near = (high >= shape.bounds[:2] - turn) & (low <= shape.bounds[2:] - turn)
            rows, columns = np.nonzero(is_near.all(axis=-1))
            cells = shapely.polygons(np.stack([its[rows, columns] + turn for its in corners], axis=1))
            parts.append(_overlaps(shape, shapely.make_valid(cells), rows, columns))
        covers[site] = Cover(*map(np.concatenate, zip(*parts, strict=True)))
    return covers


def edges_between(centres: np.ndarray, width: float = 0) -> np.ndarray:
    """Along the first axis. `width` serves where there is only one cell."""
    if len(centres) == 1:
        return centres[0] + np.array([-width, width]) / 2
    padded = np.concatenate([2 * centres[:1] - centres[1:2], centres, 2 * centres[-1:] - centres[-2:-1]])
    return (padded[:-1] + padded[1:]) / 2


def _equal_area(longitudes: np.ndarray, latitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return longitudes, np.degrees(np.sin(np.radians(latitudes)))


def _projected(outline: str, transform: Callable[..., Any]) -> Any:
    import shapely

    # A long side that is straight in degrees is a curve on any other map.
    shape = shapely.transform(shapely.from_wkt(outline).segmentize(0.1), transform, interleaved=False)
    if np.isfinite(shape.bounds).all():
        shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
        shapely.prepare(shape)
    return shape


def _on_boxes(shape: Any, y_edges: np.ndarray, x_edges: np.ndarray) -> Cover:
    import shapely

    def within(edges: np.ndarray, low: float, high: float) -> np.ndarray:
        return np.flatnonzero(
            (np.maximum(edges[:-1], edges[1:]) > low) & (np.minimum(edges[:-1], edges[1:]) < high)
        )

    west, south, east, north = shape.bounds
    rows, columns = (
        its.ravel()
        for its in np.meshgrid(within(y_edges, south, north), within(x_edges, west, east), indexing="ij")
    )
    cells = shapely.box(x_edges[columns], y_edges[rows], x_edges[columns + 1], y_edges[rows + 1])
    return _overlaps(shape, cells, rows, columns)


def _overlaps(shape: Any, cells: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Cover:
    import shapely

    is_inside = shapely.contains_properly(shape, cells)
    areas, is_on_edge = shapely.area(cells) * is_inside, shapely.intersects(shape, cells) & ~is_inside
    areas[is_on_edge] = shapely.area(shapely.intersection(cells[is_on_edge], shape))
    is_kept = areas > 1e-9 * shape.area
    return Cover(rows[is_kept], columns[is_kept], areas[is_kept] / shape.area)


@dataclass(frozen=True)
class Spread:
    """Some sites as the cells to read: one for a station, and for a basin all that lie under it."""

    cells: Cells
    starts: np.ndarray
    """Where each site's cells begin."""
    shares: np.ndarray
    is_basin: np.ndarray

    @classmethod
    def of(cls, sites: Sequence[str], cells: Cells, basins: Mapping[str, Cover]) -> "Spread":
        """`cells` has the grid's two dimensions, rows first."""
        rows, columns = cells.values()
        covers = [
            basins.get(site) or Cover(rows[[i]], columns[[i]], np.ones(1)) for i, site in enumerate(sites)
        ]
        *indices, shares = map(np.concatenate, zip(*covers, strict=True))
        starts = np.cumsum([0, *(len(cover.shares) for cover in covers[:-1])])
        return cls(
            dict(zip(cells, indices, strict=True)), starts, shares, np.array([s in basins for s in sites])
        )

    def averaged(self, column: Column) -> Column:
        """From a column by cell to one by site. A cell that is empty or flagged has no part in a basin."""
        values, stations = column.values, column.at(self.starts)
        if column.flags is not None:
            values = np.where(column.flags.is_null().to_numpy().reshape(values.shape[1:]), values, np.nan)
        weights = np.isfinite(values) * self.shares
        total, cover = (
            np.add.reduceat(its, self.starts, axis=-1)
            for its in (np.nan_to_num(values, posinf=0, neginf=0) * weights, weights)
        )
        means = total / np.where(cover >= LEAST_COVER, cover, np.nan)
        flags = stations.flags
        if flags is not None:
            flags = pl.select(
                pl.when(pl.Series(np.tile(~self.is_basin, len(column.ends)))).then(flags)
            ).to_series()
        return replace(stations, values=np.where(self.is_basin, means, stations.values), flags=flags)
