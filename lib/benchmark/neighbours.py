"""What the errors at other times tell of the error at a step: which errors last, and for how long.

White sensor noise cannot be told from its neighbours. A missed storm can be told from the steps around it.
A drifting or replaced sensor can be told even from months away, where the soil has forgotten any storm.
Snow remembers a storm all winter, but not from one year to the next.
"""

from itertools import chain

import numpy as np

from .assessment import Columns
from .station import DAY, spread

_NEAR_STEPS = 3
_FAR_DAYS, _YEAR_DAYS = (30, 120), (210, 420)
_STRETCH_STEPS = 72

NEAR = {"errors on both sides": (-1, 1), "errors before": (-1,), "errors after": (1,)}
"""A jump in the error spoils one side, so each side also predicts alone."""
FAR = {
    "with far errors": ("far offset", "far gain"),
    "with errors a year away": ("year's offset", "year's gain"),
}
LAGGED = ("error one step before", "error two steps before")


def stretches(rows: np.ndarray, fraction: float, seed: int = 0) -> np.ndarray:
    """An even `fraction` of `rows`, in stretches, so that most still have their neighbours."""
    starts = np.arange(0, len(rows), _STRETCH_STEPS)
    chosen = spread(starts, int(np.ceil(fraction * len(starts))), seed)[:, None] + np.arange(_STRETCH_STEPS)
    return rows[chosen[chosen < len(rows)]]


def from_neighbours(
    observed: np.ndarray, predicted: np.ndarray, seconds: np.ndarray, step_seconds: int
) -> Columns:
    """For one station's rows: `predicted` mended by each of `NEAR`, the corrections `FAR`, and `LAGGED`."""
    errors, unit = observed - predicted, max(DAY, step_seconds)
    days, steps = (np.rint((seconds - seconds[0]) / length).astype(int) for length in (unit, step_seconds))
    far, n_far = _far_corrections(errors, predicted, days, unit, _FAR_DAYS)
    year, n_year = _far_corrections(errors, predicted, days, unit, _YEAR_DAYS)
    year = np.where(n_year >= n_far / 2, year, far)  # a short record cannot show that a drift ends
    on_grid = np.full(steps[-1] + _NEAR_STEPS + 1, np.nan)  # its spare end also serves before its start
    on_grid[steps] = errors
    columns = dict(zip(chain(*FAR.values()), (*far, *year), strict=True))
    columns |= {name: on_grid[steps - lag] for lag, name in enumerate(LAGGED, 1)}
    for name, sides in NEAR.items():
        near = [on_grid[steps + side * lag] for lag in range(1, _NEAR_STEPS + 1) for side in sides]
        columns[name] = predicted + _held_out_line(np.column_stack([*_gaps_filled(near), *far]), errors, days)
    return {name: values.astype(np.float32) for name, values in columns.items()}


def _gaps_filled(near: list[np.ndarray]) -> list[np.ndarray]:
    """A missing neighbour takes the nearest one that is there."""
    nearest = np.zeros(len(near[0]))
    for values in reversed(near):
        nearest = np.where(np.isnan(values), nearest, values)
    return [np.where(np.isnan(values), nearest, values) for values in near]


def _held_out_line(x: np.ndarray, target: np.ndarray, days: np.ndarray) -> np.ndarray:
    """Alternate months predict each other."""
    predicted, half = np.zeros(len(x)), days // 30 % 2 == 0
    for rows in (half, ~half):
        normal = x[~rows].T @ x[~rows]
        penalty = np.diag(normal.diagonal() * 2 / max((~rows).sum(), 1) + 1e-30)
        predicted[rows] = x[rows] @ np.linalg.solve(normal + penalty, x[~rows].T @ target[~rows])
    return predicted


def _far_corrections(
    errors: np.ndarray, prediction: np.ndarray, days: np.ndarray, unit: int, window: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The errors' offset and slope against the prediction, fitted `window` days away; and from how many."""
    nearest, farthest = (
        max(round(count * DAY / unit), fewest) for count, fewest in zip(window, (4, 12), strict=True)
    )
    is_far = np.abs(np.arange(-farthest, farthest + 1)) >= nearest
    centred = prediction - prediction.mean()
    n, e, p, pp, ep = (
        np.convolve(np.bincount(days, values), is_far)[farthest + days]
        for values in (np.ones(len(days)), errors, centred, centred**2, errors * centred)
    )
    n = np.maximum(n, 1)
    slope = (ep - e * p / n) / (pp - p * p / n + 0.2 * n * centred.var() + 1e-30)
    return np.array([e / n, slope * (centred - p / n)]), n
