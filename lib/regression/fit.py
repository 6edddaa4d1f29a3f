"""The fast fit: search on minibatches with few pseudo-inputs, then solve once with many."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .objective import Parameters
from .posterior import Posterior
from .problem import Problem
from .search import Search

_N_RUNS = 24  # stretches of consecutive rows, whose mean errors show how far rows repeat each other


@dataclass(frozen=True)
class Recipe:
    """The effort spent on a fit. The defaults suit one station's years, to be scored on another year."""

    n_pseudo: int = 128  # in the final solve
    n_search_pseudo: int = 16
    n_steps: int = 30
    batch_size: int = 96
    learning_rate: float = 0.06
    noise_floor: float = 0.05  # variances are fractions of the target's
    initial_noise: float = 0.3  # above the floor
    initial_length_scale: float = 1.5  # in standard deviations, times √inputs
    autocorrelated: bool = True  # rows are in time order, and neighbours count as less than one each


def _candidates(problem: Problem, count: int, seed: int) -> Tensor:
    """Random rows as pseudo-inputs; a longer list begins with the shorter one."""
    return problem.x[np.random.default_rng([seed, 0]).permutation(len(problem.x))[:count]][None]


def starting_point(problem: Problem, recipe: Recipe, seed: int) -> Parameters:
    n_inputs = problem.x.shape[1]
    one = problem.x.new_ones(1, 1, 1)
    return Parameters(
        pseudo_inputs=_candidates(
            problem, min(recipe.n_search_pseudo, recipe.n_pseudo, recipe.batch_size), seed
        ),
        length_scales=one.expand(1, 1, n_inputs) * recipe.initial_length_scale * math.sqrt(n_inputs),
        signal=one,
        noise=one * (recipe.noise_floor + recipe.initial_noise),
    )


def add_pseudo_inputs(problem: Problem, parameters: Parameters, count: int, seed: int) -> Parameters:
    """Fill the pseudo-inputs up to `count` with rows that no search of this `seed` has started from."""
    more = _candidates(problem, count, seed)[:, parameters.pseudo_inputs.shape[1] :]
    return parameters._replace(pseudo_inputs=torch.cat([parameters.pseudo_inputs, more], dim=1))


def _rows_per_independent_row(problem: Problem, parameters: Parameters, batch_size: int) -> float:
    """The integrated autocorrelation time of the errors, by batch means.

    The errors come from a fit that weighs all rows as one minibatch, and so cannot learn them by heart.
    """
    length = len(problem.x) // _N_RUNS
    if length < 2:
        return 1.0
    damped = parameters._replace(noise=parameters.noise * max(1, len(problem.x) / batch_size))
    errors = problem.solve(damped, keep_chunks=True).errors()[0]
    run_means = errors[: length * _N_RUNS].view(_N_RUNS, length).mean(1)
    return max(1.0, float(length * run_means.square().mean() / (errors.square().mean() + 1e-12)))


def _widen(problem: Problem, found: Parameters, recipe: Recipe, seed: int) -> Parameters:
    """The parameters of the final solve."""
    repeats = _rows_per_independent_row(problem, found, recipe.batch_size) if recipe.autocorrelated else 1
    return add_pseudo_inputs(problem, found._replace(noise=found.noise * repeats), recipe.n_pseudo, seed)


def fit_parameters(problems: Sequence[Problem], recipe: Recipe, seed: int) -> list[Parameters]:
    """Search side by side those problems whose minibatches have one shape."""
    alike = defaultdict(list)
    for problem in problems:
        alike[min(len(problem.x), recipe.batch_size), problem.x.shape[1]].append(problem)
    found: dict[Problem, Parameters] = {}
    for (batch_size, _), group in alike.items():
        starts = [starting_point(problem, recipe, seed) for problem in group]
        search = Search(group, starts, batch_size=batch_size, noise_floor=recipe.noise_floor, seed=seed)
        found.update(zip(group, search.advance(recipe.n_steps, recipe.learning_rate), strict=True))
    return [_widen(problem, found[problem], recipe, seed) for problem in problems]


@torch.inference_mode()
def fit_posteriors(
    problems: Sequence[tuple[np.ndarray, np.ndarray]], recipe: Recipe, seed: int, device: str = "cpu"
) -> list[Posterior]:
    """Fit each (inputs, target), rows in time order. No problem affects another's result beyond rounding."""
    standard = [Problem.standardise(x, y, device) for x, y in problems]
    return [
        problem.posterior(parameters, problem.solve(parameters))
        for problem, parameters in zip(standard, fit_parameters(standard, recipe, seed), strict=True)
    ]
