"""The four quantities of Nearing et al. (2016), counted from square histogram bins."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from scipy.special import entr

from .climatology import fit_cycle, harmonics
from .intervals import jackknife
from .scoring import bin_numbers
from .skill import MOMENTS
from .split import split

LEVELS = {
    "entropy_nats": "H(z)",
    "forcing_nats": "I(z;u)",
    "parameter_nats": "I(z;u,θ)",
    "model_nats": "I(z;y)",
}
_ROUNDING = 1e-9


def plug_in_split(
    observed: np.ndarray, predictions: Mapping[str, np.ndarray], unit: np.ndarray, bin_width: float
) -> dict[str, float]:
    """The levels and the six ratios, each with `_low` and `_high` from leaving out one `unit` at a time.

    `predictions` is keyed by level, and an absent level is NaN. `structure_nats` is what the last bound
    holds beyond the model. The intervals show how much the stations differ; the plug-in's bias stays in.
    """
    z = bin_numbers(observed, bin_width)
    z = np.unique(z, return_inverse=True)[1]
    histograms = [z]
    for predicted in predictions.values():
        y = np.unique(bin_numbers(predicted, bin_width), return_inverse=True)[1]
        histograms += [y, np.unique(y * (z.max() + 1) + z, return_inverse=True)[1]]
    counts = [_by_unit(cells, unit) for cells in histograms]
    ends = np.cumsum([part.shape[1] for part in counts])[:-1]

    def quantities(totals: np.ndarray) -> dict[str, np.ndarray]:
        of_z, *others = (entr(part / part.sum(1, keepdims=True)).sum(1) for part in np.split(totals, ends, 1))
        nats = dict.fromkeys(LEVELS, of_z * np.nan) | {"entropy_nats": of_z}
        for level, of_y, joint in zip(predictions, others[::2], others[1::2], strict=True):
            nats[level] = of_z + of_y - joint
        bound = nats["parameter_nats" if "parameter_nats" in predictions else "forcing_nats"]
        return nats | {"structure_nats": bound - nats["model_nats"]} | split(nats)

    sums = np.hstack(counts)
    names = quantities(sums.sum(0, keepdims=True))
    estimate = jackknife(lambda totals: np.column_stack(list(quantities(totals).values())), sums)
    return {
        f"{name}{end}": float(value)
        for end, values in zip(("", "_low", "_high"), estimate[:3], strict=True)
        for name, value in zip(names, values, strict=True)
    }


def disorder(nats: Mapping[str, float]) -> list[str]:
    """The places where H(z) ≥ I(z;u) ≥ I(z;u,θ) ≥ I(z;y) fails, in words."""
    known = [(symbol, nats[level]) for level, symbol in LEVELS.items() if not np.isnan(nats[level])]
    return [
        f"{lower} exceeds {upper} by {more - less:.3f} nats"
        for (upper, less), (lower, more) in pairwise(known)
        if more > less + _ROUNDING
    ]


def occupied_cells(observed: np.ndarray, predicted: np.ndarray, bin_width: float) -> dict[str, np.ndarray]:
    bins = bin_numbers(np.column_stack([observed, predicted]), bin_width)
    cells, counts = np.unique(bins, axis=0, return_counts=True)
    middles = (cells + 0.5) * bin_width
    return {"observed": middles[:, 0], "predicted": middles[:, 1], "n": counts}


def station_moments(
    observed: np.ndarray,
    simulated: np.ndarray,
    local_seconds: np.ndarray,
    site: np.ndarray,
    step_seconds: int,
) -> dict[str, np.ndarray]:
    """Each station's means of `MOMENTS`. `site` numbers the rows from 0, in order."""
    moments = []
    for rows in np.split(np.arange(len(site)), np.flatnonzero(np.diff(site)) + 1):
        basis = harmonics(local_seconds[rows], step_seconds)
        values = np.column_stack([observed[rows], simulated[rows]])
        anomalies = values - basis @ fit_cycle(basis, values)
        moments.append([m.mean() for z, y in (values.T, anomalies.T) for m in (z, y, z * z, y * y, z * y)])
    return dict(zip(MOMENTS, np.array(moments).T, strict=True))


def _by_unit(cells: np.ndarray, unit: np.ndarray) -> np.ndarray:
    width = cells.max() + 1
    return np.bincount(unit * width + cells, minlength=(unit.max() + 1) * width).reshape(-1, width)
