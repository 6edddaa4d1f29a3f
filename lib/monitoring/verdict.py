"""Six paired tests of a new version against an old one, and the verdict that they give together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from ..benchmark.bins import Bins
from ..benchmark.folds import FEWEST_SITES, period_months
from ..benchmark.intervals import Estimate, independent_units, jackknife
from ..benchmark.skill import MOMENTS, implausibility, observed_spread, skill_scores

Means = Mapping[str, np.ndarray]

METRICS = ("information", "anomaly_information", "absolute_bias", "ubrmse", "anomaly_correlation", "rmse")
TESTED = ("model_nats", "anomaly_nats", *MOMENTS)
"""What the metrics are made from."""

GOOD_DIRECTION = np.array([1, 1, -1, -1, 1, -1])

_IS_HELD_OUT = np.array([name.endswith("information") for name in METRICS])
_ERROR_PARTS, _WHOLE_ERROR = (
    [METRICS.index("absolute_bias"), METRICS.index("ubrmse")],
    [METRICS.index("rmse")],
)
_FULL_WEIGHT_DAYS = 90
_MOST_SPREADS = 2  # a station counts in full up to this many times the median station's spread
_FEWEST_BINS_A_SPREAD = 4
_GROSS_ERROR_RATIO = 1.5


@dataclass(frozen=True, eq=False)
class Paired:
    """Two versions' means over blocks of steps that both have. A block is a station and month."""

    site: np.ndarray
    """Numbered from 0, without gaps."""
    month: np.ndarray
    days: np.ndarray
    """The time that each block's steps cover."""
    old: Means
    new: Means

    @property
    def unit(self) -> np.ndarray:
        return comparison_units(self.site, self.month)


def is_by_season(site: np.ndarray, month: np.ndarray) -> bool:
    """Whether both stations and years are too few to serve as independent units."""
    return site.max() + 1 < FEWEST_SITES and period_months(month, FEWEST_SITES) < 12


def comparison_units(site: np.ndarray, month: np.ndarray) -> np.ndarray:
    """Stations; with few of them, years; with few of those too, the six two-month parts of the year.

    One season's blocks in different years are not independent: the seasonal cycle is fitted to them all.
    """
    return independent_units(site, month % 12 if is_by_season(site, month) else month)


class Changes(NamedTuple):
    """Each holds one value for each of `METRICS`."""

    old: Estimate
    new: Estimate
    change: Estimate
    n_units: int
    spread: float
    """The standard deviation of the observations at the median station."""

    def margins(self, nats: float, n_bins: float, bins: Bins, correlation: float) -> np.ndarray:
        """The changes too small to count. A bin shrinks where values hardly span it, as in dry basins."""
        width = bins.width_at(self.spread)
        error = n_bins * min(width, self.spread / _FEWEST_BINS_A_SPREAD or width)
        return np.array([nats, nats, error, error, correlation, error])


class Tests(NamedTuple):
    p_value: np.ndarray
    smallest_detectable: np.ndarray
    outcome: np.ndarray
    """1 for a gain, −1 for a loss, 0 for a change that does not count."""


def measure(paired: Paired) -> Changes:
    """Information is pooled over steps. The other metrics are means over stations."""
    unit, n_sites = paired.unit, paired.site.max() + 1
    sides = [side[name] for side in (paired.old, paired.new) for name in TESTED]
    blocks = np.column_stack([np.ones_like(paired.days), *sides]) * paired.days[:, None]
    spreads = observed_spread(_by_station(paired, paired.old))
    spread = float(np.median(spreads[spreads > 0])) if spreads.any() else 0.0
    # Errors grow with a station's values, so that a few large basins would otherwise outvote all the rest.
    say = 1 / np.maximum(spreads / (_MOST_SPREADS * spread or 1), 1)
    if n_sites >= FEWEST_SITES:
        sums = _station_terms(sum_by(paired.site, blocks), say)
        statistic = _metrics
    else:  # leaving out a period changes every station's own scores
        sums = sum_by(unit * n_sites + paired.site, blocks, (unit.max() + 1) * n_sites)
        sums = sums.reshape(-1, n_sites, blocks.shape[1])

        def statistic(totals: np.ndarray) -> np.ndarray:
            return _metrics(_station_terms(totals, say).sum(1))

    is_coupled = np.tile(_IS_HELD_OUT | is_by_season(paired.site, paired.month), 3)
    estimates = np.array(jackknife(statistic, sums, is_coupled=is_coupled))
    old, new, change = (Estimate(*part) for part in np.split(estimates, 3, axis=1))
    return Changes(old, new, change, len(sums), spread)


