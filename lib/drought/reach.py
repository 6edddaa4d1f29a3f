"""Which cells of a grid the stations speak for, and how much of a change lies beyond them."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

EARTH_RADIUS_KM = 6371.0
LIKENESS = 0.1
"""Two cells are alike if in every trait their ranks differ by at most this share of all cells."""


class Reach(NamedTuple):
    """By cell."""

    distance_km: np.ndarray
    """To the nearest station: 0 in a station's own cell, and infinite if there is none."""
    is_near: np.ndarray
    is_alike: np.ndarray
    stations: np.ndarray
    """By station: whether it lies in a cell that was compared. The others see nothing."""

    @property
    def is_unseen(self) -> np.ndarray:
        return ~(self.is_near | self.is_alike)


def on_sphere(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Unit vectors, along a new last axis."""
    north, east = np.radians(latitude), np.radians(longitude)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)


def cell_areas(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Square kilometres, from the centres of a grid's cells, both shaped (rows, columns)."""
    north = np.radians(latitude)
    east = np.unwrap(np.unwrap(np.radians(longitude), axis=1), axis=0)
    if min(north.shape) < 2:  # a strip has no width, so its cells count as squares
        steps = np.hypot(*(np.gradient(a.ravel()) for a in (north, east))) if north.size > 1 else 1.0
        return (
            EARTH_RADIUS_KM**2 * np.cos(north) * np.broadcast_to(steps, north.size).reshape(north.shape) ** 2
        )
    (north_y, north_x), (east_y, east_x) = np.gradient(north), np.gradient(east)
    return EARTH_RADIUS_KM**2 * np.cos(north) * abs(north_y * east_x - north_x * east_y)


def reach(
    cells: np.ndarray, area: np.ndarray, traits: np.ndarray, stations: np.ndarray, near_km: float
) -> Reach:
    """`cells` and `stations` are unit vectors. A cell that was not compared has NaN `traits`."""
    is_land = ~np.isnan(traits).any(1)
    land, distance, is_alike = cells[is_land], np.full(len(cells), np.inf), np.zeros(len(cells), bool)
    is_used = np.zeros(len(stations), bool)
    if len(stations) and len(land):
        chord, home = KDTree(land).query(stations)
        # A cell's width and a half lets a station on the shore belong to the land beside it.
        is_used = _kilometres(chord) <= 1.5 * np.sqrt(area[is_land][home])
    if is_used.any():
        distance[is_land] = _kilometres(KDTree(stations[is_used]).query(land)[0])
        own_cells = np.flatnonzero(is_land)[home[is_used]]
        # Single precision, so that cells of one climate stay tied whatever the rounding of their sums.
        ranks = rankdata(traits[is_land].astype(np.float32).astype(float), axis=0) / len(land)
        is_alike[is_land] = KDTree(ranks[home[is_used]]).query(ranks, p=np.inf)[0] <= LIKENESS
        distance[own_cells] = 0
    return Reach(distance, distance <= near_km, is_alike, is_used)


def share_in(weights: np.ndarray, where: np.ndarray) -> float:
    """The share of the weights that lies `where`; NaN if they are all zero."""
    total = np.nansum(weights)
    return float(np.nansum(weights[where]) / total) if total > 0 else np.nan


def _kilometres(chord: np.ndarray) -> np.ndarray:
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / 2, 1))
