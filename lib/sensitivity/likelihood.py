"""The skew exponential power likelihood of Schoups and Vrugt (2010), with its gradient.

    E = s·exp(μ_h·s)     a_t = (e_t − φ^gap·e_(t−1)) / (σ0 + σ1·E_t),  e = o − E

`theta` is always (β, ξ, σ0, σ1, φ, μ_h). The bounds of σ0 and μ_h suit values of order one, such as mm/day.
"""

import math

import numpy as np
from numba import njit

from ..vector_math import vector_exp, vector_log

LOWER = np.array([-0.99, 0.01, 1e-6, 0.0, 0.0, 0.0])
UPPER = np.array([7.0, 5.0, 1.0, 1.0, 1.0, 1.0])
SCRATCH_ROWS = 9

Problem = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # observed, simulated, gaps, scratch

_FAST = {"reassoc", "contract", "arcp", "nsz"}


def sep_density(a: np.ndarray, beta: float, xi: float) -> np.ndarray:
    """The density with mean 0 and variance 1; β = 0 and ξ = 1 is the normal."""
    log_height, power, log_scale, shift, stretch = _shape(float(beta), float(xi))
    z = shift + stretch * np.asarray(a)
    return np.exp(log_height - np.abs(math.exp(log_scale) * z * xi ** -np.sign(z)) ** power / power)


def log_likelihood(observed: np.ndarray, simulated: np.ndarray, theta: np.ndarray) -> float:
    """The sum over every observation but the first. Steps without one (NaN) lengthen the next gap."""
    observed, simulated, gaps = observed_steps(observed, simulated)
    scratch = np.empty((SCRATCH_ROWS, len(observed)))
    return evaluate(np.asarray(theta, float), 0.0, (observed, simulated, gaps, scratch))


