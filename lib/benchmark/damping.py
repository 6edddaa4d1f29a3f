"""A version's output with its jitter damped. White noise in an input passes through a model as jitter."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls

from .assessment import Columns


def damped(tables: Mapping[str, Columns], step_seconds: int) -> np.ndarray:
    """The stations' output, one after another, less as much of its jitter as fits the observations best."""
    z, y = (np.concatenate([its[name] for its in tables.values()]) for name in ("observed", "simulated"))
    jitter = np.concatenate([_jitter(its, step_seconds) for its in tables.values()])
    kept, removed = nnls(np.column_stack([y - y.mean(), -jitter]), z - z.mean())[0]
    return y - jitter * min(removed / kept, 1) if kept else y


def _jitter(table: Columns, step_seconds: int) -> np.ndarray:
    """Each step's departure from the mean of its two neighbours; zero where one is missing."""
    y, seconds = table["simulated"], table["local_seconds"]
    jitter = np.zeros(len(y))
    jitter[1:-1] = (y[1:-1] - (y[:-2] + y[2:]) / 2) * (seconds[2:] - seconds[:-2] < 2.5 * step_seconds)
    return jitter
