"""GPyTorch's sparse regressions, and how they improve with time.

They get standardised data, SparseGP's initial length scales and the best of a few learning rates and batch
sizes. Scoring is not timed.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import gpytorch
import numpy as np
import torch
from gpytorch.distributions import MultivariateNormal
from linear_operator.operators import LowRankRootLinearOperator
from linear_operator.utils.cholesky import psd_safe_cholesky
from torch import Tensor

from landaudit.lib.regression.converge import NOISE_FLOOR
from landaudit.lib.regression.objective import JITTER, Parameters
from landaudit.lib.regression.problem import Problem

NOISE = 0.3
Training = Iterator[gpytorch.Module]  # takes a few steps, then yields the model


def initial_length_scale(x: Tensor) -> float:
    return 1.5 * math.sqrt(x.shape[1])


def random_rows(x: Tensor, count: int) -> Tensor:
    return x[torch.randperm(len(x))[:count]]


def _modules(x: Tensor) -> tuple[gpytorch.kernels.Kernel, gpytorch.likelihoods.GaussianLikelihood]:
    """Length scales are learnt as logarithms: with the default softplus, long ones barely move."""
    logarithmic = gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)
    shape = gpytorch.kernels.RBFKernel(ard_num_dims=x.shape[1], lengthscale_constraint=logarithmic)
    kernel = gpytorch.kernels.ScaleKernel(shape)
    likelihood = gpytorch.likelihoods.GaussianLikelihood(
        noise_constraint=gpytorch.constraints.GreaterThan(NOISE_FLOOR)
    )
    shape.lengthscale, kernel.outputscale, likelihood.noise = initial_length_scale(x), 1.0, NOISE
    return kernel, likelihood


class FITC(gpytorch.Module):
    """Our likelihood, from GPyTorch's kernel and low-rank operator, with gradients by autograd."""

    def __init__(self, problem: Problem, n_pseudo: int) -> None:
        super().__init__()
        self.kernel, self.likelihood = _modules(problem.x)
        self.pseudo_inputs = torch.nn.Parameter(random_rows(problem.x, n_pseudo))

    def backward(self, x: Tensor, y: Tensor) -> None:
        self.zero_grad()
        signal, own = self.kernel.outputscale, self.kernel(self.pseudo_inputs).to_dense()
        factor = psd_safe_cholesky(own + JITTER * signal * torch.eye(len(own)))
        root = torch.linalg.solve_triangular(
            factor, self.kernel(self.pseudo_inputs, x).to_dense(), upper=False
        )
        uneven = (signal - root.square().sum(0)).clamp(min=0) + self.likelihood.noise
        covariance = LowRankRootLinearOperator(root.T).add_diagonal(uneven)
        (-MultivariateNormal(torch.zeros_like(y), covariance).log_prob(y) / len(y)).backward()

    def as_ours(self) -> Parameters:
        variances = (variance.view(1, 1, 1) for variance in (self.kernel.outputscale, self.likelihood.noise))
        return Parameters(self.pseudo_inputs[None], self.kernel.base_kernel.lengthscale[None], *variances)


class SVGP(gpytorch.models.ApproximateGP):
    def __init__(self, problem: Problem, n_pseudo: int) -> None:
        distribution = gpytorch.variational.CholeskyVariationalDistribution(n_pseudo)
        starts = random_rows(problem.x, n_pseudo)
        super().__init__(gpytorch.variational.VariationalStrategy(self, starts, distribution))
        self.kernel, self.likelihood = _modules(problem.x)
        self._problem = problem

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    def predict(self, x: np.ndarray) -> np.ndarray:
        problem = self._problem
        standard = torch.from_numpy((x - problem.input_mean) / problem.input_spread).float()
        with gpytorch.settings.skip_posterior_variances():
            mean = torch.cat([self.eval()(rows).mean for rows in standard.split(1024)])
        return mean.numpy() * problem.target_spread + problem.target_mean


def train_svgp(problem: Problem, n_pseudo: int, batch_size: int) -> Training:
    """Adam alone, slower for the variational part. Natural gradients were no faster to this error."""
    model, x, y = SVGP(problem, n_pseudo), problem.x, problem.y
    bound = gpytorch.mlls.VariationalELBO(model.likelihood, model, len(x))
    groups = [{"params": model.variational_parameters(), "lr": 0.02}, {"params": model.hyperparameters()}]
    adam = torch.optim.Adam(groups, lr=0.1)
    while True:
        for _ in range(8):
            rows = torch.randint(len(x), (batch_size,))
            model.train().zero_grad()
            (-bound(model(x[rows]), y[rows])).backward()
            adam.step()
        yield model


def train_fitc(problem: Problem, n_pseudo: int, rate: float = 0.5, pseudo_rate: float = 0.12) -> Training:
    """On batches as large as ours, and with a rate of their own for the pseudo-inputs."""
    model, x, y = FITC(problem, n_pseudo), problem.x, problem.y
    others = [*model.kernel.parameters(), *model.likelihood.parameters()]
    adam = torch.optim.Adam(
        [{"params": others}, {"params": [model.pseudo_inputs], "lr": pseudo_rate}], rate, (0.8, 0.99)
    )
    while True:
        for _ in range(4):
            rows = torch.randperm(len(x))[: 4 * n_pseudo]
            model.backward(x[rows], y[rows])
            adam.step()
        yield model


def rmse(observed: np.ndarray, simulated: np.ndarray) -> float:
    return float(np.sqrt(np.mean((observed - simulated) ** 2)))


def progress(training: Training, score: Callable[[Any], float]) -> Iterator[tuple[float, float]]:
    """After each turn, without end: the seconds of training so far, and the score."""
    seconds = 0.0
    while True:
        began = time.perf_counter()
        model = next(training)
        seconds += time.perf_counter() - began
        with torch.no_grad():
            value = score(model)
        yield seconds, value
