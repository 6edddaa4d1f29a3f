"""How Nearing et al. (2016) chose their lags: fit precipitation alone, and see where relevance levels off."""

import math

import numpy as np

from .lags import lag_matrix
from .paper import Effort, Fit, Record

_HOURS, _DAYS = 24, 120
_PSEUDO_INPUTS = 128
_FEWEST_ROWS = 60


def fit_rain_alone(record: Record, effort: Effort) -> Fit:
    """A regression on 24 hours and 120 days of precipitation; an empty one if too few steps have them all."""
    step_hours = record.station.step_seconds // 3600
    x = lag_matrix(record.forcing[:, :1], step_hours, [True], rows=record.rows, hours=_HOURS, days=_DAYS)
    complete = np.isfinite(x).all(1)
    if complete.sum() < _FEWEST_ROWS:
        return Fit(np.empty(0), 0, 0)
    x = x[complete]
    posterior, is_converged = effort.optimise(x, record.observed[complete], _PSEUDO_INPUTS)
    relevance = x.std(0, dtype=np.float64) / posterior.length_scales
    return Fit(posterior.predict(x, np.float64), 1, int(not is_converged), relevance)


def lag_relevance(inverse_length_scales: np.ndarray, step_hours: int) -> dict[str, np.ndarray]:
    """Quartiles over the stations (rows) at each lag, and which lags come before the median levels off."""
    n_steps = math.ceil(_HOURS / step_hours)
    lower, median, upper = np.quantile(inverse_length_scales, [0.25, 0.5, 0.75], axis=0)
    spans = (median[:n_steps], median[n_steps:])
    return {
        "span": np.repeat(["step", "day"], [n_steps, _DAYS]),
        "lag_hours": np.concatenate([np.arange(n_steps) * step_hours, _HOURS + 24 * np.arange(_DAYS)]),
        "inverse_length_scale": median,
        "lower_quartile": lower,
        "upper_quartile": upper,
        "is_before_cut": np.concatenate([np.arange(len(curve)) < levels_off(curve) for curve in spans]),
    }


def levels_off(curve: np.ndarray) -> int:
    """The points before the knee of the falling line and flat tail that best fit the curve's logarithm.

    A curve that does not fall has no knee, and all its points count.
    """
    count = len(curve)
    if count < 3:
        return count
    logarithm = np.log(np.maximum(curve, 1e-6))
    hinges = np.maximum(np.arange(1, count + 1)[:, None] - np.arange(count), 0.0)
    hinges -= hinges.mean(1, keepdims=True)
    explained = hinges @ (logarithm - logarithm.mean()) / np.linalg.norm(hinges, axis=1)
    return int(explained.argmax()) + 1 if explained.max() > 1e-9 else count
