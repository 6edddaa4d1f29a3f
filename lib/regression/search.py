"""Adam on the likelihood of minibatches, for several problems at once."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .objective import Parameters, Solution
from .problem import Problem


def unconstrain(parameters: Parameters, noise_floor: float) -> Tensor:
    """One row of free numbers per problem: logarithms of what is positive, then the pseudo-inputs."""
    pseudo_inputs, length_scales, signal, noise = parameters
    logarithms = torch.cat([length_scales, signal, noise - noise_floor], dim=2).log()
    return torch.cat([logarithms.flatten(1), pseudo_inputs.flatten(1)], dim=1)


def constrain(free: Tensor, n_inputs: int, noise_floor: float) -> Parameters:
    positive = free[:, None, : n_inputs + 2].exp()
    return Parameters(
        pseudo_inputs=free[:, n_inputs + 2 :].unflatten(1, (-1, n_inputs)),
        length_scales=positive[:, :, :-2],
        signal=positive[:, :, -2:-1],
        noise=positive[:, :, -1:] + noise_floor,
    )


def free_gradient(free: Tensor, gradient: Parameters) -> Tensor:
    """The chain rule through `constrain`."""
    slopes = torch.cat([part.flatten(1) for part in (*gradient[1:], gradient.pseudo_inputs)], dim=1)
    n_positive = gradient.length_scales.shape[2] + 2
    slopes[:, :n_positive].mul_(free[:, :n_positive].exp())
    return slopes


class Adam:
    """Adam with a short memory, in five operations: torch.optim's bookkeeping outweighs a small fit's step."""

    _MOMENTUM, _MEMORY = 0.8, 0.99

    def __init__(self, free: Tensor) -> None:
        self._free, self._mean, self._power = free, torch.zeros_like(free), torch.zeros_like(free)
        self._n_steps = 0

    def step(self, slopes: Tensor, rate: float) -> None:
        self._n_steps += 1
        self._mean.lerp_(slopes, 1 - self._MOMENTUM)
        self._power.lerp_(slopes.square(), 1 - self._MEMORY)
        debias = math.sqrt(1 - self._MEMORY**self._n_steps) / (1 - self._MOMENTUM**self._n_steps)
        self._free.addcdiv_(self._mean, self._power.sqrt().add_(1e-5), value=-rate * debias)


def _minibatches(n_rows: int, size: int, n_steps: int, seed: int) -> np.ndarray:
    """Row numbers, steps × size. No row comes twice in a step, where it would look free of noise."""
    generator = np.random.default_rng([seed, 1])
    per_epoch = n_rows // size
    epochs = [generator.permutation(n_rows)[: per_epoch * size] for _ in range(n_steps // per_epoch + 1)]
    return np.concatenate(epochs).reshape(-1, size)[:n_steps]


def descend(
    problems: Sequence[Problem],
    starts: Sequence[Parameters],
    *,
    rates: Sequence[float],
    batch_size: int,
    noise_floor: float,
    seed: int,
) -> list[Parameters]:
    """Take one step per learning rate from each start. Every problem needs `batch_size` rows or more."""
    n_inputs = problems[0].x.shape[1]
    x, y = torch.cat([p.x for p in problems]), torch.cat([p.y for p in problems])
    first_rows = np.cumsum([0, *(len(p.x) for p in problems[:-1])])
    rows = np.stack([_minibatches(len(p.x), batch_size, len(rates), seed) for p in problems], axis=1)
    batches = torch.from_numpy(rows + first_rows[:, None]).to(x.device).flatten(1)

    free = torch.cat([unconstrain(start, noise_floor) for start in starts])
    adam = Adam(free)
    for batch, rate in zip(batches, rates, strict=True):
        inputs = x.index_select(0, batch).view(len(problems), batch_size, n_inputs)
        targets = y.index_select(0, batch).view(len(problems), batch_size)
        solution = Solution(constrain(free, n_inputs, noise_floor), inputs, targets, keep_chunks=True)
        adam.step(free_gradient(free, solution.gradient()), rate)
    return [constrain(own[None], n_inputs, noise_floor) for own in free]
