"""One station: its series, its flagged values and its coverage."""

from datetime import datetime, time, timedelta
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl

from ...warehouse.errors import InputError
from ...warehouse.pairing import DAY, read_steps
from ...warehouse.variables import LAYERS
from .. import markup, words
from ..canvas import Canvas
from ..figures.lines import Curve, lone_points, thin, trace
from ..figures.style import GREY, INK, LOSS, Look, Trace, faded, figure, shading, text
from ..period import Period
from ..store import Store, named

_WHOLE = "all"
_MOST_FLAGS = 1500
_CONTEXT = timedelta(days=31)
_BENCHMARKS = {
    "site_prediction": ("Per-station regression", Look(GREY, "dash")),
    "pooled_prediction": ("Pooled regression", Look(GREY, "dot")),
}
_PAIRS = """select epoch(time)::bigint as seconds, simulated, site_prediction, pooled_prediction
    from pairs where model = ? and target = ? and site = ?"""
_FLAGGED = """select epoch(time)::bigint - interval_seconds // 2 as seconds, value,
        concat_ws(', sensor ', flag, sensor) as reason
    from series where dataset = ? and variable = ? and site = ? and flag is not null
        and coalesce(depth_m, 0) <= ? order by seconds"""


def draw_record(canvas: Canvas, store: Store, target: str, site: str) -> None:
    """The station's scores and coverage."""
    about = store.sql("select land_cover, elevation_m from sites where site = ?", site)
    cover, elevation = about.row(0) if len(about) else (None, None)
    facts = [
        words.land_cover(cover) if cover else "",
        "" if elevation is None else f"{elevation:,.0f} m above sea level",
    ]
    with canvas.card(store.site_names().get(site, site), " · ".join(filter(None, facts))):
        columns = ("anomaly_nats", "rmse", "bias")
        skill = store.in_order(store.sql("from skill where target = ? and site = ?", target, site))
        rows = [
            [markup.chip(m, store.look(m)), *values] for m, *values in skill.select("model", *columns).rows()
        ]
        if rows:
            headings = [words.QUANTITIES[name].heading(target) for name in columns]
            canvas.html(markup.table(["Version", *headings], rows))
        query = "from coverage where site = ? and variable = ? and dataset in ?::text[] order by dataset"
        for row in store.sql(query, site, target, tuple(store.project.observations)).to_dicts():
            canvas.note(_coverage_sentence(row))
        for (message,) in store.sql("select message from findings where site = ? order by all", site).rows():
            canvas.html(markup.banner("warning", "", message))


def _coverage_sentence(row: dict[str, Any]) -> str:
    gaps = "" if row["gap_fraction"] is None else f", with {words.percent(row['gap_fraction'], 1)} gaps"
    flags = f"Flagged: {row['flags']}." if row["flags"] else "None is flagged."
    span = f"stamped {words.day(row['first'])} to {words.day(row['last'])}"
    return f"Dataset {row['dataset']}: {words.count(row['n'], 'value')} {span}{gaps}. {flags}"


def draw_series(canvas: Canvas, store: Store, target: str, site: str, model: str | None) -> None:
    name = store.site_names().get(site, site)
    meaning = "A long series is thinned, and every peak is kept." + canvas.hint(
        " Drag across the figure to zoom in and see every step."
    )
    with canvas.card(f"{words.title(target)} at {name}", meaning):
        try:
            dataset, offset, steps = _observed(store, target, site)
        except InputError as error:
            canvas.note(str(error))
            return
        flagged = _flagged(store, dataset, target, site, offset)
        times = pl.concat([steps["time"], flagged["time"]])
        if times.is_empty():
            canvas.note("This station has no usable value.")
            return
        record = Period(times.sort()[0].date(), times.sort()[-1].date())
        asked = canvas.choose("period", "Period", _periods(times, canvas.asked("period") or ""))
        period = Period.parse(asked)
        canvas.dates("period", period or record)
        lines = [Curve("Observed", steps, "observed", Look(INK), 1.1)]
        if model:
            scored = named(store.held_out.filter(target=target)["model"])
            shown = canvas.choose_many("versions", "Versions", scored)
            lines = _with_models(store, lines[0], target, site, sorted(shown, key=model.__eq__))
        if period and not times.dt.date().is_between(*period).any():
            canvas.note(
                f"This station has no values from {period.label}. Its record runs from {record.label}."
            )
        else:
            is_month = asked.count("-") == 1 and len(asked) <= len("2005-07")
            step = store.project.benchmark.step_seconds
            canvas.figure(_series(lines, flagged, period, is_month, target, step))
        if len(steps):
            canvas.figure(_coverage(steps), click="period")
            has_benchmarks = any(line.column in _BENCHMARKS for line in lines)
            canvas.note(
                "A regression is a benchmark that never saw the values that it predicts. " * has_benchmarks
                + "Flagged values that lie off the scale are drawn at its edge. " * (len(flagged) > 0)
                + "The bars show how much of each month was observed."
                + canvas.hint(" Click a month to open it.")
            )


