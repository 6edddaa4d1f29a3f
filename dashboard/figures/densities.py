"""Joint densities of an observation and something that predicts it."""

import numpy as np
import plotly.graph_objects as go
import polars as pl

from ...lib.benchmark.bins import Bins
from ...lib.mixtures.mixture import Mixture
from .lines import Curve, band, trace
from .style import GREY, INK, Look, Trace, colour_bar, faded, figure, ramp, rule

Span = tuple[float, float]

_MOST_POINTS = 600
_MASSES = (0.95, 0.8, 0.5)
_DRAWS = 20_000


def histogram(cells: pl.DataFrame, bins: Bins, span: Span, colour: str, titles: tuple[str, str]) -> go.Figure:
    """Counts `n` in square cells whose middles are `predicted` and `observed`. `span` is evened."""
    width = bins.width
    observed, predicted = (bins.evened(cells[name].to_numpy()) for name in ("observed", "predicted"))
    edges = np.arange(np.floor(span[0] / width), np.ceil(span[1] / width) + 1) * width
    counts = np.histogram2d(observed, predicted, [edges, edges], weights=cells["n"])[0]
    powers = list(range(int(np.log10(max(counts.max(), 1))) + 1))
    heat = {
        "type": "heatmap",
        "x": edges,
        "y": edges,
        "z": np.log10(np.where(counts > 0, counts, np.nan)).astype(np.float32),
        "customdata": counts.astype(np.int32),
        "colorscale": ramp(colour),
        "hoverongaps": False,
        "hovertemplate": "%{x:.3~r}, observed %{y:.3~r}: %{customdata:,} steps<extra></extra>",
        "colorbar": colour_bar("Steps", tickvals=powers, ticktext=[f"{10**power:,}" for power in powers]),
    }
    axis = {"range": span, "showgrid": False, "showline": True}
    if bins.widen_from:
        ticks = np.append(0, 10 ** (np.floor(np.log10(bins.widen_from) + 0.5) + np.arange(8)))
        axis |= {"tickvals": bins.evened(ticks), "ticktext": [f"{tick:,g}" for tick in ticks]}
        heat["hovertemplate"] = "%{customdata:,} steps<extra></extra>"
    return figure([heat, _diagonal(span)], *titles, 300, showlegend=False, xaxis=axis, yaxis=axis)


def joint(
    mixture: Mixture,
    curve: Curve,
    points: pl.DataFrame,
    spans: tuple[Span, Span],
    given: float,
    titles: tuple[str, str],
) -> go.Figure:
    """A mixture of (observed, given), its regression curve and envelope, and a sample of the pairs."""
    x, y, density = _on_grid(mixture, spans)
    points = points.gather_every(len(points) // _MOST_POINTS + 1)
    shades = [(0, faded(GREY, 0)), (1, faded(GREY, 0.9))]
    traces: list[Trace] = [
        {"type": "heatmap", "x": x, "y": y, "z": np.sqrt(density), "colorscale": shades, "zsmooth": "best"}
        | {"showscale": False, "showlegend": False, "hoverinfo": "skip"},
        {"type": "scatter", "mode": "markers", "name": "Pairs", "hoverinfo": "skip"}
        | {"x": points["given"].to_numpy(), "y": points["observed"].to_numpy()}
        | {"marker": {"size": 3, "color": INK, "opacity": 0.4}},
        _diagonal(spans[0]),
        band(curve, "given", 0.25) | {"name": "± 1 s.d.", "showlegend": True, "legendgroup": ""},
        trace(curve, "given"),
    ]
    axes: Trace = {
        "xaxis": {"range": spans[0], "showgrid": False},
        "yaxis": {"range": spans[1], "showgrid": False},
    }
    return figure(traces, *titles, 400, shapes=[rule(x=given, dash="dash")], **axes)


def outlines(mixtures: dict[str, tuple[Mixture, Look]], titles: tuple[str, str]) -> go.Figure:
    """The contours that hold 50, 80 and 95% of each density."""
    traces = []
    for name, (mixture, look) in mixtures.items():
        # Draws, since a grid would leave out the mass beyond its edges.
        draws = mixture.sample(_DRAWS, np.random.default_rng(0))[0]
        heights = np.exp(mixture.log_density(draws))
        observed, given = ((its.min(), its.max()) for its in draws[heights >= np.quantile(heights, 0.01)].T)
        x, y, density = _on_grid(mixture, (given, observed))
        for mass in _MASSES:
            level = float(np.quantile(heights, 1 - mass))
            traces.append(
                {"type": "contour", "x": x, "y": y, "z": density, "name": name, "legendgroup": name}
                | {"contours": {"type": "constraint", "operation": "=", "value": level}, "hoverinfo": "skip"}
                | {"line": {"color": look.colour, "dash": look.dash, "width": 1.5}}
                | {"showlegend": mass == _MASSES[0]}
            )
    return figure(traces, *titles)


def _on_grid(mixture: Mixture, spans: tuple[Span, Span]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x, y = (np.linspace(*span, 70) for span in spans)
    given, observed = np.meshgrid(x, y)
    density = np.exp(mixture.log_density(np.column_stack([observed.ravel(), given.ravel()])))
    return x, y, density.reshape(given.shape).astype(np.float32)


def _diagonal(span: Span) -> Trace:
    line = {"color": GREY, "width": 1, "dash": "dot"}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": "1:1",
        "x": span,
        "y": span,
        "line": line,
        "hoverinfo": "skip",
    }
