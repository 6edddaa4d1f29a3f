"""The task that scores one version, and the rows that it gives."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import polars as pl

from ...lib.benchmark.assessment import Assessment, Case, Predictors, first_years
from ...lib.benchmark.station import DAY, months
from ...warehouse.pairing import as_times
from ...warehouse.project import Project
from ...warehouse.tables.benchmark import PAIRS, SCORES
from ...warehouse.variables import BIN_WIDTHS
from ..runtime import task
from .study import Study

_HISTOGRAM_ROWS = 1_000_000
_BATCH_ROWS = 400_000
_NATS_STEP = 2**-10  # a row's score needs no more digits, and the rest would not compress


@task(name="fit a version's histograms")
def assess_version(project: Project, study: Study, cases: Sequence[Case]) -> Assessment:
    """Fit the version's correction, and its histograms on an even sample of a very long record."""
    settings = project.benchmark
    predictors = Predictors.fit(cases, study.groups, settings.seed, settings.device)
    fraction = _HISTOGRAM_ROWS / sum(len(case.rows) for case in cases)
    table = predictors.tabulate(case.thinned(fraction, settings.seed) for case in cases)
    period = settings.reference_period
    is_reference = within(period, table["local_seconds"]) if period else first_years(table)
    return Assessment.fit(predictors, table, BIN_WIDTHS[study.target], is_reference)


def batches(cases: Sequence[Case]) -> list[list[Case]]:
    """Stations in groups that are scored and stored together, which bounds the memory."""
    numbers = np.cumsum([len(case.rows) for case in cases]) // _BATCH_ROWS
    return [[cases[i] for i in np.flatnonzero(numbers == number).tolist()] for number in np.unique(numbers)]


@task(name="score a version")
def score_version(
    project: Project,
    study: Study,
    model: str,
    cases: Sequence[Case],
    trained_until: Mapping[str, int],
    assessment: Assessment,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """These stations' rows of `pairs` and of `monthly_scores`."""
    table = assessment.predictors.tabulate(cases)
    folds = assessment.predictors.time_folds
    scores = assessment.score(table) if folds is None or len(folds) > 1 else {}
    if project.models[model].assimilates:  # its output is no function of forcing and parameters alone
        scores = {
            name: nats for name, nats in scores.items() if name not in ("forcing_nats", "parameter_nats")
        }
    sites = [case.station.name for case in cases]
    rain = np.concatenate(
        [
            study.grids[site].on(study.grids[site], "precipitation")[c.rows]
            for site, c in zip(sites, cases, strict=True)
        ]
    )
    ends = np.concatenate([study.grids[case.station.name].end_seconds[case.rows] for case in cases])
    columns = {
        "site": pl.Series(sites).gather(table["case"]),
        "time": as_times(ends),
        "month": months(table["local_seconds"]).astype("datetime64[M]").astype("datetime64[D]"),
        "is_forward": table["local_seconds"]
        > np.array([trained_until[site] for site in sites])[table["case"]],
        "is_wet": pl.Series(rain, nan_to_null=True) > 0,
        "simulated": table["model"],
        "site_prediction": table["station regression"],
        **{name: table[name] for name in ("observed", "observed_anomaly", "simulated_anomaly")},
    }
    rows = pl.DataFrame(columns | scores).with_columns(model=pl.lit(model), target=pl.lit(study.target))
    rounded = (pl.col("^.*_nats$") / _NATS_STEP).round() * _NATS_STEP
    pairs = PAIRS.conform(rows).with_columns(rounded)
    return pairs, by_month(pairs)


def by_month(pairs: pl.DataFrame) -> pl.DataFrame:
    """Rows of `monthly_scores`."""
    means = {name: pl.col(name).cast(pl.Float64) for name in SCORES}
    for kind in ("", "_anomaly"):
        z, y = (pl.col(f"{side}{kind}").cast(pl.Float64) for side in ("observed", "simulated"))
        means |= {f"observed{kind}": z, f"simulated{kind}": y, f"cross{kind}": z * y}
        means |= {f"observed{kind}_squared": z * z, f"simulated{kind}_squared": y * y}
    blocks = pairs.lazy().group_by("model", "target", "site", "month", "is_forward", maintain_order=True)
    averaged = blocks.agg(n=pl.len(), **{name: value.mean() for name, value in means.items()})
    return averaged.collect(
        engine="in-memory"
    )  # sums in a fixed order, so that a rerun gives the same digits


def within(period: tuple[date, date], local_seconds: np.ndarray) -> np.ndarray:
    first, last = np.array(period, "datetime64[s]").astype(np.int64)
    return (local_seconds >= first) & (local_seconds < last + DAY)
