"""Compare two versions from their stored scores, for the monitor stage, the command and the dashboard."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from ..lib.monitoring.verdict import mean_change
from ..warehouse import Snapshot, Warehouse
from ..warehouse.errors import LandauditError, UsageError, suggest
from ..warehouse.project import Project
from ..warehouse.schema import Table
from ..warehouse.tables.monitoring import CAUSE_STEPS, COMPARISON_METRICS, COMPARISON_PARTS, COMPARISONS
from .breakdown import break_down
from .causes import Lineage
from .freshness import require_current_scores
from .judging import Judge, Judgement, Row, estimate_columns
from .shared_steps import INPUT_SCORES, SharedSteps

VIEWS = "pairs monthly_scores sites"

_TABLES = (COMPARISONS, COMPARISON_METRICS, COMPARISON_PARTS, CAUSE_STEPS)
_INPUTS = {"forcing_change_nats": {"forcing"}, "parameter_change_nats": {"forcing", "parameters"}}


@dataclass(frozen=True)
class Comparison:
    """Rows of `comparisons`, `comparison_metrics`, `comparison_parts` and `cause_steps`, for every target."""

    verdicts: pl.DataFrame
    metrics: pl.DataFrame
    parts: pl.DataFrame
    steps: pl.DataFrame

    @classmethod
    def empty(cls) -> Self:
        return cls(*(as_table(table, []) for table in _TABLES))


class NoScores(LandauditError):
    """A version has not been scored."""


Explanation = tuple[Row, list[Row]]
"""Further columns of a verdict, and its rows of `cause_steps`."""


def compare(snapshot: Snapshot, project: Project, old: str, new: str, *, where: bool = True) -> Comparison:
    """The verdict on `new` against `old` for each target that both have; with `where`, its breakdown too."""
    require_versions(project, old, new)
    with project.variables_in_force(), snapshot.connect(VIEWS) as connection:
        judge = Judge.of_stored(connection, snapshot, project)
        for name in (old, new):
            if not judge.targets_of(name):
                raise NoScores(f"Version {name!r} has no scores yet. `landaudit run` makes them.")
        explain = partial(_explain, judge, Lineage(snapshot, project))
        return comparison_of(judge, old, new, explain, where=where)


def compare_current(warehouse: Warehouse, old: str, new: str, *, where: bool = True) -> Comparison:
    """`compare` on the latest state. Raises `LandauditError` if the last run left these scores stale."""
    snapshot = warehouse.snapshot()
    require_versions(warehouse.project, old, new)
    require_current_scores(snapshot, warehouse.project, [old, new])
    return compare(snapshot, warehouse.project, old, new, where=where)


def require_versions(project: Project, *names: str) -> None:
    for name in names:
        if name not in project.models:
            raise UsageError(f"There is no version {name!r}; {suggest(name, project.models)}.")


def comparison_of(
    judge: Judge,
    old: str,
    new: str,
    explain: Callable[[Judgement], Explanation] | None = None,
    *,
    where: bool,
) -> Comparison:
    rows: dict[str, list[Row]] = {"verdicts": [], "metrics": [], "parts": [], "steps": []}
    sites = judge.connection.sql("select site, latitude, land_cover from sites").pl()
    for target, judged in judge.judge(old, new).items():
        names, shared = {"model": new, "baseline": old, "target": target}, judged.shared
        cause, steps = explain(judged) if explain else ({}, [])
        rows["verdicts"].append(names | judged.row | cause)
        rows["metrics"] += [names | row for row in judged.metrics]
        rows["steps"] += [names | row for row in steps]
        if where and shared.n and not shared.is_identical:
            rows["parts"] += [names | row for row in break_down(shared, sites).to_dicts()]
    return Comparison(*map(as_table, _TABLES, rows.values()))


def as_table(table: Table, rows: list[Row]) -> pl.DataFrame:
    frame = table.conform(pl.DataFrame(rows, infer_schema_length=None))
    return frame.select(column.name for column in table.columns)


def _explain(judge: Judge, lineage: Lineage, judged: Judgement) -> Explanation:
    shared, steps = judged.shared, []
    scored = [model for model in lineage.makeup if shared.target in judge.targets_of(model)]
    is_same = shared.is_identical and judged.row["verdict"] not in ("better", "worse")
    cause = lineage.cause(shared.old, shared.new, scored, is_same)
    for number, step in enumerate(cause.steps, 1):
        row = judge.judge(step.from_model, step.to_model)[shared.target].row
        row = {column.name: row[column.name] for column in CAUSE_STEPS.columns if column.name in row}
        steps.append(row | step._asdict() | {"step": number})
    offered = _input_changes(shared, lineage.differences(shared.old, shared.new))
    return {"cause": cause.cause, "cause_note": cause.note} | offered, steps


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
        estimate = mean_change(change, paired.days, paired.unit, is_coupled=True)
        row |= estimate_columns(name, map(float, estimate))
    return row
