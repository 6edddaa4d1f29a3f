"""Figures with one labelled row for each thing: estimates with intervals, stacks, a waterfall, a grid."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go
import polars as pl

from .. import words
from .style import GREY, INK, Trace, colour_bar, faded, figure, rule, text, whiskers

_LABEL_WIDTH = 24


class Estimates(NamedTuple):
    """One value for each row of a figure, with its interval if `rows` has `_low` and `_high` columns."""

    name: str
    rows: pl.DataFrame
    column: str
    colour: str | Sequence[str]
    is_hatched: bool | Sequence[bool] = False


def bars(labels: Sequence[str], groups: Sequence[Estimates], title: str, **layout: Any) -> go.Figure:
    traces = [_bar(labels, group) | _whiskers(group, INK) for group in groups]
    return _rows(labels, traces, title, 14 + 16 * len(groups), **{"bargap": 0.35} | layout)


def stacked(labels: Sequence[str], parts: Sequence[Estimates], title: str, **layout: Any) -> go.Figure:
    # A legend has one swatch for a part, so it cannot show one whose colour changes by row.
    traces = [_bar(labels, part) | {"showlegend": isinstance(part.colour, str)} for part in parts]
    return _rows(labels, traces, title, 34, barmode="relative", bargap=0.3, barcornerradius=0, **layout)


def dots(labels: Sequence[str], groups: Sequence[Estimates], title: str, **layout: Any) -> go.Figure:
    traces = []
    for index, group in enumerate(groups):
        shift = 0.3 * (index - (len(groups) - 1) / 2)
        marker = {"color": group.colour, "size": 9, "symbol": ("circle", "diamond", "square")[index % 3]}
        places = [row + shift for row in range(len(labels))]
        dot = {"type": "scatter", "mode": "markers", "y": places, "marker": marker}
        traces.append(_values(labels, group) | _whiskers(group, GREY) | dot)
    return _rows(labels, traces, title, 14 + 12 * len(groups), **layout)


def waterfall(labels: Sequence[str], steps: Estimates, title: str) -> go.Figure:
    """Each bar starts where the one before ended. The last row is the whole, and starts from zero."""
    starts = steps.rows[steps.column].cum_sum().shift(1, fill_value=0).to_list()
    trace = _bar(labels, steps) | _whiskers(steps, INK) | {"base": [*starts[:-1], 0]}
    return _rows(labels, [trace], title, 48, bargap=0.35)


def grid(
    rows: Sequence[str], columns: Sequence[str], cells: Trace, x_title: str, scale_title: str, **scale: Any
) -> go.Figure:
    """A heat map. `cells` holds its `z`, with the colours and hover text that go with it."""
    gap = 1.5 if len(columns) <= 40 else 0  # narrow cells would be all gap
    trace = {"type": "heatmap", "xgap": gap, "ygap": 1.5, "hoverongaps": False, "hoverinfo": "text"} | cells
    shown = range(0, len(columns), len(columns) // 17 + 1)
    ticks = {"tickvals": list(shown), "ticktext": [text(columns[i]) for i in shown], "tickfont": {"size": 10}}
    drawn = _rows(
        rows,
        [trace | {"colorbar": colour_bar(scale_title, **scale)}],
        x_title,
        24,
        shapes=[],
        xaxis=ticks | {"showgrid": False},
    )
    return drawn.update_layout(height=max(drawn.layout.height + 50, 240))


def _values(labels: Sequence[str], group: Estimates) -> Trace:
    hovers = []
    for label, row in zip(labels, group.rows.iter_rows(named=True), strict=True):
        interval = words.interval(row, group.column)
        value = words.number(row[group.column]) + (interval and f" ({interval})")
        hovers.append(f"{text(label)}<br>{text(group.name)}: {value}")
    values = group.rows[group.column].to_list()
    return {"name": text(group.name), "x": values, "hovertext": hovers, "hoverinfo": "text"}


def _bar(labels: Sequence[str], group: Estimates) -> Trace:
    hatched = [group.is_hatched] * len(labels) if isinstance(group.is_hatched, bool) else group.is_hatched
    marker: dict[str, Any] = {"color": group.colour, "line": {"width": 0}}
    if any(hatched):
        shapes = ["/" if is_hatched else "" for is_hatched in hatched]
        marker["pattern"] = {"shape": shapes, "size": 6, "solidity": 0.45, "bgcolor": faded(GREY, 0.08)}
        marker["pattern"]["fgcolor"] = group.colour
    shape = {"type": "bar", "orientation": "h", "y": list(range(len(labels))), "marker": marker}
    return _values(labels, group) | shape


def _whiskers(group: Estimates, colour: str) -> Trace:
    return {"error_x": whiskers(group.rows, group.column, colour)}


def _rows(
    labels: Sequence[str], traces: list[Trace], title: str, row_height: int, **layout: Any
) -> go.Figure:
    # Rows are numbered, since Plotly would take a name such as 2024 for a number and merge equal ones.
    lines = [textwrap.wrap(label, _LABEL_WIDTH, max_lines=3, placeholder="…") for label in labels]
    axis = {
        "tickvals": list(range(len(labels))),
        "ticktext": ["<br>".join(map(text, wrapped)) for wrapped in lines],
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
        "fixedrange": True,
    }
    row_height = max(row_height, 17 * max(map(len, lines), default=1))
    height = 70 + 16 * len(traces) * (len(traces) > 1) + row_height * max(len(labels), 2)
    return figure(traces, title, "", height, yaxis=axis, **{"shapes": [rule(x=0)]} | layout)
