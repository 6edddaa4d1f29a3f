"""A network's monthly series, freed of which stations reported and of the time of year."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from propcache import cached_property
from scipy.special import stdtrit

from ..benchmark.intervals import Estimate

FEWEST_MONTHS = 15
"""In a shorter record the season cannot be told from a change."""

_SEASON_PRIOR_MONTHS = 1.0  # how strongly a station's own seasons are drawn toward the network's


@dataclass(frozen=True, eq=False)
class Panel:
    """A score by station and month. The months are consecutive, and count from January 1970."""

    months: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    """The part of a month that each value covers; 0 where there is none."""

    @classmethod
    def of(cls, site: np.ndarray, month: np.ndarray, days: np.ndarray, values: np.ndarray) -> Self:
        """From one block for each station and month. Blocks with NaN are left out."""
        months = np.arange(month.min(), month.max() + 1)
        known = np.isfinite(values)
        cells = site[known], month[known] - months[0]
        table, weights = np.zeros((2, site.max() + 1, len(months)))
        table[cells], weights[cells] = values[known], days[known] / 30.44
        return cls(months, table, weights)

    @cached_property
    def levelled(self) -> Self:
        """Without each station's own level and seasons, which are fitted together with the months' levels.

        A month's level is thus told by how the stations present stand against their own other months.
        """
        design = np.column_stack([np.ones(len(self.months)), np.eye(12)[self.months % 12]])
        weighted = self.weights[:, :, None] * design
        inverse = np.linalg.inv(design.T @ weighted + np.diag([1e-9, *[_SEASON_PRIOR_MONTHS] * 12]))
        solver = weighted @ inverse
        own = np.einsum("stk,st->sk", solver, self.values) @ design.T
        normal = np.diag(self.weights.sum(0) + 1e-7) - np.tensordot(solver, weighted, ((0, 2), (0, 2)))
        level = np.linalg.solve(normal, (self.weights * (self.values - own)).sum(0))
        values = self.values - np.einsum("stk,st->sk", solver, self.values - level) @ design.T
        shift = (self.weights * (self.values - values)).sum() / max(self.weights.sum(), 1e-9)
        return type(self)(self.months, values + shift, self.weights)

    def mean(self) -> Estimate:
        """By month, with the jackknife's interval over stations in closed form."""
        total, count = self.weights.sum(0), np.count_nonzero(self.weights, axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = (self.weights * self.values).sum(0) / total
            shifts = self.weights * (self.values - mean) / (total - self.weights)
            squares = (shifts**2).sum(0) - shifts.sum(0) ** 2 / count
            error = np.where(count > 1, np.sqrt(np.maximum(squares, 0) * (count - 1) / count), np.nan)
        reach = stdtrit(np.maximum(count - 1, 1), 0.975) * error
        return Estimate(mean, mean - reach, mean + reach, error)


class Steps(NamedTuple):
    """Least-squares fits of a seasonal cycle and one lasting step, by the month that the step begins in."""

    contrasts: np.ndarray
    """Times the series, these give the step's size."""
    sizes: np.ndarray
    explained: np.ndarray
    """The sum of squares that the step removes."""
    seasons: np.ndarray
    """The cycle, about its annual mean."""
    n_terms: int


def fit_steps(months: np.ndarray, series: np.ndarray, precision: np.ndarray) -> Steps:
    basis, solver = _cycle(months, precision)
    steps = np.triu(np.ones((len(months), len(months))))
    unexplained = steps - steps @ solver.T @ basis.T
    squares = unexplained**2 @ precision
    contrasts = unexplained * precision / np.where(squares > 1e-9, squares, np.inf)[:, None]
    sizes = contrasts @ series
    seasons = (series - sizes[:, None] * steps) @ solver[1:].T @ basis[:, 1:].T
    return Steps(contrasts, sizes, sizes**2 * squares, seasons, basis.shape[1] + 1)


def month_precision(panel: Panel) -> np.ndarray:
    """More stations make a month surer, but less than in proportion: they share their weather."""
    return np.sqrt(panel.weights.sum(0))


def adjust(panel: Panel) -> Estimate:
    """The monthly series adjusted for station and season, about the record's own mean."""
    present = panel.weights.any(0)
    if present.sum() < FEWEST_MONTHS:
        return Estimate(*np.full((4, len(panel.months)), np.nan))
    mean, low, high, error = panel.levelled.mean()
    value = mean.copy()
    value[present] -= _season(panel.months[present], mean[present], month_precision(panel)[present])
    widening = _widening(panel)
    return Estimate(
        value, value - widening * (mean - low), value + widening * (high - mean), widening * error
    )


def _season(months: np.ndarray, series: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The seasonal cycle, fitted so that a late fault does not leak into the same months of earlier years."""
    steps = fit_steps(months, series, precision)
    start = int(steps.explained.argmax())
    is_before = np.arange(len(months)) < start
    rest = series - steps.seasons[start] - steps.sizes[start] * ~is_before
    unexplained = precision @ (rest - np.average(rest, weights=precision)) ** 2
    if len(set(months[is_before] % 12)) < 12 or steps.explained[start] < unexplained:
        return steps.seasons[start]
    return season_before(start, months, series, precision)


def season_before(start: int, months: np.ndarray, series: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The seasonal cycle of the months before the one at `start`. A fault may have seasons of its own."""
    basis, solver = _cycle(months, precision * (np.arange(len(months)) < start))
    return basis[:, 1:] @ solver[1:] @ series


def _cycle(months: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A constant and as many annual waves as the record bears, and the matrix that fits them to a series."""
    n_waves = np.clip(np.count_nonzero(precision) // 12, 2, 5)
    angles = 2 * np.pi / 12 * np.outer(months, np.arange(1, n_waves + 1))
    basis, root = np.column_stack([np.ones(len(months)), np.sin(angles), np.cos(angles)]), np.sqrt(precision)
    return basis, np.linalg.pinv(basis * root[:, None], rcond=1e-6) * root


def _widening(panel: Panel) -> float:
    """Stations agree better once their levels and seasons are fitted to them. This undoes that."""
    by_season = panel.weights @ np.eye(12)[panel.months % 12]
    n_fitted = (by_season / (by_season + _SEASON_PRIOR_MONTHS)).sum() + panel.weights.any(1).sum() / 2
    return float(1 / np.sqrt(1 - min(n_fitted / np.count_nonzero(panel.weights), 0.75)))
