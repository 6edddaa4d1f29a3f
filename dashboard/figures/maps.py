"""Stations on a bundled outline. Plotly's own maps would download theirs."""

import json
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl

from .. import markup, words
from .style import CLEAR, GAIN, GREY, INK, LOSS, ORANGE, Trace, colour_bar, faded, figure, text

_DIVERGING = [(0, LOSS), (0.5, "#e9e6df"), (1, GAIN)]
SCALES: dict[str, dict[str, Any]] = {
    "amounts": {"colorscale": "Viridis"},
    "gains": {"colorscale": _DIVERGING, "cmid": 0},
    "losses": {"colorscale": _DIVERGING, "cmid": 0, "reversescale": True},
}
_LEAST_MARGIN_DEGREES = 3
_UNCROWDED = 200
_FEW = 30
_USUAL_WIDTH, _AXES_HEIGHT = 520, 60  # pixels


def station_map(
    stations: pl.DataFrame,
    title: str,
    scale: str,
    selected: str = "",
    height: int = 380,
    doubted: Collection[str] = (),
) -> go.Figure:
    """`stations` has `site`, `label`, `longitude`, `latitude` and the `value` that colours it.

    On the scale of `gains` a positive value is blue, and on that of `losses` red.
    The `doubted` stations get a mark.
    """
    is_uncrowded = len(stations) <= _UNCROWDED
    drawn = _moved_apart(stations, height) if is_uncrowded else stations
    scored = drawn.drop_nulls("value")
    colours = SCALES[scale] | {"color": scored["value"].to_list(), "colorbar": colour_bar(title, len=0.9)}
    mark = {"size": 20, "symbol": "diamond", "color": CLEAR, "line": {"width": 2, "color": ORANGE}}
    traces = [
        _points(drawn.filter(pl.col("value").is_null()), {"size": 8, "symbol": "circle-open", "color": GREY}),
        _points(scored, colours | {"size": 12 if is_uncrowded else 7, "line": {"width": 1, "color": GREY}}),
        _points(
            drawn.filter(site=selected), {"size": 22, "color": CLEAR, "line": {"width": 2, "color": INK}}
        ),
        _points(drawn.filter(pl.col("site").is_in(list(doubted))), mark) | {"name": "Doubtful clock"},
    ]
    if (ties := _ties(stations, drawn))["x"]:
        note = {"text": "Overlapping stations are moved apart.", "font": {"size": 10}, "showarrow": False}
        corner = {"xref": "paper", "yref": "paper", "x": 0, "y": 0}
        return on_outline([ties, *traces], stations, height).update_layout(annotations=[note | corner])
    return on_outline(traces, stations, height)


def on_outline(traces: list[Trace], places: pl.DataFrame, height: int) -> go.Figure:
    """`traces` over the land's outline, framed round the `longitude` and `latitude` of `places`."""
    west, east = _span(places["longitude"])
    south, north = _span(places["latitude"])
    near = (2 * west - east - 30, 2 * east - west + 30, 2 * south - north, 2 * north - south)
    land = {"mode": "lines", "fill": "toself", "fillcolor": faded(GREY, 0.12)}
    axis = {"showgrid": False, "ticksuffix": "°", "tickfont": {"size": 10}}
    return figure(
        [_outline("land", near) | land, _outline("borders", near) | {"mode": "lines"}, *traces],
        "Longitude (°E)",
        "Latitude (°N)",
        height,
        showlegend=False,
        dragmode="pan",
        xaxis=axis | {"range": [west, east]},
        yaxis=axis | {"range": [south, north], "scaleanchor": "x", "scaleratio": _stretch(places)},
    )


def _stretch(places: pl.DataFrame) -> float:
    """How much longer a degree of latitude is drawn than one of longitude."""
    return 1 / max(np.cos(np.radians(sum(_span(places["latitude"])) / 2)), 0.3)


def _moved_apart(stations: pl.DataFrame, height: int) -> pl.DataFrame:
    """Each station that would hide another takes the nearest free place on a spiral round its own."""
    stretch = _stretch(stations)
    wide, tall = (np.ptp(_span(stations[name])) for name in ("longitude", "latitude"))
    pixels = min(_USUAL_WIDTH / wide, (height - _AXES_HEIGHT) / (tall * stretch)) * (1 + 1j * stretch)
    gap = 20 if len(stations) <= _FEW else 8  # pixels: clear of the marks, or else just enough to be seen
    turns = np.arange(8 * len(stations))
    spiral = 0.5 * gap * np.sqrt(turns) * np.exp(2.4j * turns)
    x, y = (stations[name].to_numpy().astype(float) for name in ("longitude", "latitude"))
    taken: list[complex] = []
    for index in stations["site"].arg_sort():  # so that a station keeps its place whatever colours it
        here = complex(x[index] * pixels.real, y[index] * pixels.imag)
        free = (
            shift for shift in spiral if np.abs(np.array(taken) - here - shift).min(initial=np.inf) >= gap
        )
        shift = next(free, 0j)
        taken.append(here + shift)
        x[index] += shift.real / pixels.real
        y[index] += shift.imag / pixels.imag
    return stations.with_columns(longitude=x, latitude=y)


def _ties(stations: pl.DataFrame, drawn: pl.DataFrame) -> Trace:
    """A line from each moved station to its true place."""
    places = zip(stations["longitude", "latitude"].rows(), drawn["longitude", "latitude"].rows(), strict=True)
    ends = [end for true, moved in places if true != moved for end in (true, moved, (None, None))]
    line = {"type": "scatter", "mode": "lines", "line": {"color": GREY, "width": 1}, "hoverinfo": "skip"}
    return line | {"x": [x for x, _ in ends], "y": [y for _, y in ends]}


def _span(degrees: pl.Series) -> tuple[float, float]:
    low, high = degrees.to_numpy().min(), degrees.to_numpy().max()
    margin = max(0.08 * (high - low), _LEAST_MARGIN_DEGREES)
    return low - margin, high + margin


def _points(stations: pl.DataFrame, marker: dict[str, Any]) -> Trace:
    return {
        "type": "scatter",
        "mode": "markers",
        "x": stations["longitude"].to_list(),
        "y": stations["latitude"].to_list(),
        "customdata": stations["site"].to_list(),
        "hovertext": [
            f"{text(label)}<br>{words.number(v)}" for label, v in stations["label", "value"].rows()
        ],
        "hoverinfo": "text",
        "marker": marker,
        "unselected": {"marker": {"opacity": 1}},
    }


def _outline(kind: str, box: tuple[float, float, float, float]) -> Trace:
    """The lines that reach into a box of west, east, south and north."""
    lowest, highest = np.array(box[::2]), np.array(box[1::2])
    gap = np.full((1, 2), np.nan, np.float32)
    parts = [gap]
    for line, low, high in _lines(kind):
        if (high > lowest).all() and (low < highest).all():
            parts += [line, gap]
    x, y = np.concatenate(parts).T
    return {
        "type": "scatter",
        "x": x,
        "y": y,
        "line": {"color": faded(GREY, 0.45), "width": 0.7},
        "hoverinfo": "skip",
    }


@cache
def _lines(kind: str) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    outline = json.loads(markup.asset("outline.json"))
    lines = (np.reshape(steps, (-1, 2)).cumsum(axis=0) / outline["per_degree"] for steps in outline[kind])
    return [(line.astype(np.float32), line.min(axis=0), line.max(axis=0)) for line in lines]
