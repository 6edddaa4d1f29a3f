"""The tasks that compare a version with the baseline, and rank all versions."""

import polars as pl

from ...analysis.comparison import VIEWS, as_table, compare
from ...analysis.judging import Judge
from ...analysis.ranking import rank_versions
from ...warehouse import Snapshot
from ...warehouse.project import Project
from ...warehouse.schema import Table
from ...warehouse.tables.monitoring import (
    CAUSE_STEPS,
    COMPARISON_METRICS,
    COMPARISON_PARTS,
    COMPARISONS,
    RANKING,
)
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


@task(name="rank the versions")
def rank_target(snapshot: Snapshot, project: Project, target: str) -> dict[Table, pl.DataFrame]:
    with snapshot.connect(VIEWS) as connection:
        judge = Judge.of_stored(connection, snapshot, project)
        return {RANKING: as_table(RANKING, rank_versions(judge, target, list(project.models)))}
