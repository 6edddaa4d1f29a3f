"""Monthly series of a version's scores, with intervals over stations."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..benchmark.bins import Bins
from ..benchmark.intervals import independent_units
from ..benchmark.skill import skill_scores
from ..benchmark.split import estimate_split
from .adjustment import Panel
from .loss import Loss, find_loss, has_fallen

Means = Mapping[str, np.ndarray]

WATCHED = ("reference_nats", "reference_anomaly_nats", "rmse")
"""The scores that a loss of skill is looked for in. None depends on a regression."""

_LEVELS = ("entropy_nats", "forcing_nats", "parameter_nats", "model_nats")
_DENOMINATORS = {
    "forcing_efficiency": ("entropy_nats",),
    "parameter_efficiency": ("forcing_nats",),
    "structure_efficiency": ("parameter_nats", "forcing_nats"),
}
_FEWEST_MONTHS_IN_A_YEAR = 9
_MOST_FORWARD = 0.1


@dataclass(frozen=True, eq=False)
class MonthlyMeans:
    """A version's means by block. A block is a station and month."""

    site: np.ndarray
    month: np.ndarray
    days: np.ndarray
    means: Means

    def panel(self, values: np.ndarray) -> Panel:
        return Panel.of(self.site, self.month, self.days, values)

    def watched(self, bins: Bins) -> dict[str, np.ndarray]:
        """Each of `WATCHED` by block, so that higher is better.

        RMSE is taken as a logarithm, on which summer's errors weigh no more than winter's. Its floor keeps a
        month in which the model happens to cross the observations from standing out.
        """
        error = np.hypot(skill_scores(self.means)["rmse"], 2 * bins.width_at(self.means["observed"]))
        # Steps scored forward had no part in the seasonal cycles, so their anomalies are of another kind.
        anomaly = np.where(self.means["is_forward"] > 0.5, np.nan, self.means["reference_anomaly_nats"])
        return dict(zip(WATCHED, (self.means["reference_nats"], anomaly, -np.log(error)), strict=True))


def strongest_loss(
    own: MonthlyMeans,
    baseline: MonthlyMeans | None,
    bins: Bins,
    margins: Mapping[str, float],
    fewest_months: int,
    is_open: bool = False,
) -> tuple[str, Loss] | None:
    """The clearest loss in any watched score: against a `baseline` on the same blocks, or else by itself."""
    scores, found = own.watched(bins), {}
    theirs = baseline.watched(bins) if baseline else dict.fromkeys(WATCHED, np.zeros(1))
    for name, values in scores.items():
        loss = find_loss(own.panel(values - theirs[name]), margins[name], fewest_months, is_open)
        # The difference also falls when it is the baseline that got better.
        if loss and has_fallen(own.panel(values), loss.onset, by=loss.size / 4):
            found[name] = loss
    return max(found.items(), key=lambda item: item[1].strength, default=None)


def yearly_efficiencies(record: MonthlyMeans, last_month: int) -> dict[str, float]:
    """Ratios of sums over the 12 months that end with `last_month`, each with `_low` and `_high`.

    Steps scored forward run lower than the others, so they are left out, and a year with many has no ratios.
    Nor has a ratio whose denominator may be zero.
    """
    year = (record.month > last_month - 12) & (record.month <= last_month)
    kept = year & (record.means["is_forward"] == 0)
    if (
        record.month.min() > last_month - 11
        or len(np.unique(record.month[kept])) < _FEWEST_MONTHS_IN_A_YEAR
        or record.days[kept].sum() < (1 - _MOST_FORWARD) * record.days[year].sum()
    ):
        return {}
    unit = independent_units(record.site[kept], record.month[kept])
    split = estimate_split({name: record.means[name][kept] for name in _LEVELS}, record.days[kept], unit)
    ratios: dict[str, float] = {}
    for name, options in _DENOMINATORS.items():
        denominator = next((level for level in options if np.isfinite(split[level])), options[0])
        if split[f"{denominator}_low"] > 0:
            ratios |= {name + end: split[name + end] for end in ("", "_low", "_high")}
    return ratios
