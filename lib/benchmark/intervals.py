"""Intervals by jackknife over independent units. Hours and days are not independent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .folds import FEWEST_SITES, period_months

COUPLING = np.sqrt(2)
"""The one allowance for units that are not quite independent. It is derived, and fitted to nothing.

Where each unit is scored by fits made from the others, two units meet twice: each helps to score the other.
The jackknife takes the two meetings as independent, so it misses at most half of their variance. The same
bound holds for periods whose errors run on into the next, since such neighbours correlate by at most 1/2.
"""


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


def jackknife(
    statistic: Callable[[np.ndarray], np.ndarray], sums: np.ndarray, *, is_coupled: ArrayLike = False
) -> Estimate:
    """A statistic of totals, with Student's 95% interval; NaN where there is only one unit.

    `sums` has one row for each unit. `statistic` maps rows of totals to one value, or one row of them, each.
    `is_coupled` marks the values, or all, that need `COUPLING`: every held-out score does.
    """
    total, count = sums.sum(0, keepdims=True), len(sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        value, without_each = statistic(total)[0], statistic(total - sums)
        error = np.sqrt((count - 1) * without_each.var(0)) if count > 1 else value * np.nan
    error = error * np.where(is_coupled, COUPLING, 1)
    reach = stdtrit(max(count - 1, 1), 0.975) * error
    return Estimate(value, value - reach, value + reach, error)
