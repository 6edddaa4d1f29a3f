"""The compiled inner loop: component-wise EM with annihilation (Figueiredo and Jain 2002).

Points are stored as (dimension, point), so that every inner loop runs along points in vector instructions.
Densities are kept relative to a per-point level, which gives the range of logarithms at the cost of products.
"""

import math

import numpy as np
from numba import njit

from ..vector_math import vector_exp

_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"})

_EXPONENT_LIMIT = 600.0
_SAFE_RANGE = 1e150


@_compiled
def _exponentiate(values: np.ndarray, levels: np.ndarray) -> None:
    """Replace values by exp(values − levels)."""
    for i in range(values.size):
        values[i] = vector_exp(values[i] - levels[i], _EXPONENT_LIMIT)


@_compiled
def _log_normal(
    points: np.ndarray, mean: np.ndarray, covariance: np.ndarray, out: np.ndarray, scratch: np.ndarray
) -> bool:
    """Write the log density of each point; false if the covariance is singular."""
    dimensions, size = points.shape
    root = np.zeros((dimensions, dimensions))
    constant = -0.5 * dimensions * math.log(2 * math.pi)
    for a in range(dimensions):
        for b in range(a + 1):
            rest = covariance[a, b]
            for c in range(b):
                rest -= root[a, c] * root[b, c]
            if a == b and not rest > 1e-13 * covariance[a, a] + 1e-28:
                return False
            root[a, b] = math.sqrt(rest) if a == b else rest / root[b, b]
        constant -= math.log(root[a, a])
    for i in range(size):
        out[i] = constant
    for a in range(dimensions):
        whitened, row, centre, inverse = scratch[a], points[a], mean[a], 1 / root[a, a]
        for i in range(size):
            whitened[i] = (row[i] - centre) * inverse
        for b in range(a):
            earlier, factor = scratch[b], root[a, b] * inverse
            for i in range(size):
                whitened[i] -= factor * earlier[i]
        for i in range(size):
            out[i] -= 0.5 * whitened[i] * whitened[i]
    return True


@_compiled
def _update_moments(
    points: np.ndarray, shares: np.ndarray, support: float, mean: np.ndarray, covariance: np.ndarray
) -> None:
    dimensions, size = points.shape
    for a in range(dimensions):
        row, total = points[a], 0.0
        for i in range(size):
            total += shares[i] * row[i]
        mean[a] = centre = total / support
        for b in range(a + 1):
            other, other_centre, total = points[b], mean[b], 0.0
            for i in range(size):
                total += shares[i] * (row[i] - centre) * (other[i] - other_centre)
            covariance[a, b] = covariance[b, a] = total / support


@_compiled
def _partial_sums(
    weights: np.ndarray, densities: np.ndarray, first: int, before: np.ndarray, onwards: np.ndarray
) -> None:
    """The mixture's density from components before `first`, and from each later one onwards.

    Adding the two is free of the cancellation that subtracting a dying component from a running total has.
    """
    size = before.size
    for i in range(size):
        before[i] = 0.0
    for n in range(weights.size - 1, -1, -1):
        weight, density = weights[n], densities[n]
        if n < first:
            for i in range(size):
                before[i] += weight * density[i]
        else:
            this, later = onwards[n], onwards[n + 1]
            for i in range(size):
                this[i] = later[i] + weight * density[i]


@_compiled
def _relevel(
    points: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    densities: np.ndarray,
    levels: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Recompute every density relative to the highest at its point."""
    for i in range(levels.size):
        levels[i] = -1e300
    for n in range(weights.size):
        if weights[n] > 0:
            density = densities[n]
            _log_normal(points, means[n], covariances[n], density, scratch)
            for i in range(levels.size):
                levels[i] = max(levels[i], density[i])
    for n in range(weights.size):
        _exponentiate(densities[n], levels)


@_compiled
def _count_unsafe(before: np.ndarray, onwards: np.ndarray) -> int:
    count = 0
    for i in range(before.size):
        total = before[i] + onwards[i]
        count += (total < 1 / _SAFE_RANGE) | (total > _SAFE_RANGE)
    return count


@_compiled
def converge(
    points: np.ndarray,
    mass: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    ridge: np.ndarray,
    kept_entries: np.ndarray,
    half_parameters: float,
    tolerance: float,
    relative_tolerance: float,
    log_jacobian: float,
    max_sweeps: int,
) -> tuple[float, bool]:
    """Sweep in place until the log-likelihood settles; return it, and whether it did settle.

    An annihilated component is left with weight zero. `kept_entries` is 1 where a covariance is free and 0
    elsewhere. The likelihood is NaN if the last component turns singular.
    """
    dimensions, size = points.shape
    count = weights.size
    densities, onwards = np.zeros((count, size)), np.zeros((count + 1, size))
    levels, before, shares = np.zeros(size), np.zeros(size), np.zeros(size)
    scratch = np.zeros((dimensions, size))
    total_mass = 0.0
    for i in range(size):
        total_mass += mass[i]
    alive, weight_sum, previous, sweep = count, 1.0, 0.0, 0
    _relevel(points, weights, means, covariances, densities, levels, scratch)
    while True:
        for n in range(count):
            weights[n] /= weight_sum
        weight_sum = 1.0
        _partial_sums(weights, densities, 0, before, onwards)
        if _count_unsafe(before, onwards[0]):
            _relevel(points, weights, means, covariances, densities, levels, scratch)
            continue
        likelihood = log_jacobian
        for i in range(size):
            likelihood += mass[i] * (math.log(onwards[0, i]) + levels[i])
        settled = sweep > 0 and abs(likelihood - previous) < tolerance + relative_tolerance * abs(previous)
        if settled or sweep == max_sweeps:
            return likelihood, settled
        previous, sweep = likelihood, sweep + 1

        for n in range(count):
            if weights[n] == 0:
                continue
            density, rest, weight, support = densities[n], onwards[n], weights[n], 0.0
            if _count_unsafe(before, rest):
                _relevel(points, weights, means, covariances, densities, levels, scratch)
                _partial_sums(weights, densities, n, before, onwards)
            for i in range(size):
                shares[i] = mass[i] * weight * density[i] / (before[i] + rest[i])
                support += shares[i]
            survives = support > half_parameters or alive == 1
            if survives:
                _update_moments(points, shares, support, means[n], covariances[n])
                for a in range(dimensions):
                    covariances[n, a, a] += ridge[a]
                    for b in range(dimensions):
                        covariances[n, a, b] *= kept_entries[a, b]
                survives = _log_normal(points, means[n], covariances[n], density, scratch)
            if survives:
                _exponentiate(density, levels)
                if alive > 1:
                    weights[n] = weight = (support - half_parameters) / total_mass * weight_sum
                for i in range(size):
                    before[i] += weight * density[i]
            elif alive == 1:
                return math.nan, False
            else:
                weights[n], alive = 0.0, alive - 1
            weight_sum = 0.0
            for other in range(count):
                weight_sum += weights[other]
