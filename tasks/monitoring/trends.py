"""The task that gives a version's monthly trends, and any loss of skill in them."""

from datetime import date

import numpy as np
import polars as pl

from ...analysis.gaps import Gaps
from ...analysis.judging import estimate_columns
from ...analysis.shared_steps import SharedSteps, month_numbers, site_numbers
from ...analysis.targets import target_bins
from ...lib.benchmark.bins import Bins
from ...lib.benchmark.skill import MOMENTS, skill_scores
from ...lib.benchmark.station import DAY
from ...lib.monitoring.adjustment import FEWEST_MONTHS, adjust
from ...lib.monitoring.trends import WATCHED, MonthlyMeans, strongest_loss, yearly_efficiencies
from ...warehouse import Snapshot
from ...warehouse.pairing import stored_as
from ...warehouse.project import Project
from ...warehouse.schema import Table
from ...warehouse.tables.benchmark import SCORES
from ...warehouse.tables.monitoring import OUTPUT_GAPS, SKILL_LOSSES, TRENDS
from ...warehouse.variables import WEATHER
from ..runtime import task

_MEANS = (*SCORES, *MOMENTS, "is_forward")
_ADJUSTED = {
    "adjusted_nats": "reference_nats",
    "adjusted_anomaly_nats": "reference_anomaly_nats",
    "adjusted_rmse": "rmse",
}
_BASELINE_LAG_MONTHS = 3  # a baseline that ends earlier than this has been retired

_REVISED_MONTHS = """select distinct unnest(generate_series(date_trunc('month', first - interval 12 hour),
        date_trunc('month', last - interval 12 hour), interval 1 month))::date
    from changes where n_revised + coalesce(n_withdrawn, 0) > 0
        and list_contains($series, [dataset, variable]) and site in $sites"""
_RETRAINED_MONTHS = """with fits as (
    select run_id, provenance ->> '/training/key' as fit, lag(fit) over (order by run_id) as fit_before
    from results where stage = 'benchmark' and subject = [$model, $target])
select distinct date_trunc('month', least(
    max(last) filter (dataset = $model), max(last) filter (dataset in $observed)) - interval 12 hour)::date
from fits join changes on changes.run_id <= fits.run_id and variable in ($target, $stored)
where fit <> fit_before group by fits.run_id"""


@task(name="follow a version's trends")
def follow_trends(
    snapshot: Snapshot, project: Project, model: str, target: str, is_losing: bool
) -> dict[Table, pl.DataFrame]:
    """Rows of `trends`, `skill_losses` and `output_gaps`. `is_losing` says that the last run found a loss."""
    step, bins = project.benchmark.step_seconds, target_bins(snapshot, project, target)
    with snapshot.connect("pairs monthly_scores sites") as connection:
        query = "from monthly_scores where model = ? and target = ? order by site, month, is_forward"
        monthly = connection.sql(query, params=[model, target]).pl()
        if monthly.is_empty():
            return {}
        paired = None
        if project.baseline and model != project.baseline:
            shared = SharedSteps(connection, project.baseline, model, target, step, bins).stored
            paired = (_record(shared, step, "new_"), _record(shared, step, "old_")) if len(shared) else None
    merged = monthly.group_by("site", "month", maintain_order=True).agg(
        pl.sum("n"), *((pl.col(name) * pl.col("n")).mean() / pl.mean("n") for name in _MEANS)
    )
    own = _record(merged, step)
    series = _series(own)
    if paired:
        new, old = paired
        change = new.panel(new.means["reference_nats"] - old.means["reference_nats"])
        columns = {"month": _dates(change.months), **estimate_columns("change_nats", adjust(change))}
        series = series.join(pl.DataFrame(columns), on="month", how="left")
    trends = (
        _counts(monthly)
        .join(series, on="month")
        .join(_efficiencies(monthly, step), on="month")
        .with_columns(**_marks(snapshot, project, model, target, monthly["site"].unique().to_list()))
    )
    names = {"model": pl.lit(model), "target": pl.lit(target)}
    losses = _losses(project, bins, own, paired, is_losing)
    gaps = Gaps.read(snapshot, project, model, target).summary(
        model, target, int(monthly["n"].sum()), project.verdicts
    )
    return {
        TRENDS: trends.sort("month").with_columns(**names),
        SKILL_LOSSES: losses.with_columns(**names),
        OUTPUT_GAPS: pl.DataFrame(gaps),
    }


