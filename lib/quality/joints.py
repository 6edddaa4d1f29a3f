"""Where one sensor may stand in for another, and by how much two soil probes differ. Times are in seconds."""

import numpy as np

_DAY = 86_400
LONG_ABSENCE_SECONDS = 30 * _DAY
_LONGEST_BRIDGE_SECONDS = 3 * _DAY
_FEWEST_SHARED = 3
_NEAREST = 3
_SMALLEST_STEP = 0.01
"""In m³/m³. A smaller difference is within a probe's own accuracy, and is left."""


def stretches_to_fill(held: np.ndarray, offered: np.ndarray) -> list[slice]:
    """The runs of `offered` times that lie before, after, or in a long gap of the `held` ones.

    A short run counts only if it is most of what is offered, so that sensors do not change for a few hours.
    """
    if not len(offered):
        return []
    edges = np.concatenate([[-np.inf], held, [np.inf]])
    gaps = np.flatnonzero(np.diff(edges) >= LONG_ABSENCE_SECONDS)
    starts, stops = np.searchsorted(offered, edges[gaps], "right"), np.searchsorted(offered, edges[gaps + 1])
    return [
        slice(start, stop)
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)
        if stop > start
        and (2 * (stop - start) >= len(offered) or offered[stop - 1] - offered[start] >= LONG_ABSENCE_SECONDS)
    ]


def level_difference(
    times: np.ndarray, moisture: np.ndarray, other_times: np.ndarray, other_moisture: np.ndarray
) -> float | None:
    """How much wetter the other probe reads in the same soil, or None if that cannot be told.

    It is the median difference while both ran. Failing that, it is the step from one probe to the other,
    if the soil was calm on both sides: a step that drains away at once was rain.
    """
    _, own, other = np.intersect1d(times, other_times, assume_unique=True, return_indices=True)
    if len(own) >= _FEWEST_SHARED:
        step = float(np.median(other_moisture[other] - moisture[own]))
        return step if abs(step) >= _SMALLEST_STEP else 0.0
    if not (len(times) and len(other_times)):
        return None
    is_before = times < other_times[0]
    if is_before.any() and other_times[0] - times[is_before][-1] <= _LONGEST_BRIDGE_SECONDS:
        return _step(times[is_before], moisture[is_before], other_times, other_moisture)
    is_after = times > other_times[-1]
    if is_after.any() and times[is_after][0] - other_times[-1] <= _LONGEST_BRIDGE_SECONDS:
        back = _step(other_times, other_moisture, times[is_after], moisture[is_after])
        return back and -back
    return None


def _step(times: np.ndarray, before: np.ndarray, later_times: np.ndarray, after: np.ndarray) -> float | None:
    step = float(np.median(after[:_NEAREST]) - np.median(before[-_NEAREST:]))
    if abs(step) < _SMALLEST_STEP:
        return 0.0
    reach = _NEAREST * (later_times[0] - times[-1])
    n_before, n_after = (
        int((times >= times[-1] - reach).sum()),
        int((later_times <= later_times[0] + reach).sum()),
    )
    unrest = max(np.ptp(before[-n_before:]), np.ptp(after[:n_after]))
    # Over a whole day on each side, so that the daily cycle cancels.
    drying_before = np.interp(times[-1] - _DAY, times, before) - before[-1]
    drying_after = after[0] - np.interp(later_times[0] + _DAY, later_times, after)
    is_draining = step > 0 and drying_after - max(drying_before, 0) > step / 4
    return None if is_draining or unrest >= abs(step) / 4 else step