def _observed(store: Store, target: str, site: str) -> tuple[str, int, pl.DataFrame]:
    """The dataset that is paired here, the station's offset from UTC, and its values on a regular grid."""
    held = store.sql(
        """select dataset from sensors where site = ? and variable = ? and list_contains(?::text[], dataset)
        order by flag is not null or sensor is not null, list_position(?::text[], dataset) limit 1""",
        *(site, target, tuple(store.project.observations), tuple(store.project.observations)),
    )
    step = store.project.benchmark.step_seconds
    steps = store.recall(
        ("steps", held.item(), target, site),
        lambda: read_steps(store.snapshot, held.item(), [target], step, sites=[site]),
    ).get(site)
    if steps is None:
        schema: dict[str, Any] = {"seconds": pl.Int64, "time": pl.Datetime("ms"), "observed": pl.Float64}
        return held.item(), 0, pl.DataFrame(schema=schema)
    columns = {"seconds": steps.end_seconds, "time": steps.local_seconds, "observed": steps.values[target]}
    rows = pl.DataFrame(columns, nan_to_null=True).with_columns(time=_as_time(pl.col("time")))
    return held.item(), steps.utc_offset_seconds, rows


def _flagged(store: Store, dataset: str, target: str, site: str, offset: int) -> pl.DataFrame:
    """Flagged values of the target, and of the soil sensors within its layer."""
    depth = LAYERS.get(target)
    variables = [target, "soil_moisture"] if depth else [target]
    # A little deeper than the layer: the sensor at 4 inches belongs to the top 10 cm.
    rows = pl.concat(store.sql(_FLAGGED, dataset, name, site, 1.1 * (depth or 0)) for name in variables)
    return rows.sort("seconds").with_columns(time=_as_time(pl.col("seconds") + offset)).drop_nulls("value")


def _with_models(store: Store, observed: Curve, target: str, site: str, models: list[str]) -> list[Curve]:
    """From back to front: the last version's benchmarks, the observations, and each version."""
    steps = observed.rows
    rows = [
        steps.join(store.sql(_PAIRS, m, target, site), "seconds", "left", maintain_order="left")
        for m in models
    ]
    benchmarks = [
        Curve(name, rows[-1], column, look, 1)
        for column, (name, look) in _BENCHMARKS.items()
        if rows[-1][column].is_not_null().any()
    ]
    return [*benchmarks, observed] + [
        Curve(m, its, "simulated", store.look(m), 1.3) for m, its in zip(models, rows, strict=True)
    ]


def _as_time(seconds: pl.Expr) -> pl.Expr:
    return (seconds.cast(pl.Int64) * 1000).cast(pl.Datetime("ms"))


def _periods(times: pl.Series, asked: str) -> dict[str, str]:
    """The record's years and months, and any other period that the address asks for."""
    months = times.dt.truncate("1mo").unique().sort(descending=True)
    usual = named(f"{month:%Y}" for month in months) | {
        f"{month:%Y-%m}": f"{month:%B %Y}" for month in months
    }
    own = {asked: period.label} if (period := Period.parse(asked)) else {}
    return {_WHOLE: "Whole record"} | own | usual


