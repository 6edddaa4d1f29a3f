"""Five paired tests of a new version against an old one, and the verdict that they give together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from ..benchmark.folds import FEWEST_SITES, period_months
from ..benchmark.intervals import Estimate, independent_units, jackknife
from ..benchmark.skill import MOMENTS, implausibility, skill_scores

Means = Mapping[str, np.ndarray]

METRICS = ("information", "anomaly_information", "absolute_bias", "ubrmse", "anomaly_correlation")
TESTED = ("model_nats", "anomaly_nats", *MOMENTS)
"""What the metrics are made from."""

_GOOD_DIRECTION = np.array([1, 1, -1, -1, 1])
# Each unit is scored by histograms made of the others, which the jackknife does not see. On equally good
# twins, the changes in information spread this much wider than it says.
_HELD_OUT_WIDENING = np.array([1.2, 1.2, 1, 1, 1])
_FEELS_LINGERING = np.array([1, 1, 0, 1, 1])
_STATIONS_TO_LEARN_MEANS = 40
_FULL_WEIGHT_DAYS = 90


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
    def is_by_season(self) -> bool:
        """Whether both stations and years are too few to serve as independent units."""
        return self.site.max() + 1 < FEWEST_SITES and period_months(self.month, FEWEST_SITES) < 12

    @property
    def unit(self) -> np.ndarray:
        """Stations; with few of them, years; with few of those too, the six two-month parts of the year.

        One season's blocks in different years are not independent: the seasonal cycle is fitted to them all.
        """
        return independent_units(self.site, self.month % 12 if self.is_by_season else self.month)


class Changes(NamedTuple):
    """Each holds one value for each of `METRICS`."""

    old: np.ndarray
    new: np.ndarray
    change: Estimate
    n_units: int


class Tests(NamedTuple):
    p_value: np.ndarray
    smallest_detectable: np.ndarray
    outcome: np.ndarray
    """1 for a gain, −1 for a loss, 0 for a change that does not count."""

    @property
    def verdict(self) -> str:
        if (self.outcome < 0).any():
            return "mixed" if (self.outcome > 0).any() else "worse"
        return "better" if (self.outcome > 0).any() else "no detectable change"


def measure(paired: Paired) -> Changes:
    """Information is pooled over steps. The other metrics are means over stations."""
    unit, n_sites = paired.unit, paired.site.max() + 1
    sides = [side[name] for side in (paired.old, paired.new) for name in TESTED]
    blocks = np.column_stack([np.ones_like(paired.days), *sides]) * paired.days[:, None]
    if n_sites >= FEWEST_SITES:
        sums = _station_terms(sum_by(paired.site, blocks))
        statistic = _metrics
    else:  # leaving out a period changes every station's own scores
        sums = sum_by(unit * n_sites + paired.site, blocks, (unit.max() + 1) * n_sites)
        sums = sums.reshape(-1, n_sites, blocks.shape[1])

        def statistic(totals: np.ndarray) -> np.ndarray:
            return _metrics(_station_terms(totals).sum(1))

    old, new, change = (Estimate(*part) for part in np.split(np.array(jackknife(statistic, sums)), 3, axis=1))
    widening = _HELD_OUT_WIDENING * (1 + _FEELS_LINGERING * _lingering(paired))
    widening[METRICS.index("information")] *= _station_mean_widening(paired)
    value, reach = change.value, widening * (change.high - change.value)
    change = Estimate(value, value - reach, value + reach, widening * change.standard_error)
    return Changes(old.value, new.value, change, len(sums))


def judge(targets: Sequence[Changes], margins: Sequence[np.ndarray], significance: float) -> list[Tests]:
    """Test all metrics of all targets as one family."""
    if not targets:
        return []
    change = np.array([target.change.value for target in targets])
    error = np.array([target.change.standard_error for target in targets])
    freedom = np.array([[target.n_units - 1] for target in targets])
    with np.errstate(divide="ignore", invalid="ignore"):
        raw = 2 * stdtr(freedom, -np.abs(change / error))
    p_value = holm(np.nan_to_num(raw.ravel(), nan=1)).reshape(raw.shape)
    counts = (p_value <= significance) & (np.abs(change) > margins)
    # Holm's bar drops with each test that passes; this is the one that the next must clear.
    remaining = max(int((p_value > significance).sum()), 1)
    smallest = np.maximum(stdtrit(freedom, 1 - significance / 2 / remaining) * error, margins)
    smallest = np.where(counts, np.minimum(smallest, np.abs(change)), smallest)
    outcome = np.where(counts, np.sign(change) * _GOOD_DIRECTION, 0).astype(int)
    return [Tests(*its) for its in zip(p_value, smallest, outcome, strict=True)]


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's (1979) adjusted p-values."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def gross_error(paired: Paired) -> tuple[str, str] | None:
    """The verdict, and the fault, where one version has the wrong sign or scale and the other mends it.

    The tests alone would not do. Information is blind to both faults, so it can make the verdict `mixed`,
    and at one station an error that follows the seasons can escape the others.
    """
    days = np.bincount(paired.site, paired.days)
    faults, errors, sizes = [], [], []
    for side in (paired.old, paired.new):
        means = _by_station(paired, side)
        with np.errstate(divide="ignore", invalid="ignore"):
            faults.append(implausibility(means, days))
        errors.append(np.sqrt(np.average(skill_scores(means)["rmse"] ** 2, weights=days)))
        sizes.append(
            np.sqrt(days @ means["simulated_squared"] / np.maximum(days @ means["observed_squared"], 1e-30))
        )
    for verdict, bad, good in (("worse", 1, 0), ("better", 0, 1)):
        # Two versions that lie close to either side of a limit of plausibility are left to the tests.
        if (fault := faults[bad]) and errors[bad] > (2 if faults[good] else 1.1) * errors[good]:
            return verdict, fault
        is_rescaled = max(sizes) > 1.4 * min(sizes) > 0 and abs(np.log(sizes[bad])) > abs(np.log(sizes[good]))
        if is_rescaled and errors[bad] > errors[good]:
            return verdict, f"Its values are {sizes[bad] / sizes[good]:.2g} times as large as the other's."
    return None


def mean_change(change: np.ndarray, weight: np.ndarray, unit: np.ndarray) -> Estimate:
    """The weighted mean of blocks' changes. Blocks with NaN are left out."""
    known = np.isfinite(change)
    if not known.any():
        return Estimate(*np.full(4, np.nan))
    sums = sum_by(unit[known], np.column_stack([weight * change, weight])[known])
    return jackknife(lambda totals: totals[:, 0] / totals[:, 1], sums[sums[:, 1] > 0])


