"""The task that compares a version with the baseline."""

import polars as pl

from ...analysis.comparison import compare
from ...warehouse import Snapshot
from ...warehouse.project import Project
from ...warehouse.schema import Table
from ...warehouse.tables.monitoring import CAUSE_STEPS, COMPARISON_METRICS, COMPARISON_PARTS, COMPARISONS
from ..runtime import task


@task(name="compare a version with the baseline")
def judge_version(
    snapshot: Snapshot, project: Project, baseline: str, model: str
) -> dict[Table, pl.DataFrame]:
    result = compare(snapshot, project, baseline, model)
    return {
        COMPARISONS: result.verdicts,
        COMPARISON_METRICS: result.metrics,
        COMPARISON_PARTS: result.parts,
        CAUSE_STEPS: result.steps,
    }
