"""Small fitted pieces that the benchmark regressions are built from."""

from dataclasses import dataclass

import numba
import numpy as np

_LEVELS = np.linspace(0, 1, 129)
_LINEAR_PART = 0.4


@dataclass(frozen=True, eq=False)
class Bounds:
    """Keeps inputs within the training range, and puts the training mean where one is unknown."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> "Bounds":
        known = np.isfinite(x)
        mean = (np.where(known, x, 0).sum(0, dtype=np.float64) / np.maximum(known.sum(0), 1)).astype(x.dtype)
        filled = np.where(known, x, mean)
        return cls(filled.min(0), filled.max(0), mean)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return _bounded(np.atleast_2d(x), self.low, self.high, self.mean).reshape(x.shape)


@numba.njit(cache=True, nogil=True)
def _bounded(x: np.ndarray, low: np.ndarray, high: np.ndarray, mean: np.ndarray) -> np.ndarray:
    out = np.empty(x.shape, x.dtype)
    for row in range(x.shape[0]):
        for k in range(x.shape[1]):
            value = x[row, k] if abs(x[row, k]) < np.inf else mean[k]
            out[row, k] = min(max(value, low[k]), high[k])
    return out


@dataclass(frozen=True, eq=False)
class Ranks:
    """Maps a target to its rank and back.

    Information rewards getting the order right. Fitted to raw latent heat, a regression spends itself on
    summer noons and blurs the nights, which are half of the rows.
    """

    quantiles: np.ndarray

    @classmethod
    def of(cls, target: np.ndarray, strength: float = 1) -> "Ranks":
        """A `strength` below 1 goes only part of the way from a linear scale to ranks.

        It also leaves room for a long tail. In ranks, a small error there would be a huge one in the value.
        """
        quantiles = np.quantile(target, _LEVELS)
        if strength == 1 or not (span := np.ptp(quantiles)):
            return cls(quantiles)
        quantiles = strength * quantiles + (1 - strength) * (quantiles[0] + span * _LEVELS)
        levels = (1 - _LINEAR_PART) * _LEVELS + _LINEAR_PART * (quantiles - quantiles[0]) / span
        return cls(np.interp(_LEVELS, levels, quantiles))

    def __call__(self, target: np.ndarray) -> np.ndarray:
        return np.interp(target, self.quantiles, _LEVELS)

    def inverse(self, rank: np.ndarray) -> np.ndarray:
        # Ranks past either end keep their order, at the slope of the middle of the range.
        beyond = (rank - np.clip(rank, 0, 1)) * (self.quantiles[96] - self.quantiles[32]) / 4
        return (np.interp(rank, _LEVELS, self.quantiles) + beyond).astype(np.float32)


def centre_and_spread(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column. A constant one gets an infinite spread, and so standard scores of zero."""
    centre, spread = x.mean(0, dtype=np.float64), x.std(0, dtype=np.float64)
    return centre, np.where(spread <= 1e-6 * np.abs(centre), np.inf, spread)


@dataclass(frozen=True, eq=False)
class Standard:
    """Standard scores along the last axis, of inputs that are first kept within bounds."""

    bounds: Bounds
    spread: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> "Standard":
        rows = x.reshape(-1, x.shape[-1])
        rows = rows[:: 2 * (len(rows) // 100_000) + 1]
        bounds = Bounds.of(rows)
        return cls(bounds, centre_and_spread(bounds(rows))[1].astype(x.dtype))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        scores = self.bounds(x.reshape(-1, x.shape[-1]))
        scores -= self.bounds.mean
        scores /= self.spread
        return scores.reshape(x.shape)


@dataclass(frozen=True, eq=False)
class Ridge:
    weights: np.ndarray
    centre: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, x: np.ndarray, target: np.ndarray, penalty: float | np.ndarray) -> "Ridge":
        """`penalty` is per row and on standardised inputs, so it means the same for any size of data."""
        centre, spread = centre_and_spread(x)
        standard = (x - centre) / spread
        normal = standard.T @ standard + penalty * len(x) * np.eye(len(centre))
        weights = np.linalg.solve(normal, standard.T @ (target - target.mean())) / spread
        return cls(weights.astype(np.float32), centre.astype(np.float32), float(target.mean()))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.weights + self.intercept