def sum_by(group: np.ndarray, rows: np.ndarray, n_groups: int = 0) -> np.ndarray:
    return np.column_stack([np.bincount(group, column, n_groups) for column in rows.T])


def _lingering(paired: Paired) -> float:
    """Where the units are parts of the year, the share of the anomalies' squared error that lasts a month.

    Errors that last run on into the next unit, and leave the histograms few independent steps to learn from.
    """
    if not paired.is_by_season:
        return 0
    shares = []
    for side in (paired.old, paired.new):
        lasting = (side["simulated_anomaly"] - side["observed_anomaly"]) ** 2
        total = (
            side["simulated_anomaly_squared"] + side["observed_anomaly_squared"] - 2 * side["cross_anomaly"]
        )
        shares.append(paired.days @ lasting / np.maximum(paired.days @ total, 1e-30))
    return float(np.clip(np.mean(shares), 0, 1))


def _station_mean_widening(paired: Paired) -> float:
    """Where the error is mostly each station's bias, the histograms learn from one point a station.

    With few stations, one that moves then changes the score of all the others.
    """
    days = np.bincount(paired.site, paired.days)
    if len(days) < FEWEST_SITES:
        return 1
    skills = [skill_scores(_by_station(paired, side)) for side in (paired.old, paired.new)]
    bias, error = (sum(float(days @ skill[name] ** 2) for skill in skills) for name in ("bias", "rmse"))
    return float(np.sqrt(1 + bias / max(error, 1e-30) * _STATIONS_TO_LEARN_MEANS / len(days)))


def _by_station(paired: Paired, side: Means) -> Means:
    days = np.bincount(paired.site, paired.days)
    return {name: np.bincount(paired.site, paired.days * side[name]) / days for name in MOMENTS}


def _station_terms(totals: np.ndarray) -> np.ndarray:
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
        values += [side[0], side[1], np.abs(skill["bias"]), skill["ubrmse"], correlation]
    weights = np.stack([days, days, weight, weight, weight] * 2, axis=-1)
    terms = np.concatenate([np.stack(values, axis=-1) * weights, weights], axis=-1)
    return np.where(np.isnan(days)[..., None], 0, terms)


def _metrics(totals: np.ndarray) -> np.ndarray:
    numerators, weights = np.split(totals, 2, axis=1)
    old, new = np.split(numerators / weights, 2, axis=1)
    return np.hstack([old, new, new - old])
