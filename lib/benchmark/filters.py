"""Two filters of a version's output. Which of them helps tells noisy inputs from a sluggish structure."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.optimize import nnls

from .assessment import Columns


def damped(tables: Mapping[str, Columns], step_seconds: int) -> np.ndarray:
    """With less jitter. White noise in an input passes through a model as jitter."""
    return _filtered(tables, step_seconds, lambda before, y, after: (before + after) / 2 - y, most=1)


def quickened(tables: Mapping[str, Columns], step_seconds: int) -> np.ndarray:
    """With its changes brought forward. That magnifies any noise, so wrong inputs never call for it."""
    return _filtered(tables, step_seconds, lambda before, y, after: y - before, most=np.inf)


def _filtered(
    tables: Mapping[str, Columns], step_seconds: int, term: Callable[..., np.ndarray], most: float
) -> np.ndarray:
    """The stations' output, one after another, plus as much of `term` as fits the observations best."""
    z, y, seconds = (
        np.concatenate([its[name] for its in tables.values()])
        for name in ("observed", "simulated", "local_seconds")
    )
    ends = np.cumsum([len(its["observed"]) for its in tables.values()])
    follows = np.diff(seconds) == step_seconds
    follows[ends[:-1] - 1] = False
    added = np.pad(term(y[:-2], y[1:-1], y[2:]) * (follows[:-1] & follows[1:]), 1)
    # Within stations, so that errors in their means do not set the weights.
    z_within, y_within = (
        np.concatenate([its - its.mean() for its in np.split(x, ends[:-1])]) for x in (z, y)
    )
    kept, weight = nnls(np.column_stack([y_within, added]), z_within)[0]
    return y + added * min(weight / kept, most) if kept else y
