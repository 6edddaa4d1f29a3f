"""The fast fit: search on minibatches with few pseudo-inputs, then solve once with many."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .objective import Parameters, Solution
from .posterior import Posterior
from .problem import Problem


@dataclass(frozen=True)
class Recipe:
    """The effort spent on a fit. Variances are fractions of the target's."""

    n_pseudo: int = 192  # in the final solve
    n_search_pseudo: int = 32
    n_steps: int = 30
    batch_size: int = 256
    learning_rate: float = 0.1
    noise_floor: float = 0.02
    initial_noise: float = 0.3
    initial_length_scale: float = 1.5  # in standard deviations, times √inputs


def _constrain(free: Tensor, n_inputs: int, noise_floor: float) -> Parameters:
    positive = free[:, None, : n_inputs + 2].exp()
    return Parameters(
        pseudo_inputs=free[:, n_inputs + 2 :].unflatten(1, (-1, n_inputs)),
        length_scales=positive[:, :, :-2],
        signal=positive[:, :, -2:-1],
        noise=positive[:, :, -1:] + noise_floor,
    )


def _free_gradient(free: Tensor, gradient: Parameters) -> Tensor:
    slopes = torch.cat([part.flatten(1) for part in (*gradient[1:], gradient.pseudo_inputs)], dim=1)
    n_positive = gradient.length_scales.shape[2] + 2
    slopes[:, :n_positive].mul_(free[:, :n_positive].exp())
    return slopes


def _minibatches(n_rows: int, size: int, n_steps: int, seed: int) -> np.ndarray:
    """Row numbers, steps × size; no row comes twice in a step."""
    generator = np.random.default_rng([seed, 1])
    per_epoch = n_rows // size
    epochs = [generator.permutation(n_rows)[: per_epoch * size] for _ in range(n_steps // per_epoch + 1)]
    return np.concatenate(epochs).reshape(-1, size)[:n_steps]


def _candidates(problem: Problem, count: int, seed: int) -> Tensor:
    return problem.x[np.random.default_rng([seed, 0]).permutation(len(problem.x))[:count]]


def search(problems: Sequence[Problem], recipe: Recipe, seed: int) -> list[Parameters]:
    n_inputs = problems[0].x.shape[1]
    size = min(recipe.batch_size, len(problems[0].x))
    x, y = torch.cat([p.x for p in problems]), torch.cat([p.y for p in problems])
    starts = np.cumsum([0, *(len(p.x) for p in problems[:-1])])
    rows = np.stack([_minibatches(len(p.x), size, recipe.n_steps, seed) for p in problems], axis=1)
    batches = torch.from_numpy(rows + starts[:, None]).to(x.device).flatten(1)
    n_pseudo = min(recipe.n_search_pseudo, recipe.n_pseudo, size)
    length_scale = recipe.initial_length_scale * math.sqrt(n_inputs)
    logs = x.new_tensor([length_scale] * n_inputs + [1, recipe.initial_noise]).log()
    free = torch.stack([torch.cat([logs, _candidates(p, n_pseudo, seed).flatten()]) for p in problems])
    momentum, power = torch.zeros_like(free), torch.zeros_like(free)
    for step, batch in enumerate(batches, start=1):
        inputs = x.index_select(0, batch).view(len(problems), size, -1)
        targets = y.index_select(0, batch).view(len(problems), size)
        parameters = _constrain(free, n_inputs, recipe.noise_floor)
        slopes = _free_gradient(free, Solution(parameters, inputs, targets, keep_chunks=True).gradient())
        momentum.lerp_(slopes, 0.2)
        power.lerp_(slopes.square_(), 0.01)
        rate = recipe.learning_rate * math.sqrt(1 - 0.99**step) / (1 - 0.8**step)
        free.addcdiv_(momentum, power.sqrt().add_(1e-5), value=-rate)
    found = []
    for problem, own in zip(problems, free, strict=True):
        parameters = _constrain(own[None], n_inputs, recipe.noise_floor)
        more = _candidates(problem, recipe.n_pseudo, seed)[None, n_pseudo:]
        found.append(parameters._replace(pseudo_inputs=torch.cat([parameters.pseudo_inputs, more], dim=1)))
    return found


@torch.inference_mode()
def fit_posteriors(
    problems: Sequence[tuple[np.ndarray, np.ndarray]], recipe: Recipe, seed: int, device: str = "cpu"
) -> list[Posterior]:
    """Fit each (inputs, target). Problems are searched together, but none affects another's result."""
    standard = [Problem.standardise(x, y, device) for x, y in problems]
    alike = defaultdict(list)
    for problem in standard:
        alike[min(len(problem.x), recipe.batch_size), problem.x.shape[1]].append(problem)
    found: dict[Problem, Parameters] = {}
    for group in alike.values():
        found.update(zip(group, search(group, recipe, seed), strict=True))
    return [problem.posterior(found[problem], problem.solve(found[problem])) for problem in standard]
