"""A few sites of one series, straight from the row groups that hold them.

Tasks read thousands of such slices. SQL takes three times as long, since it spells out every row's site.
"""

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .reader import Snapshot
from .root import root_at
from .tables.inputs import SERIES
from .views import name_of, partition_of

_LABELS = ["site", "sensor", "flag"]


class Values(NamedTuple):
    ends: np.ndarray
    """Seconds since 1970."""
    intervals: np.ndarray
    values: np.ndarray


class _RowGroup(NamedTuple):
    number: int
    first_site: str
    last_site: str
    last_time: datetime


def read_usable(
    snapshot: Snapshot, dataset: str, variable: str, sites: Collection[str] | None, since: datetime | None
) -> dict[str, Values]:
    """The unflagged values of each site's own series (not of single sensors), in order of time."""
    wanted = None if sites is None else set(sites)
    pieces: dict[str, list[Values]] = {}
    for file in _files_by_series(tuple(snapshot.files(SERIES))).get((dataset, variable), ()):
        footer, groups = _index(str(snapshot.root), file)
        numbers = [
            group.number
            for group in groups
            if (since is None or group.last_time >= since)
            and (wanted is None or any(group.first_site <= site <= group.last_site for site in wanted))
        ]
        if not numbers:
            continue
        with snapshot.root.open(name_of(SERIES, file)) as stream:
            parquet = pq.ParquetFile(stream, metadata=footer, read_dictionary=_LABELS)
            rows = parquet.read_row_groups(numbers, [*_LABELS, "time", "interval_seconds", "value"], False)
        for batch in rows.to_batches():
            for site, piece in _by_site(batch, wanted, since):
                pieces.setdefault(site, []).append(piece)
    return {site: _joined(its) for site, its in pieces.items()}


@lru_cache(maxsize=2)
def _files_by_series(files: tuple[str, ...]) -> dict[tuple[str, ...], list[str]]:
    grouped: dict[tuple[str, ...], list[str]] = {}
    for file in files:
        grouped.setdefault(tuple(partition_of(SERIES, file).values()), []).append(file)
    return grouped


@lru_cache(maxsize=8192)
def _index(location: str, file: str) -> tuple[pq.FileMetaData, list[_RowGroup]]:
    """A file's footer. A name is never used for other content, so it is read once."""
    with root_at(location).open(name_of(SERIES, file)) as stream:
        footer = pq.read_metadata(stream)
    site, time = (footer.schema.names.index(name) for name in ("site", "time"))
    groups = []
    for number in range(footer.num_row_groups):
        sites, times = (footer.row_group(number).column(column).statistics for column in (site, time))
        groups.append(_RowGroup(number, sites.min, sites.max, times.max))
    return footer, groups


def _by_site(
    batch: pa.RecordBatch, wanted: set[str] | None, since: datetime | None
) -> Iterator[tuple[str, Values]]:
    codes, names = batch["site"].indices.to_numpy(), batch["site"].dictionary.to_pylist()
    microseconds = batch["time"].view(pa.int64()).to_numpy()
    intervals, values = (batch[name].to_numpy(zero_copy_only=False) for name in ("interval_seconds", "value"))
    is_usable = ~np.isnan(values)
    for name in ("sensor", "flag"):
        if batch[name].null_count < len(batch):
            is_usable &= batch[name].is_null().to_numpy(zero_copy_only=False)
    if since is not None:
        is_usable &= microseconds >= since.timestamp() * 1e6
    # Only files that compaction has merged hold a site in more than one stretch.
    order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes, np.arange(len(names) + 1, dtype=codes.dtype), sorter=order)
    for site, start, stop in zip(names, bounds[:-1], bounds[1:], strict=True):
        rows = slice(start, stop) if order is None else order[start:stop]
        if (wanted is None or site in wanted) and (is_kept := is_usable[rows]).any():
            kept = slice(None) if is_kept.all() else is_kept
            yield site, Values(microseconds[rows][kept] // 10**6, intervals[rows][kept], values[rows][kept])


def _joined(pieces: list[Values]) -> Values:
    pieces.sort(key=lambda piece: piece.ends[0])
    joined = Values(*map(np.concatenate, zip(*pieces, strict=True)))
    if (joined.ends[1:] >= joined.ends[:-1]).all():
        return joined
    order = np.argsort(joined.ends, kind="stable")
    return Values(*(column[order] for column in joined))
