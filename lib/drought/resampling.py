"""Intervals that allow for the choice of stations and for the choice of years.

A drought covers many stations at once, so stations alone would give intervals that are far too narrow.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

Statistics = Callable[[np.ndarray, np.ndarray], Mapping[str, np.ndarray]]
"""From rows of weights of the stations and of the years, to one value for each row, by name."""

_DRAWS = 400
_FEWEST_UNITS = 3
_SHARED_ERRORS = np.array([1, 2])
"""Factors on the variances of stations and of years. Years are ranked against each other, so one that is
wrongly put in drought pushes another out: each error shows in two years, which are drawn as if unrelated."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p_value: float
    """Two-sided, of a true value of zero."""


def estimates(statistics: Statistics, n_sites: int, n_years: int) -> dict[str, Estimate]:
    """Each statistic with its 95% interval, which needs two years, and three years or three stations.

    Stations and years are each drawn with replacement. The two variances are added, and Student's
    distribution gets Satterthwaite's degrees of freedom.
    """
    rng, sizes = np.random.default_rng(0), np.array([n_sites, n_years])
    drawn = [rng.multinomial(size, np.full(size, 1 / size), _DRAWS).astype(float) for size in sizes]
    even = [np.ones((_DRAWS, size)) for size in sizes]
    freedoms = np.maximum(sizes - 1, 1)
    has_interval = n_years > 1 and sizes.max() >= _FEWEST_UNITS
    found = {}
    with np.errstate(divide="ignore", invalid="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # a category that never occurs has no score
        by_site, by_year = statistics(drawn[0], even[1]), statistics(even[0], drawn[1])
        for name, (value,) in statistics(even[0][:1], even[1][:1]).items():
            variances = np.nanvar([by_site[name], by_year[name]], axis=1) * sizes / freedoms * _SHARED_ERRORS
            error = np.sqrt(variances.sum()) if has_interval else np.nan
            freedom = error**4 / (variances**2 / freedoms).sum() if error else 1
            reach = stdtrit(freedom, 0.975) * error
            p_value = 2 * stdtr(freedom, -abs(value) / error) if value or error else 1
            found[name] = Estimate(*map(float, (value, value - reach, value + reach, p_value)))
    return found


def weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each row, leaving out NaN."""
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, 1)
    reached = np.where(np.isnan(values), 0, np.take_along_axis(weights, order, 1)).cumsum(1)
    half, rows = reached[:, -1:] / 2, np.arange(len(values))
    middle = (values[rows, (reached >= half).argmax(1)] + values[rows, (reached > half).argmax(1)]) / 2
    return np.where(half[:, 0] > 0, middle, np.nan)
