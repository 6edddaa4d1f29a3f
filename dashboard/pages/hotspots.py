"""The stations, and the month at each, that account for a change."""

from datetime import date

import polars as pl

from .. import markup, words
from ..canvas import Canvas
from ..store import Store

_SHOWN = 6
_MONTHLY = """select site, month, sum(n)::bigint as n, {} as score
    from monthly_scores where model = ? and target = ? group by site, month having score is not null"""
_RMSE = """sqrt(greatest(sum(n * (observed_squared + simulated_squared - 2 * "cross")) / sum(n), 0))"""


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
    """List the stations that weigh most in a loss. `score` is `rmse`, or nats from `monthly_scores`."""
    changes = _month_changes(store, model, old, target, score, since)
    if changes.is_empty():
        canvas.note("No month can be compared like for like.")
        return
    sign = -1 if of_gains != (score == "rmse") else 1
    weight = sign * pl.col("n") * pl.col("change")
    stations = changes.group_by("site").agg(
        weight=weight.sum(),
        mean=(pl.col("n") * pl.col("change")).sum() / pl.col("n").sum(),
        month=pl.col("month").get(weight.arg_min()),
        peak=pl.col("change").get(weight.arg_min()),
    )
    shown = stations.sort("weight", "site").head(_SHOWN).sort(sign * pl.col("mean"), "site")
    names = dict(store.sql("select site, nullif(name, site) from sites").iter_rows())
    filters = {"target": target, "version": model, "against": old or model}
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
    canvas.html(markup.table(headings, (cells(*row) for row in shown.drop("weight").rows())))


def _month_changes(
    store: Store, model: str, old: str | None, target: str, score: str, since: date
) -> pl.DataFrame:
    """By station and month, the score less that of `old`, or less its own at that time of earlier years."""
    query = _MONTHLY.format(_RMSE if score == "rmse" else f"sum(n * {score}) / sum(n)")
    own = store.sql(query, model, target).with_columns(season=pl.col("month").dt.month())
    if old is None:
        usual = own.filter(pl.col("month") < since).group_by("site", "season").agg(pl.mean("score"))
        both = own.join(usual, on=["site", "season"])
    else:
        # Equal counts, so that a month is compared only where both versions cover it alike.
        both = own.join(store.sql(query, old, target), on=["site", "month", "n"])
    changes = both.with_columns(change=pl.col("score") - pl.col("score_right"))
    return changes.filter(pl.col("month") >= since).sort("month")
