"""How have the scores moved, by month and by run?"""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import plotly.graph_objects as go
import polars as pl
from scipy.special import stdtrit

from .. import markup, words
from ..canvas import Canvas, Page
from ..figures.lines import Curve, curves, value_range
from ..figures.style import GREY, INK, Trace, faded, rule, shading
from ..store import Store, named, target_options, with_values
from .hotspots import draw_hotspots
from .overview import NO_BENCHMARK

_INPUTS = ("forcing_nats", "parameter_nats", "climatology_nats", "entropy_nats")
_EFFICIENCIES = ("structure_efficiency", "parameter_efficiency", "forcing_efficiency")
_SKILL = ("rmse", "ubrmse", "bias", "correlation", "anomaly_correlation")
_ADJUSTED = ("adjusted_nats", "adjusted_anomaly_nats", "change_nats")
_MARKS = {
    "is_network_changed": ("Stations changed", "triangle-up"),
    "is_revised": ("Data revised", "diamond-open"),
    "is_retrained": ("Retrained", "square-open"),
}
_SKILL_BY_RUN = """select model, run_id, count("{0}") as n, avg("{0}") as value,
    stddev_samp("{0}") / sqrt(count("{0}")) as error from skill_history where target = ? group by all"""


def draw(canvas: Canvas, store: Store) -> None:
    if store.held_out.is_empty():
        canvas.empty("There are no scores to follow yet.", condition=NO_BENCHMARK)
        return
    for target in canvas.each("target", "Target", target_options(store.held_out["target"])):
        models = canvas.choose_many(
            "versions", "Versions", named(store.held_out.filter(target=target)["model"])
        )
        n_runs = store.sql("select count(distinct run_id) from run_trends where target = ?", target).item()
        views = {"month": "Months", "run": "Runs"}
        for by in canvas.each("by", "Over", views, as_tabs=True, also_reported=["run"] * (n_runs > 1)):
            (_by_month if by == "month" else _by_run)(canvas, store, target, models)


def _by_month(canvas: Canvas, store: Store, target: str, models: list[str]) -> None:
    trends = store.sql("from trends where target = ? order by month", target)
    trends = trends.filter(pl.col("model").is_in(models))
    if trends.is_empty():
        canvas.empty("There are no monthly trends yet.")
        return
    trends = trends.with_columns(is_network_changed=pl.col("n_joined") + pl.col("n_left") > 0)
    losses = store.in_order(store.sql("from skill_losses where target = ?", target))
    losses = losses.filter(pl.col("model").is_in(models))
    months = pl.date_range(trends["month"][0], trends["month"][-1], "1mo", eager=True).to_frame("month")

    margin = timedelta(days=20)
    axis = {"hoverformat": "%b %Y", "range": [months["month"][0] - margin, months["month"][-1] + margin]}

    def chart(key: str, quantities: Iterable[str], height: int) -> None:
        if not (known := with_values(trends, quantities)):
            canvas.note(_why_empty(store, key, target, "The record is too short or too sparse for this."))
            return
        quantity = canvas.choose(key, "Quantity", words.quantity_options(*known))
        lines = [
            Curve(
                m,
                months.join(trends.filter(model=m), "month", "left", maintain_order="left"),
                quantity,
                store.look(m),
            )
            for m in models
        ]
        title = words.QUANTITIES[quantity].axis(target)
        figure = _chart(lines, trends, "month", "Month", title, height, axis)
        canvas.figure(_with_events(figure, store, trends, losses))

    meaning = (
        "The curves show how much each version tells of the observations, with 95% intervals. "
        "Adjusted series have the effects of station and season taken out."
    )
    with canvas.row():
        with canvas.card("Information by month", meaning, is_wide=True):
            chart("information", (*_ADJUSTED, "model_nats", "anomaly_nats", *_INPUTS), 400)
        for loss in losses.to_dicts():
            _loss(canvas, store, loss)
    with canvas.row():
        meaning = "An efficiency is the share of information that one stage passes on, here over 12 months."
        with canvas.card("Efficiencies by month", meaning):
            chart("efficiency", _EFFICIENCIES, 360)
        with canvas.card("Skill by month", "Each score is a mean over the stations, with its 95% interval."):
            chart("skill", ("adjusted_rmse", *_SKILL), 360)
    canvas.download(trends, f"trends-{target}")


def _why_empty(store: Store, key: str, target: str, otherwise: str) -> str:
    """Efficiencies come from the split, whose note says why there is none."""
    rows = store.held_out.filter(target=target)
    if key == "efficiency" and rows["forcing_nats"].is_null().all():
        return markup.with_code(next(iter(rows["note"].drop_nulls()), otherwise))
    return otherwise


