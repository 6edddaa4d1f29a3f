"""The Parquet files of the `series` table.

They are written here and then handed to Delta. That is five times as quick as Delta's own writer, which
spells out every label of every row, and the files are a third of the size.
"""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from .files import StoredFile, write_file
from .root import Root
from .row_groups import open_series_file
from .tables.inputs import SERIES
from .time_series import (
    EMPTY,
    SeriesByKey,
    SeriesKey,
    TimeSeries,
    as_delivered,
    concatenate,
    in_order,
    label_of,
    split_tracks,
)
from .views import partition_of
from .writer import Writer

_ROW_GROUPS_AT_ONCE = 16
# Where long series are cut into row groups. A read of any span is right; one within these skips the rest.
_RECENT = 100 * 86_400 * 10**6
_LAST_YEARS = 830 * 86_400 * 10**6
_FEWEST_ROWS_TO_SPLIT = 20_000
_PARQUET: dict[str, Any] = {
    "compression_level": -1,
    "use_dictionary": ["site", "sensor", "depth_m", "flag", "source"],
    "column_encoding": {"time": "DELTA_BINARY_PACKED", "interval_seconds": "DELTA_BINARY_PACKED"},
    "write_statistics": ["site", "time"],
}


def as_time(microseconds: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(microseconds))


def write_tracks(
    writer: Writer, dataset: str, fresh: SeriesByKey, gone: SeriesByKey, holding: Collection[str]
) -> list[StoredFile]:
    """Take out the stored rows at the times of `gone`, which the files `holding` have, and add `fresh`."""
    variables = sorted({key.variable for key in [*fresh, *gone]})

    def write(variable: str) -> tuple[list[StoredFile], list[str]]:
        partition = {"dataset": dataset, "variable": variable}
        add = partial(_write_file, writer.root, partition)
        coming = {key: [track] for key, track in fresh.items() if key.variable == variable}
        going = {key: track for key, track in gone.items() if key.variable == variable}
        added, removed = [], [file for file in holding if partition_of(SERIES, file) == partition]
        for file in removed:
            for settled, recent in _remainder(writer.root, file, variable, going):
                added += [add(settled)] if settled else []
                for key, track in recent.items():
                    coming.setdefault(key, []).append(track)
        if coming:
            added.append(add({key: in_order(tracks) for key, tracks in coming.items()}))
        return added, removed

    with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:
        done = list(pool.map(write, variables))
    written = [file for added, _ in done for file in added]
    writer.add_files(SERIES, written, chain(*(removed for _, removed in done)))
    return written


def _remainder(
    root: Root, file: str, variable: str, gone: SeriesByKey
) -> Iterator[tuple[SeriesByKey, SeriesByKey]]:
    """What stays of a file, in pieces: the rows far from the latest revision, and those near it.

    The near ones of all files go into one, which is all that tomorrow's revision will have to write again.
    """
    latest = max(track.time[-1] for track in gone.values())
    with open_series_file(root, file) as parquet:
        for start in range(0, parquet.num_row_groups, _ROW_GROUPS_AT_ONCE):
            batch = parquet.read_row_groups(range(parquet.num_row_groups)[start:][:_ROW_GROUPS_AT_ONCE])
            parts: tuple[SeriesByKey, SeriesByKey] = {}, {}
            for key, track in split_tracks(as_delivered(pl.DataFrame(batch), variable=variable)).items():
                is_staying = ~gone.get(key, EMPTY).find(track.time)[0]
                is_near = np.abs(track.time - latest) <= _RECENT
                for part, chosen in zip(parts, (is_staying & ~is_near, is_staying & is_near), strict=True):
                    if chosen.any():
                        part[key] = track.take(chosen)
            yield parts


def _write_file(root: Root, partition: dict[str, str], tracks: Mapping[SeriesKey, TimeSeries]) -> StoredFile:
    eras = _by_era(tracks)
    keys, pieces = [key for era in eras for key in era], [track for era in eras for track in era.values()]
    rows, sizes = concatenate(pieces), [track.size for track in pieces]
    depths = pa.array([key.depth_m for key in keys], pa.float64())
    table = pa.table(
        {
            "site": _repeated([key.site for key in keys], sizes),
            "sensor": _repeated([key.sensor for key in keys], sizes),
            "depth_m": pa.nulls(rows.size, pa.float64())
            if depths.null_count == len(keys)
            else depths.take(np.repeat(np.arange(len(keys), dtype=np.int32), sizes)),
            "time": pa.array(rows.time).view(pa.timestamp("us", "UTC")),
            "interval_seconds": rows.interval,
            "value": rows.value,
            "flag": _decoded(rows.flag),
            "source": _decoded(rows.source),
        }
    )
    bounds = np.cumsum([0, *(sum(track.size for track in era.values()) for era in eras)])
    return write_file(root, SERIES, partition, [table[a:b] for a, b in pairwise(bounds)], **_PARQUET)


def _by_era(tracks: Mapping[SeriesKey, TimeSeries]) -> list[SeriesByKey]:
    """The old rows, the last few years' and the recent ones, each by site. A daily run skips the first."""
    latest = max(track.time[-1] for track in tracks.values())
    is_long = max(track.size for track in tracks.values()) > _FEWEST_ROWS_TO_SPLIT
    starts = [latest - _LAST_YEARS, latest - _RECENT] if is_long else []
    eras: list[SeriesByKey] = [{} for _ in range(len(starts) + 1)]
    for key in sorted(tracks, key=lambda key: (key.site, key.sensor or "")):
        cuts = [0, *np.searchsorted(tracks[key].time, starts), tracks[key].size]
        for era, (start, stop) in zip(eras, pairwise(cuts), strict=True):
            if start < stop:
                era[key] = tracks[key].take(slice(start, stop))
    return [era for era in eras if era]


def _repeated(labels: list[str | None], sizes: Any) -> pa.Array:
    distinct = pa.array(labels, pa.string()).dictionary_encode()
    if distinct.null_count == len(labels):
        return pa.nulls(int(np.sum(sizes)), pa.string())
    indices = np.repeat(distinct.indices.fill_null(-1).to_numpy(), sizes)
    is_null = indices < 0 if distinct.null_count else None
    return pa.DictionaryArray.from_arrays(pa.array(indices, mask=is_null), distinct.dictionary, safe=False)


def _decoded(codes: np.ndarray) -> pa.Array:
    lowest, highest = int(codes.min()), int(codes.max())
    if lowest == highest:
        return _repeated([label_of(lowest)], [len(codes)])
    used = np.flatnonzero(np.bincount(codes)[1:]) + 1
    lookup = np.zeros(highest + 1, np.int32)
    lookup[used] = np.arange(len(used))
    indices = pa.array(lookup[codes], mask=None if lowest else codes == 0)
    return pa.DictionaryArray.from_arrays(
        indices, pa.array([label_of(code) for code in used.tolist()]), safe=False
    )
