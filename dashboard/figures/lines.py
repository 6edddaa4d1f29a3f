"""Curves with their intervals, and long series thinned for drawing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
import polars as pl

from .style import Look, Trace, faded, figure, text, whiskers

MOST_POINTS = 2000

_FEW = 15
_WIDEST_REACH = 4  # times a curve's usual one


class Curve(NamedTuple):
    """A column against `x`, in a band if `rows` has its `_low` and `_high` columns."""

    name: str
    rows: pl.DataFrame
    column: str
    look: Look
    width: float = 1.8


def curves(
    lines: Sequence[Curve], x: str, x_title: str, y_title: str, extra: Sequence[Trace] = (), **layout: Any
) -> go.Figure:
    bands, traces = [], []
    for line in lines:
        traces.append(trace(line, x))
        if len(line.rows) <= _FEW:  # a band of one point has no width
            traces[-1]["error_y"] = whiskers(line.rows, line.column, line.look.colour)
        elif f"{line.column}_low" in line.rows.columns:
            bands.append(band(line, x))
        traces += lone_points(line, x)
    return figure([*bands, *traces, *extra], x_title, y_title, **layout)


def trace(line: Curve, x: str) -> Trace:
    return {
        "type": "scatter",
        "name": text(line.name),
        "legendgroup": text(line.name),
        "x": line.rows[x].to_list(),
        "y": line.rows[line.column].cast(pl.Float64).to_numpy(),
        "mode": "lines+markers" if len(line.rows) <= _FEW else "lines",
        "line": {"color": line.look.colour, "dash": line.look.dash, "width": line.width},
        "yhoverformat": ".3~r",
    }


def lone_points(line: Curve, x: str) -> list[Trace]:
    """Dots for the values that a line cannot show. On its own trace, every value would get one to draw."""
    known = pl.col(line.column).cast(pl.Float64).is_finite().fill_null(False)
    rows = line.rows.filter(known & ~known.shift(1, fill_value=False) & ~known.shift(-1, fill_value=False))
    dots = {"name": "", "mode": "markers", "marker": {"size": 4, "color": line.look.colour}}
    silent = {"showlegend": False, "hoverinfo": "skip"}
    return [trace(line._replace(rows=rows), x) | dots | silent] if len(rows) else []


def band(line: Curve, x: str, opacity: float = 0.13) -> Trace:
    """The interval as one outline for each unbroken stretch, so that it never bridges a gap."""
    low, high = f"{line.column}_low", f"{line.column}_high"
    is_known = pl.col(low).is_not_null() & pl.col(high).is_not_null()
    stretches = line.rows.with_columns(stretch=is_known.rle_id()).filter(is_known).partition_by("stretch")
    across: list[Any] = []
    up: list[float | None] = []
    for rows in stretches:
        across += [*rows[x], *rows[x].reverse(), None]
        up += [*rows[low], *rows[high].reverse(), None]
    return {
        "type": "scatter",
        "x": across,
        "y": up,
        "mode": "none",
        "fill": "toself",
        "fillcolor": faded(line.look.colour, opacity),
        "legendgroup": text(line.name),
        "showlegend": False,
        "hoverinfo": "skip",
    }


def value_range(lines: Sequence[Curve]) -> list[float] | None:
    """An axis for every value and all but the widest intervals, which would flatten the rest."""
    ends = []
    for line in lines:
        values = line.rows[line.column]
        for end in ("_low", "_high"):
            reach = (line.rows[line.column + end] - values).to_frame("reach")
            most = _WIDEST_REACH * pl.col("reach").abs().median()
            ends.append(values + reach.select(pl.col("reach").clip(-most, most).fill_null(0)).to_series())
    known = pl.concat(ends).drop_nulls().to_numpy()
    if not len(known) or not (margin := 0.04 * np.ptp(known)):
        return None
    return [known.min() - margin, known.max() + margin]


def thin(values: np.ndarray, most: int = MOST_POINTS) -> np.ndarray:
    """Which of a regular series' points to draw: the lowest and highest of each stretch, in order.

    A stretch with no values keeps a missing one, so that a gap wide enough to be seen stays open.
    """
    if len(values) <= most:
        return np.arange(len(values))
    length = -(-len(values) // (most // 2))
    stretches = np.pad(values, (0, -len(values) % length), constant_values=np.nan).reshape(-1, length)
    missing = np.isnan(stretches)
    lowest = np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = np.where(missing, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.stack([lowest, highest]) + length * np.arange(len(stretches)))
