"""The generalised ensemble Kalman filter, whose observation is a density (Wójcik et al. 2006).

Its analysis is F(s) = ∫ f(s | o)·π(o) do: posteriors are averaged over π, which is not used as a likelihood.
"""

import numpy as np
from numpy.typing import ArrayLike

from .conditional import choose
from .fitting import Recipe, fit_mixture
from .mixture import Mixture

ENSEMBLE_RECIPE = Recipe(max_components=4, n_init=1)


def observe_linearly(forecast: Mixture, operator: ArrayLike, noise: ArrayLike) -> Mixture:
    """The joint density of state s and o = H·s + noise. Conditioning it is a Kalman update per component."""
    operator = np.atleast_2d(np.asarray(operator, float))
    size = forecast.dimensions
    stacked = np.vstack([np.eye(size), operator])
    covariances = stacked @ forecast.covariances @ stacked.T
    covariances[:, size:, size:] += np.atleast_2d(np.asarray(noise, float))
    return Mixture(forecast.weights, forecast.means @ stacked.T, covariances)


def draw_analysis(joint: Mixture, observation: Mixture, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draws of (state, observation): an observation from π, then a state given it.

    The observed quantities are the last columns of `joint`.
    """
    observed = observation.sample(size, rng)[0]
    states = joint.conditional(observed, range(-observation.dimensions, 0)).sample(rng)
    return np.hstack([states, observed])


def analysis_density(joint: Mixture, observation: Mixture, size: int, rng: np.random.Generator) -> Mixture:
    """F as a mixture: fitted to `size` draws of (state, observation), then marginalised."""
    fit = fit_mixture(draw_analysis(joint, observation, size, rng), recipe=Recipe(), rng=rng)
    return fit.mixture.marginal(range(joint.dimensions - observation.dimensions))


def generalised_update(
    states: ArrayLike,
    predicted: ArrayLike,
    observation: Mixture,
    rng: np.random.Generator,
    recipe: Recipe = ENSEMBLE_RECIPE,
) -> np.ndarray:
    """The analysis ensemble, from forecast `states` (member, state) and what each predicts will be observed.

    A state on which all members agree is kept. So is the whole forecast, if they agree on a prediction.
    """
    states, predicted = _ensembles(states, predicted, observation.dimensions)
    varies = _varies(states)
    if not (varies.any() and _varies(predicted).all()):
        return states
    members, columns = np.hstack([states[:, varies], predicted]), range(-observation.dimensions, 0)
    joint = fit_mixture(members, recipe=recipe, rng=rng).mixture
    # Members keep their standardised residuals. Fresh ones at every step would let the spread waste away.
    components = choose(joint.memberships(members), rng)
    residuals = joint.conditional(predicted, columns).residuals(states[:, varies], components)
    observed = observation.sample(len(states), rng)[0]
    states[:, varies] = joint.conditional(observed, columns).sample(rng, residuals)
    return states


def kalman_update(
    states: ArrayLike, predicted: ArrayLike, observed: ArrayLike, noise: ArrayLike, rng: np.random.Generator
) -> np.ndarray:
    """The ordinary ensemble Kalman analysis with perturbed observations; `noise` is their covariance."""
    observed, noise = np.atleast_1d(np.asarray(observed, float)), np.atleast_2d(np.asarray(noise, float))
    states, predicted = _ensembles(states, predicted, observed.size)
    size = states.shape[1]
    covariance = np.cov(states, predicted, rowvar=False)
    gain = np.linalg.solve(covariance[size:, size:] + noise, covariance[size:, :size])
    return states + (rng.multivariate_normal(observed, noise, len(states)) - predicted) @ gain


def _ensembles(states: ArrayLike, predicted: ArrayLike, n_observed: int) -> tuple[np.ndarray, np.ndarray]:
    states, predicted = np.array(states, float), np.asarray(predicted, float)
    if states.ndim != 2 or len(predicted) != len(states) or predicted.size != len(states) * n_observed:
        raise ValueError(f"expected states as (member, state) and {n_observed} prediction(s) for each member")
    if not (np.isfinite(states).all() and np.isfinite(predicted).all()):
        raise ValueError("the ensemble contains NaN or infinity")
    return states, predicted.reshape(len(states), n_observed)


def _varies(ensemble: np.ndarray) -> np.ndarray:
    """Columns that differ between members by more than rounding."""
    return np.ptp(ensemble, axis=0) > 1e-9 * np.abs(ensemble).max(axis=0) + 1e-100
