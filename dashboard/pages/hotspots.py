"""The stations, and the month at each, that account for a change."""

from datetime import date

import polars as pl

from .. import markup, words
from ..canvas import Canvas
from ..store import Store

_SHOWN = 8
_MONTHLY = """select site, month, sum(n)::bigint as n, sum(n * "{0}") / sum(n) as nats
    from monthly_scores where model = ? and target = ? and "{0}" is not null group by site, month"""


def month_changes(store: Store, model: str, old: str | None, target: str, score: str) -> pl.DataFrame:
    """By station and month, `score` less that of `old`, or less the station's own mean for the time of year."""
    own = store.sql(_MONTHLY.format(score), model, target)
    if old is None:
        usual = (pl.col("n") * pl.col("nats")).sum() / pl.col("n").sum()
        return own.with_columns(change=pl.col("nats") - usual.over("site", pl.col("month").dt.month()))
    # Equal counts, so that a month is compared only where both versions cover it alike.
    both = own.join(store.sql(_MONTHLY.format(score), old, target), on=["site", "month", "n"])
    return both.with_columns(change=pl.col("nats") - pl.col("nats_right"))


def draw_hotspots(
    canvas: Canvas, store: Store, changes: pl.DataFrame, filters: dict[str, str], *, of_gains: bool = False
) -> None:
    """List the stations that weigh most in `changes`. `filters` go into the links to the Stations page."""
    if changes.is_empty():
        canvas.note("The versions cover no station's month alike.")
        return
    weight = pl.col("n") * pl.col("change") * (-1 if of_gains else 1)
    stations = (
        changes.sort("month")
        .group_by("site")
        .agg(
            weight=weight.sum(),
            mean=(pl.col("n") * pl.col("change")).sum() / pl.col("n").sum(),
            month=pl.col("month").get(weight.arg_min()),
            peak=pl.col("change").get(weight.arg_min()),
        )
    )
    names = store.site_names()

    def cells(site: str, mean: float, month: date, peak: float) -> list[str]:
        return [
            canvas.link(names.get(site, site), "stations", site=site, period=f"{month:%Y-%m}", **filters),
            markup.figures(words.number(mean, 2, signed=True)),
            canvas.link(f"{month:%b\xa0%Y}", "stations", site=site, period=f"{month:%Y-%m}", **filters),
            markup.figures(words.number(peak, 2, signed=True)),
        ]

    rows = stations.sort("weight", "site").head(_SHOWN).drop("weight").rows()
    headings = ["Station", "Change (nats)", "Best month" if of_gains else "Worst month", "Then (nats)"]
    canvas.html(markup.table(headings, (cells(*row) for row in rows)))
