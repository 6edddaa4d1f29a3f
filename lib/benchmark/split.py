"""Efficiencies and shares of the missing information (Nearing et al. 2016), with their intervals."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .intervals import jackknife
from .shares import MEASURES, SOURCES, shares_in_nats

_LEAST_NAMED_NATS = 0.03
_LEAST_NAMED_PART = 0.05
"""Of what is not noise. A smaller source is within the method's own error."""
_LEAST_PROBABLE_NATS = 0.07
_LEAST_PROBABLE_PART = {"forcing": 0.13, "parameter": 0.13, "structure": 0.09}
"""The same for a source that has only a best estimate. A wrong structure tends to pass for wrong inputs."""
_LEAD = 0.8
"""A leader is still ahead with only this part of its share."""


class Sources(NamedTuple):
    """The sources that lose information, each list with the largest first."""

    shown: list[str]
    probable: list[str]
    leader: str | None


def efficiencies(nats: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The three ratios of H(z) ≥ I(z;u) ≥ I(z;u,θ) ≥ I(z;y), NaN where a denominator is not positive.

    Where `parameter_nats` is NaN, structure is measured against the forcing and so includes the parameters.
    """
    return {
        "forcing_efficiency": _ratio(nats["forcing_nats"], nats["entropy_nats"]),
        "parameter_efficiency": _ratio(nats["parameter_nats"], nats["forcing_nats"]),
        "structure_efficiency": _ratio(nats["model_nats"], _from_inputs(nats)),
    }


def split(nats: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The efficiencies and the paper's three shares, whose first also holds the observations' error."""
    missing = nats["entropy_nats"] - nats["model_nats"]
    return efficiencies(nats) | {
        "forcing_share": _ratio(nats["entropy_nats"] - nats["forcing_nats"], missing),
        "parameter_share": _ratio(nats["forcing_nats"] - nats["parameter_nats"], missing),
        "structure_share": _ratio(_from_inputs(nats) - nats["model_nats"], missing),
    }


def estimate_split(nats: Mapping[str, np.ndarray], n: np.ndarray, unit: np.ndarray) -> dict[str, float]:
    """Each of `nats` pooled, and the three efficiencies, each with `_low` and `_high`.

    `nats` holds means over blocks of `n` rows, and `unit` numbers the independent unit of each block.
    """
    names = [*nats, *efficiencies(nats)]

    def statistic(totals: np.ndarray) -> np.ndarray:
        means = dict(zip(nats, totals[:, 1:].T / totals[:, 0], strict=True))
        return np.column_stack([*means.values(), *efficiencies(means).values()])

    sums = np.column_stack([np.bincount(unit, n * values) for values in (1, *nats.values())])
    found = jackknife(statistic, sums, is_coupled=[name != "entropy_nats" for name in names])
    estimates: dict[str, float] = {}
    for name, value, low, high, _ in zip(names, *found, strict=True):
        if name not in nats:  # a ratio's true value lies between 0 and 1
            low, high = np.maximum(low, min(value, 0)), np.minimum(high, max(value, 1))
        estimates |= _with_ends(name, value, low, high)
    return estimates


def estimate_shares(
    nats: Mapping[str, np.ndarray], n: np.ndarray, unit: np.ndarray, evidence: np.ndarray
) -> tuple[dict[str, float], Sources]:
    """`signal_nats` and the five shares, with bounds; and the sources to name.

    `evidence` has a row for each unit: the counts of `MEASURES`, and then their sums.
    Only a source's lower bound is measured. A short-lived error of any source looks like noise, so each
    upper bound is all that the other sources' lower bounds leave.
    """

    def quantities(totals: np.ndarray) -> dict[str, np.ndarray]:
        counts, sums, own = np.split(totals, [len(MEASURES), 2 * len(MEASURES)], axis=1)
        means = dict(zip(nats, own[:, 1:].T / own[:, 0], strict=True))
        parts = shares_in_nats(means, dict(zip(MEASURES, (sums / counts).T, strict=True)))
        missing = means["entropy_nats"] - means["model_nats"]
        # What the regressions lose is not the inputs' fault, so it may all be the structure's.
        rivals = {s: np.nan_to_num(parts[s]) + parts["unresolved"] * (s == "structure") for s in SOURCES}
        leads = {
            s: _LEAD * parts[s] - np.max([rivals[r] for r in SOURCES if r != s], axis=0) for s in SOURCES
        }
        return {
            **parts,
            **{f"{name} share": _ratio(values, missing) for name, values in parts.items()},
            **{f"{source} lead": lead for source, lead in leads.items()},
            "entropy": means["entropy_nats"],
            "recoverable": parts["signal"] - means["model_nats"],
        }

    own = np.column_stack([np.bincount(unit, n * values, len(evidence)) for values in (1, *nats.values())])
    sums = np.hstack([evidence, own])
    with np.errstate(divide="ignore", invalid="ignore"):
        names = list(quantities(sums))
    found = jackknife(lambda totals: np.column_stack([*quantities(totals).values()]), sums, is_coupled=True)
    value, low, high = (dict(zip(names, ends, strict=True)) for ends in found[:3])

    least = {source: np.maximum(low[f"least_{source} share"], 0) for source in SOURCES}
    unclaimed = 1 - np.nansum(list(least.values()))
    estimates = _with_ends("signal_nats", value["signal"], low["least_signal"], high["entropy"])
    estimates |= _with_ends("noise_share", value["noise share"], value["noise share"] * 0, unclaimed)
    ends = np.clip([low["unresolved share"], high["unresolved share"]], 0, unclaimed)
    estimates |= _with_ends("unresolved_share", value["unresolved share"], *ends)
    for source in SOURCES:
        estimates |= _with_ends(
            f"{source}_share", value[f"{source} share"], least[source], least[source] + unclaimed
        )
    return estimates, _sources(value, low)


def _sources(value: Mapping[str, float], low: Mapping[str, float]) -> Sources:
    shown, probable = [], []
    for source in sorted(SOURCES, key=lambda source: -np.nan_to_num(value[source])):
        nats, recoverable = value[source], value["recoverable"]
        if low[f"least_{source}"] > _LEAST_NAMED_NATS and nats > _LEAST_NAMED_PART * recoverable:
            shown.append(source)
        # A part of the sensors' drift passes for a source, so a smaller source may be nothing else.
        elif nats > max(
            _LEAST_PROBABLE_NATS, _LEAST_PROBABLE_PART[source] * recoverable, value["most_drift"]
        ):
            probable.append(source)
    return Sources(shown, probable, shown[0] if shown and low[f"{shown[0]} lead"] > 0 else None)


def _from_inputs(nats: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.where(np.isnan(nats["parameter_nats"]), nats["forcing_nats"], nats["parameter_nats"])


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


def _with_ends(name: str, value: float, low: float, high: float) -> dict[str, float]:
    return {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}
