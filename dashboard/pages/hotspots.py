"""The stations, and the month at each, that account for a change."""

from datetime import date

import polars as pl

from ...analysis.breakdown import squared_error
from ...analysis.deciding import STATIONS_NAMED
from ...analysis.shared_steps import SIDES, SharedSteps
from .. import markup, words
from ..canvas import Canvas
from ..store import Store


def draw_hotspots(
    canvas: Canvas,
    store: Store,
    model: str,
    old: str | None,
    target: str,
    score: str,
    *,
    since: date = date.min,
    of_gains: bool = False,
) -> None:
    """List the stations that lose most, as `compare` does. `score` is `rmse`, or a column of nats."""
    key = (model, old, target, score, since)
    with canvas.working():
        months = store.recall(("months", *key), lambda: _paired_months(store, *key))
    if months.is_empty():
        canvas.note("No month can be compared like for like.")
        return
    sign = -1 if of_gains != (score == "rmse") else 1
    n, before, after = pl.col("n"), pl.col("old"), pl.col("new")
    power = 0.5 if score == "rmse" else 1  # from squared errors
    change = after**power - before**power
    mean = (n.dot(after) / n.sum()) ** power - (n.dot(before) / n.sum()) ** power
    heaviest = (sign * n * change).arg_min()
    stations = months.group_by("site").agg(
        mean=mean,
        month=pl.col("month").get(heaviest),
        peak=change.get(heaviest),
    )
    shown = (
        stations.filter(sign * pl.col("mean") < 0).sort(sign * pl.col("mean"), "site").head(STATIONS_NAMED)
    )
    if shown.is_empty():
        canvas.note(f"No station {'gains' if of_gains else 'loses'} by this score.")
        return
    names = dict(store.sql("select site, nullif(name, site) from sites").iter_rows())
    filters: dict[str, str | list[str]] = {
        "target": target,
        "version": model,
        "versions": [old, model] if old else [model],
    }
    digits = words.decimals_for(shown["peak"].abs().to_numpy().max())

    def cells(site: str, mean: float, month: date, peak: float) -> list[str]:
        address = {"site": site, "period": f"{month:%Y-%m}", **filters, "focus": "series"}
        return [
            canvas.link(site, "stations", **address) + markup.lesser(names.get(site) or ""),
            markup.figures(words.number(mean, digits, signed=True)),
            markup.figures(
                canvas.link(f"{month:%b %Y}", "stations", **address), words.number(peak, digits, signed=True)
            ),
        ]

    headings = ["Station", words.change_in(score, target), "Best month" if of_gains else "Worst month"]
    canvas.html(markup.table(headings, (cells(*row) for row in shown.rows())))


def _paired_months(
    store: Store, model: str, old: str | None, target: str, score: str, since: date
) -> pl.DataFrame:
    """By station and month, the `new` score and the `old`: without that version, its own of earlier years."""
    with store.snapshot.connect("pairs monthly_scores sites") as connection:
        shared = SharedSteps(
            connection, old or model, model, target, store.project.benchmark.step_seconds, store.bins(target)
        )
        scores = {side: squared_error(side) if score == "rmse" else f"{side}_{score}" for side in SIDES}
        months = shared.blocks.select("site", "month", "n", **scores).drop_nulls()
    if old is None:
        months = months.with_columns(season=pl.col("month").dt.month())
        usual = months.filter(pl.col("month") < since).group_by("site", "season").agg(pl.mean("old"))
        months = months.drop("old").join(usual, on=["site", "season"], maintain_order="left")
    return months.filter(pl.col("month") >= since)