def observed_steps(
    observed: np.ndarray, simulated: np.ndarray, steps: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both series at the observed steps, and the number of steps from each to the next."""
    known = np.flatnonzero(np.isfinite(observed))
    simulated = np.ascontiguousarray(np.asarray(simulated, float)[..., known])
    gaps = np.diff(known if steps is None else steps[known]).astype(float)
    return np.asarray(observed, float)[known], simulated, gaps


# The loops are short and touch few arrays each, because only such loops vectorise.
@njit(cache=True, fastmath=_FAST, error_model="numpy")
def evaluate(theta: np.ndarray, rounding: float, problem: Problem) -> float:
    """The log-likelihood. For β > 1 the density has a cusp, which `rounding` blunts over that share of a
    typical residual."""
    observed, simulated, gaps, scratch = problem
    beta, xi, sigma0, sigma1, phi, mu_h = theta
    log_height, power, log_scale, shift, stretch = _shape(beta, xi)
    above, below = math.exp(log_scale) / xi, math.exp(log_scale) * xi
    residuals, sigmas, distances, logs = scratch[0], scratch[1], scratch[2], scratch[3]
    expected, memory, terms = scratch[6], scratch[7], scratch[8]
    for t in range(len(observed)):
        expected[t] = simulated[t] * vector_exp(mu_h * simulated[t]) if mu_h > 0 else simulated[t]
    log_phi, skipped, impossible = math.log(max(phi, 1e-300)), 0, 0
    for t in range(len(gaps)):
        sigmas[t] = sigma0 + sigma1 * expected[t + 1]
        impossible += sigmas[t] <= 0
        skipped += gaps[t] > 1
    if impossible:
        return -np.inf
    for t in range(len(gaps)):
        memory[t] = vector_exp(log_phi * (gaps[t] - 1)) if skipped else 1.0  # φ^(gap − 1)
    for t in range(len(gaps)):
        innovation = observed[t + 1] - expected[t + 1] - phi * memory[t] * (observed[t] - expected[t])
        residuals[t] = innovation / sigmas[t]
    for t in range(len(gaps)):
        z = shift + stretch * residuals[t]
        distances[t] = z * (above if z > 0 else below)
    floor = rounding * rounding + 1e-300
    for t in range(len(gaps)):
        logs[t] = 0.5 * vector_log(distances[t] * distances[t] + floor)
    total = 0.0
    for t in range(len(gaps)):
        terms[t] = vector_exp(power * logs[t])
        total += log_height - vector_log(sigmas[t]) - terms[t] / power
    return total if total > -1e100 else -np.inf


@njit(cache=True, fastmath=_FAST, error_model="numpy")
def differentiate(theta: np.ndarray, rounding: float, problem: Problem) -> np.ndarray:
    """The gradient, straight after `evaluate` at the same point. Each term's own is left in `scratch[:6]`."""
    observed, simulated, gaps, scratch = problem
    beta, xi, _, sigma1, phi, _ = theta
    _, power, log_scale, _, stretch = _shape(beta, xi)
    height_beta, power_beta, scale_beta, shift_beta, stretch_beta = _shape_slope(beta, xi, 1e-6, 0.0)
    height_xi, _, _, shift_xi, stretch_xi = _shape_slope(beta, xi, 0.0, 1e-6)
    above, below = math.exp(log_scale) / xi, math.exp(log_scale) * xi
    by_beta, by_xi, by_sigma0, by_sigma1 = scratch[0], scratch[1], scratch[2], scratch[3]
    by_phi, by_mu, expected, memory, terms = scratch[4], scratch[5], scratch[6], scratch[7], scratch[8]
    floor = rounding * rounding + 1e-300
    for t in range(len(gaps)):
        a, sigma, u, log, term = by_beta[t], by_xi[t], by_sigma0[t], by_sigma1[t], terms[t]  # from evaluate
        slope = term * u / (u * u + floor)
        pull = slope * (above if u > 0 else below)
        tails = power_beta * term * (log - 1 / power) / power + slope * u * scale_beta
        by_beta[t] = height_beta - tails - pull * (shift_beta + stretch_beta * a)
        by_xi[t] = height_xi + slope * abs(u) / xi - pull * (shift_xi + stretch_xi * a)
        by_sigma0[t] = (pull * stretch * a - 1) / sigma
        terms[t] = pull * stretch / sigma
    for t in range(len(gaps)):
        by_sigma1[t] = by_sigma0[t] * expected[t + 1]
    for t in range(len(gaps)):
        by_phi[t] = terms[t] * gaps[t] * memory[t] * (observed[t] - expected[t])
    for t in range(len(gaps)):
        now, before = simulated[t + 1] * expected[t + 1], simulated[t] * expected[t]
        by_mu[t] = terms[t] * (now - phi * memory[t] * before) + sigma1 * by_sigma0[t] * now
    gradient = np.empty(6)
    for row in range(6):
        total = 0.0
        for t in range(len(gaps)):
            total += scratch[row, t]
        gradient[row] = total
    return gradient


@njit(cache=True)
def _shape_slope(beta: float, xi: float, beta_step: float, xi_step: float) -> np.ndarray:
    above, below = _shape(beta + beta_step, xi + xi_step), _shape(beta - beta_step, xi - xi_step)
    slope = np.empty(5)
    for i in range(5):
        slope[i] = (above[i] - below[i]) / (2 * (beta_step + xi_step))
    return slope


@njit(cache=True)
def _shape(beta: float, xi: float) -> tuple[float, float, float, float, float]:
    """Constants of ln f = log_height − |u|^power / power, u = scale·z/ξ^(sign z), z = shift + stretch·a."""
    log_a, log_b = math.lgamma(1.5 * (1 + beta)), math.lgamma(0.5 * (1 + beta))
    power = 2 / (1 + beta)
    mean_size = math.exp(math.lgamma(1 + beta) - (log_a + log_b) / 2)
    stretch = math.sqrt((1 - mean_size**2) * (xi**2 + xi**-2) + 2 * mean_size**2 - 1)
    log_height = math.log(2 * stretch / (xi + 1 / xi) / (1 + beta)) + log_a / 2 - 1.5 * log_b
    log_scale = (log_a - log_b) / 2 + math.log(power) / power
    return log_height, power, log_scale, mean_size * (xi - 1 / xi), stretch
