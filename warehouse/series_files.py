"""The Parquet files of `series` and `hidden_values`.

Tasks write them with PyArrow, on any machine, and the flow then hands them to Delta.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .deliveries import Precedence
from .files import Draft, write_file
from .reader import Snapshot
from .root import Root
from .schema import Table
from .time_series import (
    COMPUTED,
    DERIVED,
    EMPTY,
    SeriesByKey,
    SeriesKey,
    Span,
    TimeSeries,
    as_delivered,
    as_rows,
    in_order,
    split_series,
)
from .views import name_of

ALWAYS = (-(2**62), 2**62)
_TIME = pa.timestamp("us", "UTC")
_NEAR_A_REVISION = 100 * 86_400 * 10**6
_ROWS_PER_GROUP = 32_768
"""Under four years of one hourly series. Larger groups slow a daily run, and smaller ones a first run."""
_LABELS = ["site", "sensor", "flag", "source"]
_PARQUET: dict[str, Any] = {
    "compression_level": -1,
    "row_group_size": _ROWS_PER_GROUP,
    "max_rows_per_page": 10**6,
    "use_dictionary": [*_LABELS, "depth_m"],
    "column_encoding": dict.fromkeys(("time", "interval_seconds", "delivery"), "DELTA_BINARY_PACKED"),
    "write_statistics": ["site", "time"],
}


def row_groups(
    root: Root,
    table: Table,
    file: str,
    sites: Collection[str] | None = None,
    span: Span = ALWAYS,
    columns: Sequence[str] | None = None,
) -> Iterator[pa.Table]:
    """Those of a file's row groups that may hold any of `sites` within `span`."""
    time, site = pc.field("time"), pc.field("site")
    wanted = (time >= pa.scalar(span[0], _TIME)) & (time <= pa.scalar(span[1], _TIME))
    if sites:
        wanted &= (site >= min(sites)) & (site <= max(sites)) & site.isin(list(sites))
    fragment = root.fragment(table, file)
    if groups := fragment.subset(wanted, pa.schema({"site": pa.string(), "time": _TIME})).row_groups:
        with root.open(name_of(table, file)) as stream:
            parquet = pq.ParquetFile(stream, metadata=fragment.metadata, read_dictionary=_LABELS)
            for group in groups:
                yield parquet.read_row_group(group.id, columns, use_threads=False)