def judge(targets: Sequence[Changes], margins: Sequence[np.ndarray], significance: float) -> list[Tests]:
    """Test all metrics of all targets as one family."""
    if not targets:
        return []
    change = np.array([target.change.value for target in targets])
    error = np.array([target.change.standard_error for target in targets])
    freedom = np.array([[target.n_units - 1] for target in targets])
    # The whole error follows from its two parts, so it takes no share of the significance. It is tested once
    # another test of its target has passed.
    raw = np.array([p_values(target) for target in targets])
    family = np.delete(raw, _WHOLE_ERROR, axis=1)
    family = holm(family.ravel()).reshape(family.shape)
    whole = np.maximum(holm(raw[:, _WHOLE_ERROR].ravel()), family.min(1))
    p_value = np.insert(family, _WHOLE_ERROR, whole[:, None], axis=1)
    counts = (p_value <= significance) & (np.abs(change) > margins)
    # A smaller part of the error is no gain if the whole grows: noise around a station's mean has no bias.
    # A larger part is excused only by a gain in the whole that counts.
    has_grown, has_shrunk = (change > margins)[:, _WHOLE_ERROR], (counts & (change < 0))[:, _WHOLE_ERROR]
    counts[:, _ERROR_PARTS] &= ~np.where(change[:, _ERROR_PARTS] < 0, has_grown, has_shrunk)
    # Holm's bar drops with each test that passes; this is the one that the next must clear.
    remaining = max(int((family > significance).sum()), 1)
    smallest = np.maximum(stdtrit(freedom, 1 - significance / 2 / remaining) * error, margins)
    smallest = np.where(counts, np.minimum(smallest, np.abs(change)), smallest)
    outcome = np.where(counts, np.sign(change) * GOOD_DIRECTION, 0).astype(int)
    return [Tests(*its) for its in zip(p_value, smallest, outcome, strict=True)]


def p_values(changes: Changes) -> np.ndarray:
    """Two-sided, and each by itself."""
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.abs(changes.change.value / changes.change.standard_error)
    return np.nan_to_num(2 * stdtr(changes.n_units - 1, -size), nan=1)


def holm(raw: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjusted p-values."""
    order = np.argsort(raw)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def gross_error(paired: Paired) -> tuple[str, str] | None:
    """The side, `old` or `new`, that looks to have the wrong sign or scale, and why.

    Its error must also be far larger, since two fair versions can lie on either side of any limit.
    """
    days = np.bincount(paired.site, paired.days)
    faults, errors = {}, {}
    for side, blocks in (("old", paired.old), ("new", paired.new)):
        means = _by_station(paired, blocks)
        with np.errstate(divide="ignore", invalid="ignore"):
            faults[side] = implausibility(means, days)
        errors[side] = np.sqrt(np.average(skill_scores(means)["rmse"] ** 2, weights=days))
    for bad, good in (("new", "old"), ("old", "new")):
        if (fault := faults[bad]) and errors[bad] > _GROSS_ERROR_RATIO * errors[good]:
            return bad, fault
    return None


def verdict_of(outcome: np.ndarray, implausible: str | None = None) -> str:
    """From the tests' outcomes. The side of a `gross_error` decides only where no test does.

    That happens at a single station, whose few seasons cannot show even a doubled flux to be beyond chance.
    """
    if (outcome < 0).any():
        return "mixed" if (outcome > 0).any() else "worse"
    if (outcome > 0).any() or implausible == "old":
        return "better"
    return "worse" if implausible == "new" else "no detectable change"


def mean_change(
    change: np.ndarray, weight: np.ndarray, unit: np.ndarray, *, is_coupled: bool = False
) -> Estimate:
    """The weighted mean of blocks' changes. Blocks with NaN are left out."""
    known = np.isfinite(change)
    if not known.any():
        return Estimate(*np.full(4, np.nan))
    sums = sum_by(unit[known], np.column_stack([weight * change, weight])[known])
    return jackknife(lambda totals: totals[:, 0] / totals[:, 1], sums[sums[:, 1] > 0], is_coupled=is_coupled)


def sum_by(group: np.ndarray, rows: np.ndarray, n_groups: int = 0) -> np.ndarray:
    return np.column_stack([np.bincount(group, column, n_groups) for column in rows.T])


def _by_station(paired: Paired, side: Means) -> Means:
    days = np.bincount(paired.site, paired.days)
    return {name: np.bincount(paired.site, paired.days * side[name]) / days for name in MOMENTS}


def _station_terms(totals: np.ndarray, say: np.ndarray) -> np.ndarray:
    """From stations' totals, the numerators and then the weights of both versions' metrics."""
    days = np.where(totals[..., 0] > 1e-6, totals[..., 0], np.nan)
    means = np.moveaxis(totals[..., 1:], -1, 0) / days
    # A station with a few days of data has wild scores, so it counts in proportion until it has a season.
    weight = np.minimum(days / _FULL_WEIGHT_DAYS, 1)
    values = []
    for side in np.split(means, 2):
        named = dict(zip(TESTED, side, strict=True))
        skill = skill_scores(named)
        correlation = np.nan_to_num(skill["anomaly_correlation"])  # a constant series follows nothing
        values += [side[0], side[1], np.abs(skill["bias"]), skill["ubrmse"], correlation, skill["rmse"]]
    weights = np.stack([days, days, weight * say, weight * say, weight, weight * say] * 2, axis=-1)
    terms = np.concatenate([np.stack(values, axis=-1) * weights, weights], axis=-1)
    return np.where(np.isnan(days)[..., None], 0, terms)


def _metrics(totals: np.ndarray) -> np.ndarray:
    numerators, weights = np.split(totals, 2, axis=1)
    old, new = np.split(numerators / weights, 2, axis=1)
    return np.hstack([old, new, new - old])
