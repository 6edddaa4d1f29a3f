"""Colours and layout. Backgrounds are clear and greys translucent, so one figure suits both themes."""

import colorsys
import html
from collections.abc import Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go
import polars as pl

Trace = dict[str, Any]

# Okabe and Ito's colours for colour-blind readers, less black and yellow, then four of our own.
BLUE, ORANGE, GREEN, PINK, SKY, VERMILION = "#1f7fc0", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"
_VERSION_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, "#b04aa8", "#999933", "#96623c", "#e0314f")
_GOLDEN_TURN = 0.382  # of the circle of hues: no later step comes back to an earlier hue
_DASHES = ("solid", "7px,2px", "dot", "dashdot")

GREY = "#7c8796"
GAIN, LOSS = "#2a7f9e", "#c8502f"
INK = "#1c2531"
"""The light theme's text colour. In the dark one, `assets/content.css` puts a pale colour in its place."""
CLEAR = "rgba(0,0,0,0)"

PLOTLY_CONFIG = {
    "displaylogo": False,
    "responsive": True,
    "modeBarButtons": [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
}


class Look(NamedTuple):
    colour: str
    dash: str = "solid"


def version_look(place: int) -> Look:
    """Past six, colours are too alike for some readers, so the lines differ as well."""
    dash = _DASHES[place // 6 % len(_DASHES)]
    if (beyond := place - len(_VERSION_COLOURS)) < 0:
        return Look(_VERSION_COLOURS[place], dash)
    shade = colorsys.hls_to_rgb((0.7 - _GOLDEN_TURN * beyond) % 1, (0.66, 0.38)[beyond % 2], 0.55)
    return Look("#" + bytes(round(255 * part) for part in shade).hex(), dash)


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def ramp(colour: str) -> list[tuple[float, str]]:
    return [(0, faded(colour, 0.06)), (1, faded(colour, 1))]


def text(name: str) -> str:
    """A name that Plotly will not read as markup, as a template's field or as LaTeX."""
    return html.escape(name, quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def shading(start: Any, end: Any) -> dict[str, Any]:
    """A grey band behind the figure, over a stretch of its x axis."""
    box = {"type": "rect", "x0": start, "x1": end, "y0": 0, "y1": 1, "yref": "paper"}
    return box | {"layer": "below", "fillcolor": faded(GREY, 0.14), "line": {"width": 0}}


def rule(*, x: Any = None, y: Any = None, dash: str = "solid") -> dict[str, Any]:
    """A line across the whole plot."""
    ends = {"x0": x, "x1": x, "y0": 0, "y1": 1, "yref": "paper"}
    if x is None:
        ends = {"y0": y, "y1": y, "x0": 0, "x1": 1, "xref": "paper"}
    return {"type": "line", "line": {"color": GREY, "width": 1, "dash": dash}, "layer": "below", **ends}


def whiskers(rows: pl.DataFrame, column: str, colour: str) -> dict[str, Any] | None:
    """Error bars from the column's `_low` to its `_high`, if it has them."""
    if f"{column}_low" not in rows.columns:
        return None
    value, low, high = (rows[column + end] for end in ("", "_low", "_high"))
    reach = {"array": (high - value).to_list(), "arrayminus": (value - low).to_list()}
    return reach | {"color": colour, "thickness": 1.2, "width": 3}


def colour_bar(title: str, **options: Any) -> dict[str, Any]:
    return {
        "title": {"text": title, "side": "right", "font": {"size": 13}},
        "thickness": 10,
        "outlinewidth": 0,
        **options,
    }


def figure(
    traces: Sequence[Trace], x_title: str, y_title: str, height: int = 320, **layout: Any
) -> go.Figure:
    axis = {
        "automargin": True,
        "gridcolor": faded(GREY, 0.16),
        "linecolor": faded(GREY, 0.5),
        "zeroline": False,
        "ticks": "",
        "ticklabelstandoff": 4,
        "exponentformat": "SI",
        "minexponent": 5,
    }
    for name, title in (("xaxis", x_title), ("yaxis", y_title)):
        layout[name] = (
            axis | {"title": {"text": title, "standoff": 8, "font": {"size": 13}}} | layout.get(name, {})
        )
    defaults = {
        "template": {"layout": {"hoverlabel": {"namelength": -1}}},
        "height": height,
        "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "font": {"size": 13, "family": '"Source Sans", system-ui, sans-serif'},
        "modebar": {"bgcolor": CLEAR, "color": faded(GREY, 0.6), "activecolor": GREY, "orientation": "v"},
        "hovermode": "closest",
        "barcornerradius": 2,
        "showlegend": sum(trace.get("showlegend", True) for trace in traces) > 1,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
    }
    return go.Figure(list(traces), defaults | layout)
