"""Score a version again on part of its record.

Stored scores come from histograms and seasonal cycles that were fitted to all of a version's steps. Two
versions with different stations or years would differ by that alone, even where their output is the same.
"""

from collections.abc import Mapping

import numpy as np

from ..benchmark.bins import Bins
from ..benchmark.climatology import fit_cycle, harmonics
from ..benchmark.scoring import Histograms


def anomalies(
    series: Mapping[str, np.ndarray], site: np.ndarray, seconds: np.ndarray, step_seconds: int
) -> dict[str, np.ndarray]:
    """Each series less its own seasonal cycle at each station. A station's rows lie together."""
    values = np.column_stack(list(series.values()))
    for rows in np.split(np.arange(len(site)), np.flatnonzero(np.diff(site)) + 1):
        basis = harmonics(seconds[rows], step_seconds)
        values[rows] -= basis @ fit_cycle(basis, values[rows]).astype(np.float32)
    return dict(zip(series, values.T, strict=True))


def row_information(observed: np.ndarray, predicted: np.ndarray, unit: np.ndarray, bins: Bins) -> np.ndarray:
    """Each row's information, by histograms built without its unit. NaN if nothing can be held out."""
    if not unit.any() or np.isnan(predicted).all():
        return np.full(len(observed), np.nan)
    return Histograms.fit(observed, predicted, unit, bins).score(observed, predicted, unit)
