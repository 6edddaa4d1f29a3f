"""Read back stretches of a dataset's series, with all that is stored of each value."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import polars as pl

from .reader import Snapshot
from .row_groups import Span, find_row_groups, open_series_file
from .time_series import SeriesByKey, SeriesKey, TimeSeries, as_delivered, in_order, split_tracks


class Stored(NamedTuple):
    tracks: SeriesByKey
    spans: dict[str, dict[SeriesKey, Span]]
    """By file, the stretch of each series that came from it."""

    def files_with(self, rows: SeriesByKey) -> list[str]:
        """The files that may hold some of these rows."""
        return [
            file
            for file, spans in self.spans.items()
            if any(key in rows and rows[key].between(*span).size for key, span in spans.items())
        ]


def read_stored(
    snapshot: Snapshot, dataset: str, spans: Mapping[str, Span], variables: Collection[str]
) -> Stored:
    """What is stored of `variables` within each site's span."""
    if not (spans and variables):
        return Stored({}, {})
    whole = min(first for first, _ in spans.values()), max(last for _, last in spans.values())
    wanted = {
        file: (variable, numbers)
        for variable in variables
        for file, numbers in find_row_groups(snapshot, dataset, variable, sorted(spans), whole).items()
    }

    def read(file: str) -> SeriesByKey:
        variable, numbers = wanted[file]
        pieces: dict[SeriesKey, list[TimeSeries]] = {}
        with open_series_file(snapshot.root, file) as parquet:
            for number in numbers:
                table = parquet.read_row_group(number, use_threads=False)
                times = table["time"].cast("int64").to_numpy()
                if not (is_within := (times >= whole[0]) & (times <= whole[1])).all():
                    table = table.take(np.flatnonzero(is_within))
                for key, track in split_tracks(as_delivered(pl.DataFrame(table), variable=variable)).items():
                    if key.site in spans and (part := track.between(*spans[key.site])).size:
                        # A copy lets go of the rest of the row group.
                        is_small = 2 * part.size < track.size
                        pieces.setdefault(key, []).append(
                            TimeSeries(*map(np.copy, part)) if is_small else part
                        )
        return {key: in_order(tracks) for key, tracks in pieces.items()}

    found: dict[SeriesKey, list[TimeSeries]] = {}
    by_file = {}
    with ThreadPoolExecutor(min(pl.thread_pool_size(), 4)) as pool:
        for file, tracks in zip(wanted, pool.map(read, wanted), strict=True):
            by_file[file] = {key: (int(t.time[0]), int(t.time[-1])) for key, t in tracks.items()}
            for key, track in tracks.items():
                found.setdefault(key, []).append(track)
    return Stored({key: in_order(tracks) for key, tracks in found.items()}, by_file)
