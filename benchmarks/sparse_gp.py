"""SparseGP beside GPyTorch at the Blodgett tower: 17,520 × 240 real rows, 1,000 pseudo-inputs.

Needs LANDAUDIT_TEST_DATA. The peers get standardised data, SparseGP's initial length scales and the best
of a few learning rates and batch sizes; scoring is not timed. The converged comparison measures a part of
method `paper`: one station's regression, with wet and dry steps together.
"""

import math
import os
from collections.abc import Callable, Iterator
from functools import partial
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
from landaudit.lib.regression.converge import lead_up
from landaudit.lib.regression.objective import Parameters, Solution
from landaudit.lib.regression.problem import Problem
from landaudit.lib.regression.products import product

N_ROWS, N_HELD_OUT, N_INPUTS, N_PSEUDO = 17_520, 8_760, 240, 1_000
LENGTH_SCALE, NOISE = 1.5 * math.sqrt(N_INPUTS), 0.3
SLACK = 1.01  # a peer has reached our error once it is within 1% of it
Training = Iterator[Callable[[Tensor], Tensor]]  # takes a step, then yields the predictive mean


def blodgett(target: str) -> tuple[np.ndarray, np.ndarray]:
    """Two years to train on, then the fourth to score. No setting was chosen on the fourth or on the soil."""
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
    return x[rows], tower[target].to_numpy()[rows]


def peer_modules() -> tuple[gpytorch.kernels.Kernel, gpytorch.likelihoods.GaussianLikelihood]:
    """Length scales are learnt as logarithms: with the default softplus, long ones barely move."""
    logarithmic = gpytorch.constraints.Positive(transform=torch.exp, inv_transform=torch.log)
    shape = gpytorch.kernels.RBFKernel(ard_num_dims=N_INPUTS, lengthscale_constraint=logarithmic)
    kernel, likelihood = gpytorch.kernels.ScaleKernel(shape), gpytorch.likelihoods.GaussianLikelihood()
    shape.lengthscale, kernel.outputscale, likelihood.noise = LENGTH_SCALE, 1.0, NOISE
    return kernel, likelihood


def random_rows(x: Tensor) -> Tensor:
    return x[torch.randperm(len(x))[:N_PSEUDO]]


def predictive_mean(rows: tuple[Tensor, Tensor], found: Parameters, strictness: float, x: Tensor) -> Tensor:
    solution = Solution(found, rows[0][None], rows[1][None], strictness=strictness)
    scaled = ((points / found.length_scales[0]).double() for points in (x, found.pseudo_inputs[0]))
    return found.signal[0, 0] * torch.cdist(*scaled).square().div(-2).exp() @ solution.weights()[0]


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
        """Titsias' own. GPyTorch's has a larger error, unless `x` is the training rows: then it sees y."""
        kernel = self.kernel.base_kernel
        variances = (variance.view(1, 1, 1) for variance in (kernel.outputscale, self.likelihood.noise))
        found = Parameters(
            self.kernel.inducing_points[None], kernel.base_kernel.lengthscale[None], *variances
        )
        return predictive_mean((*self.train_inputs, self.train_targets), found, 0, x)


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


def train_sgpr(x: Tensor, y: Tensor, rate: float = 0.5, pseudo_rate: float = 0.05) -> Training:
    """A rate of their own for the pseudo-inputs makes it about three times as quick."""
    model = SGPR(x, y)
    others = [parameter for parameter in model.parameters() if parameter is not model.kernel.inducing_points]
    groups = [{"params": others}, {"params": [model.kernel.inducing_points], "lr": pseudo_rate}]
    adam = torch.optim.Adam(groups, lr=rate)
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


def train_lead_up(problem: Problem, seed: int) -> Training:
    """The stages with which our converged fit begins."""
    for parameters in lead_up(problem, N_PSEUDO, seed):
        yield partial(predictive_mean, (problem.x, problem.y), parameters, 1)


