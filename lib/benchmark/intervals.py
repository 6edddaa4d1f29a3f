"""Intervals by jackknife over independent units. Hours and days are not independent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .folds import FEWEST_SITES, period_months


class Estimate(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    standard_error: np.ndarray


def independent_units(site: np.ndarray, month: np.ndarray) -> np.ndarray:
    """Number rows by station; below five stations, by year or two-month block. Months count from 1970."""
    names, numbers = np.unique(site, return_inverse=True)
    if len(names) >= FEWEST_SITES:
        return numbers
    return np.unique(month // period_months(month, fewest_years=FEWEST_SITES), return_inverse=True)[1]


def jackknife(statistic: Callable[[np.ndarray], np.ndarray], sums: np.ndarray) -> Estimate:
    """A statistic of totals, with Student's 95% interval; NaN where there is only one unit.

    `sums` has one row for each unit. `statistic` maps rows of totals to one value, or one row of them, each.
    """
    total, count = sums.sum(0, keepdims=True), len(sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        value, without_each = statistic(total)[0], statistic(total - sums)
        error = np.sqrt((count - 1) * without_each.var(0)) if count > 1 else value * np.nan
    reach = stdtrit(max(count - 1, 1), 0.975) * error
    return Estimate(value, value - reach, value + reach, error)
