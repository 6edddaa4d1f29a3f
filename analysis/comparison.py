"""Compare two versions from their stored scores, for the monitor stage, the command and the dashboard."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import polars as pl

from ..lib.benchmark.folds import FEWEST_SITES
from ..lib.monitoring.verdict import METRICS, Changes, Tests, gross_error, judge, mean_change, measure
from ..warehouse import Snapshot
from ..warehouse.errors import LandauditError, UsageError, suggest
from ..warehouse.project import Project
from ..warehouse.schema import Table
from ..warehouse.tables.monitoring import CAUSE_STEPS, COMPARISON_METRICS, COMPARISON_PARTS, COMPARISONS
from ..warehouse.variables import BIN_WIDTHS, TARGETS
from .breakdown import break_down
from .causes import Lineage
from .shared_steps import INPUT_SCORES, SharedSteps
from .wording import reason_from

Row = dict[str, Any]

_CHANGES = {"information": "change_nats", "anomaly_information": "anomaly_change_nats"}
_INPUTS = {"forcing_change_nats": {"forcing"}, "parameter_change_nats": {"forcing", "parameters"}}
_OUTCOMES = {1: "gain", -1: "loss", 0: None}


@dataclass(frozen=True)
class Comparison:
    """Rows of `comparisons`, `comparison_metrics`, `comparison_parts` and `cause_steps`, for every target."""

    verdicts: pl.DataFrame
    metrics: pl.DataFrame
    parts: pl.DataFrame
    steps: pl.DataFrame


@dataclass(frozen=True)
class _Judged:
    shared: SharedSteps
    row: Row
    metrics: list[Row]


def compare(snapshot: Snapshot, project: Project, old: str, new: str, *, where: bool = True) -> Comparison:
    """The verdict on `new` against `old` for each target that both have; with `where`, its breakdown too."""
    for name in (old, new):
        if name not in project.models:
            raise UsageError(f"There is no version {name!r}; {suggest(name, project.models)}.")
    rows: dict[str, list[Row]] = {"verdicts": [], "metrics": [], "parts": [], "steps": []}
    with snapshot.connect("pairs monthly_scores sites") as connection:
        bench = _Bench(connection, project)
        for name in (old, new):
            if not bench.targets_of(name):
                raise LandauditError(f"Version {name!r} has no scores yet. `landaudit run` makes them.")
        lineage = Lineage(snapshot, project)
        factors = lineage.differences(old, new)
        sites = connection.sql("select site, latitude, land_cover from sites").pl()
        for target, judged in bench.judge(old, new).items():
            names, shared = {"model": new, "baseline": old, "target": target}, judged.shared
            scored = [model for model in project.models if target in bench.targets_of(model)]
            cause = lineage.cause(old, new, scored, shared.is_identical)
            note = {"cause": cause.cause, "cause_note": cause.note}
            rows["verdicts"].append(names | judged.row | note | _input_changes(shared, factors))
            rows["metrics"] += [names | row for row in judged.metrics]
            for number, step in enumerate(cause.steps, 1):
                its = bench.judge(step.from_model, step.to_model)[target].row
                its = {column.name: its[column.name] for column in CAUSE_STEPS.columns if column.name in its}
                rows["steps"].append(names | its | step._asdict() | {"step": number})
            if where and shared.n and not shared.is_identical:
                rows["parts"] += [names | row for row in break_down(shared, sites).to_dicts()]
    tables = (COMPARISONS, COMPARISON_METRICS, COMPARISON_PARTS, CAUSE_STEPS)
    return Comparison(*map(_frame, tables, rows.values()))


def estimate_columns(name: str, estimate: Iterable[Any]) -> Row:
    """An estimate as the three columns that `warehouse.schema.estimate` declares."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=False))


