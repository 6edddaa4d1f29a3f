"""One number for each run at a location. `simulated` is (runs, steps); a run with NaN scores NaN."""

import numpy as np

CLASSES = ("high", "low", "other")
_BLOCK_VALUES = 1 << 18  # runs are scored a cache-sized block at a time


def classify(reference: np.ndarray) -> np.ndarray:
    """Masks (CLASSES, steps): at or above the 95th percentile, at or below the 5th, and between."""
    lowest, highest = np.nanquantile(reference, [0.05, 0.95])
    return np.stack([reference >= highest, reference <= lowest, (reference > lowest) & (reference < highest)])


def median_run(simulated: np.ndarray) -> np.ndarray:
    """Each step's median over the runs that did not fail: what stands in for observations when ungauged."""
    complete = np.flatnonzero(np.isfinite(simulated.sum(axis=1)))
    median = np.empty(simulated.shape[1])
    for steps in _blocks(len(median), len(complete)):
        ordered = np.sort(np.ascontiguousarray(simulated[complete, steps].T), axis=1)
        median[steps] = (ordered[:, (len(complete) - 1) // 2] + ordered[:, len(complete) // 2]) / 2
    return median


def absolute_errors(observed: np.ndarray, simulated: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Σ|s − o| in each class, (runs, classes): SAE, or SAMD against `median_run`. An empty class is NaN."""
    is_known = np.isfinite(observed)
    weights = (classes & is_known).T.astype(float)
    reference = np.where(is_known, observed, 0)
    sums = np.concatenate(
        [np.abs(simulated[runs] - reference) @ weights for runs in _blocks(*simulated.shape)]
    )
    return np.where(weights.any(axis=0), sums, np.nan)


def nse(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """Nash-Sutcliffe efficiency; NaN when the observations never vary."""
    spread = np.sum((observed - observed.mean()) ** 2) if np.ptp(observed) > 0 else np.nan
    errors = [np.sum((simulated[runs] - observed) ** 2, axis=1) for runs in _blocks(*simulated.shape)]
    return 1 - np.concatenate(errors) / spread


def log_nse(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """NSE of the logarithms.

    If the observations or any run touch zero, a hundredth of the observed mean is added to all of them, so
    that every run is scored alike. What is still not positive scores NaN.
    """
    offset = observed.mean() / 100 if (observed <= 0).any() or (simulated <= 0).any() else 0.0

    def logarithm(values: np.ndarray) -> np.ndarray:
        return np.log(np.where(values + offset > 0, values + offset, np.nan))

    reference = logarithm(observed)
    return np.concatenate([nse(reference, logarithm(simulated[runs])) for runs in _blocks(*simulated.shape)])


def percent_bias(observed: np.ndarray, simulated: np.ndarray) -> np.ndarray:
    """100 Σ(s − o) / Σo; NaN when the observations add up to nothing."""
    return 100 * (simulated.sum(axis=1, dtype=float) / (observed.sum() or np.nan) - 1)


def _blocks(length: int, width: int) -> list[slice]:
    size = max(_BLOCK_VALUES // max(width, 1), 16)
    return [slice(start, start + size) for start in range(0, length, size)]
