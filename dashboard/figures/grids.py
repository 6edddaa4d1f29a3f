"""A grid's cells on the bundled outline."""

import numpy as np
import plotly.graph_objects as go
import polars as pl

from .maps import SCALES, on_outline
from .style import INK, colour_bar, text

_MOST_PER_AXIS = 240


def grid_map(
    cells: pl.DataFrame, stations: pl.DataFrame, title: str, scale: str, height: int = 380
) -> go.Figure:
    """`cells` has `longitude`, `latitude` and `value`. A fine or curvilinear grid is averaged into boxes."""
    is_regular = cells["longitude"].n_unique() * cells["latitude"].n_unique() == len(cells)
    most = _MOST_PER_AXIS if is_regular else min(max(round(len(cells) ** 0.5 / 1.5), 1), _MOST_PER_AXIS)
    (x, column), (y, row) = (
        _boxes(cells[name].to_numpy(), most, is_regular) for name in ("longitude", "latitude")
    )
    values = cells["value"].cast(pl.Float64).to_numpy()
    is_known, box = ~np.isnan(values), row * len(x) + column
    total, count = (np.bincount(box[is_known], its, len(x) * len(y)) for its in (values[is_known], None))
    z = (total / np.where(count, count, np.nan)).reshape(len(y), len(x)).astype(np.float32)
    colours = {key.replace("cmid", "zmid"): value for key, value in SCALES[scale].items()}
    heat = {"type": "heatmap", "x": x, "y": y, "z": z, "hoverongaps": False, **colours}
    hover = "%{y:.2f}°N, %{x:.2f}°E<br>%{z:.3~r}<extra></extra>"
    dots = {
        "type": "scatter",
        "mode": "markers",
        "x": stations["longitude"].to_list(),
        "y": stations["latitude"].to_list(),
        "hovertext": [text(label) for label in stations["label"]],
        "hoverinfo": "text",
        "marker": {"size": 5, "color": "white", "line": {"width": 1, "color": INK}},
    }
    traces = [heat | {"hovertemplate": hover, "colorbar": colour_bar(title, len=0.9)}, dots]
    return on_outline(traces, cells, height)


def _boxes(degrees: np.ndarray, most: int, is_regular: bool) -> tuple[np.ndarray, np.ndarray]:
    """The boxes' centres, and each cell's box."""
    distinct, place = np.unique(degrees, return_inverse=True)
    if is_regular:
        box = np.arange(len(distinct)) // -(-len(distinct) // most)
        return np.bincount(box, distinct) / np.bincount(box), box[place]
    edges = np.linspace(distinct[0], distinct[-1], most + 1)
    return (edges[1:] + edges[:-1]) / 2, np.digitize(degrees, edges[1:-1])
