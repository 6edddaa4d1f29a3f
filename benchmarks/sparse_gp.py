"""SparseGP beside GPyTorch, on latent heat at the Blodgett tower: 17,520 × 240 rows, 1,000 pseudo-inputs.

Needs LANDAUDIT_TEST_DATA. The peers get standardised data, SparseGP's initial length scales and the best
of a few learning rates and batch sizes; their scoring is not timed. `--converged` adds a few minutes for
the mode that the `paper` method uses.
"""

import argparse
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import gpytorch
import numpy as np
import polars as pl
import torch
from gpytorch.distributions import MultivariateNormal
from torch import Tensor

from landaudit.lib import SparseGP
from landaudit.lib.benchmark.lags import lag_matrix
from landaudit.lib.regression.objective import Parameters
from landaudit.lib.regression.problem import Problem
from landaudit.lib.regression.products import product

N_ROWS, N_HELD_OUT, N_INPUTS, N_PSEUDO = 17_520, 8_760, 240, 1_000
LENGTH_SCALE, NOISE = 1.5 * math.sqrt(N_INPUTS), 0.3
SLACK = 1.01  # a peer has reached our error once it is within 1% of it
Training = Iterator[Callable[[Tensor], Tensor]]  # takes a step, then yields the predictive mean


def blodgett() -> tuple[np.ndarray, np.ndarray]:
    """Two years to train on, then the fourth to score. All settings were chosen on the third."""
    study = Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / "towers"
    forcing, observed = (pl.read_parquet(study / f"{name}.parquet") for name in ("forcing", "observations"))
    tower = forcing.filter(site="US-Blo").join(observed, on=["site", "time"]).sort("time")
    radiation = pl.col("shortwave_down") + pl.col("longwave_down")
    six = tower.select(
        "air_temperature", "specific_humidity", "wind_speed", "pressure", radiation, "precipitation"
    )
    x = lag_matrix(six.to_numpy(), 1, [False] * 5 + [True])
    complete = np.flatnonzero(np.isfinite(x).all(axis=1))
    rows = np.concatenate([complete[:N_ROWS], complete[N_ROWS + N_HELD_OUT :][:N_HELD_OUT]])
    return x[rows], tower["latent_heat"].to_numpy()[rows]


def peer_modules() -> tuple[gpytorch.kernels.Kernel, gpytorch.likelihoods.GaussianLikelihood]:
    """Length scales are learnt as logarithms: with the default softplus, long ones barely move."""
    logarithmic = gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)
    shape = gpytorch.kernels.RBFKernel(ard_num_dims=N_INPUTS, lengthscale_constraint=logarithmic)
    kernel, likelihood = gpytorch.kernels.ScaleKernel(shape), gpytorch.likelihoods.GaussianLikelihood()
    shape.lengthscale, kernel.outputscale, likelihood.noise = LENGTH_SCALE, 1.0, NOISE
    return kernel, likelihood


def random_rows(x: Tensor) -> Tensor:
    return x[torch.randperm(len(x))[:N_PSEUDO]]


class SGPR(gpytorch.models.ExactGP):
    def __init__(self, x: Tensor, y: Tensor) -> None:
        kernel, likelihood = peer_modules()
        super().__init__(x, y, likelihood)
        self.kernel = gpytorch.kernels.InducingPointKernel(kernel, random_rows(x), likelihood)

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    def backward(self) -> None:
        self.train().zero_grad()
        bound = gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        (-bound(self(*self.train_inputs), self.train_targets)).backward()

    def mean(self, x: Tensor) -> Tensor:
        with gpytorch.settings.skip_posterior_variances(), gpytorch.settings.debug(False):
            return self.eval()(x).mean


class SVGP(gpytorch.models.ApproximateGP):
    def __init__(self, x: Tensor) -> None:
        distribution = gpytorch.variational.CholeskyVariationalDistribution(N_PSEUDO)
        super().__init__(gpytorch.variational.VariationalStrategy(self, random_rows(x), distribution))
        self.kernel, self.likelihood = peer_modules()

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(x.new_zeros(len(x)), self.kernel(x))

    def mean(self, x: Tensor) -> Tensor:
        with gpytorch.settings.skip_posterior_variances():
            return torch.cat([self.eval()(rows).mean for rows in x.split(1024)])


def train_sgpr(x: Tensor, y: Tensor, rate: float = 0.5) -> Training:
    model = SGPR(x, y)
    adam = torch.optim.Adam(model.parameters(), lr=rate)
    while True:
        model.backward()
        adam.step()
        yield model.mean