def _loss(canvas: Canvas, store: Store, loss: dict[str, Any]) -> None:
    model, onset, old = loss["model"], loss["onset"], loss["baseline"]
    if loss["score"] == "rmse":
        amount = f"Its RMSE is up by {words.percent(loss['loss'])}"
    else:
        amount = f"It is down by {words.number(loss['loss'], 2)} nats"
    meaning = f"{amount} against {old or 'its own history'}. These stations have lost most since then."
    with canvas.card(f"{model} has lost skill since {onset:%B %Y}", meaning):
        draw_hotspots(canvas, store, model, old, loss["target"], loss["score"], since=onset)


def _by_run(canvas: Canvas, store: Store, target: str, models: list[str]) -> None:
    trends = store.sql("from run_trends where target = ? order by run_id", target)
    trends = trends.filter(pl.col("model").is_in(models))

    def chart(key: str, quantities: Iterable[str]) -> None:
        stored = trends.drop_nulls("value")["quantity"]
        if not (known := [name for name in quantities if key == "skill" or name in stored]):
            canvas.note(_why_empty(store, key, target, "No run has a value for this."))
            return
        quantity = canvas.choose(key, "Quantity", words.quantity_options(*known))
        rows = _skill_by_run(store, target, quantity) if key == "skill" else trends.filter(quantity=quantity)
        lines = [Curve(model, rows.filter(model=model), "value", store.look(model)) for model in models]
        title = words.QUANTITIES[quantity].axis(target)
        canvas.figure(_chart(lines, trends, "run_id", "Run", title, 360, _run_axis(trends["run_id"])))

    meaning = "Each point is the score over the whole record after one run, with its 95% interval."
    with canvas.card("Information by run", meaning):
        chart("information", ("model_nats", "anomaly_nats", *_INPUTS))
    with canvas.row():
        with canvas.card(
            "Efficiencies by run", "An efficiency is the share of information that one stage passes on."
        ):
            chart("efficiency", _EFFICIENCIES)
        with canvas.card("Skill by run", "Each score is a mean over the stations, with its 95% interval."):
            chart("skill", (*_SKILL, "kge"))
    canvas.download(trends, f"run-trends-{target}")


def _run_axis(runs: pl.Series) -> dict[str, Any]:
    """An axis that names whole runs only."""
    numbers = runs.unique().sort().to_list() or [1]
    return {"tickvals": numbers[:: len(numbers) // 10 + 1], "range": [numbers[0] - 0.5, numbers[-1] + 0.5]}


def _skill_by_run(store: Store, target: str, score: str) -> pl.DataFrame:
    rows = store.sql(_SKILL_BY_RUN.format(score), target).sort("run_id")
    reach = rows["error"] * stdtrit(rows["n"].clip(2).to_numpy() - 1, 0.975)
    return rows.with_columns(value_low=rows["value"] - reach, value_high=rows["value"] + reach)


def _chart(
    lines: list[Curve],
    rows: pl.DataFrame,
    x: str,
    x_title: str,
    y_title: str,
    height: int,
    axis: dict[str, Any],
) -> go.Figure:
    """Curves above a strip that marks what changed other than the model."""
    marks: list[Trace] = []
    for column, (label, symbol) in _MARKS.items():
        if places := rows.filter(column)[x].unique().to_list():
            marker = {"symbol": symbol, "size": 6, "color": INK if "open" in symbol else GREY}
            marks.append(
                {"type": "scatter", "mode": "markers", "name": label, "marker": marker, "yaxis": "y2"}
                | {"x": places, "y": [len(marks)] * len(places), "hovertemplate": f"{label}<extra></extra>"}
            )
    strip = 0.035 * len(marks)
    return curves(
        lines,
        x,
        x_title,
        y_title,
        marks,
        height=height,
        hovermode="x unified",
        showlegend=True,
        xaxis=axis | {"showgrid": False, "showline": True, "anchor": "free", "position": 0},
        yaxis={"domain": [strip, 1], "range": value_range(lines)},
        yaxis2={"domain": [0, max(strip, 0.01)], "range": [-0.7, len(marks) - 0.3], "visible": False},
    )


def _with_events(figure: go.Figure, store: Store, trends: pl.DataFrame, losses: pl.DataFrame) -> go.Figure:
    shapes = []
    if len(forward := trends.filter("is_forward")):
        legend = {"showlegend": True, "name": "After training (scores lower)"}
        edge = {"line": {"width": 1, "color": faded(GREY, 0.3)}}
        shapes.append(shading(forward["month"][0], forward["month"][-1]) | edge | legend)
    for place, (model, onset) in enumerate(losses["model", "onset"].rows()):
        line = {"color": store.look(model).colour, "dash": "dash", "width": 1.5}
        shapes.append(
            rule(x=onset) | {"line": line, "showlegend": place == 0, "name": "Loss of skill begins"}
        )
    return figure.update_layout(shapes=shapes)


PAGE = Page("Trends", "show_chart", "Information, efficiencies and skill, by month and by run.", draw)
