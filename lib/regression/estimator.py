"""The sparse Gaussian process as a scikit-learn regressor."""

import math
import warnings
from numbers import Integral, Real
from typing import Self

import numpy as np
import torch
from gpytorch.constraints import GreaterThan, Positive
from gpytorch.kernels import RBFKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from .converge import NOISE_FLOOR, converge
from .fit import Recipe, fit_parameters
from .objective import Parameters
from .problem import Problem

_FLOATS = [np.float64, np.float32]
_SMALL_SOLVE = 256


def as_modules(parameters: Parameters) -> tuple[ScaleKernel, GaussianLikelihood]:
    """One problem's kernel and likelihood in float64, with the constraints that the search keeps."""
    _, length_scales, signal, noise = (part[0].double().cpu() for part in parameters)
    logarithmic = {"transform": torch.exp, "inv_transform": torch.log}
    shape = RBFKernel(ard_num_dims=length_scales.shape[1], lengthscale_constraint=Positive(**logarithmic))
    kernel = ScaleKernel(shape, outputscale_constraint=Positive(**logarithmic)).double()
    likelihood = GaussianLikelihood(noise_constraint=GreaterThan(NOISE_FLOOR, **logarithmic)).double()
    shape.lengthscale, kernel.outputscale, likelihood.noise = length_scales, signal[0, 0], noise[0]
    return kernel, likelihood


def _fast_recipe(n_pseudo: int) -> Recipe:
    """Before a small final solve the search is smaller too, or it would take most of the time."""
    search = (32, 26, 256, 0.2) if n_pseudo <= _SMALL_SOLVE else (64, 40, 384, 0.12)
    return Recipe(n_pseudo, *search, noise_floor=NOISE_FLOOR, autocorrelated=False)


class SparseGP(RegressorMixin, BaseEstimator):
    """Sparse pseudo-input Gaussian process (SPGP or FITC; Snelson and Ghahramani 2006).

    The kernel is squared-exponential with a length scale per input. Inputs and target need no scaling.

    Parameters
    ----------
    n_pseudo : The number of pseudo-inputs, or one per row if there are fewer rows.
    tolerance : None fits the kernel on minibatches with few pseudo-inputs and then solves once with
        all. A number, such as 1e-2, goes on to optimise all pseudo-inputs and the kernel until the
        negative log marginal likelihood falls by less than this many nats a row in a round of steps.
    device : A torch device, or "auto" for a GPU where there is one.
    random_state : Seeds the choice of pseudo-inputs and minibatches.

    Attributes
    ----------
    posterior_ : The predictive mean as plain arrays, for storing.
    kernel_, likelihood_, pseudo_inputs_ : GPyTorch modules and a tensor, for standardised data.
    length_scales_ : Per input, in its standard deviations; infinite for a constant input.
    objective_ : The negative log marginal likelihood of the standardised target, in nats a row.
    n_iter_ : Gradient steps taken, not counting the lead-up when there is a `tolerance`.
    """

    def __init__(
        self,
        n_pseudo: int = 1000,
        *,
        tolerance: float | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_pseudo = n_pseudo
        self.tolerance = tolerance
        self.device = device
        self.random_state = random_state

    @torch.no_grad()
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_scalar(self.n_pseudo, "n_pseudo", Integral, min_val=1)
        if self.tolerance is not None and not check_scalar(self.tolerance, "tolerance", Real) > 0:
            raise ValueError(f"tolerance must be positive or None, not {self.tolerance}")
        inputs, target = validate_data(self, X, y, dtype=_FLOATS, y_numeric=True)
        problem = Problem.standardise(inputs, target, self.device)
        seed = check_random_state(self.random_state).randint(2**31 - 1)

        if self.tolerance is None:
            recipe = _fast_recipe(self.n_pseudo)
            [parameters] = fit_parameters([problem], recipe, seed)
            solution, self.n_iter_ = problem.solve(parameters), recipe.n_steps
        else:
            parameters, solution, self.n_iter_, is_converged = converge(
                problem, self.n_pseudo, self.tolerance, seed
            )
            if not is_converged:
                message = f"the likelihood was still rising after {self.n_iter_} steps; raise the tolerance"
                warnings.warn(message, ConvergenceWarning, stacklevel=3)

        self.posterior_ = problem.posterior(parameters, solution)
        # What few pseudo-inputs left unexplained served as noise in the search, and is gone in the solve.
        # Raising both variances together makes up for it, and leaves the mean as it is.
        factor = max(1.0, float(solution.misfit()))
        self.kernel_, self.likelihood_ = as_modules(
            parameters._replace(signal=parameters.signal * factor, noise=parameters.noise * factor)
        )
        self.pseudo_inputs_ = parameters.pseudo_inputs[0].double().cpu()
        length_scales = parameters.length_scales[0, 0].cpu().numpy()
        self.length_scales_ = np.where(problem.input_spread > 0, length_scales, math.inf)
        self.objective_ = float(solution.objective(factor))
        whitener, inner_whitener = solution.whiteners()
        self._whiteners = whitener[0].cpu() / math.sqrt(factor), inner_whitener[0].cpu()
        self._target_spread = problem.target_spread
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Predictive means and, if asked, standard deviations of new observations, noise included."""
        check_is_fitted(self)
        inputs = validate_data(self, X, dtype=_FLOATS, reset=False)
        mean = self.posterior_.predict(inputs, np.float64)
        if not return_std:
            return mean
        variance = np.concatenate([self._variance(inputs[rows]) for rows in gen_batches(len(inputs), 1024)])
        return mean, np.sqrt(variance) * self._target_spread

    @torch.no_grad()
    def _variance(self, inputs: np.ndarray) -> np.ndarray:
        """σf² + σn² − |V*|² + V*ᵀB⁻¹V*, of the standardised target."""
        scaled = torch.from_numpy((inputs - self.posterior_.input_mean) / self.posterior_.length_scales)
        standard = scaled * self.kernel_.base_kernel.lengthscale
        whitener, inner_whitener = self._whiteners
        whitened = whitener @ self.kernel_(self.pseudo_inputs_, standard).to_dense()
        unexplained = (self.kernel_.outputscale - whitened.square().sum(0)).clamp(min=0)
        return (unexplained + (inner_whitener @ whitened).square().sum(0) + self.likelihood_.noise).numpy()
