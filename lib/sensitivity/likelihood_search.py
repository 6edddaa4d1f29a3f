"""The likelihood's maximum for each run.

With heavy tails the surface has a small peak wherever a residual meets the density's cusp, which is why a
general optimiser needs hundreds of starts. Here the cusp is blunted, the smooth surface climbed from a few
starts, and the cusp sharpened by stages; short restarts then try the neighbouring peaks.
"""

import hashlib
from itertools import cycle

import numpy as np
from numba import njit

from ..threads import map_on_threads
from .likelihood import LOWER, SCRATCH_ROWS, UPPER, Problem, differentiate, evaluate, observed_steps

FEWEST_OBSERVATIONS = 20
# By stage: the cusp's rounding; the gain at which a climb stops; how far behind the best climb so far another
# is given up; and how close to it another is taken to be the same.
_ROUNDINGS = (0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-5, 1e-7, 1e-10, 0.0)
_TOLERANCES = (0.01, 0.01, 0.01, 0.01, 0.02, 0.03, 0.01, 1e-3, 1e-3, 1e-3, 1e-7)
_SLACKS = (60.0, 25.0, 10.0, 5.0, 2.5, 1.5, 1.0, 0.5, 0.2, 0.05, 0.0)
_SAME = (0.02, 0.02, 0.01, 0.01, 0.003, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
# β, ξ, σ0's share of the noise, φ, μ_h times the peak, first stage. Starts at φ = 1 and ξ = 1 find the spike
# that repeated gauge readings make.
_STARTS = (
    (1.0, 1.0, 1.0, 0.95, 0.0, 0),
    (1.0, 1.0, 0.1, 0.95, 0.0, 0),
    (0.5, 1.0, 0.5, 0.5, 0.0, 0),
    (3.0, 2.0, 0.5, 0.8, 0.0, 1),
    (3.0, 0.5, 0.5, 0.8, 0.0, 1),
    (1.0, 1.0, 0.5, 0.9, 1.0, 0),
    (3.0, 1.0, 0.5, 0.9, 3.0, 1),
    (5.0, 1.0, 0.5, 1.0, 0.0, 3),
    (5.0, 1.0, 0.9, 1.0, 0.0, 5),
    (5.0, 1.0, 0.0, 0.9, 0.0, 3),
)
# A restart's distance from the best point in standard errors, and its first stage.
_KICKS = ((2.0, 4), (5.0, 3), (1.0, 5), (3.0, 4), (1.5, 5), (8.0, 3), (2.0, 5), (0.5, 6))
_NORMAL_DRAWS = np.random.default_rng(0).standard_normal((72, 6))
_MOST_ITERATIONS = 60


def maximise_likelihood(
    observed: np.ndarray, simulated: np.ndarray, steps: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The highest log-likelihood of each run in `simulated` (runs, steps), and where it lies (runs, 6).

    `steps` numbers the columns if they are not consecutive. A failed run gives NaN. The search is the same
    for every run, so equal runs score equally.
    """
    observed, simulated, gaps = observed_steps(observed, simulated, steps)
    heights, thetas = np.full(len(simulated), np.nan), np.full((len(simulated), 6), np.nan)
    if len(observed) < FEWEST_OBSERVATIONS:
        return heights, thetas
    equal_runs: dict[bytes, list[int]] = {}
    for run in np.flatnonzero(np.isfinite(simulated).all(axis=1)).tolist():
        equal_runs.setdefault(hashlib.sha256(simulated[run]).digest(), []).append(run)

    def search(runs: list[int]) -> None:
        scratch = np.empty((SCRATCH_ROWS, len(observed)))
        heights[runs], thetas[runs] = _search((observed, simulated[runs[0]], gaps, scratch))

    map_on_threads(search, list(equal_runs.values()))
    return heights, thetas


def _search(problem: Problem) -> tuple[float, np.ndarray]:
    observed, simulated = problem[:2]
    noise = np.abs(np.diff(observed - simulated)).mean() + 1e-6
    level, peak = np.abs(simulated).mean() + 1e-6, np.abs(simulated).max() + 1e-6
    record, best = np.full(len(_ROUNDINGS), -np.inf), np.full(6, np.nan)
    for beta, xi, constant, phi, bias, stage in _STARTS:
        proportional = 0.0 if simulated.min() < 0 else (1 - constant) * noise / level
        start = np.array([beta, xi, constant * noise, proportional, phi, bias / peak])
        _sharpen(problem, start, stage, record, best)
    if best[0] > 0.9:  # below this there is no cusp
        moves = _NORMAL_DRAWS @ _covariance_root(problem, best)
        for move, (reach, stage) in zip(moves, cycle(_KICKS)):
            _sharpen(problem, best + reach * move, stage, record, best)
    return (record[-1] if np.isfinite(record[-1]) else np.nan), best


def _covariance_root(problem: Problem, theta: np.ndarray) -> np.ndarray:
    evaluate(theta, 0.1, problem)
    differentiate(theta, 0.1, problem)
    curvature = np.nan_to_num(_outer_product(problem[3]))
    scale = np.sqrt(np.diag(curvature)) + 1e-9
    return np.linalg.inv(np.linalg.cholesky(curvature / np.outer(scale, scale) + 1e-6 * np.eye(6))) / scale


# Plain loops from here on: numpy's array expressions would triple the time to compile.
@njit(cache=True, nogil=True)
def _sharpen(problem: Problem, theta: np.ndarray, first: int, record: np.ndarray, best: np.ndarray) -> None:
    """Climb at each rounding from `first` on, unless it falls behind the `record` that `best` set there."""
    heights = record.copy()
    for stage in range(first, len(_ROUNDINGS)):
        height, theta = _climb(problem, theta, _ROUNDINGS[stage], _TOLERANCES[stage])
        if not height > record[stage] - _SLACKS[stage] or abs(height - record[stage]) < _SAME[stage]:
            return
        heights[stage] = height
    for stage in range(len(record)):
        record[stage] = heights[stage]
    for i in range(6):
        best[i] = theta[i]


@njit(cache=True, error_model="numpy")
def _climb(
    problem: Problem, start: np.ndarray, rounding: float, tolerance: float
) -> tuple[float, np.ndarray]:
    """Bounded BFGS, whose curvature starts as the outer product of the terms' gradients."""
    theta = _moved(start, start, 0.0)
    height = evaluate(theta, rounding, problem)
    if height == -np.inf:
        return height, theta
    gradient = differentiate(theta, rounding, problem)
    curvature = _outer_product(problem[3])
    for _ in range(_MOST_ITERATIONS):
        step = _newton_step(theta, gradient, curvature)
        if not _dot(gradient, step) > tolerance:
            break
        trial, reached = theta, height
        for shortening in range(12):
            trial = _moved(theta, step, 0.3**shortening)
            reached = evaluate(trial, rounding, problem)
            if reached > height:
                break
        if not reached > height:
            break
        fresh = differentiate(trial, rounding, problem)
        # After a long stride the old curvature says nothing about the new place.
        if reached - height > 20 or not _update_curvature(curvature, trial - theta, gradient - fresh):
            curvature = _outer_product(problem[3])
        theta, height, gradient = trial, reached, fresh
    return height, theta


@njit(cache=True)
def _moved(theta: np.ndarray, step: np.ndarray, length: float) -> np.ndarray:
    moved = np.empty(6)
    for i in range(6):
        moved[i] = min(max(theta[i] + length * step[i], LOWER[i]), UPPER[i])
    return moved


@njit(cache=True, error_model="numpy")
def _update_curvature(curvature: np.ndarray, moved: np.ndarray, bent: np.ndarray) -> bool:
    expected = np.empty(6)
    for i in range(6):
        expected[i] = _dot(curvature[i], moved)
    actual, predicted = _dot(moved, bent), _dot(moved, expected)
    for i in range(6):
        for j in range(6):
            curvature[i, j] += bent[i] * bent[j] / actual - expected[i] * expected[j] / predicted
    return actual > 0


@njit(cache=True, error_model="numpy")
def _newton_step(theta: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """The step to the quadratic model's top, with whatever would cross a bound held at that bound."""
    step, is_held, system = np.empty(6), np.empty(6, np.bool_), np.empty((6, 7))
    for i in range(6):
        step[i], is_held[i] = 0.0, theta[i] == (UPPER[i] if gradient[i] > 0 else LOWER[i])
    for _ in range(6):
        for i in range(6):
            for j in range(6):
                system[i, j] = (1.0 if i == j else 0.0) if is_held[i] else curvature[i, j]
            system[i, i] = system[i, i] * (1 + 1e-10) + 1e-12
            system[i, 6] = step[i] if is_held[i] else gradient[i]
        for i in range(6):
            for row in range(6):
                if row != i:
                    factor = system[row, i] / system[i, i]
                    for j in range(i, 7):
                        system[row, j] -= factor * system[i, j]
        first, share, edge = -1, 1.0, 0.0
        for i in range(6):
            step[i] = system[i, 6] / system[i, i]
            room = (UPPER[i] if step[i] > 0 else LOWER[i]) - theta[i]
            if not is_held[i] and abs(room) < share * abs(step[i]):
                first, share, edge = i, abs(room / step[i]), room
        if first < 0:
            break
        is_held[first], step[first] = True, edge
    return step


@njit(cache=True)
def _outer_product(scratch: np.ndarray) -> np.ndarray:
    product = np.empty((6, 6))
    for i in range(6):
        for j in range(i + 1):
            product[i, j] = product[j, i] = _dot(scratch[i, :-1], scratch[j, :-1])
    return product


@njit(cache=True, fastmath={"reassoc", "contract"})
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total