class Race:
    """The time that a training needs to come down to the error of a fitted `model` on the rows `scored`."""

    def __init__(self, model: SparseGP, x: np.ndarray, y: np.ndarray, scored: slice) -> None:
        self.problem = Problem.standardise(x[:N_ROWS], y[:N_ROWS], "cpu")
        self._inputs = torch.from_numpy(
            (x[scored] - self.problem.input_mean) / self.problem.input_spread
        ).float()
        self._observed = y[scored]
        self.goal = rmse(y[scored], model.predict(x[scored]))

    def run(self, training: Training, budget: float) -> tuple[float, bool]:
        """Seconds of training until the goal or the budget is reached, and whether it was the goal."""
        seconds, start = 0.0, perf_counter()
        for mean in training:
            seconds += perf_counter() - start
            with torch.no_grad():
                predicted = mean(self._inputs).numpy() * self.problem.target_spread + self.problem.target_mean
            if rmse(self._observed, predicted) <= self.goal * SLACK:
                return seconds, True
            if seconds > budget:
                break
            start = perf_counter()
        return seconds, False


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

    ours, peer = fastest(step, 7), fastest(SGPR(problem.x, problem.y).backward, 4)
    print(f"One objective and gradient (target 4×, goal 6×): ours {ours:.2f} s")
    print(f"  SGPR {peer:.2f} s: {peer / ours:.1f}×")
    square = torch.randn(1, 2048, 2048)
    peak = 2 * 2048**3 / fastest(lambda: product(square, square), repeats=5)
    # Four triangular or symmetric products at half price and one full one, and two with the inputs.
    needed = 2 * N_ROWS * N_PSEUDO * (3 * N_PSEUDO + 2 * N_INPUTS)
    rate = needed / ours
    print(f"  {rate / 1e9:.0f} useful GFLOPS: {rate / peak:.0%} of the matrix-product peak, {peak / 1e9:.0f}")


def report(name: str, ours: float, seconds: float, is_reached: bool) -> None:
    print(f"  {name} {seconds:.1f} s: {'' if is_reached else 'not reached, so over '}{seconds / ours:.1f}×")


def compare_held_out(x: np.ndarray, y: np.ndarray) -> None:
    model = SparseGP(N_PSEUDO, device="cpu")
    ours = fastest(lambda: model.fit(x[:N_ROWS], y[:N_ROWS]))
    race = Race(model, x, y, slice(N_ROWS, None))
    rows, budget = (race.problem.x, race.problem.y), 60 * ours
    print(f"To {race.goal:.1f} W/m² in the held-out year (target 20×, goal 50×): ours {ours:.2f} s")
    report("SGPR", ours, *race.run(train_sgpr(*rows), budget))
    # Minibatches make SVGP's time a matter of luck.
    draws = sorted(race.run(train_svgp(*rows), budget) for _ in range(5))
    report(f"SVGP, median of five draws from {draws[0][0]:.1f} to {draws[-1][0]:.1f} s,", ours, *draws[2])


def compare_converged(target: str) -> None:
    x, y = blodgett(target)
    model = SparseGP(N_PSEUDO, tolerance=1e-2, device="cpu")
    ours = fastest(lambda: model.fit(x[:N_ROWS], y[:N_ROWS]), repeats=1)
    race = Race(model, x, y, slice(N_ROWS))
    print(
        f"Converged on {target}, one station, to {race.goal:.3g} in sample (target 10×): "
        f"ours {ours:.1f} s, {model.objective_:.3f} nats a row"
    )
    peer = race.run(train_sgpr(race.problem.x, race.problem.y), budget=10 * ours)
    report("Against the whole fit, SGPR", ours, *peer)
    seed = np.random.RandomState(model.random_state).randint(2**31 - 1)
    first, is_reached = race.run(train_lead_up(race.problem, seed), budget=ours)
    if is_reached:
        report(f"Against the {first:.2f} s in which ours first has that error, SGPR", first, *peer)
    else:
        print("  Ours first has that error in its last rounds")


def main() -> None:
    torch.manual_seed(0)
    x, y = blodgett("latent_heat")
    print(f"{torch.get_num_threads()} threads")
    compare_one_step(Problem.standardise(x[:N_ROWS], y[:N_ROWS], "cpu"))
    compare_held_out(x, y)
    for target in ("soil_moisture_10cm", "latent_heat"):
        compare_converged(target)


if __name__ == "__main__":
    main()
