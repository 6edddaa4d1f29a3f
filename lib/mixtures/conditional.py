"""Many conditionals of one mixture at once: moments, quantiles, entropy, scores and draws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from propcache import cached_property
from scipy.special import erf, ndtr, ndtri

_ROOT_TWO_PI = np.sqrt(2 * np.pi)
_QUANTILE_TOLERANCE = 1e-9
_PANEL_EDGES = np.array([-6.5, -2.5, 0, 2.5, 6.5])  # in standard deviations of each component
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(8)


def normalise(log_terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term's share along the first axis, and the logarithm of their sum."""
    highest = log_terms.max(axis=0)
    shares = np.exp(log_terms - highest)
    total = shares.sum(axis=0)
    shares /= total
    return shares, highest + np.log(total)


def choose(shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random component for each column of `shares`."""
    return (shares.cumsum(axis=0)[:-1] < rng.random(shares.shape[1])).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Conditional:
    """One mixture for each of n given values: shapes (k, n), (k, n, d) and (k, d, d).

    All but `sample` and `residuals` need d = 1, and return one value for each given value.
    """

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @cached_property
    def mean(self) -> np.ndarray:
        """The regression curve."""
        return (self.weights * self._centres).sum(axis=0)

    @cached_property
    def std(self) -> np.ndarray:
        """The half-width of the envelope round the curve."""
        return np.sqrt((self.weights * (self._widths**2 + (self._centres - self.mean) ** 2)).sum(axis=0))

    def cdf(self, values: ArrayLike) -> np.ndarray:
        return (self.weights * ndtr(self._standardised(values))).sum(axis=0)

    def log_density(self, values: ArrayLike) -> np.ndarray:
        """ln p(value | given), for one value each or for many values at a single given one."""
        with np.errstate(divide="ignore"):
            heights = np.log(self.weights / (self._widths * _ROOT_TWO_PI))
        return normalise(heights - 0.5 * self._standardised(values) ** 2)[1]

    def quantiles(self, levels: ArrayLike, guesses: np.ndarray | None = None) -> np.ndarray:
        """Quantiles as (level, given value), by Newton's method inside a shrinking bracket."""
        levels = np.atleast_1d(np.asarray(levels, float))
        if not np.all((levels > 0) & (levels < 1)):
            raise ValueError(f"quantile levels must lie strictly between 0 and 1, not {levels.tolist()}")
        if guesses is None:
            guesses = self.mean + ndtri(levels)[:, None] * self.std
        found = np.array(guesses, float)
        for level, values in zip(levels, found, strict=True):
            self._solve(level, values)
        return found

    def entropy(self) -> np.ndarray:
        """−∫p ln p in nats, by Gauss–Legendre panels that follow every component's place and width."""
        centres, widths = self._centres[..., None], self._widths[..., None]
        edges = np.sort(np.concatenate(list(centres + widths * _PANEL_EDGES), axis=1), axis=1)
        halves = np.diff(edges, axis=1)[..., None] / 2
        nodes = edges[:, :-1, None] + halves * (1 + _NODES)
        density = np.full(nodes.shape, 1e-300)
        for weight, centre, width in zip(self.weights, self._centres, self._widths[:, 0], strict=True):
            distances = np.minimum(((nodes - centre[:, None, None]) / width) ** 2, 1000)
            density += (weight / (width * _ROOT_TWO_PI))[:, None, None] * np.exp(-0.5 * distances)
        return -(halves * _NODE_WEIGHTS * density * np.log(density)).sum(axis=(1, 2))

    def crps(self, observed: ArrayLike) -> np.ndarray:
        """E|Y − observed| − ½·E|Y − Y′|, in the units of Y; lower is better."""
        weights, centres, widths = self.weights, self._centres, self._widths
        miss = (weights * _mean_absolute(centres - np.asarray(observed, float), widths)).sum(axis=0)
        a, b = np.triu_indices(len(weights), 1)
        between = _mean_absolute(centres[a] - centres[b], np.hypot(widths[a], widths[b]))
        within = weights**2 * widths / np.sqrt(np.pi)
        return miss - (weights[a] * weights[b] * between).sum(axis=0) - within.sum(axis=0)

    def sample(self, rng: np.random.Generator, residuals: np.ndarray | None = None) -> np.ndarray:
        """One draw for each given value, as (n, d). `residuals` stand in for fresh normal numbers."""
        components = choose(self.weights, rng)
        if residuals is None:
            residuals = rng.standard_normal(self.means.shape[1:])
        offsets = np.linalg.cholesky(self.covariances)[components] @ residuals[..., None]
        return self.means[components, np.arange(components.size)] + offsets[..., 0]

    def residuals(self, values: np.ndarray, components: np.ndarray) -> np.ndarray:
        """`values` (n, d), each standardised by one of its components."""
        offsets = values - self.means[components, np.arange(components.size)]
        return (np.linalg.inv(np.linalg.cholesky(self.covariances))[components] @ offsets[..., None])[..., 0]

    @property
    def _centres(self) -> np.ndarray:
        if self.means.shape[2] != 1:
            raise ValueError("this needs a single predicted column: take a marginal first")
        return self.means[..., 0]

    @property
    def _widths(self) -> np.ndarray:
        return np.sqrt(self.covariances[:, 0])

    def _standardised(self, values: ArrayLike) -> np.ndarray:
        return (np.asarray(values, float) - self._centres) / self._widths

    def _solve(self, level: float, values: np.ndarray) -> None:
        centres, widths = self._centres, self._widths
        own = centres + ndtri(level) * widths  # the mixture's quantile lies among its components'
        low, high = own.min(axis=0), own.max(axis=0)
        np.clip(values, low, high, out=values)
        open_ = np.flatnonzero(np.isfinite(values))
        for step in range(200):
            weights, scores = self.weights[:, open_], (values[open_] - centres[:, open_]) / widths
            excess = (weights * ndtr(scores)).sum(axis=0) - level
            unsolved = np.abs(excess) > _QUANTILE_TOLERANCE * min(level, 1 - level) + 1e-15
            if not unsolved.any():
                return
            slope = (weights / widths * np.exp(-0.5 * scores**2)).sum(axis=0)[unsolved] / _ROOT_TWO_PI
            open_, excess = open_[unsolved], excess[unsolved]
            here = values[open_]
            low[open_] = below = np.where(excess < 0, here, low[open_])
            high[open_] = above = np.where(excess > 0, here, high[open_])
            newton = here - excess / np.maximum(slope, 1e-300)
            # A regular bisection breaks the cycles that Newton's method can fall into between modes.
            trusted = (below <= newton) & (newton <= above) & (step % 8 != 7)
            values[open_] = np.where(trusted, newton, (below + above) / 2)


def _mean_absolute(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """E|X| of a normal X."""
    ratio = mean / std
    return mean * erf(ratio / np.sqrt(2)) + 2 / _ROOT_TWO_PI * std * np.exp(-0.5 * ratio**2)
