"""One series as arrays, which is how ingest checks and compares them."""

from collections.abc import Sequence
from itertools import pairwise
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
    "source": pl.Int32(),
}
"""`source` is the number of a delivery, or one of the two below. Readers leave it empty."""

DERIVED = 0
"""The source of values that were worked out from a site's sensors."""
COMPUTED = -1
"""The source of values that landaudit's own models gave."""

Span = tuple[int, int]
"""First and last time, in microseconds since 1970."""

# Polars keeps the numbers of its categories for as long as one such series exists.
_CATEGORIES = pl.Series(dtype=pl.Categorical)


def flag_code(label: str | None) -> int:
    """The number that stands for a flag in this process. A usable value has 0."""
    return int(_flag_codes(pl.Series([label], dtype=pl.Categorical))[0])


def flag_labels(codes: np.ndarray | pl.Series) -> pl.Series:
    return (pl.Series("flag", codes, pl.UInt32).replace(0, None) - 1).cat.to(_CATEGORIES.dtype)


def _flag_codes(labels: pl.Series) -> np.ndarray:
    if labels.null_count() == len(labels):
        return np.zeros(len(labels), np.uint32)
    return (labels.to_physical() + 1).fill_null(0).to_numpy()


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
    """NaN where a delivery states that there is no value."""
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
        time = self.time[chosen]
        # An array that repeats one number without storing it stays so.
        others = (
            np.broadcast_to(a[:1], len(time)) if a.strides == (0,) and len(time) else a[chosen]
            for a in self[1:]
        )
        return TimeSeries(time, *others)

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

EMPTY = TimeSeries(*(np.empty(0, kind) for kind in (np.int64, np.int32, np.float64, np.uint32, np.int32)))


def concatenate(parts: Sequence[TimeSeries]) -> TimeSeries:
    """End to end, without sorting."""
    filled = [part for part in parts if part.size] or [EMPTY]
    return filled[0] if len(filled) == 1 else TimeSeries(*map(np.concatenate, zip(*filled, strict=True)))


def in_order(parts: Sequence[TimeSeries]) -> TimeSeries:
    """Sorted by time. Rows of one time keep their order."""
    whole = concatenate(parts)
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


def as_rows(series: SeriesByKey) -> pl.DataFrame:
    """The opposite of `split_series`."""
    keys = pl.DataFrame(list(series), {name: ROW_TYPES[name] for name in SeriesKey._fields}, orient="row")
    time, interval, value, flag, source = concatenate(list(series.values()))
    rows = keys[np.repeat(np.arange(len(keys)), [its.size for its in series.values()])]
    columns = {"time": time, "interval_seconds": interval, "value": value, "source": source}
    return as_delivered(rows.hstack(pl.DataFrame(columns)), flag=flag_labels(flag))


def split_series(rows: pl.DataFrame) -> SeriesByKey:
    """The series in rows that are `as_delivered`."""
    names, parts = list(SeriesKey._fields), dict[SeriesKey, list[TimeSeries]]()
    # A frame that was joined from long columns is taken apart at its seams, which spares a copy.
    lengths = rows["value"].chunk_lengths()
    seams = np.cumsum([0, *lengths]).tolist() if len(rows) > 20_000 * len(lengths) else [0, len(rows)]
    for chunk in (rows[low:high] for low, high in pairwise(seams) if high > low):
        if len(starts := _run_starts(chunk[names])) > max(len(chunk) // 200, 100):
            chunk = chunk.sort([pl.col(name).to_physical() for name in names], maintain_order=True)
            starts = _run_starts(chunk[names])
        time, interval, value = (
            chunk[name].to_physical().to_numpy() for name in ("time", "interval_seconds", "value")
        )
        source = np.zeros(len(chunk), np.int32) if chunk["source"].has_nulls() else chunk["source"].to_numpy()
        whole = TimeSeries(time, interval, value, _flag_codes(chunk["flag"]), source)
        for (site, variable, sensor, depth), bounds in zip(
            chunk[names][starts].iter_rows(), pairwise([*starts, len(chunk)]), strict=True
        ):
            key = SeriesKey(site, variable, sensor, None if sensor is None or depth != depth else depth)
            parts.setdefault(key, []).append(whole.take(slice(*bounds)))
    return {key: in_order(its) for key, its in parts.items()}


def _run_starts(keys: pl.DataFrame) -> np.ndarray:
    is_start = np.zeros(len(keys), bool)
    is_start[0] = True
    for column in keys.iter_columns():
        codes = column.to_physical()
        if codes.null_count() < len(codes) and (codes.has_nulls() or codes.min() != codes.max()):
            is_start[1:] |= codes[1:].ne_missing(codes[:-1]).to_numpy()
    return np.flatnonzero(is_start)
