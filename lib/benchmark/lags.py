"""The lagged inputs of Nearing et al. (2016): the last hours one by one, then the days before them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def lag_matrix(
    forcing: np.ndarray,
    step_hours: int,
    is_summed: Sequence[bool],
    *,
    rows: np.ndarray | None = None,
    hours: int = 15,
    days: int = 25,
) -> np.ndarray:
    """The float32 inputs of each step of `forcing` (steps × variables, on a regular grid), or of `rows` only.

    Each variable has a block of columns, newest first: the steps that cover the last `hours`, then the
    means (sums where `is_summed`) of `days` 24-hour spans before those. So the first column of a block
    is the current value. A span that holds a NaN or reaches before the record is NaN.
    """
    if step_hours not in (1, 2, 3, 4, 6, 8, 12, 24):
        raise ValueError(f"the step must divide a day into whole hours, not {step_hours} h")
    if forcing.ndim != 2 or forcing.shape[1] != len(is_summed):
        raise ValueError(f"expected steps × {len(is_summed)} variables, got the shape {forcing.shape}")
    per_day, n_recent = 24 // step_hours, math.ceil(hours / step_hours)
    reach = n_recent + (days + 1) * per_day
    now = reach + np.arange(len(forcing))[slice(None) if rows is None else rows, None]
    recent = now - np.arange(n_recent)
    day_starts = now - n_recent + 1 - per_day * np.arange(1, days + 1)

    lags = np.empty((len(now), len(is_summed), n_recent + days), dtype=np.float32)
    for variable, summed in enumerate(is_summed):
        series = np.concatenate([np.full(reach, np.nan), forcing[:, variable]])
        totals = sliding_window_view(series, per_day).sum(axis=1)
        lags[:, variable, :n_recent] = series[recent]
        lags[:, variable, n_recent:] = (totals if summed else totals / per_day)[day_starts]
    return lags.reshape(len(now), len(is_summed) * (n_recent + days))
