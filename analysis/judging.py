"""Verdicts on pairs of versions, from their scored steps, whether those are stored or held in memory."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import duckdb
import numpy as np

from ..lib.benchmark.bins import Bins
from ..lib.benchmark.folds import FEWEST_SITES
from ..lib.monitoring.verdict import (
    GOOD_DIRECTION,
    METRICS,
    Changes,
    Tests,
    gross_error,
    judge,
    measure,
    verdict_of,
)
from ..warehouse import Snapshot
from ..warehouse.project import Project
from ..warehouse.project.monitoring import Verdicts
from .gaps import Gaps, compared_shares, day_of
from .shared_steps import SharedSteps
from .targets import scored_bins
from .wording import GAP_METRICS, advice_on, count, reason_from

Row = dict[str, Any]

_CHANGES = {"information": "change_nats", "anomaly_information": "anomaly_change_nats"}
_OUTCOMES = {1: "gain", -1: "loss", 0: None}


@dataclass(frozen=True)
class Judgement:
    """On one target: a row of `comparisons` and those of `comparison_metrics`, without the names."""

    shared: SharedSteps
    row: Row
    metrics: list[Row]


def estimate_columns(name: str, estimate: Iterable[Any]) -> Row:
    """An estimate as the three columns that `warehouse.schema.estimate` declares."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=False))


