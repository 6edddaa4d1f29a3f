"""Which files and row groups of `series` can hold some sites' values, by their statistics alone."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import pyarrow.parquet as pq

from .reader import Snapshot
from .root import Root, root_at
from .tables.inputs import SERIES
from .views import name_of, partition_of

Span = tuple[int, int]
"""First and last time, in microseconds since 1970."""

ALWAYS = (-(2**63), 2**63 - 1)
_LABELS = ("site", "sensor", "flag", "source")


class _RowGroup(NamedTuple):
    sites: tuple[str, str] | None
    times: Span

    def meets(self, sites: Sequence[str] | None, span: Span) -> bool:
        if self.times[0] > span[1] or self.times[1] < span[0]:
            return False
        if sites is None or self.sites is None:
            return True
        index = bisect_left(sites, self.sites[0])
        return index < len(sites) and sites[index] <= self.sites[1]


def find_row_groups(
    snapshot: Snapshot, dataset: str, variable: str, sites: Sequence[str] | None, span: Span
) -> dict[str, list[int]]:
    """By file, the numbers of the row groups that may hold any of the sorted `sites` within `span`."""
    found = {}
    for file in _files_by_series(tuple(snapshot.files(SERIES))).get((dataset, variable), ()):
        groups = _index(str(snapshot.root), file)[1]
        if numbers := [number for number, group in enumerate(groups) if group.meets(sites, span)]:
            found[file] = numbers
    return found


@contextmanager
def open_series_file(root: Root, file: str) -> Iterator[pq.ParquetFile]:
    with root.open(name_of(SERIES, file)) as stream:
        yield pq.ParquetFile(stream, metadata=_index(str(root), file)[0], read_dictionary=_LABELS)


@lru_cache(maxsize=2)
def _files_by_series(files: tuple[str, ...]) -> dict[tuple[str, ...], list[str]]:
    grouped: dict[tuple[str, ...], list[str]] = {}
    for file in files:
        grouped.setdefault(_series_of(file), []).append(file)
    return grouped


@lru_cache(maxsize=65_536)
def _series_of(file: str) -> tuple[str, ...]:
    return tuple(partition_of(SERIES, file).values())


@lru_cache(maxsize=8192)
def _index(location: str, file: str) -> tuple[pq.FileMetaData, list[_RowGroup]]:
    """A file's footer. A name is never used for other content, so it is read once."""
    with root_at(location).open(name_of(SERIES, file)) as stream:
        footer = pq.read_metadata(stream)
    site, time = map(footer.schema.names.index, ("site", "time"))
    groups = []
    for group in map(footer.row_group, range(footer.num_row_groups)):
        sites, times = group.column(site).statistics, group.column(time).statistics
        groups.append(
            _RowGroup(
                (sites.min, sites.max) if sites and sites.has_min_max else None,
                (times.min_raw, times.max_raw) if times and times.has_min_max else ALWAYS,
            )
        )
    return footer, groups
