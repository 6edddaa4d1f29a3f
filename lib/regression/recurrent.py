"""A small recurrent network: an LSTM over days, and a head that reads its state at each step of the day.

Whatever is constant at a station is turned into a few numbers. They enter both parts, and they scale and
shift the output.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from .problem import choose_device
from .soap import Soap

_N_CELLS, _N_HIDDEN, _MOST_CODES = 16, 32, 48
_BATCH_WINDOWS = 10
_WINDOWS_AT_ONCE = 128

Weights = Mapping[str, np.ndarray]

# On a GPU, torch warns that it must copy the LSTM's weights at each call. They are a few kilobytes.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous", module=__name__)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Standard scores, in windows of consecutive days."""

    days: Tensor
    """By window, day and input. The days that come before those of `steps` only warm the state up."""
    steps: Tensor
    """By window, day, step of the day and input."""
    constants: Tensor
    """By window and constant."""

    @classmethod
    def on(cls, device: str, days: np.ndarray, steps: np.ndarray, constants: np.ndarray) -> Self:
        place = choose_device(device)
        return cls(*(torch.as_tensor(x, dtype=torch.float32).to(place) for x in (days, steps, constants)))

    def __getitem__(self, windows: Tensor) -> "Inputs":
        return Inputs(*(x.index_select(0, windows) for x in (self.days, self.steps, self.constants)))


def train(
    inputs: Inputs, target: np.ndarray, n_steps: int, sparsity: float, seed: int
) -> dict[str, np.ndarray]:
    """Fit `target`, which is NaN where it must not be seen. `sparsity` pushes whole constants out of use."""
    rng, device = np.random.default_rng(seed), inputs.days.device
    start = _starting_weights(inputs.days.shape[2], inputs.constants.shape[1], rng)
    weights = {name: values.requires_grad_() for name, values in _as_tensors(start, device).items()}
    is_known = np.isfinite(target)
    useful, count = np.flatnonzero(is_known.any((1, 2))), n_steps * _BATCH_WINDOWS
    order = np.concatenate([rng.permutation(useful) for _ in range(count // len(useful) + 1)])[:count]
    known, wanted = (
        torch.as_tensor(x, dtype=torch.float32).to(device) for x in (is_known, np.nan_to_num(target))
    )
    optimiser, peak_rate = Soap(list(weights.values())), min(0.03, 0.35 / n_steps**0.5)
    for step, windows in enumerate(torch.as_tensor(order).to(device).split(_BATCH_WINDOWS)):
        output, counted = _forward(weights, inputs[windows])[0], known[windows]
        # The logarithm keeps the gradient's size as the errors shrink, as information does.
        loss = (((output - wanted[windows]).square() * counted).sum() / counted.sum() + 1e-6).log()
        if sparsity:
            loss = loss + sparsity * weights["code"].norm(dim=0).sum()
        rate = peak_rate * min((step + 1) / 5, 1, (n_steps - step) / (0.7 * n_steps))
        optimiser.step(torch.autograd.grad(loss, list(weights.values())), rate)
    return {name: values.detach().cpu().numpy() for name, values in weights.items()}


@torch.inference_mode()
def respond(weights: Weights, inputs: Inputs, windows: np.ndarray) -> np.ndarray:
    """By window, day and step: the output, followed by the network's last features."""
    tensors, parts = _as_tensors(weights, inputs.days.device), []
    for some in torch.as_tensor(windows).to(inputs.days.device).split(_WINDOWS_AT_ONCE):
        output, hidden, state = _forward(tensors, inputs[some])
        parts.append(torch.cat([output[..., None], hidden, state.expand(*output.shape, -1)], -1).cpu())
    return torch.cat(parts).numpy()


def _forward(weights: Mapping[str, Tensor], inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    days, steps, (_, n_days, _, n_inputs) = inputs.days, inputs.steps, inputs.steps.shape
    n_codes = len(weights["code"]) - 2
    code, scale, shift = linear(inputs.constants, weights["code"])[:, None].split([n_codes, 1, 1], -1)
    code = code.expand(-1, days.shape[1], -1)
    entering, recurring, bias = (
        x.contiguous() for x in weights["cells"].split([n_inputs + n_codes, _N_CELLS, 1], 1)
    )
    empty = days.new_zeros(1, len(days), _N_CELLS)
    state = torch.lstm(
        torch.cat([days, code], -1),
        (empty, empty),
        [entering, recurring, bias[:, 0], days.new_zeros(len(bias))],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=True,
    )[0][:, -n_days:, None]
    # The head's last row goes straight to the output. What holds for a whole day is multiplied once.
    of_step, of_day, bias = weights["head"].split([n_inputs, _N_CELLS + n_codes, 1], 1)
    daily = linear(torch.cat([state, code[:, -n_days:, None]], -1), of_day, bias[:, 0])
    hidden, direct = (linear(steps, of_step) + daily).split([_N_HIDDEN, 1], -1)
    hidden = silu(hidden)
    return (linear(hidden, weights["output"]) + direct)[..., 0] * (1 + scale) + shift, hidden, state


def _starting_weights(n_inputs: int, n_constants: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each matrix's last column is its bias. The first output is zero, and the cells forget at many rates."""
    n_codes = min(n_constants, _MOST_CODES)
    width = n_inputs + n_codes + _N_CELLS + 1
    code = rng.normal(0, 0.1 / n_constants**0.5, (n_codes + 2, n_constants))
    cells = rng.normal(0, 0.5 / width**0.5, (4 * _N_CELLS, width))
    head = rng.normal(0, 0.7 / width**0.5, (_N_HIDDEN + 1, width))
    code[n_codes:], head[-1] = 0, 0
    cells[_N_CELLS : 2 * _N_CELLS, -1] = np.linspace(0, 3, _N_CELLS)
    return {"code": code, "cells": cells, "head": head, "output": np.zeros((1, _N_HIDDEN))}


def _as_tensors(weights: Weights, device: torch.device) -> dict[str, Tensor]:
    return {
        name: torch.tensor(values, dtype=torch.float32, device=device) for name, values in weights.items()
    }
