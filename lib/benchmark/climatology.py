"""A station's seasonal cycle, and below a day its daily cycle, as a few harmonics."""

import numpy as np

from .station import DAY, YEAR

_N_HARMONICS = 3


def harmonics(local_seconds: np.ndarray, step_seconds: int) -> np.ndarray:
    """The basis: a constant first, then annual waves, each times the daily waves where steps resolve them."""
    annual = _waves(local_seconds, YEAR)
    if step_seconds >= DAY:
        return annual
    return (annual[:, :, None] * _waves(local_seconds, DAY)[:, None, :]).reshape(len(annual), -1)


def fit_cycle(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Coefficients of `basis`. A mild penalty on the faster waves keeps unseen seasons tame."""
    order = (np.arange(2 * _N_HARMONICS + 1) + 1) // 2
    roughness = np.repeat(order**2, basis.shape[1] // len(order)) + 0.01
    roughness[0] = 0
    exact = basis.astype(np.float64)
    return np.linalg.solve(exact.T @ exact + np.diag(2e-3 * len(basis) * roughness), exact.T @ values)


def _waves(local_seconds: np.ndarray, period: float) -> np.ndarray:
    angle = (2 * np.pi * (local_seconds % period) / period).astype(np.float32)
    waves = (wave(k * angle) for k in range(1, _N_HARMONICS + 1) for wave in (np.sin, np.cos))
    return np.column_stack([np.ones_like(angle), *waves])
