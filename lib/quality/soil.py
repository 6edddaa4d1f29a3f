"""Spikes, jumps and plateaus in soil moisture, after Dorigo et al. (2013, Vadose Zone J. 12(3)).

No verdict depends on a value more than `REACH_SECONDS` away, so a record can be checked piece by piece.
Thresholds are in percent by volume, as in the paper.
"""

from typing import NamedTuple

import numpy as np

HOUR = 3600
_LONGEST_PLATEAU = 30 * 24 * HOUR
REACH_SECONDS = _LONGEST_PLATEAU + 48 * HOUR
_SATURATED = 35
"""Few soils are full of water below this."""
_CEILING = 0.05
"""How far a saturated probe's readings may wander."""


class Faults(NamedTuple):
    spike: np.ndarray
    jump: np.ndarray
    plateau: np.ndarray


def soil_faults(
    seconds: np.ndarray, moisture: np.ndarray, step: int, rain_seconds: np.ndarray | None = None
) -> Faults:
    """Which values (m³/m³, at ascending times about `step` apart) show each fault.

    A rise is no jump if it drains away, or follows one of `rain_seconds` within a day. Records coarser
    than hourly show no faults: there, one shower looks like a spike.
    """
    faults = Faults(*np.zeros((3, len(moisture)), bool))
    if not 0 < step <= HOUR or len(moisture) < 3:
        return faults
    x = moisture * 100
    change = np.diff(x, prepend=np.nan)
    change[1:][np.diff(seconds) > 1.5 * step] = np.nan
    # Nearly all values change by too little to be suspect, which leaves few to look at closely.
    for t in np.flatnonzero((np.abs(change) > 1) & (np.abs(change) > 0.1 * np.fmin(x, x - change))).tolist():
        day = slice(*np.searchsorted(seconds, [seconds[t] - 12 * HOUR, seconds[t] + 12 * HOUR + 1]))
        around = [change[i] if 0 <= i < len(x) else np.nan for i in range(t - 1, t + 4)]
        if _is_spike(x, t, day, around):
            faults.spike[t] = True
        elif faults.spike[t - 1]:
            continue
        elif change[t] < 0 and (_is_break(x[t], change[day], around) or (x[t] == 0 and change[t] < -5)):
            faults.jump[t] = True
            faults.plateau[t + 1 : _low_plateau_end(seconds, x, t)] = True
        elif change[t] > 0 and _is_break(x[t], change[day], around):
            is_draining = x[t] - x[day.stop - 1] > 0.05 * change[t]
            faults.jump[t] = not (is_draining or _has_rained(rain_seconds, seconds[t]))
    for first, stop in _high_plateaus(seconds, x, change, step):
        faults.plateau[first:stop] = True
    return faults


def _is_spike(x: np.ndarray, t: int, day: slice, changes: list[float]) -> bool:
    """D06: a lone extreme of over 15%, with like curvature on both sides, in a calm day."""
    before, into, out, after, _ = changes
    if not (out / into < -0.5 and abs(into) > 0.15 * x[t - 1]):
        return False
    others = np.delete(x[day], t - day.start)
    is_even = 0.8 * abs(after - out) < abs(into - before) < 1.2 * abs(after - out)
    return bool(is_even and others.var(ddof=1) < others.mean())


def _is_break(level: float, day_changes: np.ndarray, changes: list[float]) -> bool:
    """D07 and D08: a change of over 10% within one step, which then stays."""
    before, into, out, after, later = changes
    return bool(
        abs(into) > 0.1 * level
        and 0.95 * abs(out - into) <= abs(into - before) < 1.05 * abs(out - into)
        and abs(out - into) > 10 * abs(later - after)
        and abs(into + out) / 2 > 10 * abs(np.nanmean(day_changes))
    )


def _has_rained(rain_seconds: np.ndarray | None, when: int) -> bool:
    if rain_seconds is None:
        return False
    first, stop = np.searchsorted(rain_seconds, [when - 24 * HOUR, when + HOUR + 1])
    return bool(stop > first)


def _is_held_daily(seconds: np.ndarray, first: int, stop: int) -> bool:
    """A flat stretch of exactly one or two days is a daily value that was repeated for each hour."""
    return stop < len(seconds) and seconds[stop] - seconds[first] in (24 * HOUR, 48 * HOUR)


def _low_plateau_end(seconds: np.ndarray, x: np.ndarray, drop: int) -> int:
    """D09: where 12 h or more after a drop, with variance over mean below 0.001, come to an end."""
    after = x[drop : np.searchsorted(seconds, seconds[drop] + _LONGEST_PLATEAU)]
    n = np.arange(1, len(after) + 1)
    offsets = after - after[0]
    mean = np.cumsum(offsets) / n
    limit = 0.001 * (after[0] + mean)
    # A long flat stretch would hide the first readings of the recovery from the variance alone.
    has_left = (np.cumsum(offsets**2) / n - mean**2 > limit) | ((offsets - mean) ** 2 > 9 * limit)
    length = int(has_left.argmax()) if has_left.any() else len(after)
    is_long = length > 12 and seconds[drop + length - 1] - seconds[drop] >= 12 * HOUR
    return drop + length if is_long and not _is_held_daily(seconds, drop, drop + length) else drop


def _high_plateaus(
    seconds: np.ndarray, x: np.ndarray, change: np.ndarray, step: int
) -> list[tuple[int, int]]:
    """D10: a rise, 12 h or more without movement at the month's highest level, then a fall.

    The paper allows a variance of 0.05, which wet soil often meets. A probe at its ceiling is flatter.
    """
    plateaus = []
    rises = np.flatnonzero(change >= 0.25)
    later = np.minimum(rises + max(12 * HOUR // step - 1, 1), len(x) - 1)
    for t in rises[np.abs(x[later] - x[rises]) <= _CEILING]:
        reach = np.searchsorted(seconds, seconds[t] + _LONGEST_PLATEAU)
        has_left = np.abs(x[t:reach] - x[t]) > _CEILING
        stop = t + int(has_left.argmax())
        if (stop - t) * step < 12 * HOUR or not change[stop] < 0 or _is_held_daily(seconds, t, stop):
            continue
        month = x[np.searchsorted(seconds, seconds[stop] - _LONGEST_PLATEAU) : stop]
        # Values that were rounded to half or whole percents are flat most of the time.
        is_rounded = np.allclose(2 * month, np.round(2 * month), rtol=0, atol=1e-3) and change[t] < 5
        if not is_rounded and x[t] >= max(month.max() - _CEILING, _SATURATED):
            plateaus.append((t, stop))
    return plateaus
