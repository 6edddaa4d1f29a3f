"""Choosing and fitting a mixture by minimum message length (Figueiredo and Jain 2002)."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .mixture import Mixture
from .sweeps import converge

SEARCH_POINTS = 4000
_FEWEST_POINTS = 3
_RELATIVE_RIDGE = 1e-6
_START_VARIANCE = 0.1


@dataclass(frozen=True)
class Recipe:
    """The settings of a fit; `GaussianMixtureMML` describes each."""

    max_components: int = 30
    min_components: int = 1
    n_init: int = 3
    covariance_type: Literal["full", "diag"] = "full"
    cost: Literal["software", "published"] = "software"
    reg_covar: ArrayLike | None = None
    small_sample_charge: bool = True
    tol: float = 1e-4
    stopping: Literal["per-point", "relative"] = "per-point"
    max_iter: int = 1000
    means_init: ArrayLike | None = None
    variance_init: float | None = None

    def __post_init__(self) -> None:
        choices = {
            "covariance_type": ("full", "diag"),
            "cost": ("software", "published"),
            "stopping": ("per-point", "relative"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}")
        for name in ("max_components", "min_components", "n_init", "max_iter"):
            value = getattr(self, name)
            if not isinstance(value, int | np.integer) or value < 1:
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
        if self.min_components > self.max_components:
            raise ValueError("min_components must not exceed max_components")
        for name in ("tol", "reg_covar"):
            value = getattr(self, name)
            if value is not None and not np.all(np.isfinite(value) & (np.asarray(value) >= 0)):
                raise ValueError(f"{name} must be finite and not negative, not {value!r}")
        if self.variance_init is not None and not 0 < self.variance_init < math.inf:
            raise ValueError(f"variance_init must be positive, not {self.variance_init!r}")

    def parameters_per_component(self, dimensions: int) -> int:
        full = self.covariance_type == "full"
        return dimensions + (dimensions * (dimensions + 1) // 2 if full else dimensions)


@dataclass(frozen=True)
class Fit:
    mixture: Mixture
    log_likelihood: float
    message_length: float
    converged: bool


def message_length(
    weights: np.ndarray, log_likelihood: float, n_points: float, n_parameters: int, cost: str = "software"
) -> float:
    """The cost in nats, as the authors' program has it or as their paper prints it."""
    length = n_parameters / 2 * np.log(weights).sum() - log_likelihood
    per_parameter = math.log(n_points) if cost == "software" else math.log(n_points / 12) + 1
    return float(length + weights.size * (n_parameters + 1) / 2 * per_parameter)


def fit_mixture(
    points: ArrayLike, mass: ArrayLike | None = None, *, recipe: Recipe, rng: np.random.Generator
) -> Fit:
    """The mixture with the shortest message for `points` (point, dimension), each counted `mass` times."""
    points, mass = _distinct(points, mass)
    centre = mass @ points / mass.sum()
    scale = np.sqrt(mass @ (points - centre) ** 2 / mass.sum())
    ridge = _RELATIVE_RIDGE * scale**2 if recipe.reg_covar is None else np.asarray(recipe.reg_covar, float)
    if ridge.shape not in ((), scale.shape):
        raise ValueError(f"reg_covar must be one number, or one for each of the {scale.size} columns")
    # Standardised columns make the result independent of units.
    problem = _Problem(
        np.ascontiguousarray(((points - centre) / scale).T), mass, ridge / scale**2, scale, recipe
    )

    variance = np.full(scale.size, _START_VARIANCE)
    if recipe.variance_init is not None:
        variance = recipe.variance_init / scale**2
    if recipe.means_init is None:
        best = problem.search(variance, rng)
    else:
        means = np.asarray(recipe.means_init, float)
        if means.ndim != 2 or means.shape[1] != scale.size or not means.size or not np.isfinite(means).all():
            raise ValueError(f"means_init must be finite, with shape (components, {scale.size})")
        best = min(problem.descend(_start((means - centre) / scale, variance)), key=problem.charged)
    found = best.mixture
    in_units = Mixture(
        found.weights, found.means * scale + centre, found.covariances * np.outer(scale, scale)
    )
    return replace(best, mixture=in_units)