class Judge:
    """Works each pair of versions out once."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        settings: Verdicts,
        step_seconds: int,
        gaps_of: Callable[[str, str], Gaps],
        bins: Mapping[str, Bins],
    ) -> None:
        """`connection` has `pairs`, `monthly_scores` and `sites`. `gaps_of` takes a version and a target."""
        self.connection, self.settings, self.step_seconds = connection, settings, step_seconds
        self.gaps_of, self.judge, self.bins = cache(gaps_of), cache(self._judge), bins
        query = "select model, target, sum(n)::bigint from monthly_scores group by all"
        self.n_scored: dict[tuple[str, str], int] = {
            (m, t): n for m, t, n in connection.sql(query).fetchall()
        }

    @classmethod
    def of_stored(
        cls, connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, project: Project
    ) -> "Judge":
        gaps_of, step = partial(Gaps.read, snapshot, project), project.benchmark.step_seconds
        return cls(connection, project.verdicts, step, gaps_of, scored_bins(snapshot, project))

    def targets_of(self, model: str) -> list[str]:
        return [target for target in self.bins if (model, target) in self.n_scored]

    def margins(self, changes: Changes, target: str) -> np.ndarray:
        keys = self.settings
        return changes.margins(keys.margin_nats, keys.margin_bins, self.bins[target], keys.margin_correlation)

    def _judge(self, old: str, new: str) -> dict[str, Judgement]:
        targets = [target for target in self.targets_of(new) if (old, target) in self.n_scored]
        shared = {
            t: SharedSteps(self.connection, old, new, t, self.step_seconds, self.bins[t]) for t in targets
        }
        changes = {target: measure(its.paired) for target, its in shared.items() if its.n}
        shortfalls = {target: self._shortfall(shared[target], changes.get(target)) for target in targets}
        family = [target for target in targets if not shortfalls[target]]
        margins = [self.margins(changes[target], target) for target in family]
        tested = judge([changes[target] for target in family], margins, self.settings.significance)
        tests = dict(zip(family, tested, strict=True))
        return {t: self._conclude(shared[t], changes.get(t), tests.get(t), shortfalls[t]) for t in targets}

    def _shortfall(self, shared: SharedSteps, changes: Changes | None) -> str:
        days, units = self.settings.min_days, self.settings.min_units
        if changes is None:
            return "The versions have no station-step in common."
        if not shared.has_days(days):
            return f"The versions share fewer than {days} days."
        if changes.n_units < units:
            needed = f"{max(units, FEWEST_SITES)} stations, or {units} years or two-month parts of the year"
            return f"A verdict needs {needed}; there are {changes.n_units}."
        return ""

    def _conclude(
        self, shared: SharedSteps, changes: Changes | None, tests: Tests | None, shortfall: str
    ) -> Judgement:
        target, gap_rows = shared.target, self._gap_rows(shared)
        metrics = self._metric_rows(target, changes, tests) if changes else []
        gap_outcomes, is_implausible = {row["outcome"] for row in gap_rows}, False
        if tests is None:
            verdict, reason = "too little data", shortfall
        else:
            side, fault = (None if shared.is_identical else gross_error(shared.paired)) or (None, "")
            verdict = verdict_of(np.append(tests.outcome, "gain" in gap_outcomes), side)
            reason, is_implausible = reason_from(metrics, target), side == "new"
            if shared.is_identical:
                reason = f"The output is identical at all {shared.n:,} shared steps."
            elif side:
                remark = f"{getattr(shared, side)!r} looks to have the wrong sign or scale. {fault}"
                reason = f"{reason} {remark}" if tests.outcome.any() else remark
        if gap_outcomes - {None}:
            # A gain on the steps that a version happened to get through is no evidence for it.
            verdict, faulty = ("worse", shared.new) if "loss" in gap_outcomes else (verdict, shared.old)
            gaps = self.gaps_of(faulty, target).sentence(faulty, self.n_scored[faulty, target])
            reason = f"{gaps} The tests see only the other steps. {reason}"
        doubts = [
            its["metric"]
            for its, good in zip(metrics, GOOD_DIRECTION, strict=False)
            if max(good * its["change_low"], good * its["change_high"]) < -its["margin"]
        ]
        row = {
            "n": shared.n,
            "n_sites": shared.n_sites,
            "n_units": changes.n_units if changes else 0,
            "n_dropped_model": shared.n_dropped["new"],
            "n_dropped_baseline": shared.n_dropped["old"],
            "is_identical": shared.is_identical,
            "verdict": verdict,
            "reason": reason,
            "coverage_note": self._coverage_note(shared, has_told=bool(gap_outcomes - {None})),
            "advice": advice_on(
                verdict, shared.old, shared.new, "loss" in gap_outcomes, is_implausible, doubts
            ),
        }
        for its in metrics[: len(_CHANGES)]:
            row |= estimate_columns(
                _CHANGES[its["metric"]], (its[f"change{e}"] for e in ("", "_low", "_high"))
            )
        return Judgement(shared, row, metrics + gap_rows)

    def _metric_rows(self, target: str, changes: Changes, tests: Tests | None) -> list[Row]:
        columns: Row = {
            "metric": METRICS,
            "baseline_value": changes.old.value,
            "model_value": changes.new.value,
        }
        columns |= estimate_columns("change", changes.change)
        columns["margin"] = self.margins(changes, target)
        if tests:
            columns |= {"p_value": tests.p_value, "smallest_detectable": tests.smallest_detectable}
            columns["outcome"] = [_OUTCOMES[outcome] for outcome in tests.outcome]
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def _gap_rows(self, shared: SharedSteps) -> list[Row]:
        """Gaps are counted, not estimated, so they need no test. A pair without any gets no rows."""
        old, new = (self.gaps_of(model, shared.target) for model in (shared.old, shared.new))
        before, after = compared_shares(old, new, shared.n, self.n_scored[shared.new, shared.target])
        margins, rows = (self.settings.margin_unusable, self.settings.margin_impossible), []
        for metric, was, now, margin in zip(GAP_METRICS, before, after, margins, strict=True):
            # To leave an impossible value out is not to mend it.
            is_gain = min(was - now, before.unusable - after.unusable) > margin
            row = {"metric": metric, "baseline_value": was, "model_value": now, "change": now - was}
            row |= {"margin": margin, "smallest_detectable": margin}
            if was or now:
                rows.append(row | {"outcome": "loss" if now - was > margin else "gain" if is_gain else None})
        return rows

    def _coverage_note(self, shared: SharedSteps, has_told: bool) -> str | None:
        """Why some steps are left out. `has_told` says that the reason already speaks of the gaps."""
        if not shared.n or not any(shared.n_dropped.values()):
            return None
        causes = []
        for one, other in ((shared.new, shared.old), (shared.old, shared.new)):
            ours, theirs = (self.gaps_of(model, shared.target) for model in (one, other))
            if lacking := len(shared.sites_of[other] - shared.sites_of[one]):
                causes.append(
                    f"{one} lacks {lacking} of the {len(shared.sites_of[other])} stations of {other}"
                )
            both = sorted(ours.spans.keys() & theirs.spans.keys())
            own, wider = (
                np.array([gaps.spans[site] for site in both]).reshape(-1, 2) for gaps in (ours, theirs)
            )
            if (is_later := own[:, 0] > wider[:, 0]).any():
                where = "" if is_later.all() else f" at {count(int(is_later.sum()), 'station')}"
                causes.append(
                    f"{one} begins later{where} (on {day_of(own[is_later, 0].min())} at the earliest)"
                )
            if (is_earlier := own[:, 1] < wider[:, 1]).any():
                where = "" if is_earlier.all() else f" at {count(int(is_earlier.sum()), 'station')}"
                causes.append(f"{one} ends earlier{where} (on {day_of(own[is_earlier, 1].max())})")
            if len(ours.steps) and not has_told:
                causes.append(f"{one} has no usable value at {count(len(ours.steps), 'step')}")
        shares = (
            f"Judged on the {count(shared.n, 'step')} at {count(shared.n_sites, 'station')} that both have"
        )
        return f"{shares}: {'; '.join(causes)}." if causes else None if has_told else f"{shares}."
