"""The Uncertainty page's view of which inputs carry the information."""

import polars as pl

from .. import markup, words
from ..canvas import Canvas
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.lines import Curve, curves
from ..figures.style import GREY, rule
from ..store import Store
from .absences import why_no_attribution, why_no_forcing, why_no_lags, why_no_parameters

_MOST_ROWS = 20
_KINDS = {
    "parameter": (
        "By parameter",
        "“Added” is what one parameter adds to the forcing. “Lost” is what is lost when it alone is "
        "left out.",
    ),
    "forcing": (
        "By forcing",
        "“Added” is what one variable adds to the date and hour. “Lost” is what is lost when it alone is "
        "left out.",
    ),
    "group": (
        "By group of parameters",
        "Parameters that can stand in for one another show their worth only when taken together.",
    ),
}
_SPANS = {"step": ("single steps", "hours", 1), "day": ("daily sums", "days", 24)}


def draw_inputs(canvas: Canvas, store: Store, model: str, target: str) -> None:
    inputs = store.sql(
        "from input_information where model = ? and target = ? order by added_nats desc nulls last, name",
        *(model, target),
    )
    if inputs.is_empty():
        with canvas.card("By parameter and by forcing"):
            canvas.note(markup.with_code(why_no_attribution(store, model, target)))
    else:
        colour = store.look(model).colour
        canvas.note(
            "These scores are from values that the regressions never saw, and have 95% intervals. "
            "If an interval includes zero, the data cannot tell whether that input matters."
        )
        with canvas.row():
            for kind, why in (("parameter", why_no_parameters), ("forcing", why_no_forcing)):
                if kind in inputs["kind"]:
                    _draw_kind(canvas, inputs, kind, colour)
                else:
                    with canvas.card(_KINDS[kind][0]):
                        canvas.note(markup.with_code(why(store, model, target)))
        with canvas.row():
            _draw_kind(canvas, inputs, "group", colour)
            if len(rows := inputs.drop_nulls("efficiency")):
                meaning = (
                    "This is the share of a parameter's information that the model uses, when the other "
                    "parameters are drawn at random."
                )
                with canvas.card("Use of each parameter", meaning):
                    used = Estimates("Efficiency", rows, "efficiency", colour)
                    canvas.figure(bars.dots(rows["name"].to_list(), [used], "Efficiency (fraction)"))
    _draw_lags(canvas, store, model, target)
    if len(inputs):
        canvas.download(inputs, f"inputs-{model}-{target}")


def _draw_kind(canvas: Canvas, inputs: pl.DataFrame, kind: str, colour: str) -> None:
    if (rows := inputs.filter(kind=kind)).is_empty():
        return
    shown = rows.head(_MOST_ROWS)
    with canvas.card(*_KINDS[kind]):
        labels = [words.title(name) if kind == "forcing" else name for name in shown["name"]]
        groups = [
            Estimates("Added", shown, "added_nats", colour),
            Estimates("Lost", shown, "lost_nats", GREY),
        ]
        canvas.figure(bars.dots(labels, groups, "Information (nats)"))
        if len(rows) > len(shown):
            canvas.note(f"The figure shows the {len(shown)} that add most, of {len(rows)}.")


def _draw_lags(canvas: Canvas, store: Store, model: str, target: str) -> None:
    forcing = store.project.models[model].forcing if model in store.project.models else None
    lags = store.sql(
        """select span, lag_hours, is_before_cut, inverse_length_scale as median,
            lower_quartile as median_low, upper_quartile as median_high
        from lag_relevance where target = ? and forcing = ? order by lag_hours""",
        *(target, forcing or ""),
    )
    meaning = (
        "The curve shows how much precipitation of an earlier time (the lag) matters to the stations' "
        "regressions. It is the median station's, with the quartiles."
    )
    if lags.is_empty():
        with canvas.card("By lag"):
            canvas.note(markup.with_code(why_no_lags(store, model, target)))
        return
    if len(lags.filter(span="step")) == 1:  # at a daily step, the single step is one more day
        lags = lags.with_columns(span=pl.lit("day"))
    with canvas.row():
        for span, (label, unit, hours) in _SPANS.items():
            if (rows := lags.filter(span=span).with_columns(lag=pl.col("lag_hours") / hours)).is_empty():
                continue
            cut = rows.filter(~pl.col("is_before_cut"))["lag"].head(1)
            levels = " It levels off at the dashed line." * len(cut)
            with canvas.card(f"By lag, in {label}", meaning + levels):
                line, shapes = (
                    Curve("Median", rows, "median", store.look(model)),
                    [rule(x=x, dash="dash") for x in cut],
                )
                canvas.figure(
                    curves([line], "lag", f"Lag ({unit})", "Inverse length scale (unitless)", shapes=shapes)
                )
