"""A regression problem in standard units, and the way back to the units of its data."""

from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .objective import Parameters, Solution
from .posterior import Posterior

_FIRST_USE = Lock()


def choose_device(name: str) -> torch.device:
    """A torch device by name; "auto" is the GPU where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f'the device is "{name}", but torch finds no CUDA GPU; "auto" would use the CPU')
    if device.type == "cuda":
        with _FIRST_USE:
            _load_linear_algebra(device)
    return device


@cache
def _load_linear_algebra(device: torch.device) -> None:
    """torch loads it at the first use, and fails if two threads get there together."""
    torch.linalg.cholesky(torch.ones(1, 1, device=device))


def _standardise(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standard scores in float32, means and spreads. A constant column has scores and spread of zero."""
    scores = np.subtract(columns, columns[0], dtype=np.float64, order="C")
    shift = scores.mean(axis=0)
    if not np.isfinite(shift).all():
        raise ValueError("a regression cannot be fitted to missing or infinite values")
    scores -= shift
    spread = np.sqrt(np.einsum("nd,nd->d", scores, scores) / len(scores))
    scores *= np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return scores.astype(np.float32), columns[0] + shift, spread


@dataclass(frozen=True, eq=False)
class Problem:
    """Inputs (N × D) and target (N) with mean 0 and variance 1."""

    x: Tensor
    y: Tensor
    input_mean: np.ndarray
    input_spread: np.ndarray
    target_mean: np.ndarray
    target_spread: np.ndarray

    @classmethod
    def standardise(cls, x: np.ndarray, y: np.ndarray, device: str) -> Self:
        if x.ndim != 2 or x.size == 0 or y.shape != x.shape[:1]:
            raise ValueError(f"expected rows of inputs and a target for each, got {x.shape} and {y.shape}")
        inputs, input_mean, input_spread = _standardise(x)
        target, target_mean, target_spread = _standardise(y[:, None])
        place = choose_device(device)
        tensors = torch.from_numpy(inputs).to(place), torch.from_numpy(target[:, 0]).to(place)
        return cls(*tensors, input_mean, input_spread, target_mean, target_spread)

    def solve(self, parameters: Parameters, *, keep_chunks: bool = False) -> Solution:
        return Solution(parameters, self.x[None], self.y[None], keep_chunks=keep_chunks)

    def posterior(self, parameters: Parameters, solution: Solution) -> Posterior:
        length_scales = parameters.length_scales[0, 0].cpu().numpy()
        weights = (solution.weights() * parameters.signal[0])[0].cpu().numpy()
        return Posterior(
            input_mean=self.input_mean,
            # Nothing was learnt about an input that never varied, so predictions ignore it.
            length_scales=np.where(self.input_spread > 0, length_scales * self.input_spread, np.inf),
            pseudo_inputs=parameters.pseudo_inputs[0].cpu().numpy() / length_scales,
            weights=weights * self.target_spread,
            target_mean=self.target_mean,
        )
