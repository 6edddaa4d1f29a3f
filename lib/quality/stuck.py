"""A sensor that repeats one value for months.

No verdict depends on a value more than `REACH_SECONDS` away.
"""

import numpy as np

_DAY = 86_400
_SUSPECT, _CERTAIN = 60 * _DAY, 120 * _DAY
_BEFORE, _LONGEST_GAP = 15 * _DAY, 7 * _DAY
REACH_SECONDS = _CERTAIN + _BEFORE + _LONGEST_GAP


def stuck_values(seconds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Which values, at ascending times, belong to a run of equal ones that lasts 60 days or more.

    Dry or deep soil can come to rest within a probe's resolution. So a run of under 120 days passes
    if the values had changed on fewer than a third of the 15 days before it.
    """
    is_stuck = np.zeros(len(values), bool)
    is_repeat = values[1:] == values[:-1]
    if is_repeat.sum() < _SUSPECT // _LONGEST_GAP:
        return is_stuck
    starts = np.flatnonzero(np.append(True, ~is_repeat | (np.diff(seconds) > _LONGEST_GAP)))
    stops = np.append(starts[1:], len(values))
    lengths = seconds[stops - 1] - seconds[starts]
    for run in np.flatnonzero(lengths >= _SUSPECT):
        start, stop = starts[run], stops[run]
        before = slice(np.searchsorted(seconds, seconds[start] - _BEFORE), start)
        days = seconds[before][1:] // _DAY
        was_at_rest = 3 * len(set(days[np.diff(values[before]) != 0])) < len(set(days))
        is_stuck[start:stop] = lengths[run] >= _CERTAIN or not was_at_rest
    return is_stuck
