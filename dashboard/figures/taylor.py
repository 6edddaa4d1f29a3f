"""The diagram of Taylor (2001): correlation as an angle, and the ratio of standard deviations as a radius."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go
import polars as pl

from .style import GREY, INK, Look, Trace, faded, figure, text

_CORRELATIONS = (-0.9, -0.6, -0.3, 0, 0.3, 0.6, 0.8, 0.9, 0.95, 0.99)
_LARGEST_RATIO = 3.0
_HOVER = "%{text}: correlation %{customdata[0]:.2f}, ratio %{customdata[1]:.2f}"


def taylor(versions: Mapping[str, tuple[pl.DataFrame, Look]]) -> go.Figure:
    """From each version's `site`, `correlation` and `std_ratio`. Stations beyond the rim are drawn on it."""
    everything = pl.concat([rows for rows, _ in versions.values()])
    ratios, is_half = everything["std_ratio"].to_numpy(), (everything["correlation"] < 0).any()
    rim = float(np.clip(np.ceil(2 * np.quantile(ratios, 0.95)) / 2, 1.5, _LARGEST_RATIO))
    left = -rim if is_half else 0
    traces = _scales(rim, is_half)
    for name, (rows, look) in versions.items():
        group = {"name": text(name), "legendgroup": text(name)}
        middle = rows.select(pl.median("correlation", "std_ratio"), site=pl.lit("Median"))
        dots = {"color": faded(look.colour, 0.35), "size": 6}
        traces.append(_points(rows, rim, dots) | group | {"showlegend": False})
        traces.append(_points(middle, rim, {"color": look.colour, "size": 14, "symbol": "diamond"}) | group)
    star = {"color": INK, "size": 12, "symbol": "star"}
    traces.append(
        {"type": "scatter", "x": [1], "y": [0], "mode": "markers", "marker": star, "name": "Observed"}
    )
    plain = {"showgrid": False, "constrain": "domain"}
    return figure(
        traces,
        "Standard deviation, over the observed",
        "",
        420,
        xaxis=plain | {"range": [1.15 * left - 0.05, 1.15 * rim]},
        yaxis=plain | {"range": [-0.06, 1.12 * rim], "scaleanchor": "x", "showticklabels": False},
    )


def _points(rows: pl.DataFrame, rim: float, marker: Trace) -> Trace:
    values = rows["correlation", "std_ratio"].to_numpy()
    angle, radius = np.arccos(values[:, 0]), np.minimum(values[:, 1], rim)
    return {
        "type": "scatter",
        "mode": "markers",
        "x": radius * np.cos(angle),
        "y": radius * np.sin(angle),
        "marker": marker,
        "text": [text(site) for site in rows["site"]],
        "customdata": values,
        "hovertemplate": _HOVER,
    }


def _scales(rim: float, is_half: bool) -> list[Trace]:
    """Arcs of equal ratio, rays of equal correlation, and dotted arcs of equal unbiased error."""
    quiet = {"type": "scatter", "mode": "lines", "showlegend": False, "hoverinfo": "skip"}

    def line(points: np.ndarray, opacity: float = 0.25, dash: str = "solid") -> Trace:
        look = {"color": faded(GREY, opacity), "width": 1, "dash": dash}
        return quiet | {"x": points.real.round(3), "y": points.imag.round(3), "line": look}

    arc = np.exp(1j * np.linspace(0, np.pi if is_half else np.pi / 2, 60))
    traces = [line(radius * arc, 0.8 if radius == 1 else 0.25) for radius in np.arange(0.5, rim + 0.1, 0.5)]
    for error in (0.5, 1):
        around = 1 + error * np.exp(1j * np.linspace(0, np.pi, 90))
        traces.append(line(around[np.abs(around) <= rim], 0.6, "dot"))
    shown = [correlation for correlation in _CORRELATIONS if is_half or correlation >= 0]
    ends = rim * np.exp(1j * np.arccos(shown))
    traces += [line(np.array([0, end])) for end in ends]
    labels = {"mode": "text", "text": [f"{correlation:g}".replace("-", "−") for correlation in shown]}
    return [*traces, line(1.07 * ends) | labels | {"textfont": {"color": GREY, "size": 11}}]
