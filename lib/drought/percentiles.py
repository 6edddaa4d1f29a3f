"""Rank each day against the same time of year, as NASA's LVT does, and name its drought category."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
from numba import njit

from ..threads import map_on_threads

THRESHOLDS = (30, 20, 10, 5, 2)
"""The highest percentile of D0 to D4, as the U.S. Drought Monitor gives them."""
NO_DROUGHT, UNKNOWN = -1, -2
FEWEST_VALUES = 50

_NLDAS_VALUES = 140  # 28 years of 5 days
_NARROWEST, _WIDEST = 5, 31
_YEAR = 365
_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_FEBRUARY_28 = 58
_FLOOR_SHARE = 0.05
_SERIES_AT_ONCE = 256


@dataclass(frozen=True)
class Ranking:
    """What a day is ranked against."""

    climatology: tuple[date, date] | None = None
    """The first and last day. Default: the whole record."""
    window_days: int | None = None
    """An odd number. Default: enough for about 140 values, from 5 to 31."""
    min_years: int = 3
    """For a category. A percentile needs two."""


class Ranked(NamedTuple):
    percentile: np.ndarray
    """From 0 to 100. NaN where there is no value, or too little to rank it against."""
    category: np.ndarray
    """0 to 4 for D0 to D4, `NO_DROUGHT`, or `UNKNOWN` where the record is too short to tell."""
    window_days: np.ndarray
    """Of each series."""


def rank(values: np.ndarray, days: np.ndarray, ranking: Ranking) -> Ranked:
    """Percentiles of `values`, shaped (series, days), by min(n, 1 + the number strictly below) / (n + 1).

    `days` are distinct dates. 29 February is ranked as 28 February is, and nothing is ranked against it.

    LVT's rule would make every snow-free summer day an exceptional drought. So a value that equals the
    lowest of its climatology, where over 5% of that do, gets their share as its percentile, up to 50.
    """
    months = days.astype("datetime64[M]")
    month, day_of_month = months.astype(np.int64) % 12, (days - months).astype(np.int64)
    is_leap_day = (month == 1) & (day_of_month == 28)
    day_of_year = np.where(is_leap_day, _FEBRUARY_28, _MONTH_STARTS[month] + day_of_month)
    counts = ~is_leap_day
    if ranking.climatology:
        first, last = np.array(ranking.climatology, "datetime64[D]")
        counts &= (days >= first) & (days <= last)
    year = np.full(len(days), -1)
    year[counts] = np.unique(days[counts].astype("datetime64[Y]"), return_inverse=True)[1]
    percentile, category = np.full(values.shape, np.nan, np.float32), np.full(values.shape, UNKNOWN, np.int8)
    ranked = Ranked(percentile, category, np.zeros(len(values), np.int64))
    if counts.any():
        values = np.require(values, requirements=["C", "W"])  # numba would compile again for another layout
        settings = day_of_year, year, year.max() + 1, ranking.window_days or 0, ranking.min_years

        def rank_some(start: int) -> None:
            some = slice(start, start + _SERIES_AT_ONCE)
            _rank(values[some], *settings, percentile[some], category[some], ranked.window_days[some])

        map_on_threads(rank_some, range(0, len(values), _SERIES_AT_ONCE))
    return ranked


def rank_together(values: np.ndarray, days: np.ndarray, ranking: Ranking) -> Ranked:
    """Series that are to be compared, each ranked on the days that all of them have."""
    return rank(np.where(np.isnan(values).any(0), np.nan, values), days, ranking)


@njit(cache=True, nogil=True, error_model="numpy")
def _rank(
    values: np.ndarray,
    day_of_year: np.ndarray,
    year: np.ndarray,
    n_years: int,
    window_days: int,
    min_years: int,
    percentile: np.ndarray,
    category: np.ndarray,
    windows: np.ndarray,
) -> None:
    # By day of the year and then by year, with the ends repeated, so that any window is one stretch.
    margin = max(window_days, _WIDEST) // 2
    table = np.empty((_YEAR + 2 * margin) * n_years, values.dtype)
    per_day, before = np.empty(_YEAR, np.int64), np.zeros(_YEAR + 2 * margin + 1, np.int64)
    for series in range(len(values)):
        own, n_values, n_days_of_year = values[series], 0, 0
        table[:] = np.nan
        per_day[:] = 0
        for day in range(len(own)):
            if year[day] >= 0 and not np.isnan(own[day]):
                n_values += 1
                n_days_of_year += per_day[day_of_year[day]] == 0
                per_day[day_of_year[day]] += 1
                table[(day_of_year[day] + margin) * n_years + year[day]] = own[day]
        if not n_values:
            continue
        for place in range(margin * n_years):
            table[place] = table[place + _YEAR * n_years]
            table[place + (_YEAR + margin) * n_years] = table[place + margin * n_years]
        for row in range(_YEAR + 2 * margin):
            before[row + 1] = before[row] + per_day[(row - margin) % _YEAR]
        usual_years = int(n_values / n_days_of_year + 0.5)
        window = window_days or min(max(-(-_NLDAS_VALUES // usual_years) | 1, _NARROWEST), _WIDEST)
        windows[series] = window
        # Years are counted in values, to the nearest whole one, so a few missing days lose none.
        fewest, fewest_for_category = max(FEWEST_VALUES, 1.5 * window), (min_years - 0.5) * window
        for day in range(len(own)):
            start = day_of_year[day] + margin - window // 2
            n = before[start + window] - before[start]
            if n >= fewest and not np.isnan(own[day]):
                sample = table[start * n_years : (start + window) * n_years]
                percentile[series, day] = found = _percentile(own[day], sample, n)
                if n >= fewest_for_category:
                    reached = NO_DROUGHT
                    for threshold in THRESHOLDS:
                        reached += found <= threshold
                    category[series, day] = reached


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _percentile(value: float, sample: np.ndarray, n: int) -> float:
    """`sample` has `n` values, and NaN in its other places."""
    below = np.int32(0)
    for place in range(len(sample)):
        below = np.int32(below + np.int32(sample[place] < value))  # 32 bits fit twice as many in a vector
    if below == 0:
        tied = 0
        for place in range(len(sample)):
            tied += sample[place] == value
        if tied > _FLOOR_SHARE * n:
            return min(100 * tied / (n + 1), 50.0)
    return 100 * min(n, 1 + int(below)) / (n + 1)
