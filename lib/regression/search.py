"""Adam on the likelihood of minibatches, for several problems at once."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from .objective import Parameters, Solution
from .problem import Problem

_MOMENTUM, _MEMORY = 0.8, 0.99  # Adam's, short because a search has only tens of steps


def _unconstrain(parameters: Parameters, noise_floor: float) -> Tensor:
    """One row of free numbers per problem: logarithms of what is positive, then the pseudo-inputs."""
    pseudo_inputs, length_scales, signal, noise = parameters
    logarithms = torch.cat([length_scales, signal, noise - noise_floor], dim=2).log()
    return torch.cat([logarithms.flatten(1), pseudo_inputs.flatten(1)], dim=1)


def _constrain(free: Tensor, n_inputs: int, noise_floor: float) -> Parameters:
    positive = free[:, None, : n_inputs + 2].exp()
    return Parameters(
        pseudo_inputs=free[:, n_inputs + 2 :].unflatten(1, (-1, n_inputs)),
        length_scales=positive[:, :, :-2],
        signal=positive[:, :, -2:-1],
        noise=positive[:, :, -1:] + noise_floor,
    )


def _free_gradient(free: Tensor, gradient: Parameters) -> Tensor:
    """The chain rule through `_constrain`."""
    slopes = torch.cat([part.flatten(1) for part in (*gradient[1:], gradient.pseudo_inputs)], dim=1)
    n_positive = gradient.length_scales.shape[2] + 2
    slopes[:, :n_positive].mul_(free[:, :n_positive].exp())
    return slopes


def _minibatches(n_rows: int, size: int, seed: int) -> Iterator[np.ndarray]:
    """Row numbers, without end. No row comes twice in a batch, where it would look free of noise."""
    generator = np.random.default_rng([seed, 1])
    while True:
        yield from generator.permutation(n_rows)[: n_rows - n_rows % size].reshape(-1, size)


class Search:
    """Moves all parameters of each problem from its start. Every problem needs `batch_size` rows or more.

    Adam is written out because torch.optim's bookkeeping would outweigh the step of a small fit.
    `pseudo_pace` is the pseudo-inputs' learning rate as a fraction of that of the other parameters.
    `strictness` is that of `Solution`.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        starts: Sequence[Parameters],
        *,
        batch_size: int,
        noise_floor: float,
        seed: int,
        pseudo_pace: float = 1.0,
        strictness: float = 1.0,
    ) -> None:
        self._problems, self._noise_floor, self._strictness = problems, noise_floor, strictness
        self._n_inputs = problems[0].x.shape[1]
        self._batches = [_minibatches(len(problem.x), batch_size, seed) for problem in problems]
        self._free = torch.cat([_unconstrain(start, noise_floor) for start in starts])
        self._mean, self._power = torch.zeros_like(self._free), torch.zeros_like(self._free)
        self._pace = torch.ones_like(self._free[0])
        self._pace[self._n_inputs + 2 :] = pseudo_pace
        self.n_steps = 0

    def next_rows(self) -> tuple[Tensor, Tensor]:
        """The next minibatch of every problem."""
        picks = torch.from_numpy(np.stack([next(batches) for batches in self._batches])).to(self._free.device)
        x = self._free.new_empty(*picks.shape, self._n_inputs)
        y = self._free.new_empty(picks.shape)
        for problem, rows, inputs, targets in zip(self._problems, picks, x, y, strict=True):
            torch.index_select(problem.x, 0, rows, out=inputs)
            torch.index_select(problem.y, 0, rows, out=targets)
        return x, y

    def advance(self, n_steps: int, learning_rate: float) -> list[Parameters]:
        """Take more steps, and return where each problem has arrived."""
        for _ in range(n_steps):
            parameters = _constrain(self._free, self._n_inputs, self._noise_floor)
            solution = Solution(parameters, *self.next_rows(), keep_chunks=True, strictness=self._strictness)
            slopes = _free_gradient(self._free, solution.gradient())
            self.n_steps += 1
            self._mean.lerp_(slopes, 1 - _MOMENTUM)
            self._power.lerp_(slopes.square_(), 1 - _MEMORY)
            rate = learning_rate * math.sqrt(1 - _MEMORY**self.n_steps) / (1 - _MOMENTUM**self.n_steps)
            self._free.addcdiv_(self._mean * self._pace, self._power.sqrt().add_(1e-5), value=-rate)
        return [_constrain(free[None].clone(), self._n_inputs, self._noise_floor) for free in self._free]
