"""One stored series as arrays, which is how ingest merges, checks and compares them."""

from collections.abc import Sequence
from itertools import pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import polars as pl

ROW_TYPES: dict[str, pl.DataType] = {
    "site": pl.Categorical(),
    "variable": pl.Categorical(),
    "sensor": pl.Categorical(),
    "depth_m": pl.Float64(),
    "time": pl.Datetime("us", "UTC"),
    "interval_seconds": pl.Int32(),
    "value": pl.Float64(),
    "flag": pl.Categorical(),
    "source": pl.Categorical(),
}

_labels: list[str | None] = [None]
_codes: dict[str | None, int] = {None: 0}
_lock = Lock()


def flag_code(label: str | None) -> int:
    """The number that stands for a flag or a source in this process. None is 0."""
    with _lock:
        if label not in _codes:
            _codes[label] = len(_labels)
            _labels.append(label)
        return _codes[label]


def label_of(code: int) -> str | None:
    return _labels[code]


def code_count() -> int:
    return len(_labels)


DERIVED = flag_code("derived")
"""The source of values that were worked out from a site's sensors."""


class SeriesKey(NamedTuple):
    site: str
    variable: str
    sensor: str | None = None
    depth_m: float | None = None


class Extent(NamedTuple):
    """How many values were delivered for a series in all, and its first and last time in microseconds."""

    n: int
    first: int
    last: int


class TimeSeries(NamedTuple):
    """Arrays of one length, in order of time. They may be shared, so they are never changed in place."""

    time: np.ndarray
    """Microseconds since 1970."""
    interval: np.ndarray
    value: np.ndarray
    flag: np.ndarray
    source: np.ndarray

    @property
    def size(self) -> int:
        return len(self.time)

    def take(self, chosen: Any) -> "TimeSeries":
        if isinstance(chosen, np.ndarray) and chosen.dtype == bool:
            if chosen.all():
                return self
            chosen = np.flatnonzero(chosen)
        return TimeSeries(*(array[chosen] for array in self))

    def between(self, first: int, last: int) -> "TimeSeries":
        return self.take(slice(*np.searchsorted(self.time, [first, last + 1])))

    def find(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each of `times` is here, and if so at which index."""
        if np.array_equal(self.time, times):
            return np.ones(len(times), bool), np.arange(len(times))
        if not self.size:
            return np.zeros(len(times), bool), np.zeros(len(times), int)
        index = np.minimum(np.searchsorted(self.time, times), self.size - 1)
        return self.time[index] == times, index


SeriesByKey = dict[SeriesKey, TimeSeries]

EMPTY = TimeSeries(*(np.empty(0, kind) for kind in (np.int64, np.int32, np.float64, np.int32, np.int32)))


def concatenate(tracks: Sequence[TimeSeries]) -> TimeSeries:
    """End to end, without sorting."""
    filled = [track for track in tracks if track.size] or [EMPTY]
    return filled[0] if len(filled) == 1 else TimeSeries(*map(np.concatenate, zip(*filled, strict=True)))


def in_order(tracks: Sequence[TimeSeries]) -> TimeSeries:
    """Sorted by time. Rows of one time keep their order."""
    whole = concatenate(tracks)
    is_sorted = (whole.time[1:] >= whole.time[:-1]).all()
    return whole if is_sorted else whole.take(np.argsort(whole.time, kind="stable"))


def as_delivered(rows: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """`rows` and `columns` (series or constants) in the types that ingest works in, with absent ones null."""
    if not columns and rows.columns == list(ROW_TYPES) and rows.dtypes == list(ROW_TYPES.values()):
        return rows

    def column(name: str, kind: pl.DataType) -> pl.Expr:
        if name in rows.columns and name not in columns:
            return pl.col(name).cast(kind)
        given = columns.get(name)
        return (pl.lit(given.cast(kind)) if isinstance(given, pl.Series) else pl.lit(given, kind)).alias(name)

    return rows.with_columns(column(name, kind) for name, kind in ROW_TYPES.items()).select(list(ROW_TYPES))


def split_tracks(rows: pl.DataFrame) -> dict[SeriesKey, TimeSeries]:
    """The series in rows that are `as_delivered`. `source` may hold numbers already."""
    pieces: dict[SeriesKey, list[TimeSeries]] = {}
    # A frame that was joined from long columns is taken apart at its seams, which spares a copy.
    lengths = rows["value"].chunk_lengths()
    seams = np.cumsum([0, *lengths]) if len(rows) > 20_000 * len(lengths) else [0, len(rows)]
    for low, high in pairwise(seams):
        if high > low:
            _split(rows[int(low) : int(high)], pieces)
    return {key: in_order(tracks) for key, tracks in pieces.items()}


def _split(rows: pl.DataFrame, pieces: dict[SeriesKey, list[TimeSeries]]) -> None:
    names = list(SeriesKey._fields)
    starts = _run_starts(rows[names])
    if len(starts) > max(len(rows) // 200, 100):
        rows = rows.sort([pl.col(name).to_physical() for name in names], maintain_order=True)
        starts = _run_starts(rows[names])
    time, interval, value = (
        rows[name].to_physical().to_numpy() for name in ("time", "interval_seconds", "value")
    )
    whole = TimeSeries(time, interval, value, _encode(rows["flag"]), _encode(rows["source"]))
    bounds = pairwise([*starts, len(rows)])
    for (site, variable, sensor, depth), (low, high) in zip(
        rows[names][starts].iter_rows(), bounds, strict=True
    ):
        key = SeriesKey(site, variable, sensor, None if sensor is None or depth != depth else depth)
        pieces.setdefault(key, []).append(whole.take(slice(low, high)))


def _run_starts(keys: pl.DataFrame) -> np.ndarray:
    is_start = np.zeros(len(keys), bool)
    is_start[0] = True
    for column in keys.iter_columns():
        codes = column.to_physical()
        if codes.null_count() < len(codes) and (codes.has_nulls() or codes.min() != codes.max()):
            is_start[1:] |= codes[1:].ne_missing(codes[:-1]).to_numpy()
    return np.flatnonzero(is_start)


def _encode(labels: pl.Series) -> np.ndarray:
    if labels.null_count() == len(labels):
        return np.zeros(len(labels), np.int32)
    if labels.dtype.is_integer():
        return labels.to_numpy()
    distinct = labels.drop_nulls().unique()
    physical = distinct.to_physical().to_numpy()
    absent = int(physical.max()) + 1
    lookup = np.zeros(absent + 1, np.int32)
    lookup[physical] = [flag_code(label) for label in distinct]
    return lookup[labels.to_physical().fill_null(absent).to_numpy()]
