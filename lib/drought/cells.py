"""How two versions differ in each cell of a grid."""

from typing import NamedTuple

import numpy as np
from numba import njit

from .percentiles import THRESHOLDS, UNKNOWN, Ranking, rank

SEASONS = ("DJF", "MAM", "JJA", "SON")
MEASURES = ("n_days", "mean_difference", "rms_difference", "anomaly_correlation", "category_differs")
TRAITS = ("mean", "seasonal_spread", "anomaly_spread")
N_LEVELS = len(THRESHOLDS) + 1

_N_SUMS = 10


class Differences(NamedTuple):
    measures: np.ndarray
    """Shaped (cells, `MEASURES`, 5): the whole year, and then `SEASONS`. Differences are new less old."""
    traits: np.ndarray
    """Shaped (cells, `TRAITS`): the old version's climate."""
    areas: np.ndarray
    """Shaped (old and new, days, `N_LEVELS`): the area with no drought, and in each of D0 to D4."""


def differences(
    old: np.ndarray, new: np.ndarray, days: np.ndarray, area: np.ndarray, ranking: Ranking | None
) -> Differences:
    """Of two series for each cell, shaped (cells, days), on the days that both have.

    An anomaly is a value less its cell's mean for that calendar month. Without `ranking`, no day has a
    drought category.
    """
    is_missing = np.isnan(old) | np.isnan(new)
    is_land = ~is_missing.all(1)
    old, new = (np.where(is_missing, np.nan, values)[is_land] for values in (old, new))
    old_category, new_category = [
        rank(values, days, ranking).category if ranking else np.full(values.shape, UNKNOWN, np.int8)
        for values in (old, new)
    ]
    month = days.astype("datetime64[M]").astype(np.int64) % 12
    sums, areas = np.zeros((len(is_land), 12, _N_SUMS)), np.zeros((2, len(days), N_LEVELS))
    on_land = sums[is_land]
    _add_up(old, new, old_category, new_category, month, area[is_land], on_land, areas)
    sums[is_land] = on_land
    with np.errstate(divide="ignore", invalid="ignore"):
        return Differences(_measures(sums), _traits(sums), areas)


def _measures(sums: np.ndarray) -> np.ndarray:
    by_season = np.roll(sums, 1, axis=1).reshape(len(sums), len(SEASONS), 3, _N_SUMS).sum(2)
    periods = np.concatenate([by_season.sum(1, keepdims=True), by_season], axis=1)
    n, _, difference, squares, xx, yy, xy, n_ranked, n_other, _ = np.moveaxis(periods, 2, 0)
    correlation = np.clip(xy / np.sqrt(xx * yy), -1, 1)
    return np.stack([n, difference / n, np.sqrt(squares / n), correlation, n_other / n_ranked], axis=1)


def _traits(sums: np.ndarray) -> np.ndarray:
    n, total, anomaly_squares = sums[..., 0], sums[..., 1], sums[..., 4]
    n_days = n.sum(1)
    mean = total.sum(1) / n_days
    seasonal_squares = np.nansum(n * (total / n - mean[:, None]) ** 2, axis=1)
    return np.column_stack([mean, *np.sqrt(np.array([seasonal_squares, anomaly_squares.sum(1)]) / n_days)])


@njit(cache=True, nogil=True, error_model="numpy")
def _add_up(
    old: np.ndarray,
    new: np.ndarray,
    old_category: np.ndarray,
    new_category: np.ndarray,
    month: np.ndarray,
    area: np.ndarray,
    sums: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Add to `areas`, and to `sums` by cell and calendar month: days, old values, differences, their
    squares, the anomalies' three products, days with a category, days in another one, and new values."""
    for cell in range(len(old)):
        own = sums[cell]
        for day in range(len(month)):
            if not np.isnan(old[cell, day]):
                own[month[day], 0] += 1
                own[month[day], 1] += old[cell, day]
                own[month[day], 9] += new[cell, day]
        for day in range(len(month)):
            before, after, m = np.float64(old[cell, day]), np.float64(new[cell, day]), month[day]
            if np.isnan(before):
                continue
            x, y = before - own[m, 1] / own[m, 0], after - own[m, 9] / own[m, 0]
            own[m, 2] += after - before
            own[m, 3] += (after - before) * (after - before)
            own[m, 4] += x * x
            own[m, 5] += y * y
            own[m, 6] += x * y
            if old_category[cell, day] != UNKNOWN:
                own[m, 7] += 1
                own[m, 8] += old_category[cell, day] != new_category[cell, day]
                areas[0, day, old_category[cell, day] + 1] += area[cell]
                areas[1, day, new_category[cell, day] + 1] += area[cell]
