"""GPyTorch's sparse regressions, and the time that they need to come down to an error.

They get standardised data, SparseGP's initial length scales and the best of a few learning rates and batch
sizes. Scoring is not timed.
"""

import math
from collections.abc import Callable, Iterator

import gpytorch
import numpy as np
import torch
from costs import Cost, Meter
from gpytorch.distributions import MultivariateNormal
from torch import Tensor

from landaudit.lib.regression.objective import Parameters, Solution
from landaudit.lib.regression.problem import Problem

NOISE = 0.3
SLACK = 1.01  # a peer has reached our error once it is within 1% of it
Training = Iterator[Callable[[np.ndarray], np.ndarray]]  # takes a step, then yields its prediction


def initial_length_scale(x: Tensor) -> float:
    return 1.5 * math.sqrt(x.shape[1])


def random_rows(x: Tensor, count: int) -> Tensor:
    return x[torch.randperm(len(x))[:count]]


def _modules(x: Tensor) -> tuple[gpytorch.kernels.Kernel, gpytorch.likelihoods.GaussianLikelihood]:
    """Length scales are learnt as logarithms: with the default softplus, long ones barely move."""
    logarithmic = gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)
    shape = gpytorch.kernels.RBFKernel(ard_num_dims=x.shape[1], lengthscale_constraint=logarithmic)
    kernel, likelihood = gpytorch.kernels.ScaleKernel(shape), gpytorch.likelihoods.GaussianLikelihood()
    shape.lengthscale, kernel.outputscale, likelihood.noise = initial_length_scale(x), 1.0, NOISE
    return kernel, likelihood


class SGPR(gpytorch.models.ExactGP):
    def __init__(self, problem: Problem, n_pseudo: int) -> None:
        kernel, likelihood = _modules(problem.x)
        super().__init__(problem.x, problem.y, likelihood)
        self.kernel = gpytorch.kernels.InducingPointKernel(
            kernel, random_rows(problem.x, n_pseudo), likelihood
        )
        self._problem = problem

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    def backward(self) -> None:
        self.train().zero_grad()
        bound = gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        (-bound(self(*self.train_inputs), self.train_targets)).backward()

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Titsias' mean. GPyTorch's has a larger error, unless `x` is the training rows: then it sees y."""
        kernel, problem = self.kernel.base_kernel, self._problem
        variances = (variance.view(1, 1, 1) for variance in (kernel.outputscale, self.likelihood.noise))
        found = Parameters(
            self.kernel.inducing_points.data[None], kernel.base_kernel.lengthscale[None], *variances
        )
        solution = Solution(found, problem.x[None], problem.y[None], strictness=0)
        return problem.posterior(found, solution).predict(x, np.float64)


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


def train_sgpr(problem: Problem, n_pseudo: int, rate: float = 0.5, pseudo_rate: float = 0.05) -> Training:
    """A rate of their own for the pseudo-inputs makes it about three times as quick."""
    model = SGPR(problem, n_pseudo)
    others = [parameter for parameter in model.parameters() if parameter is not model.kernel.inducing_points]
    groups = [{"params": others}, {"params": [model.kernel.inducing_points], "lr": pseudo_rate}]
    adam = torch.optim.Adam(groups, lr=rate)
    while True:
        model.backward()
        adam.step()
        yield model.predict


def train_svgp(problem: Problem, n_pseudo: int, rate: float = 0.1, batch_size: int = 1024) -> Training:
    """Adam alone: natural gradients were no faster to this error."""
    model, x, y = SVGP(problem, n_pseudo), problem.x, problem.y
    bound = gpytorch.mlls.VariationalELBO(model.likelihood, model, len(x))
    adam = torch.optim.Adam(model.parameters(), lr=rate)
    while True:
        for _ in range(4):
            rows = torch.randperm(len(x))[:batch_size]
            model.train().zero_grad()
            (-bound(model(x[rows]), y[rows])).backward()
            adam.step()
        yield model.predict


def rmse(observed: np.ndarray, simulated: np.ndarray) -> float:
    return float(np.sqrt(np.mean((observed - simulated) ** 2)))


def race(training: Training, x: np.ndarray, y: np.ndarray, goal: float, seconds: float) -> tuple[Cost, str]:
    """The cost of training until the error on these rows is `goal` or the time is up, and how it ended."""
    meter, turns = Meter(), 0
    while True:
        turns += 1
        with meter:
            predict = next(training)
        with torch.no_grad():
            error = rmse(y, predict(x))
        if error <= goal * SLACK:
            return meter.cost, f"to {goal:.3g} in {turns} turns"
        if meter.cost.seconds > seconds:
            return meter.cost, f"or more: still at {error:.3g}, not {goal:.3g}"
