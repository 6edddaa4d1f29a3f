"""Read back stretches of a dataset's series, from only the row groups that can hold them."""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from .reader import Snapshot
from .series_files import LABELS, Span
from .tables.inputs import SERIES
from .tracks import Key, Track, Tracks, as_delivered, in_order, split_tracks
from .views import name_of, partition_of


class _RowGroup(NamedTuple):
    sites: tuple[str, str] | None
    times: Span | None


class Stored(NamedTuple):
    tracks: Tracks
    spans: dict[str, dict[Key, Span]]
    """By file, the stretch of each series that came from it."""

    def files_with(self, rows: Tracks) -> list[str]:
        """The files that may hold some of these rows."""
        return [
            file
            for file, spans in self.spans.items()
            if any(key in rows and rows[key].between(*span).size for key, span in spans.items())
        ]


class StoredSeries:
    """Remembers what each file covers, since a large delivery asks again for every few sites."""

    def __init__(self, snapshot: Snapshot, dataset: str) -> None:
        self._snapshot, self._dataset = snapshot, dataset
        self._partitions: dict[str, dict[str, str]] = {}
        self._row_groups: dict[str, list[_RowGroup]] = {}

    def read(self, spans: Mapping[str, Span], variables: Collection[str]) -> Stored:
        """What is stored of `variables` within each site's span."""
        if not (spans and variables):
            return Stored({}, {})
        sites = sorted(spans)
        whole = min(first for first, _ in spans.values()), max(last for _, last in spans.values())
        wanted = {
            file: numbers
            for file in self._files(variables)
            if (
                numbers := [i for i, group in enumerate(self._groups_of(file)) if _meets(group, sites, whole)]
            )
        }
        pieces: dict[Key, list[Track]] = {}
        by_file = {}
        with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:
            found = pool.map(lambda file: self._read_file(file, wanted[file], spans, whole), wanted)
            for file, tracks in zip(wanted, found, strict=True):
                by_file[file] = {key: (int(t.time[0]), int(t.time[-1])) for key, t in tracks.items()}
                for key, track in tracks.items():
                    pieces.setdefault(key, []).append(track)
        return Stored({key: in_order(tracks) for key, tracks in pieces.items()}, by_file)

    def _files(self, variables: Collection[str]) -> list[str]:
        files, known = self._snapshot.files(SERIES), self._partitions
        known |= {file: partition_of(SERIES, file) for file in files if file not in known}
        return [
            f for f in files if known[f]["dataset"] == self._dataset and known[f]["variable"] in variables
        ]

    def _groups_of(self, file: str) -> list[_RowGroup]:
        if file not in self._row_groups:
            with self._snapshot.root.open(name_of(SERIES, file)) as source:
                footer = pq.read_metadata(source)
            site, time = map(footer.schema.names.index, ("site", "time"))
            groups = self._row_groups[file] = []
            for group in map(footer.row_group, range(footer.num_row_groups)):
                sites, times = group.column(site).statistics, group.column(time).statistics
                groups.append(
                    _RowGroup(
                        (sites.min, sites.max) if sites and sites.has_min_max else None,
                        (times.min_raw, times.max_raw) if times and times.has_min_max else None,
                    )
                )
        return self._row_groups[file]

    def _read_file(self, file: str, numbers: list[int], spans: Mapping[str, Span], whole: Span) -> Tracks:
        pieces: dict[Key, list[Track]] = {}
        with self._snapshot.root.open(name_of(SERIES, file)) as source:
            parquet = pq.ParquetFile(source, read_dictionary=LABELS)
            for number in numbers:
                table = parquet.read_row_group(number, use_threads=False)
                times = table["time"].cast("int64").to_numpy()
                if not (is_within := (times >= whole[0]) & (times <= whole[1])).all():
                    table = table.take(np.flatnonzero(is_within))
                rows = as_delivered(pl.DataFrame(table), variable=self._partitions[file]["variable"])
                for key, track in split_tracks(rows).items():
                    if key.site in spans and (part := track.between(*spans[key.site])).size:
                        # A copy lets go of the rest of the row group.
                        is_small = 2 * part.size < track.size
                        pieces.setdefault(key, []).append(Track(*map(np.copy, part)) if is_small else part)
        return {key: in_order(tracks) for key, tracks in pieces.items()}


def _meets(group: _RowGroup, sites: list[str], span: Span) -> bool:
    if group.times and (group.times[0] > span[1] or group.times[1] < span[0]):
        return False
    if group.sites is None:
        return True
    index = bisect_left(sites, group.sites[0])
    return index < len(sites) and sites[index] <= group.sites[1]
