"""A parameter set as one regression input for each parameter, and the group that each belongs to."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from ..physics.classes import expand_classes
from .climatology import in_season
from .pooled import Parameters
from .scaling import Bounds

# The first group with a match wins. Short names must be whole words.
_GROUPS = {
    "snow": (
        "snow(?!.?free)|melt",
        r"scf|mfmax|mfmin|uadj|si|pxtemp|nmf|tipm|mbase|plwhc|daygm|adc\d+|snoalb",
    ),
    "vegetation": (
        "veg|green|leaf|canopy|root|stomat|rough|albedo|cover",
        r"rsmin|rsmax|rgl|hs|topt|lai|sai|gvf|gfrac|ndvi|shdfac|z0|vcmx\d*|vcmax\d*|peadj|riva",
    ),
    "soil": (
        "soil|poros|capacity|wilt|sand|silt|clay|quartz|density|conductiv|residual|drainage|texture",
        r"b|bexp|psi|psisat|k_sat|ksat|dksat|smc\w+|slope|[ul]z\w+|zperc|rexp|pfree|rserv",
    ),
}


def parameter_group(name: str) -> str:
    """`soil`, `vegetation`, `snow` or `other`, by the names that land models commonly use."""
    for group, (parts, words) in _GROUPS.items():
        if re.search(f"{parts}|(?<![a-z])({words})(?![a-z])", name.lower()):
            return group
    return "other"


def as_regression_inputs(by_site: Mapping[str, Parameters]) -> dict[str, Parameters]:
    """Classes become their properties, and `name_q1` … `name_q4` one climatology.

    Class numbers have no order for a regression to follow. Those of another scheme have to stay as they are.
    The names are sorted, since a network's result depends a little on the order of its inputs.
    """
    with suppress(ValueError):
        by_site = {site: expand_classes(its) for site, its in by_site.items()}
    return {site: dict(sorted(_join_quarters(dict(its)).items())) for site, its in by_site.items()}


def parameter_columns(stations: Sequence[tuple[Parameters, np.ndarray]]) -> tuple[list[str], np.ndarray]:
    """Names, and values at the times (local seconds) of each station's parameters, one after another.

    An unknown value takes the mean.
    """
    blocks = [np.column_stack([in_season(v, seconds) for v in its.values()]) for its, seconds in stations]
    values = np.vstack(blocks, dtype=np.float32)
    return list(stations[0][0]), Bounds.of(values)(values)


def _join_quarters(parameters: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    for name in [name.removesuffix("_q1") for name in parameters if name.endswith("_q1")]:
        quarters = [f"{name}_q{quarter}" for quarter in range(1, 5)]
        if name not in parameters and parameters.keys() >= set(quarters):
            parameters[name] = np.concatenate([parameters.pop(quarter) for quarter in quarters])
    return parameters
