"""Pair a satellite's values with what a station measured at the time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...warehouse.pairing import MEAN_COVERAGE
from ...warehouse.reader import Snapshot
from ...warehouse.series_slices import read_usable

HOUR = 3600


class TimeSeries(NamedTuple):
    """One site's usable values in order of time. Times are seconds since 1970."""

    ends: np.ndarray
    intervals: np.ndarray
    values: np.ndarray

    @property
    def middles(self) -> np.ndarray:
        return self.ends - self.intervals // 2


def read_time_series(
    snapshot: Snapshot, datasets: Sequence[str], variable: str, sites: list[str]
) -> dict[str, TimeSeries]:
    """A variable at its own step. Each site's comes from the first of `datasets` that has it."""
    records: dict[str, TimeSeries] = {}
    for dataset in datasets:
        found = read_usable(snapshot, dataset, variable, set(sites) - records.keys(), None)
        records |= {site: TimeSeries(*values) for site, values in found.items()}
    return records


def nearest(record: TimeSeries, seconds: np.ndarray, tolerance: float) -> np.ndarray:
    """The value whose interval holds each time, else the nearest within `tolerance` seconds, else NaN."""
    after = np.minimum(np.searchsorted(record.ends, seconds), len(record.ends) - 1)
    choices = np.stack([after, np.maximum(after - 1, 0)])
    ends = record.ends[choices]
    gaps = np.maximum(np.maximum(ends - record.intervals[choices] - seconds, seconds - ends), 0)
    chosen = np.where(gaps[0] <= gaps[1], *choices)
    return np.where(gaps.min(axis=0) <= tolerance, record.values[chosen], np.nan)


def at_overpasses(station: TimeSeries, satellite: TimeSeries, tolerance: float) -> np.ndarray:
    """The station's value for each of the satellite's, or NaN.

    A daily or longer product is paired with the station's mean over its interval. An overpass is never paired
    with a station's mean over more than an hour.
    """
    found = np.full(len(satellite.ends), np.nan)
    for length in np.unique(satellite.intervals):
        these = satellite.intervals == length
        fine = TimeSeries(*(column[station.intervals <= max(length, HOUR)] for column in station))
        if not len(fine.ends):
            continue
        if length > HOUR or 0 < fine.intervals.min() <= length:
            found[these] = _means(fine, satellite.ends[these], length)
        else:
            found[these] = nearest(fine, satellite.middles[these], tolerance)
    return found


def _means(record: TimeSeries, ends: np.ndarray, length: int) -> np.ndarray:
    """Means of the values whose middle lies in each interval, where they cover enough of it."""
    weights = record.intervals.astype(float)
    # An instant stands for the time to its usual neighbour, but a lone overpass is no daily mean.
    spacing = np.median(np.diff(record.ends)) if len(record.ends) > 1 else 0
    weights[weights == 0] = min(spacing, HOUR)
    first, stop = (np.searchsorted(record.middles, edge, side="right") for edge in (ends - length, ends))
    covered, total = (
        np.diff(np.concatenate([[0], np.cumsum(amounts)])[[first, stop],], axis=0)[0]
        for amounts in (weights, weights * record.values)
    )
    return np.divide(total, covered, out=np.full(len(ends), np.nan), where=covered >= MEAN_COVERAGE * length)
