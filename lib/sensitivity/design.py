"""Morris trajectories: each moves every parameter once, by half its levels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .repair import repair
from .space import ParameterSpace

TINY_MOVE = 0.01  # of a parameter's range; an effect divided by less is mostly its neighbours'
MOST_VALUES = 200_000_000  # runs times parameters; the paper's design has 3 million
_REPAIR_ATTEMPTS = 20


@dataclass(frozen=True)
class Design:
    space: ParameterSpace
    values: np.ndarray  # (trajectories, parameters + 1, parameters), after repair
    steps: np.ndarray  # (trajectories, parameters): the step at which each parameter was meant to move

    @property
    def runs(self) -> np.ndarray:
        """One row of parameter values for each model run, trajectory after trajectory."""
        return self.values.reshape(-1, self.values.shape[-1])

    @property
    def moves(self) -> np.ndarray:
        """Each parameter's real, signed move as a share of its range, shaped like `steps`."""
        return _moves(self.space, self.values, self.steps)


def morris_design(
    space: ParameterSpace,
    *,
    trajectories: int = 40,
    levels: int = 100,
    starts: Literal["random", "latin-hypercube"] = "random",
    seed: int = 0,
) -> Design:
    """Sample trajectories, with SALib's sampler or from stratified starts, and repair their constraints."""
    if levels < 2 or levels % 2 or trajectories < 2:
        raise ValueError("a design needs an even number of levels and at least two trajectories")
    size = len(space.names)
    if trajectories * (size + 1) * size > MOST_VALUES:
        raise ValueError(f"{trajectories} trajectories of {size} parameters exceed {MOST_VALUES:,} values")
    rng = np.random.default_rng(seed)
    sample = _salib_levels if starts == "random" else _stratified_levels
    level = sample(size, trajectories, levels, rng)
    steps = np.diff(level, axis=1).astype(bool).argmax(axis=1)
    values = np.minimum(space.low + level / (levels - 1) * (space.high - space.low), space.high)
    if len(space.groups) < size:
        values = np.stack([_repair_well(space, *one, rng) for one in zip(values, steps, strict=True)])
    return Design(space, values, steps)


def _salib_levels(size: int, trajectories: int, levels: int, rng: np.random.Generator) -> np.ndarray:
    from SALib.sample.morris import sample  # loads pandas and matplotlib, which reading a design never needs

    problem = {"num_vars": size, "names": [f"x{index}" for index in range(size)], "bounds": [[0, 1]] * size}
    unit = sample(problem, trajectories, num_levels=levels, seed=rng)
    # Whole levels, so that a parameter that stays put does so to the last bit.
    return np.rint(unit * (levels - 1)).reshape(trajectories, size + 1, size)


def _stratified_levels(size: int, trajectories: int, levels: int, rng: np.random.Generator) -> np.ndarray:
    strata = rng.permuted(np.tile(np.arange(trajectories), (size, 1)), axis=1).T
    start = np.floor((strata + rng.random(strata.shape)) * levels / trajectories)
    jump = np.where(start < levels // 2, levels // 2, -levels // 2)
    steps = rng.permuted(np.tile(np.arange(size), (trajectories, 1)), axis=1)
    has_moved = np.arange(size + 1)[:, None] > steps[:, None, :]
    return start[:, None, :] + has_moved * jump[:, None, :]


def _repair_well(
    space: ParameterSpace, trajectory: np.ndarray, steps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Repair is random, so draw again when it leaves a tiny move."""
    best, widest = trajectory, 0.0
    for _ in range(_REPAIR_ATTEMPTS):
        repaired = repair(space, trajectory, steps, rng)
        narrowest = np.abs(_moves(space, repaired[None], steps[None])).min()
        if narrowest > widest:
            best, widest = repaired, narrowest
        if widest >= TINY_MOVE:
            break
    if widest == 0:
        raise ValueError("the constraints leave a parameter no room to move: widen its bounds")
    return best


def _moves(space: ParameterSpace, values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    before = np.take_along_axis(values, steps[:, None, :], axis=1)[:, 0]
    after = np.take_along_axis(values, steps[:, None, :] + 1, axis=1)[:, 0]
    return (after - before) / (space.high - space.low)