class SeriesFiles:
    """One dataset's files in one of the two tables."""

    def __init__(self, snapshot: Snapshot, table: Table, dataset: str, precedence: Precedence) -> None:
        self._root, self._table, self._dataset, self._precedence = snapshot.root, table, dataset, precedence
        partitions = snapshot.partitions(table)
        self._files = {variable: files for (name, variable), files in partitions.items() if name == dataset}

    def read(self, spans: Mapping[str, Span]) -> SeriesByKey:
        """What is stored within each site's span."""
        variables = list(self._files) if spans else []
        found = _on_threads(lambda variable: self._load(variable, self._files[variable], spans), variables)
        return {key: its for series in found for key, its in series.items()}

    def write(self, draft: Draft, going: SeriesByKey, coming: SeriesByKey) -> None:
        """Take out the rows at the times of `going`, and put in `coming`."""

        def write(variable: str) -> None:
            new = {key: [its] for key, its in coming.items() if key.variable == variable}
            gone = {key: its for key, its in going.items() if key.variable == variable}
            latest = max((its.time[-1] for its in gone.values()), default=0)
            for file in self._holding(variable, gone) if gone else ():
                # What lies near the latest revision goes into one file, which is all that the next one meets.
                settled = {}
                for key, its in self._load(variable, [file]).items():
                    stays = ~gone.get(key, EMPTY).find(its.time)[0]
                    is_near = np.abs(its.time - latest) <= _NEAR_A_REVISION
                    new.setdefault(key, []).append(its.take(stays & is_near))
                    settled[key] = its.take(stays & ~is_near)
                self._save(draft, variable, settled)
                draft.remove(self._table, file)
            self._save(draft, variable, {key: in_order(parts) for key, parts in new.items()})

        _on_threads(write, sorted({key.variable for key in [*going, *coming]}))

    def _holding(self, variable: str, rows: SeriesByKey) -> Iterator[str]:
        """The files that have any of these rows."""
        span = min(int(its.time[0]) for its in rows.values()), max(int(its.time[-1]) for its in rows.values())
        spans = dict.fromkeys((key.site for key in rows), span)
        for file in self._files[variable]:
            found = self._load(variable, [file], spans)
            if any(its.find(rows[key].time)[0].any() for key, its in found.items() if key in rows):
                yield file

    def _load(self, variable: str, files: list[str], spans: Mapping[str, Span] | None = None) -> SeriesByKey:
        whole = (min(a for a, _ in spans.values()), max(b for _, b in spans.values())) if spans else ALWAYS
        groups = (
            group for file in files for group in row_groups(self._root, self._table, file, spans, whole)
        )
        parts: dict[SeriesKey, list[TimeSeries]] = {}
        for group in _joined(groups):
            times = group["time"].cast("int64").to_numpy()
            is_within = (times >= whole[0]) & (times <= whole[1])
            rows = pl.DataFrame(group if is_within.all() else group.take(np.flatnonzero(is_within)))
            rows = as_delivered(rows, variable=variable, source=self._numbers(rows))
            for key, its in split_series(rows).items():
                if (part := its.between(*spans.get(key.site, (0, -1))) if spans else its).size:
                    # A copy lets go of the rest of the row group.
                    is_small = 2 * part.size < len(rows) and spans
                    parts.setdefault(key, []).append(TimeSeries(*map(np.copy, part)) if is_small else part)
        return {key: in_order(its) for key, its in parts.items()}

    def _numbers(self, rows: pl.DataFrame) -> pl.Series:
        """Each row's delivery. Warehouse format 1 gave only the path."""
        numbers = rows.get_column("delivery", default=None)
        if numbers is not None and not numbers.has_nulls():
            return numbers
        known = {"derived": DERIVED} | self._precedence.migrated
        paths = rows["source"].cast(pl.Categorical)
        codes = paths.unique()
        by_path = [known.get(path, COMPUTED) for path in codes]
        found = paths.to_physical().replace_strict(codes.to_physical(), by_path, return_dtype=pl.Int32)
        return found if numbers is None else numbers.fill_null(found)

    def _save(self, draft: Draft, variable: str, series: SeriesByKey) -> None:
        keys = sorted((key for key in series if series[key].size), key=lambda k: (k.site, k.sensor or ""))
        if keys:
            rows = self._as_stored({key: series[key] for key in keys})
            partition = {"dataset": self._dataset, "variable": variable}
            draft.add(self._table, write_file(self._root, self._table, partition, rows, **_PARQUET))

    def _as_stored(self, series: SeriesByKey) -> pa.Table:
        rows = as_rows(series).drop("variable")
        numbers = rows["source"].unique()
        paths = [self._precedence.paths[number] for number in numbers]
        source = pl.col("source").replace_strict(numbers, paths, return_dtype=pl.Categorical)
        return rows.with_columns(pl.col("value").fill_nan(None), source=source, delivery="source").to_arrow()


def _joined(groups: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The small row groups of daily runs come together, since each costs more than its rows do."""
    small: dict[pa.Schema, list[pa.Table]] = {}
    for group in groups:
        if len(group) < _ROWS_PER_GROUP:
            small.setdefault(group.schema.remove_metadata(), []).append(group)
        else:
            yield group
    yield from (pa.concat_tables(alike).combine_chunks() for alike in small.values())


def _on_threads(function: Callable[[str], Any], items: Sequence[str]) -> list[Any]:
    with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:
        return list(pool.map(function, items))
