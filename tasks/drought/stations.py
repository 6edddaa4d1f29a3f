"""The tasks of the `drought` stage."""

import numpy as np
import polars as pl

from ...analysis.drought_series import read_days
from ...analysis.drought_skill import ranking_of, score_drought, work_out_comparison
from ...lib.drought.percentiles import UNKNOWN, rank
from ...warehouse.files import StoredFile, write_files
from ...warehouse.project import Project
from ...warehouse.project.drought import Drought
from ...warehouse.reader import Snapshot
from ...warehouse.schema import Table
from ...warehouse.tables import drought as tables
from ..runtime import task


@task
def rank_stations(
    snapshot: Snapshot, settings: Drought, dataset: str, target: str, sites: list[str]
) -> tuple[list[StoredFile], pl.DataFrame]:
    """Files for the table `drought`, and the stations' rows of `drought_records`."""
    frames, records = [], []
    for site, (days, values) in read_days(snapshot, dataset, target, sites).items():
        (percentile,), (category,), (window,) = rank(values[None], days, ranking_of(settings))
        keys = {"dataset": dataset, "site": site, "target": target}
        rows = pl.DataFrame({**keys, "date": days, "percentile": percentile, "category": category})
        frames.append(rows.drop_nans("percentile").with_columns(pl.col("category").replace(UNKNOWN, None)))
        counts = {
            "n_days": np.count_nonzero(~np.isnan(values)),
            "n_percentiles": len(frames[-1]),
            "n_categories": frames[-1]["category"].count(),
        }
        records.append(keys | counts | {"window_days": int(window) or None})
    files = write_files(snapshot, tables.DROUGHT, pl.concat(frames)) if frames else []
    return files, tables.DROUGHT_RECORDS.conform(pl.DataFrame(records, infer_schema_length=None))


@task
def score_dataset(
    snapshot: Snapshot, project: Project, dataset: str, target: str
) -> dict[Table, pl.DataFrame]:
    whole, by_category = score_drought(snapshot, project, dataset, target)
    return {tables.DROUGHT_SKILL: whole, tables.DROUGHT_CATEGORY_SKILL: by_category}


@task
def compare_versions(snapshot: Snapshot, project: Project, old: str, new: str) -> dict[Table, pl.DataFrame]:
    changes, verdicts = work_out_comparison(snapshot, project, old, new)
    return {tables.DROUGHT_CHANGES: changes, tables.DROUGHT_COMPARISONS: verdicts}
