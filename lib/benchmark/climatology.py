"""A station's seasonal cycle, and below a day its daily cycle, as a few harmonics."""

import numpy as np

from .station import DAY, YEAR

_N_HARMONICS = 3


def harmonics(local_seconds: np.ndarray, step_seconds: int) -> np.ndarray:
    """The basis: a constant first, then annual waves, each times the daily waves where steps resolve them."""
    annual = _basis(local_seconds, YEAR)
    if step_seconds >= DAY:
        return annual
    return (annual[:, :, None] * _basis(local_seconds, DAY)[:, None, :]).reshape(len(annual), -1)


def fit_cycle(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Coefficients of `basis`. A mild penalty on the faster waves keeps unseen seasons tame."""
    order = (np.arange(2 * _N_HARMONICS + 1) + 1) // 2
    roughness = np.repeat(order**2, basis.shape[1] // len(order)) + 0.01
    roughness[0] = 0
    exact = basis.astype(np.float64)
    return np.linalg.solve(exact.T @ exact + np.diag(2e-3 * len(basis) * roughness), exact.T @ values)


def in_season(climatology: np.ndarray, local_seconds: np.ndarray) -> np.ndarray:
    """Interpolate values that hold at the middles of equal parts of the year, such as months."""
    middles = (np.arange(len(climatology)) + 0.5) / len(climatology)
    return np.interp(local_seconds % YEAR / YEAR, middles, climatology, period=1)


def waves(local_seconds: np.ndarray, period: float, count: int) -> list[np.ndarray]:
    """The sine and cosine of each of the first `count` harmonics."""
    angle = (2 * np.pi * (local_seconds % period) / period).astype(np.float32)
    return [wave(k * angle) for k in range(1, count + 1) for wave in (np.sin, np.cos)]


def _basis(local_seconds: np.ndarray, period: float) -> np.ndarray:
    constant = np.ones(len(local_seconds), np.float32)
    return np.column_stack([constant, *waves(local_seconds, period, _N_HARMONICS)])
