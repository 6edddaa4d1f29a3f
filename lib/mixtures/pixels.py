"""Condition a joint density on any number of values, in bounded memory."""

from collections.abc import Sequence

import numpy as np

from .mixture import Mixture

_BLOCK = 8192
_GUIDE_POINTS = 2048


def summarise(joint: Mixture, given: np.ndarray, levels: Sequence[float] = ()) -> np.ndarray:
    """Rows of mean, standard deviation and each quantile of the observation, for flat and finite `given`."""
    summary = np.empty((2 + len(levels), given.size))
    if levels and given.size > _BLOCK:
        # Quantiles are smooth in the given value, so interpolated ones leave the solver a step or two.
        guide = np.sort(given[:: given.size // _GUIDE_POINTS])
        for row, solved in zip(summary[2:], joint.conditional(guide).quantiles(levels), strict=True):
            row[:] = np.interp(given, guide, solved)
    for start in range(0, given.size, _BLOCK):
        block = summary[:, start : start + _BLOCK]
        conditional = joint.conditional(given[start : start + _BLOCK])
        block[0], block[1] = conditional.mean, conditional.std
        if levels:
            block[2:] = conditional.quantiles(levels, block[2:] if given.size > _BLOCK else None)
    return summary
