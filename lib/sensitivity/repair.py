"""Bring one sampled trajectory inside its constraints (Smith et al. 2022).

A stretch of runs that agree on a constrained set is repaired once, so the step of an unrelated parameter
never changes that set.
"""

from itertools import pairwise

import numpy as np

from .space import ParameterSpace


def repair(
    space: ParameterSpace, trajectory: np.ndarray, steps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A repaired copy of `trajectory` (runs, parameters), in which parameter i moves after run `steps[i]`."""
    values = trajectory.copy()
    for members in space.simplexes:
        bounds = space.low[members], space.high[members]
        values[:, members] = _repair_sum(values[:, members], steps[members], *bounds, rng)
    for smaller, larger in space.ceilings.items():
        ceiling = values[:, larger].min(axis=1)
        changes = np.flatnonzero((np.diff(ceiling) != 0) | (np.diff(values[:, smaller]) != 0)) + 1
        for start, stop in pairwise([0, *changes, len(values)]):
            if values[start, smaller] > ceiling[start]:
                values[start:stop, smaller] = rng.uniform(space.low[smaller], ceiling[start])
    return values


def repair_point(space: ParameterSpace, unit: np.ndarray) -> np.ndarray:
    """Parameter values from a point of the unit cube, repaired without chance: equal points stay equal."""
    values = space.low + unit * (space.high - space.low)
    for members in space.simplexes:
        values[members] = _share_shortfall(values[members], space.low[members], space.high[members], 1.0)
    for smaller, larger in space.ceilings.items():
        ceiling = min(values[larger].min(), space.high[smaller])
        values[smaller] = min(space.low[smaller] + unit[smaller] * (ceiling - space.low[smaller]), ceiling)
    return values


def _repair_sum(
    values: np.ndarray, steps: np.ndarray, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    repaired = np.empty_like(values)
    repaired[:] = _share_shortfall(values[0], low, high, 1.0)
    for member in np.argsort(steps):
        before = repaired[steps[member], member]
        point = _share_shortfall(values[steps[member] + 1], low, high, 1.0)
        if abs(point[member] - before) < 1e-9 * (high - low)[member]:
            others = np.arange(len(point)) != member
            least = max(low[member], 1 - high[others].sum())
            most = min(high[member], 1 - low[others].sum())
            inward = most if most - before > before - least else least
            point[member] = before + (inward - before) * rng.uniform(0.1, 0.5)
            point[others] = _share_shortfall(point[others], low[others], high[others], 1 - point[member])
        repaired[steps[member] + 1 :] = point
    return repaired


def _share_shortfall(point: np.ndarray, low: np.ndarray, high: np.ndarray, total: float) -> np.ndarray:
    """Add equal shares of the shortfall; what a member at its bound cannot take goes to the others."""
    for _ in point:
        shortfall = total - point.sum()
        has_room = point < high if shortfall > 0 else point > low
        point = np.clip(point + has_room * shortfall / max(has_room.sum(), 1), low, high)
    return point