class _Bench:
    """Verdicts on pairs of versions, each worked out once."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, project: Project) -> None:
        self._connection, self._project, self._settings = connection, project, project.verdicts
        self._scored = set(connection.sql("select distinct model, target from monthly_scores").pl().rows())
        self._judged: dict[tuple[str, str], dict[str, _Judged]] = {}

    def targets_of(self, model: str) -> list[str]:
        return [target for target in TARGETS if (model, target) in self._scored]

    def judge(self, old: str, new: str) -> dict[str, _Judged]:
        if (old, new) not in self._judged:
            self._judged[old, new] = self._judge(old, new)
        return self._judged[old, new]

    def _judge(self, old: str, new: str) -> dict[str, _Judged]:
        step = self._project.benchmark.step_seconds
        targets = [target for target in self.targets_of(new) if (old, target) in self._scored]
        shared = {target: SharedSteps(self._connection, old, new, target, step) for target in targets}
        changes = {target: measure(its.paired) for target, its in shared.items() if its.n}
        shortfalls = {target: self._shortfall(shared[target], changes.get(target)) for target in targets}
        family = [target for target in targets if not shortfalls[target]]
        margins = [self._margins(target) for target in family]
        tested = judge([changes[target] for target in family], margins, self._settings.significance)
        tests = dict(zip(family, tested, strict=True))
        return {t: self._conclude(shared[t], changes.get(t), tests.get(t), shortfalls[t]) for t in targets}

    def _margins(self, target: str) -> np.ndarray:
        nats, error = self._settings.margin_nats, self._settings.margin_bins * BIN_WIDTHS[target]
        return np.array([nats, nats, error, error, self._settings.margin_correlation])

    def _shortfall(self, shared: SharedSteps, changes: Changes | None) -> str | None:
        days, units = self._settings.min_days, self._settings.min_units
        if changes is None:
            return "The versions have no station-step in common."
        if not shared.has_days(days):
            return f"The versions share fewer than {days} days."
        if changes.n_units < units:
            needed = f"{max(units, FEWEST_SITES)} stations, or {units} years or two-month parts of the year"
            return f"A verdict needs {needed}; there are {changes.n_units}."
        return None

    def _conclude(
        self, shared: SharedSteps, changes: Changes | None, tests: Tests | None, shortfall: str | None
    ) -> _Judged:
        metrics = self._metric_rows(shared.target, changes, tests) if changes else []
        if tests is None:
            verdict, reason = "too little data", shortfall
        elif shared.is_identical:
            verdict, reason = tests.verdict, f"The output is identical at all {shared.n:,} shared steps."
        else:
            verdict, reason = tests.verdict, reason_from(metrics, shared.target)
            if gross := gross_error(shared.paired):
                faulty = shared.new if gross[0] == "worse" else shared.old
                fault = f"{faulty!r} looks to have the wrong sign or scale. {gross[1]}"
                verdict, reason = gross[0], f"{reason} {fault}" if tests.outcome.any() else fault
        row = {
            "n": shared.n,
            "n_sites": shared.n_sites,
            "n_units": changes.n_units if changes else 0,
            "n_dropped_model": shared.n_dropped["new"],
            "n_dropped_baseline": shared.n_dropped["old"],
            "is_identical": shared.is_identical,
            "verdict": verdict,
            "reason": reason,
        }
        for its in metrics[: len(_CHANGES)]:
            row |= estimate_columns(
                _CHANGES[its["metric"]], (its[f"change{e}"] for e in ("", "_low", "_high"))
            )
        return _Judged(shared, row, metrics)

    def _metric_rows(self, target: str, changes: Changes, tests: Tests | None) -> list[Row]:
        columns: Row = {"metric": METRICS, "baseline_value": changes.old, "model_value": changes.new}
        columns |= estimate_columns("change", changes.change) | {"margin": self._margins(target)}
        if tests:
            columns |= {"p_value": tests.p_value, "smallest_detectable": tests.smallest_detectable}
            columns["outcome"] = [_OUTCOMES[outcome] for outcome in tests.outcome]
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _input_changes(shared: SharedSteps, factors: list[str]) -> Row:
    """The change in what the inputs offer, by the regressions that never see either model."""
    if not shared.n:
        return {}
    paired = shared.paired
    row: Row = {}
    # Steps scored forward run lower than cross-fitted ones, so only like is set against like.
    is_alike = np.isclose(paired.old["is_forward"], paired.new["is_forward"])
    for (name, inputs), score in zip(_INPUTS.items(), INPUT_SCORES, strict=True):
        change = np.where(is_alike, paired.new[score] - paired.old[score], np.nan)
        if inputs.isdisjoint(factors):  # one regression serves both, and only its histograms differ
            change = np.where(np.isnan(change), np.nan, 0)
        estimate = mean_change(change, paired.days, paired.unit)
        row |= estimate_columns(name, map(float, estimate))
    return row


def _frame(table: Table, rows: list[Row]) -> pl.DataFrame:
    frame = table.conform(pl.DataFrame(rows, infer_schema_length=None))
    return frame.select(column.name for column in table.columns)
