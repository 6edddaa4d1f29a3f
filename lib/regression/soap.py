"""SOAP (Vyas et al. 2024): Adam, in the eigenbases of each matrix's gradient covariance.

A small recurrent network is badly conditioned, and its matrices are so small that rotating them costs little.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM, _SQUARES = 0.85, 0.95
_STEPS_PER_BASIS = 10
_LONGEST_ROTATED_SIDE = 128


class Soap:
    def __init__(self, matrices: Sequence[Tensor]) -> None:
        self._matrices = [_Matrix(matrix) for matrix in matrices]
        self._n_steps = 0

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        self._n_steps += 1
        count = self._n_steps
        rate *= (1 - _SQUARES**count) ** 0.5 / (1 - _MOMENTUM**count)
        for matrix, gradient in zip(self._matrices, gradients, strict=True):
            matrix.step(gradient, rate, is_basis_due=count % _STEPS_PER_BASIS == 1 or count in (3, 6))


class _Matrix:
    def __init__(self, values: Tensor) -> None:
        self.values, self.momentum, self.squares = values, torch.zeros_like(values), torch.zeros_like(values)
        self.sides = [side for side in (0, 1) if 1 < values.shape[side] <= _LONGEST_ROTATED_SIDE]
        self.covariances = {side: values.new_zeros((values.shape[side],) * 2) for side in self.sides}
        self.bases: dict[int, Tensor] = {}

    def step(self, gradient: Tensor, rate: float, is_basis_due: bool) -> None:
        for side, covariance in self.covariances.items():
            rows = gradient.T if side else gradient
            covariance.addmm_(rows, rows.T, beta=_SQUARES)
            if is_basis_due:
                # Scaled and lifted, since the solver fails on a matrix of nearly nothing.
                lifted = covariance / (covariance.trace() + 1e-30) + 1e-6 * torch.eye(len(rows)).to(rows)
                self.bases[side] = torch.linalg.eigh(lifted)[1]
        self.momentum.lerp_(gradient, 1 - _MOMENTUM)
        rotated, direction = self._rotate(torch.stack([gradient, self.momentum]))
        self.squares.lerp_(rotated.square_(), 1 - _SQUARES)
        direction = (direction / self.squares.sqrt().add_(1e-8)).clamp_(-3, 3)
        self.values.sub_(self._rotate(direction, back=True), alpha=rate)

    def _rotate(self, matrix: Tensor, back: bool = False) -> Tensor:
        for side, basis in self.bases.items():
            turn = basis.T if back else basis
            matrix = matrix @ turn if side else turn.T @ matrix
        return matrix