def _record(blocks: pl.DataFrame, step_seconds: int, prefix: str = "") -> MonthlyMeans:
    means = {name: blocks[prefix + name].to_numpy() for name in _MEANS if prefix + name in blocks.columns}
    days = blocks["n"].to_numpy() * (step_seconds / DAY)
    return MonthlyMeans(site_numbers(blocks["site"]), month_numbers(blocks["month"]), days, means)


def _dates(months: np.ndarray) -> np.ndarray:
    return months.astype("datetime64[M]").astype("datetime64[D]")


def _counts(monthly: pl.DataFrame) -> pl.DataFrame:
    months = monthly.group_by("month").agg(pl.sum("n"), pl.col("site").unique(), pl.col("is_forward").any())
    now, before = pl.col("site"), pl.col("site").shift().fill_null(pl.col("site"))
    return months.sort("month").select(
        pl.exclude("site"),
        n_sites=now.list.len(),
        n_joined=now.list.set_difference(before).list.len(),
        n_left=before.list.set_difference(now).list.len(),
    )


def _series(record: MonthlyMeans) -> pl.DataFrame:
    scores = {**record.means, **skill_scores(record.means)}
    columns = {"month": _dates(np.arange(record.month.min(), record.month.max() + 1))}
    for name in (
        column.name for column in TRENDS.columns if column.type == "double" and column.name in scores
    ):
        columns |= estimate_columns(name, record.panel(scores[name]).mean())
    for name, score in _ADJUSTED.items():
        columns |= estimate_columns(name, adjust(record.panel(scores[score])))
    return pl.DataFrame(columns)


def _efficiencies(monthly: pl.DataFrame, step_seconds: int) -> pl.DataFrame:
    record = _record(monthly, step_seconds)
    months = np.unique(record.month)
    rows = [
        {"month": day, **yearly_efficiencies(record, month)}
        for month, day in zip(months, _dates(months).tolist(), strict=True)
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _marks(
    snapshot: Snapshot, project: Project, model: str, target: str, sites: list[str]
) -> dict[str, pl.Expr]:
    stored = stored_as(snapshot, model, target)
    series = [[model, stored], *([dataset, target] for dataset in project.observations)]
    series += [[project.models[model].forcing or "", name] for name in WEATHER]
    names = {"model": model, "target": target, "stored": stored, "observed": list(project.observations)}
    marked = {
        "is_revised": snapshot.sql(_REVISED_MONTHS, {"series": series, "sites": sites}),
        "is_retrained": snapshot.sql(_RETRAINED_MONTHS, names),
    }
    return {name: pl.col("month").is_in(months.to_series().implode()) for name, months in marked.items()}


def _losses(
    project: Project,
    bins: Bins,
    own: MonthlyMeans,
    paired: tuple[MonthlyMeans, MonthlyMeans] | None,
    is_losing: bool,
) -> pl.DataFrame:
    settings = project.alerts
    if paired and (
        len(np.unique(paired[0].month)) < FEWEST_MONTHS
        or paired[0].month.max() < own.month.max() - _BASELINE_LAG_MONTHS
    ):
        paired = None
    margins = {n: np.log1p(settings.loss_rmse) if n == "rmse" else settings.loss_nats for n in WATCHED}
    new, old = paired or (own, None)
    found = strongest_loss(new, old, bins, margins, settings.loss_months, is_losing)
    if not found:
        return SKILL_LOSSES.conform().drop("run_id", "result_id")
    score, loss = found
    size = np.array([loss.size, loss.low, loss.high])
    row = {
        "baseline": project.baseline if paired else None,
        "score": score,
        "onset": date(1970 + loss.onset // 12, loss.onset % 12 + 1, 1),
        **estimate_columns("loss", (np.expm1(size) if score == "rmse" else size).tolist()),
    }
    return pl.DataFrame([row])
