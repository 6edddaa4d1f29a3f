"""Find a sustained loss of skill, and the month that it began.

A steady model leaves its own 95% band for months on end, because stations share their weather. So a loss
must stand out both from how far the same series has wandered before and from how much the stations disagree.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..benchmark.folds import FEWEST_SITES
from .adjustment import Panel, fit_steps, month_precision, season_before
from .verdict import mean_change

HISTORY_MONTHS = 12

# Small, since each month is a new look at every possible onset. With few stations, history is the only guard.
_TAIL, _TAIL_WITH_FEW_SITES = 5e-5, 1e-6
_STATION_ERRORS = 3
_MONTHS_PER_FREEDOM = 3
_FAIR_SHARE = 0.3


class Loss(NamedTuple):
    onset: int
    """In months since January 1970."""
    size: float
    low: float
    high: float
    strength: float
    """The size as a multiple of the threshold."""


def find_loss(panel: Panel, margin: float, fewest_months: int, is_open: bool = False) -> Loss | None:
    """The fall of a score that holds at the end of the record, if there is one.

    One that `is_open` already needs half the evidence to stay so, or noise would raise it over and over.
    """
    panel = _comparable(panel)
    used = panel.weights.any(0)
    if used.sum() < HISTORY_MONTHS + fewest_months:
        return None
    months, series = panel.months[used], panel.levelled.mean().value[used]
    precision = month_precision(panel)[used]
    steps = fit_steps(months, series, precision)
    falls = np.flatnonzero((steps.sizes < -margin / 2) & (np.arange(len(months)) >= HISTORY_MONTHS))
    for start in falls[np.argsort(-steps.explained[falls])]:
        step, adjusted = -steps.sizes[start], series - steps.seasons[start]
        shortfall = np.average(adjusted[:start], weights=precision[:start]) - adjusted
        if _running_means(shortfall[start:], precision[start:], 12).min() > step / 4:
            break  # no year since has recovered
    else:
        return None
    usual = series - season_before(start, months, series, precision)
    since = np.average(usual[:start], weights=precision[:start]) - usual[start:]
    if not _is_lasting(months[start:], since / step, fewest_months, is_open):
        return None

    history = shortfall[:start] * np.sqrt(precision[:start] * len(months) / (len(months) - steps.n_terms))
    time_error = _resampled_error(history, steps.contrasts[start] / np.sqrt(precision))
    at_stations, station_error, n_sites = _fall_at_stations(panel, steps.seasons[start], months[start])
    size, freedom = min(step, at_stations), start / _MONTHS_PER_FREEDOM
    tail = _TAIL if n_sites >= FEWEST_SITES else _TAIL_WITH_FEW_SITES
    threshold = np.hypot(stdtrit(freedom, 1 - tail) * time_error, _STATION_ERRORS * station_error)
    strength = size / max(threshold, margin, 1e-9)
    if strength <= (0.5 if is_open else 1):
        return None
    reach = stdtrit(freedom, 0.975) * np.hypot(time_error, station_error)
    return Loss(int(months[start]), *map(float, (size, size - reach, size + reach, strength)))


def has_fallen(panel: Panel, onset: int, by: float) -> bool:
    """Whether the adjusted series has been lower by so much since `onset`."""
    panel = _comparable(panel)
    used = panel.weights.any(0)
    if not 0 < (start := np.searchsorted(panel.months[used], onset)) < used.sum():
        return False
    steps = fit_steps(panel.months[used], panel.levelled.mean().value[used], month_precision(panel)[used])
    return bool(steps.sizes[start] < -by)


def _comparable(panel: Panel) -> Panel:
    """Only the months in which a fair part of the last year's network reported.

    This leaves out a month that is still waiting for its data, and early years whose few stations say
    little about the present ones.
    """
    is_current = panel.weights[:, -12:].any(1)
    reported = panel.weights[is_current].sum(0)
    last_year = reported[-12:][reported[-12:] > 0]
    is_fair = reported > _FAIR_SHARE * (np.median(last_year) if len(last_year) else 0)
    return Panel(panel.months, panel.values, panel.weights * is_fair)


def _is_lasting(months: np.ndarray, depth: np.ndarray, fewest_months: int, is_open: bool) -> bool:
    """Whether the latest months still show the loss. `depth` is each month's part of its mean size."""
    # A month that the fault spared a year ago, such as winter for evaporation, says nothing of a repair.
    telling = depth[~np.isin(months - 12, months[depth < 1 / 3])][-fewest_months:]
    return len(telling) == fewest_months and bool(
        np.median(telling) > 1 / 4 if is_open else telling.min() > 1 / 3
    )


def _running_means(values: np.ndarray, weights: np.ndarray, length: int) -> np.ndarray:
    window = np.ones(min(length, len(values)))
    return np.convolve(values * weights, window, "valid") / np.convolve(weights, window, "valid")


def _resampled_error(history: np.ndarray, contrast: np.ndarray) -> float:
    """The spread of `contrast @ series` over series strung together from 12-month runs of `history`.

    This is the moving-block bootstrap's variance in closed form, so no random draw decides an alert.
    """

    def products(values: np.ndarray) -> np.ndarray:
        return np.correlate(values, values, "full")[len(values) - 12 : len(values) + 11]

    terms = np.bartlett(25)[1:-1] * products(history) / len(history) * products(contrast)
    return float(np.sqrt(max(terms.sum(), terms[11])))  # never less than independent months would give


def _fall_at_stations(panel: Panel, season: np.ndarray, onset: int) -> tuple[float, float, int]:
    """The mean fall at the stations that reported before and since, its standard error, and their number."""
    sides = np.column_stack([panel.months < onset, panel.months >= onset])
    weights = panel.weights @ sides
    if not (both := weights.all(1)).any():
        return 0, 0, 0
    values = panel.levelled.values[both]
    values[:, panel.weights.any(0)] -= season
    before, after = ((panel.weights[both] * values) @ sides / weights[both]).T
    fall = mean_change(before - after, 1 / (1 / weights[both]).sum(1), np.arange(len(before)))
    return float(fall.value), float(np.nan_to_num(fall.standard_error)), len(before)
