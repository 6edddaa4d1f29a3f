"""Which groups of parameters a version's output depends on, in a way that holds up across refits.

A Gaussian process explains the stations' behaviour from their climate and their parameters. A refit supports
a group if the process is clearly less likely without it, although the climate and all other groups may take
its place. The stations are the samples: a thousand days at one station still show one value of a parameter.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri
from scipy.optimize import minimize

from .behaviour import station_behaviour
from .grouping import distances, varying_together

REFITS = 5
FEWEST_STATIONS = 12
_LEAST_NATS = 3.0
_LEAST_NATS_A_STATION = 0.1  # a parameter that merely hints at the climate also gains with every station
_TRIVIAL_VARIANCE = 1e-4  # of the output's; explaining less than this earns nothing
_FADED_WEIGHT = 3e-4
_LOG_BOUNDS, _LOG_START = (-9.0, 1.0), -3.0


@dataclass(frozen=True)
class Support:
    members: list[int]
    """Positions among the parameters."""
    share: float
    """Of the refits, those that support the group."""

    @property
    def holds(self) -> bool:
        """Each station is missing from one refit, so no single station can carry a group."""
        return self.share == 1


def find_support(
    weather: Sequence[np.ndarray],
    output: Sequence[np.ndarray],
    climate: np.ndarray,
    parameters: Sequence[np.ndarray],
    seed: int = 0,
) -> list[Support]:
    """Put every parameter in one group, and say how well each group holds up.

    `weather` (days, inputs) and `output` (days) have an entry for each station. `climate` is (stations,
    variables), and each of `parameters` is (stations, values): twelve values for a monthly climatology.
    """
    groups = varying_together(parameters)
    apart = np.array([np.mean([distances(parameters[m]) for m in group], axis=0) for group in groups])
    fold = np.random.default_rng(seed).permutation(len(output)) % REFITS
    refits = []
    for number in range(REFITS):
        kept = np.flatnonzero(fold != number)
        departures, usual = station_behaviour(
            [weather[k] for k in kept.tolist()], [output[k] for k in kept.tolist()], seed * REFITS + number
        )
        context = [distances(column[:, None]) for column in np.hstack([usual, climate[kept]]).T]
        refits.append(_Refit(np.concatenate([apart[:, kept[:, None], kept], context]), departures))

    found: dict[tuple[int, ...], float] = {
        (g,): sum(refit.needs([g]) for refit in refits) / REFITS for g in range(len(groups))
    }
    while together := _needed_together(refits, [g for g in range(len(groups)) if found.get((g,), 1) < 1]):
        found = {key: share for key, share in found.items() if key[0] not in together} | {tuple(together): 1}
    return [Support(sorted(m for g in key for m in groups[g]), share) for key, share in found.items()]


class _Refit:
    def __init__(self, apart: np.ndarray, departures: np.ndarray) -> None:
        self._apart, self._departures = apart, departures
        self._cost, self._weights = _fit_process(apart, departures)
        self._least = max(_LEAST_NATS, _LEAST_NATS_A_STATION * len(departures))

    def needs(self, groups: list[int]) -> bool:
        """Whether the fit is clearly worse without `groups`. Several may add up luck, so they need more."""
        if self._weights[groups].sum() < _FADED_WEIGHT:
            return False
        cost, _ = _fit_process(np.delete(self._apart, groups, axis=0), self._departures)
        return cost - self._cost >= self._least * min(len(groups), 2)


def _needed_together(refits: list[_Refit], groups: list[int]) -> list[int]:
    """The fewest of `groups` that stand in for each other, as sand, silt and clay do, but cannot all go."""

    def holds(chosen: list[int]) -> bool:
        return len(chosen) > 1 and all(refit.needs(chosen) for refit in refits)

    if not holds(groups):
        return []
    for group in list(groups):
        if holds(fewer := [g for g in groups if g != group]):
            groups = fewer
    return groups


def _fit_process(apart: np.ndarray, departures: np.ndarray) -> tuple[float, np.ndarray]:
    """The least negative log marginal likelihood, and the weight that it gives each matrix of `apart`.

    The kernel is exp(−Σ weight·apart) plus noise. The departures share it, each with its own variance.
    """
    size, count = departures.shape
    centred, flat = departures - departures.mean(axis=0), apart.reshape(len(apart), -1)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        values = np.exp(logs)
        kernel = np.exp(-values[:-1] @ flat).reshape(size, size)
        root, _ = dpotrf(kernel + values[-1] * np.eye(size), lower=True)
        half, _ = dpotri(root, lower=True)
        inverse = half + np.tril(half, -1).T
        solved = inverse @ centred
        variances = (np.sum(solved * centred, axis=0) + _TRIVIAL_VARIANCE * np.trace(inverse)) / size
        outer = (solved / variances) @ solved.T + np.sum(_TRIVIAL_VARIANCE / variances) * inverse @ inverse
        slope = (count * inverse - outer) / 2
        gradient = np.append(-flat @ (slope * kernel).ravel(), np.trace(slope)) * values
        return size * np.log(variances).sum() / 2 + count * np.log(np.diag(root)).sum(), gradient

    start = np.full(len(apart) + 1, _LOG_START)
    found = minimize(cost, start, jac=True, bounds=[_LOG_BOUNDS] * len(start), options={"ftol": 1e-4})
    return float(found.fun), np.exp(found.x[:-1])
