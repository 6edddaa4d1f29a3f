"""Efficiencies and shares of the missing information (Nearing et al. 2016), with their intervals."""

from collections.abc import Mapping

import numpy as np

from .intervals import jackknife


def split(nats: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The six ratios of H(z) ≥ I(z;u) ≥ I(z;u,θ) ≥ I(z;y), NaN where a denominator is not positive.

    Where `parameter_nats` is NaN, structure is measured against the forcing and so includes the parameters.
    """
    forcing, parameter, model = nats["forcing_nats"], nats["parameter_nats"], nats["model_nats"]
    entropy = nats["entropy_nats"]
    inputs = np.where(np.isnan(parameter), forcing, parameter)
    ratios = {
        "forcing_efficiency": (forcing, entropy),
        "parameter_efficiency": (parameter, forcing),
        "structure_efficiency": (model, inputs),
        "forcing_share": (entropy - forcing, entropy - model),
        "parameter_share": (forcing - parameter, entropy - model),
        "structure_share": (inputs - model, entropy - model),
    }
    return {name: top / np.where(bottom > 0, bottom, np.nan) for name, (top, bottom) in ratios.items()}


def estimate_split(nats: Mapping[str, np.ndarray], n: np.ndarray, unit: np.ndarray) -> dict[str, float]:
    """Each of `nats` pooled, and the six ratios, each with `_low` and `_high`.

    `nats` holds means over blocks of `n` rows, and `unit` numbers the independent unit of each block.
    The jackknife leaves a unit out of the mean but not out of the fits that scored the others, so it misses
    what those fits owe to chance. Its intervals are widened by what that was in twin experiments.
    """
    names = [*nats, *split(nats)]

    def statistic(totals: np.ndarray) -> np.ndarray:
        means = dict(zip(nats, totals[:, 1:].T / totals[:, 0], strict=True))
        return np.column_stack([*means.values(), *split(means).values()])

    sums = np.column_stack([np.bincount(unit, n * values) for values in (1, *nats.values())])
    estimates: dict[str, float] = {}
    for name, value, _, high, _ in zip(names, *jackknife(statistic, sums), strict=True):
        reach = (high - value) * _widening(name)
        low, high = value - reach, value + reach
        if name not in nats:  # a ratio's true value lies between 0 and 1
            low, high = np.maximum(low, min(value, 0)), np.minimum(high, max(value, 1))
        estimates |= {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}
    return estimates


def _widening(name: str) -> float:
    if name == "entropy_nats":
        return 1
    return 1.9 if name.startswith(("parameter", "pooled", "structure")) else 1.4