def train_svgp(x: Tensor, y: Tensor, rate: float = 0.1, batch_size: int = 1024) -> Training:
    """Adam alone: natural gradients were no faster to this error."""
    model = SVGP(x)
    bound = gpytorch.mlls.VariationalELBO(model.likelihood, model, len(x))
    adam = torch.optim.Adam(model.parameters(), lr=rate)
    while True:
        for _ in range(4):
            rows = torch.randperm(len(x))[:batch_size]
            model.train().zero_grad()
            (-bound(model(x[rows]), y[rows])).backward()
            adam.step()
        yield model.mean


def race(
    training: Training, error: Callable[[Callable], float], goal: float, budget: float
) -> tuple[float, float]:
    """Seconds of training until the goal or the budget is reached, and the lowest error by then."""
    seconds, lowest = 0.0, math.inf
    while seconds < budget and lowest > goal * SLACK:
        start = perf_counter()
        mean = next(training)
        seconds += perf_counter() - start
        with torch.no_grad():
            lowest = min(lowest, error(mean))
    return seconds, lowest


def fastest(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def rmse(observed: np.ndarray, simulated: np.ndarray) -> float:
    return float(np.sqrt(np.mean((observed - simulated) ** 2)))


def compare_one_step(problem: Problem) -> None:
    one = torch.ones(1, 1, 1)
    start = Parameters(
        random_rows(problem.x)[None], one.expand(1, 1, N_INPUTS) * LENGTH_SCALE, one, one * NOISE
    )

    def step() -> object:
        solution = problem.solve(start, keep_chunks=True)
        return solution.objective(), solution.gradient()

    ours, peer = fastest(step, 7), fastest(SGPR(problem.x, problem.y).backward, 7)
    print(f"One objective and gradient (target 4×, goal 6×): ours {ours:.2f} s")
    print(f"  SGPR {peer:.2f} s: {peer / ours:.1f}×")
    square = torch.randn(1, 2048, 2048)
    peak = 2 * 2048**3 / fastest(lambda: product(square, square), repeats=5)
    # Four triangular or symmetric products at half price and one full one, and two with the inputs.
    needed = 2 * N_ROWS * N_PSEUDO * (3 * N_PSEUDO + 2 * N_INPUTS)
    print(
        f"  {needed / ours / 1e9:.0f} useful GFLOPS: {needed / ours / peak:.0%} of the {peak / 1e9:.0f} peak"
    )


def compare_fits(
    title: str,
    model: SparseGP,
    x: np.ndarray,
    y: np.ndarray,
    scored: slice,
    peers: list[Callable],
    patience: float,
) -> None:
    """Each peer may train for `patience` times as long as our fit took."""
    seconds = fastest(lambda: model.fit(x[:N_ROWS], y[:N_ROWS]), repeats=1 if model.tolerance else 3)
    goal = rmse(y[scored], model.predict(x[scored]))
    print(f"{title}: ours {goal:.1f} W/m² in {seconds:.2f} s, {model.n_iter_} steps")
    problem = Problem.standardise(x[:N_ROWS], y[:N_ROWS], "cpu")
    inputs = torch.from_numpy((x[scored] - problem.input_mean) / problem.input_spread).float()

    def error(mean: Callable) -> float:
        return rmse(y[scored], mean(inputs).numpy() * problem.target_spread + problem.target_mean)

    for train in peers:
        # Minibatches make SVGP's time a matter of luck, so it gets the median of several draws.
        draws = 7 if train is train_svgp else 1
        races = sorted(
            race(train(problem.x, problem.y), error, goal, patience * seconds) for _ in range(draws)
        )
        spent, lowest = races[draws // 2]
        verdict = "" if lowest <= goal * SLACK else "not reached, so over "
        name = train.__name__.removeprefix("train_").upper()
        spread = f" (from {races[0][0] / seconds:.0f} to {races[-1][0] / seconds:.0f})" if draws > 1 else ""
        print(f"  {name} {lowest:.1f} W/m² in {spent:.1f} s: {verdict}{spent / seconds:.1f}×{spread}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--converged", action="store_true")
    is_converged_wanted = parser.parse_args().converged
    torch.manual_seed(0)
    x, y = blodgett()
    print(f"{torch.get_num_threads()} threads")
    compare_one_step(Problem.standardise(x[:N_ROWS], y[:N_ROWS], "cpu"))
    title = "Same error in the held-out year (target 20×, goal 50×)"
    fast = SparseGP(N_PSEUDO, device="cpu")
    compare_fits(title, fast, x, y, slice(N_ROWS, None), [train_sgpr, train_svgp], patience=70)
    if is_converged_wanted:
        converged = SparseGP(N_PSEUDO, tolerance=1e-2, device="cpu")
        compare_fits(
            "Same error in sample (target 10×)", converged, x, y, slice(N_ROWS), [train_sgpr], patience=12
        )


if __name__ == "__main__":
    main()