def _distinct(points: ArrayLike, mass: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Checked points in sorted order with equal ones merged, so that neither order nor repetition matters."""
    points = np.asarray(points, float)
    mass = np.ones(len(points)) if mass is None else np.asarray(mass, float)
    if not np.isfinite(points).all():
        raise ValueError("the points contain NaN or infinity: drop or fill those rows first")
    if mass.shape != (len(points),) or not np.all(np.isfinite(mass) & (mass >= 0)):
        raise ValueError("sample weights must be finite, not negative, and one for each point")
    if not mass.any():
        raise ValueError("the sample weights are all zero")
    if mass.sum() < _FEWEST_POINTS:
        raise ValueError(
            f"too few points: n_samples={mass.sum():g} (the sum of the weights, which count points), and a "
            f"fit needs {_FEWEST_POINTS}"
        )
    order = np.lexsort(points.T)
    order = order[mass[order] > 0]
    points, mass = points[order], mass[order]
    constant = np.flatnonzero((points == points[0]).all(axis=0))
    if constant.size:
        raise ValueError(f"column {constant[0]} is constant, so it has no density: leave it out")
    firsts = np.flatnonzero(np.concatenate(([True], (points[1:] != points[:-1]).any(axis=1))))
    return points[firsts], np.add.reduceat(mass, firsts)


def _start(means: np.ndarray, variance: np.ndarray) -> Mixture:
    count = len(means)
    return Mixture(np.full(count, 1 / count), means, np.tile(np.diag(variance), (count, 1, 1)))


@dataclass(frozen=True)
class _Problem:
    points: np.ndarray  # (dimension, point), standardised
    mass: np.ndarray
    ridge: np.ndarray
    scale: np.ndarray
    recipe: Recipe

    def search(self, variance: np.ndarray, rng: np.random.Generator) -> Fit:
        """The best of several random starts. Many points are searched on a sample, then refined on all."""
        size = self.mass.size
        limit = max(SEARCH_POINTS, 100 * self.recipe.parameters_per_component(self.scale.size))
        sample = self
        if size > 2 * limit:
            chosen = rng.choice(size, limit, p=self.mass / self.mass.sum())
            each = min(1.0, self.mass.sum() / limit)
            sample = replace(self, points=self.points.take(chosen, axis=1), mass=np.full(limit, each))
        path = sample.descend(sample.random_start(self.recipe.max_components, variance, rng))
        best = min(path, key=sample.charged)
        for _ in range(self.recipe.n_init - 1):
            # Time grows with the square of the starting count, and the first descent has shown what is ample.
            count = min(self.recipe.max_components, 2 * len(best.mixture) + 4)
            other = sample.descend(sample.random_start(count, variance, rng))
            if sample.charged(rival := min(other, key=sample.charged)) < sample.charged(best):
                path, best = other, rival
        if sample is self:
            return best
        # All the points may support more components than the sample did.
        start = next(fit for fit in path if len(fit.mixture) <= 2 * len(best.mixture) + 2)
        return min(self.descend(start.mixture), key=self.charged)

    def random_start(self, count: int, variance: np.ndarray, rng: np.random.Generator) -> Mixture:
        order = np.argsort(rng.exponential(size=self.mass.size) / self.mass)
        return _start(self.points.T[order[:count]], variance)

    def descend(self, start: Mixture) -> list[Fit]:
        """Converge, drop the lightest component and converge again, down to the fewest allowed."""
        recipe, dimensions, total = self.recipe, self.scale.size, float(self.mass.sum())
        n_parameters = recipe.parameters_per_component(dimensions)
        kept = np.ones((dimensions, dimensions)) if recipe.covariance_type == "full" else np.eye(dimensions)
        tolerances = (0.0, float(recipe.tol)) if recipe.stopping == "relative" else (recipe.tol * total, 0.0)
        settings = (self.ridge, kept, n_parameters / 2, *tolerances, -total * np.log(self.scale).sum())
        path, current, live = [], start, np.ones(len(start), bool)
        while True:
            weights, means, covariances = (
                current.weights[live],
                current.means[live],
                current.covariances[live],
            )
            weights /= weights.sum()
            likelihood, settled = converge(
                self.points, self.mass, weights, means, covariances, *settings, int(recipe.max_iter)
            )
            if math.isnan(likelihood):
                raise ValueError("the columns are collinear: raise reg_covar, or leave it at its default")
            live = weights > 0
            current = Mixture(weights[live], means[live], covariances[live])
            length = message_length(current.weights, likelihood, total, n_parameters, recipe.cost)
            path.append(Fit(current, likelihood, length, settled))
            if len(current) <= recipe.min_components:
                return path
            live = np.arange(len(current)) != current.weights.argmin()

    def charged(self, fit: Fit) -> float:
        """The message length, plus how much more than a large one a small component flatters its own points.

        This is the small-sample term of AICc for a normal, where it passes one nat. Without it, a handful of
        points that happen to line up are cheap enough to win a component.
        """
        if not self.recipe.small_sample_charge:
            return fit.message_length
        n_parameters = self.recipe.parameters_per_component(self.scale.size)
        spent = 2 + (self.scale.size if self.recipe.covariance_type == "full" else 1)
        spare = np.maximum(fit.mixture.weights * self.mass.sum() - spent, 1)
        return fit.message_length + float(np.maximum(n_parameters * spent / spare - 1, 0).sum())
