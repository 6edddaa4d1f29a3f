"""The scikit-learn face of the mixture fit."""

import warnings
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from .conditional import Conditional
from .fitting import Recipe, fit_mixture
from .mixture import Mixture, l2_correlation


class GaussianMixtureMML(DensityMixin, BaseEstimator):
    """A Gaussian mixture that chooses its number of components (Figueiredo and Jain 2002).

    Parameters
    ----------
    max_components, min_components
        Where the search starts, and where it stops dropping components. The data may annihilate more.
    n_init
        Random starts; the shortest message wins.
    covariance_type
        "full" or "diag". `covariances_` holds whole matrices either way.
    cost
        The message length of the authors' "software", or the "published" one, which keeps more components.
    reg_covar
        Variance added to each component, one number or one a column. By default a millionth of each column's
        variance. For rounded or censored data give the square of the measurement error.
    small_sample_charge
        Charge components that rest on few points extra when choosing. False gives the authors' choice.
    tol, stopping
        Sweeps stop when the log-likelihood changes by less than `tol` nats "per-point", or by less than that
        fraction of itself ("relative": the authors' rule, which depends on the units).
    max_iter
        The most sweeps for any one number of components.
    means_init, variance_init
        A given start in place of the random ones.

    Attributes
    ----------
    n_components_, weights_, means_, covariances_
        The chosen mixture; `mixture_` holds them as a `Mixture`.
    log_likelihood_, message_length_, converged_
        Its fit to the training points, in nats.
    """

    def __init__(
        self,
        max_components: int = Recipe.max_components,
        *,
        min_components: int = Recipe.min_components,
        n_init: int = Recipe.n_init,
        covariance_type: Literal["full", "diag"] = Recipe.covariance_type,
        cost: Literal["software", "published"] = Recipe.cost,
        reg_covar: ArrayLike | None = None,
        small_sample_charge: bool = True,
        tol: float = Recipe.tol,
        stopping: Literal["per-point", "relative"] = Recipe.stopping,
        max_iter: int = Recipe.max_iter,
        means_init: ArrayLike | None = None,
        variance_init: float | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = 0,
    ) -> None:
        self.max_components = max_components
        self.min_components = min_components
        self.n_init = n_init
        self.covariance_type = covariance_type
        self.cost = cost
        self.reg_covar = reg_covar
        self.small_sample_charge = small_sample_charge
        self.tol = tol
        self.stopping = stopping
        self.max_iter = max_iter
        self.means_init = means_init
        self.variance_init = variance_init
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Choose and fit. Weights count points: give each of r replicates of one measurement 1/r."""
        settings = self.get_params()
        rng = np.random.default_rng(settings.pop("random_state"))
        points = validate_data(self, X, dtype=np.float64)
        fit = fit_mixture(points, sample_weight, recipe=Recipe(**settings), rng=rng)
        if not fit.converged:
            warnings.warn("the fit had not settled: raise max_iter or tol", ConvergenceWarning, stacklevel=2)
        self.mixture_ = mixture = fit.mixture
        self.weights_, self.means_, self.covariances_ = mixture.weights, mixture.means, mixture.covariances
        self.n_components_ = len(mixture)
        self.log_likelihood_, self.message_length_ = fit.log_likelihood, fit.message_length
        self.converged_ = fit.converged
        return self

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log density of each row."""
        return self._fitted().log_density(self._points(X))

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log density, in nats a point."""
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(np.average(self.score_samples(X), weights=weights))

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self._fitted().memberships(self._points(X)).T

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest component of each row."""
        return self.predict_proba(X).argmax(axis=1)

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Draws and their components, as scikit-learn's mixtures return them."""
        return self._fitted().sample(n_samples, np.random.default_rng(self.random_state))

    def marginal(self, columns: Sequence[int]) -> Mixture:
        return self._fitted().marginal(columns)

    def conditional(self, given: ArrayLike, columns: Sequence[int] = (-1,)) -> Conditional:
        """The other columns at each given value of `columns`: curve, envelope, quantiles, entropy, draws."""
        return self._fitted().conditional(given, columns)

    def entropy(self) -> float:
        return self._fitted().entropy()

    def l2_correlation(self, other: "GaussianMixtureMML") -> float:
        return l2_correlation(self._fitted(), other._fitted())

    def _fitted(self) -> Mixture:
        check_is_fitted(self, "mixture_")
        return self.mixture_

    def _points(self, X: ArrayLike) -> np.ndarray:
        return validate_data(self, X, dtype=np.float64, reset=False)
