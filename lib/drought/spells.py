"""Droughts as events: when each begins and ends, and how far from that a version puts it."""

from typing import NamedTuple

import numpy as np

LONGEST_BREAK_DAYS = 14
"""Days in drought that lie at most this far apart belong to one spell, so one weekly map may lapse."""
SHORTEST_SPELL_DAYS = 14
"""From a spell's first day in drought to its last."""


class Timing(NamedTuple):
    """One value for each of the reference's spells. Errors are in days, and positive if late."""

    start: np.ndarray
    is_found: np.ndarray
    onset_error: np.ndarray
    """NaN if the spell was not found, or if a gap in the record hides either onset."""
    recovery_error: np.ndarray


def spells(days: np.ndarray, is_dry: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last day of each spell. `days` are ascending day numbers."""
    dry = days[is_dry]
    first = dry[np.diff(dry, prepend=-np.inf) > LONGEST_BREAK_DAYS]
    last = dry[np.diff(dry, append=np.inf) > LONGEST_BREAK_DAYS]
    is_long = last - first >= SHORTEST_SPELL_DAYS
    return first[is_long], last[is_long]


def timing(days: np.ndarray, reference: np.ndarray, version: np.ndarray) -> Timing:
    """Match each spell of `reference` with the spells of `version` that overlap it."""
    (start, end), (its_starts, its_ends) = spells(days, reference), spells(days, version)
    earliest, latest = np.searchsorted(its_ends, start), np.searchsorted(its_starts, end, "right") - 1
    is_found = earliest <= latest
    after_gaps = days[np.diff(days, prepend=-np.inf) > LONGEST_BREAK_DAYS]
    before_gaps = days[np.diff(days, append=np.inf) > LONGEST_BREAK_DAYS]

    def error(true: np.ndarray, given: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        errors, true = np.full(len(true), np.nan), true[is_found]
        errors[is_found] = np.where(np.isin(true, hidden) | np.isin(given, hidden), np.nan, given - true)
        return errors

    onset = error(start, its_starts[earliest[is_found]], after_gaps)
    return Timing(start, is_found, onset, error(end, its_ends[latest[is_found]], before_gaps))
