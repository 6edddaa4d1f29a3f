"""A Gaussian mixture in any dimension, and what follows from it in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .conditional import Conditional, normalise

_ENTROPY_DRAWS = 100_000


@dataclass(frozen=True, eq=False)
class Mixture:
    """p(x) = Σ wₙ·N(x; mₙ, Cₙ), with shapes (k,), (k, D) and (k, D, D)."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> "Mixture":
        """A mixture from nested or flat lists, checked."""
        weights = np.asarray(weights, float).ravel()
        means = np.asarray(means, float).reshape(weights.size, -1)
        covariances = np.asarray(covariances, float).reshape(*means.shape, means.shape[1])
        if not (np.all(weights >= 0) and abs(weights.sum() - 1) < 1e-6):
            raise ValueError("a mixture's weights must not be negative and must sum to 1")
        if not (np.isfinite(means).all() and np.all(np.linalg.eigvalsh(covariances) > 0)):
            raise ValueError("a mixture needs finite means and positive definite covariances")
        live = weights > 0
        return cls(weights[live], means[live], covariances[live])

    def __len__(self) -> int:
        return self.weights.size

    @property
    def dimensions(self) -> int:
        return self.means.shape[1]

    @property
    def mean(self) -> np.ndarray:
        return self.weights @ self.means

    @property
    def covariance(self) -> np.ndarray:
        offsets = self.means - self.mean
        return np.tensordot(self.weights, self.covariances, 1) + (self.weights * offsets.T) @ offsets

    def log_density(self, points: ArrayLike) -> np.ndarray:
        """ln p at each of (point, dimension)."""
        return normalise(self._log_terms(points))[1]

    def memberships(self, points: ArrayLike) -> np.ndarray:
        """The probability of each component at each point, as (component, point)."""
        return normalise(self._log_terms(points))[0]

    def marginal(self, columns: Sequence[int]) -> "Mixture":
        index = np.asarray(columns)
        return Mixture(self.weights, self.means[:, index], self.covariances[:, index[:, None], index])

    def conditional(self, given: ArrayLike, columns: Sequence[int] = (-1,)) -> Conditional:
        """The distribution of the other columns at each row of `given`, the values of `columns`.

        For a pair (observed, simulated) the default is observed given simulated.
        """
        known = np.arange(self.dimensions)[list(columns)]
        free = np.delete(np.arange(self.dimensions), known)
        if not free.size:
            raise ValueError("conditioning on every column leaves nothing to predict")
        margin = self.marginal(known.tolist())
        values = margin._rows(given)
        cross = self.covariances[:, known[:, None], free]
        gains = np.linalg.solve(margin.covariances, cross)
        means = self.means[:, None, free] + _times(values - margin.means[:, None], gains)
        covariances = self.covariances[:, free[:, None], free] - cross.mT @ gains
        return Conditional(margin.memberships(values), means, covariances)

    def given(self, value: ArrayLike, columns: Sequence[int] = (-1,)) -> "Mixture":
        """The conditional at one value, as a mixture."""
        found = self.conditional(np.reshape(value, (1, -1)), columns)
        return Mixture.of(found.weights, found.means, found.covariances)

    def blend(self, other: "Mixture", share: float) -> "Mixture":
        """`share` of this density and the rest of `other`."""
        return Mixture(
            np.concatenate([share * self.weights, (1 - share) * other.weights]),
            np.concatenate([self.means, other.means]),
            np.concatenate([self.covariances, other.covariances]),
        )

    def sample(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws as (point, dimension), and the component of each."""
        components = rng.choice(len(self), size, p=self.weights / self.weights.sum())
        draws = rng.standard_normal((size, self.dimensions))
        for n, root in enumerate(np.linalg.cholesky(self.covariances)):
            draws[components == n] = self.means[n] + draws[components == n] @ root.T
        return draws, components

    def quantiles(self, levels: ArrayLike) -> np.ndarray:
        """Quantiles of a mixture in one dimension."""
        return self._unconditional().quantiles(levels)[:, 0]

    def entropy(self) -> float:
        """−∫p ln p in nats: by quadrature in one dimension, by seeded Monte Carlo above."""
        if self.dimensions == 1:
            return float(self._unconditional().entropy()[0])
        # H(X) = H(X | component) + H(component) − H(component | X); only the last, bounded, term is sampled.
        within = np.linalg.slogdet(2 * np.pi * np.e * self.covariances)[1] / 2
        shares = self.memberships(self.sample(_ENTROPY_DRAWS, np.random.default_rng(0))[0])
        doubt = -(shares * np.log(np.maximum(shares, 1e-300))).sum(axis=0).mean()
        return float(self.weights @ (within - np.log(self.weights)) - doubt)

    def _unconditional(self) -> Conditional:
        return Conditional(self.weights[:, None], self.means[:, None], self.covariances)

    def _rows(self, points: ArrayLike) -> np.ndarray:
        rows = np.asarray(points, float)
        if rows.ndim < 2:
            rows = rows.reshape(-1, 1) if self.dimensions == 1 else rows.reshape(1, -1)
        if rows.shape[1:] != (self.dimensions,):
            raise ValueError(f"expected values of shape (n, {self.dimensions}), not {np.shape(points)}")
        return rows

    def _log_terms(self, points: ArrayLike) -> np.ndarray:
        roots = np.linalg.cholesky(self.covariances)
        whitened = _times(self._rows(points) - self.means[:, None], np.linalg.inv(roots).mT)
        log_volumes = np.log(np.sqrt(2 * np.pi) * roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return (np.log(self.weights) - log_volumes)[:, None] - 0.5 * (whitened * whitened).sum(axis=2)


def _times(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """rows @ matrices; matmul is several times slower than broadcasting when the inner size is 1."""
    return rows * matrices if rows.shape[-1] == 1 else rows @ matrices


def inner_product(first: Mixture, second: Mixture) -> float:
    """∫p·q."""
    offsets = first.means[:, None] - second.means
    spreads = first.covariances[:, None] + second.covariances
    distances = (offsets * np.linalg.solve(spreads, offsets[..., None])[..., 0]).sum(axis=-1)
    overlaps = np.exp(-0.5 * (distances + np.linalg.slogdet(2 * np.pi * spreads)[1]))
    return float(first.weights @ overlaps @ second.weights)


def l2_correlation(first: Mixture, second: Mixture) -> float:
    """Scott and Szewczyk's (2001) similarity: 0 for disjoint densities, 1 for identical ones."""
    norms = np.sqrt(inner_product(first, first)) * np.sqrt(inner_product(second, second))
    return min(1.0, float(inner_product(first, second) / norms))
