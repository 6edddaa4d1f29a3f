"""Sobol indices through SALib: a second opinion on the parameters that Morris screening selected."""

from collections.abc import Sequence

import numpy as np

from .repair import repair_point
from .space import ParameterSpace

FEWEST_SAMPLES = 8


def sobol_runs(space: ParameterSpace, groups: Sequence[int], samples: int, seed: int = 0) -> np.ndarray:
    """Saltelli's `samples × (len(groups) + 2)` runs. The other parameters stay in the middle of their range.

    `groups` index `space.groups`. A constrained set moves as one, so its repair confounds nothing.
    """
    from SALib.sample.sobol import sample

    members = [member for group in groups for member in space.groups[group]]
    problem = _problem([f"g{group}" for group in groups for _ in space.groups[group]])
    varied = sample(problem, samples, calc_second_order=False, seed=seed)
    if len(groups) == 1:  # SALib then moves the members one by one; moved together, they turn A into B
        varied = varied.reshape(samples, -1, len(members))[:, [0, -1, -1]].reshape(-1, len(members))
    unit = np.full((len(varied), len(space.names)), 0.5)
    unit[:, members] = varied
    return np.array([repair_point(space, point) for point in unit])


def sobol_indices(scores: np.ndarray, size: int, seed: int = 0) -> tuple[np.ndarray, int]:
    """From one metric over `sobol_runs` of `size` groups: (size, 4) of first-order index, its 95% margin,
    total index and its margin; and how many base samples were used. One with a failed run is left out."""
    from SALib.analyze.sobol import analyze

    blocks = scores.reshape(-1, size + 2)
    blocks = blocks[np.isfinite(blocks).all(axis=1)]
    if len(blocks) < FEWEST_SAMPLES or np.ptp(blocks[:, [0, -1]]) == 0:
        return np.full((size, 4), np.nan), len(blocks)
    problem = _problem([f"g{group}" for group in range(size)])
    # SALib takes a seed of 0 for none.
    found = analyze(problem, blocks.ravel(), calc_second_order=False, seed=seed + 1)
    return np.column_stack([found[key] for key in ("S1", "S1_conf", "ST", "ST_conf")]), len(blocks)


def _problem(groups: list[str]) -> dict:
    size = len(groups)
    problem = {"num_vars": size, "names": [f"x{index}" for index in range(size)], "bounds": [[0, 1]] * size}
    return problem | {"groups": groups}
