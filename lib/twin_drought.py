"""The twin experiment's planted drought, and a grid with a change that no station sees. All synthetic."""

from typing import NamedTuple

import numpy as np

DROUGHT_MONTHS = (np.datetime64("2022-05"), np.datetime64("2022-08"))
DROUGHT_EAST_OF = -100
CHANGED_LATITUDES, CHANGED_LONGITUDES = (43, 45), (-112, -105)

_CELL_DEGREES = 0.5
_HIGHLANDS_NORTH_OF = 42.5  # the twin's stations end at 42


class TwinGrid(NamedTuple):
    latitude: np.ndarray
    longitude: np.ndarray
    old: np.ndarray
    """Soil moisture, shaped (days, latitudes, longitudes). NaN in a lake."""
    new: np.ndarray
    is_changed: np.ndarray


def rain_factor(days: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    """Shaped (sites, days): the eastern stations get no rain for one summer."""
    month = days.astype("datetime64[M]")
    is_dry = (month >= DROUGHT_MONTHS[0]) & (month <= DROUGHT_MONTHS[1])
    return np.where(is_dry & (longitude[:, None] > DROUGHT_EAST_OF), 0.0, 1.0)


def spread_over_grid(moisture: np.ndarray, latitude: np.ndarray, longitude: np.ndarray) -> TwinGrid:
    """Blend the stations' series over a grid. In part of its highlands, the new version responds late."""
    rows = np.arange(31, 46, _CELL_DEGREES) + _CELL_DEGREES / 2
    columns = np.arange(-118, -81, _CELL_DEGREES) + _CELL_DEGREES / 2
    north, east = np.meshgrid(rows, columns, indexing="ij")
    offsets = north[..., None] - latitude, east[..., None] - longitude
    is_inside = np.maximum(*map(abs, offsets)) <= _CELL_DEGREES / 2
    weights = np.where(is_inside.any(2, keepdims=True), is_inside, 1 / (np.hypot(*offsets) ** 6 + 1e-9))
    old = np.tensordot(moisture.T, weights / weights.sum(2, keepdims=True), (1, 2)).astype(np.float32)
    old[:, north > _HIGHLANDS_NORTH_OF] = 0.25 + 0.5 * old[:, north > _HIGHLANDS_NORTH_OF]
    old[:, (north > _HIGHLANDS_NORTH_OF) & (abs(east + 87) < 1)] = np.nan
    is_changed = (np.digitize(north, CHANGED_LATITUDES) == 1) & (np.digitize(east, CHANGED_LONGITUDES) == 1)
    late = old[np.maximum(np.arange(len(old)) - 10, 0)]
    return TwinGrid(rows, columns, old, np.where(is_changed, late - np.float32(0.02), old), is_changed)