def _series(
    lines: list[Curve], flagged: pl.DataFrame, period: Period | None, is_month: bool, target: str, step: int
) -> go.Figure:
    """A month is shaded, and shown with the days around it."""
    shown, shapes = pl.lit(True), []
    if period:
        start, end = (datetime.combine(day, time.min) for day in (period.first, period.last + timedelta(1)))
        if is_month:
            shapes.append(shading(start, end))
            context = _CONTEXT if step >= DAY else _CONTEXT / 10
            start, end = start - context, end + context
        shown = pl.col("time").is_between(start, end, closed="left")
    traces: list[Trace] = []
    for rank, line in enumerate(lines):
        rows = line.rows.filter(shown)
        rows = rows[thin(rows[line.column].cast(pl.Float64).to_numpy())]
        # Dashes along a jagged line are slow to draw, and cannot be seen.
        is_dense = len(rows) > 800 and line.column in _BENCHMARKS
        look = Look(faded(GREY, 0.75 - 0.35 * rank)) if is_dense else line.look
        drawn = line._replace(rows=rows.with_columns(pl.col("time").dt.to_string("%F %R")), look=look)
        traces += [trace(drawn, "time") | {"legendrank": len(lines) - rank}, *lone_points(drawn, "time")]
    if len(flagged := flagged.filter(shown)):
        traces.append(_flags(flagged, *_near(traces)))
    axis: dict[str, Any] = {
        "type": "date",
        "showgrid": False,
        "showline": True,
        "hoverformat": "%e %b %Y" + ", %H:%M" * (step < DAY),
    }
    title = f"{words.title(target)} ({words.unit(target)})"
    if len(times := pl.concat([lines[0].rows["time"], flagged["time"]]).to_frame().filter(shown)["time"]):
        first, last = times.sort()[0], times.sort()[-1]
        margin = max((last - first) / 200, timedelta(seconds=step))
        axis["range"] = [first - margin, last + margin]
    layout: dict[str, Any] = {
        "hovermode": "x unified",
        "xaxis": axis,
        "yaxis": {"fixedrange": True},
        "shapes": shapes,
    }
    # assets/links.js puts the dates of a zoom in the filter that `meta` names.
    return figure(traces, "Station's standard time", title, 360, meta={"period": "period"}, **layout)


def _flags(flagged: pl.DataFrame, lowest: float | None, highest: float | None) -> Trace:
    kept = flagged[thin(flagged["value"].to_numpy(), _MOST_FLAGS)]
    return {
        "type": "scatter",
        "mode": "markers",
        "name": f"Flagged ({len(flagged):,})",
        "legendrank": 99,
        "x": kept["time"].to_list(),
        "y": kept["value"].clip(lowest, highest).to_numpy(),
        "hoverinfo": "text",
        "hovertext": [f"{words.number(v)}: {text(reason)}" for v, reason in kept["value", "reason"].rows()],
        "marker": {"symbol": "x-thin", "size": 6, "line": {"color": LOSS, "width": 1.3}},
    }


def _near(traces: list[Trace]) -> tuple[float | None, float | None]:
    """Just beyond the series. A wild flagged value is drawn there, so that it does not flatten the rest."""
    values = pl.Series(np.concatenate([drawn["y"] for drawn in traces])).drop_nans().to_numpy()
    if not len(values):
        return None, None
    margin = 0.1 * np.ptp(values)
    return values.min() - margin, values.max() + margin


def _coverage(steps: pl.DataFrame) -> go.Figure:
    step = steps["seconds"].diff().max() or DAY
    months = (
        steps.group_by(month=pl.col("time").dt.truncate("1mo"))
        .agg(n=pl.col("observed").count())
        .sort("month")
    )
    share = 100 * months["n"] * step / (months["month"].dt.days_in_month().cast(pl.Int64) * DAY)
    columns = {
        "type": "bar",
        "x": (months["month"] + timedelta(days=15)).to_list(),
        "width": 26 * DAY * 1000,
        "y": share.to_numpy(),
        "customdata": months["month"].dt.to_string("%Y-%m").to_list(),
        "marker": {"color": faded(GREY, 0.45), "line": {"width": 0}},
        "hovertemplate": "%{x|%B %Y}: %{y:.0f}% observed<extra></extra>",
    }
    axis = {"range": [0, 100], "tickvals": [0, 100], "fixedrange": True}
    return figure(
        [columns],
        "",
        "Coverage (%)",
        110,
        yaxis=axis,
        xaxis={"fixedrange": True, "showgrid": False, "tickformat": "%b %Y"},
    )
