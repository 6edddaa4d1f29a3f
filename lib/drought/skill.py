"""How well a version's drought agrees with a reference's, over a network of stations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from .percentiles import THRESHOLDS, UNKNOWN
from .resampling import Estimate, estimates, weighted_median
from .spells import timing

CATEGORIES = range(len(THRESHOLDS))
DROUGHT = 1
"""D0 is only "abnormally dry", so spells and the headline scores count D1 or worse."""

_FEWEST_RANKS = 10
_RANGES = {
    "detection": (0, 1),
    "false_alarm_ratio": (0, 1),
    "spells_found": (0, 1),
    "rank_correlation": (-1, 1),
    "skill_score": (-1, 1),
    "heidke": (-1, 1),
    "onset_absolute_error_days": (0, np.inf),
    "recovery_absolute_error_days": (0, np.inf),
}


class Dryness(NamedTuple):
    """A series as it is scored."""

    wetness: np.ndarray
    """Anything that rises with wetness: percentiles, or a map's categories negated. NaN where unknown."""
    category: np.ndarray


class Tally(NamedTuple):
    """A station's sums, with one row for each of its `years`."""

    years: np.ndarray
    moments: np.ndarray
    """Of the two series' ranks: 1, x, y, x², y², xy."""
    counts: np.ndarray
    """Days; then by category or worse, the reference's days, the version's, and those of both."""
    spells: np.ndarray
    """Spells and those found; then for onset and for recovery, errors known, their sum and absolute sum."""


class Skill(NamedTuple):
    scores: dict[str, Estimate]
    """Those of one category or worse are named like `detection/1`."""
    n_spells: int
    n_reference: list[int]
    """By category, the days on which the reference has it or worse."""


def tally(days: np.ndarray, reference: Dryness, version: Dryness) -> Tally | None:
    """The sums of the dates that both series have, if there are any."""
    is_shared = ~np.isnan(reference.wetness + version.wetness)
    if not is_shared.any():
        return None
    days = days[is_shared]
    years, year = np.unique(days.astype("datetime64[Y]"), return_inverse=True)

    def by_year(year: np.ndarray, columns: Sequence[np.ndarray]) -> np.ndarray:
        return np.column_stack([np.bincount(year, column, len(years)) for column in columns])

    x, y = (
        rankdata(series.wetness[is_shared].astype(float)) - len(days) / 2 for series in (reference, version)
    )
    moments = by_year(year, [np.ones(len(x)), x, y, x * x, y * y, x * y])
    true, given = reference.category[is_shared], version.category[is_shared]
    is_known = (true != UNKNOWN) & (given != UNKNOWN)
    true, given, year, days = true[is_known], given[is_known], year[is_known], days[is_known].astype(np.int64)
    reached = [series >= k for series in (true, given, np.minimum(true, given)) for k in CATEGORIES]
    timed = timing(days, true >= DROUGHT, given >= DROUGHT)
    spells = [np.ones(len(timed.start)), timed.is_found]
    for error in (timed.onset_error, timed.recovery_error):
        spells += [~np.isnan(error), np.nan_to_num(error), np.nan_to_num(abs(error))]
    counts = by_year(year, [np.ones(len(year)), *reached])
    return Tally(years, moments, counts, by_year(year[np.searchsorted(days, timed.start)], spells))


def skill(tallies: Sequence[Tally]) -> Skill:
    """The scores of these stations. Days are pooled, but the rank correlation is the median station's."""
    network = _Network(tallies)
    scores = estimates(network.scores, *network.shape)
    for name, estimate in scores.items():
        low, high = np.clip([estimate.low, estimate.high], *_RANGES.get(name.split("/")[0], (None, None)))
        scores[name] = estimate._replace(low=float(low), high=float(high))
    _, *counts = network.counts.sum((0, 1)).astype(int).tolist()
    return Skill(scores, int(network.spells[..., 0].sum()), counts[: len(CATEGORIES)])


def skill_score(tallies: Sequence[Tally]) -> float:
    """That one score, without its interval."""
    network = _Network(tallies)
    with np.errstate(divide="ignore", invalid="ignore"):
        return network.scores(*(np.ones((1, size)) for size in network.shape))["skill_score"].item()


def skill_change(old: Sequence[Tally], new: Sequence[Tally]) -> dict[str, Estimate]:
    """The skill score and rank correlation of `new` less those of `old`, on the same stations and dates."""
    before, after = _Network(old), _Network(new)

    def changes(sites: np.ndarray, years: np.ndarray) -> dict[str, np.ndarray]:
        base = before.scores(sites, years)
        scores = after.scores(sites, years)
        return {name: scores[name] - base[name] for name in ("skill_score", "rank_correlation")}

    return estimates(changes, *before.shape)


class _Network:
    """The stations' sums, shaped (stations, years, sums)."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        years = np.unique(np.concatenate([its.years for its in tallies]))
        self.shape = len(tallies), len(years)
        stacks = [np.zeros((*self.shape, sums.shape[1])) for sums in tallies[0][1:]]
        for station, (its_years, *its_sums) in enumerate(tallies):
            for stack, sums in zip(stacks, its_sums, strict=True):
                stack[station, np.searchsorted(years, its_years)] = sums
        self.moments, self.counts, self.spells = stacks

    def scores(self, sites: np.ndarray, years: np.ndarray) -> dict[str, np.ndarray]:
        """Under each row of weights."""

        def pooled(sums: np.ndarray) -> np.ndarray:
            return np.einsum("dyk,dy->kd", np.tensordot(sites, sums, 1), years)

        counts = pooled(self.counts)
        n, (true, given, both) = counts[0], np.split(counts[1:], 3)
        wrong, wrong_by_chance = true + given - 2 * both, true + given - 2 * true * given / n
        scores = {
            "rank_correlation": weighted_median(self._correlations(years), sites),
            # Cohen's kappa with linear weights is Heidke's score of all the thresholds together.
            "skill_score": 1 - wrong.sum(0) / wrong_by_chance.sum(0),
        }
        for k in CATEGORIES:
            scores[f"detection/{k}"] = both[k] / true[k]
            scores[f"false_alarm_ratio/{k}"] = 1 - both[k] / given[k]
            scores[f"heidke/{k}"] = 1 - wrong[k] / wrong_by_chance[k]
        n_spells, found, *errors = pooled(self.spells)
        scores["spells_found"] = found / n_spells
        for end, (known, total, absolute) in (("onset", errors[:3]), ("recovery", errors[3:])):
            scores |= {f"{end}_error_days": total / known, f"{end}_absolute_error_days": absolute / known}
        return scores

    def _correlations(self, years: np.ndarray) -> np.ndarray:
        """Shaped (rows of weights, stations). NaN where either series never changes."""
        n, x, y, xx, yy, xy = np.tensordot(years, self.moments, (1, 1)).transpose(2, 0, 1)
        spreads = np.array([xx - x * x / n, yy - y * y / n])
        is_known = (n >= _FEWEST_RANKS) & (spreads > 1e-9 * np.array([xx, yy])).all(0)
        return np.where(is_known, (xy - x * y / n) / np.sqrt(spreads.prod(0)), np.nan)
