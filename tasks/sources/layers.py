"""Weights that turn soil moisture at several depths into the mean of a layer from the surface down."""

from collections.abc import Sequence

import numpy as np


def layer_weights(tops: Sequence[float], bottoms: Sequence[float], depth: float) -> np.ndarray | None:
    """Each model layer's share of 0 to `depth` (metres). None unless they cover it exactly once."""
    inside = np.clip(bottoms, 0, depth) - np.clip(tops, 0, depth)
    order = [index for index in np.argsort(tops) if inside[index] > 0]
    starts = np.cumsum(inside[order]) - inside[order]
    is_tiled = np.allclose(starts, np.asarray(tops)[order], atol=1e-4) and abs(inside.sum() - depth) < 1e-4
    return inside / inside.sum() if is_tiled else None


def sensor_weights(depths: Sequence[float], depth: float) -> np.ndarray | None:
    """Each sensor's share of 0 to `depth`: the thickness that is nearer to it than to any other.

    `depths` ascend. None unless the sensors span the layer: one within its top 10 cm, and, for a
    deeper layer, one in its lower half.
    """
    at = np.asarray(depths, float)
    edges = np.clip([0, *(at[1:] + at[:-1]) / 2, depth], 0, depth)
    weights = np.diff(edges) / depth
    if not len(at) or at[0] > 0.105 or (depth > 0.105 and not (at[weights > 0] >= 0.495 * depth).any()):
        return None
    return weights
