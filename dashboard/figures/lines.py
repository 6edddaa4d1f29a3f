"""Curves with their intervals, and long series thinned for drawing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
import polars as pl

from .style import Look, Trace, faded, figure, text

MOST_POINTS = 3000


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
    bands = [band(line, x) for line in lines if f"{line.column}_low" in line.rows.columns]
    return figure([*bands, *(trace(line, x) for line in lines), *extra], x_title, y_title, **layout)


def trace(line: Curve, x: str) -> Trace:
    values = line.rows[line.column].cast(pl.Float64).to_numpy()
    known = np.pad(np.isfinite(values), 1)
    is_lone = known[1:-1] & ~known[:-2] & ~known[2:]  # a line cannot show these
    sizes = 6 if len(values) <= 15 else 4 * is_lone.astype(np.int8)
    return {
        "type": "scatter",
        "name": text(line.name),
        "legendgroup": text(line.name),
        "x": line.rows[x].to_list(),
        "y": values,
        "mode": "lines+markers" if np.any(sizes) else "lines",
        "marker": {"size": sizes, "line": {"width": 0}, "opacity": 1},
        "line": {"color": line.look.colour, "dash": line.look.dash, "width": line.width},
        "yhoverformat": ".3~r",
    }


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
