"""The `sensors` table: how much each series holds, kept up to date so that nobody has to count the values."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .reader import Snapshot
from .row_groups import Span
from .schema import Table
from .tables.inputs import SENSORS
from .time_series import DERIVED, Extent, SeriesByKey, SeriesKey, TimeSeries, flag_code, label_of
from .views import name_of
from .writer import Writer, matching

Kind = tuple[bool, int]
"""Whether values are derived, and their flag."""

_COLUMNS = (*SeriesKey._fields, "is_derived", "flag", pl.col("first", "last").dt.epoch("us"), "n", "seconds")
_RECOUNT = """select site, variable, sensor, depth_m, source = 'derived' as is_derived, flag,
        min(time) as first, max(time) as last, count(*) as n, sum(interval_seconds)::bigint as seconds
    from series where dataset = ? and variable = ? and site in ? group by all"""


def read_whole(snapshot: Snapshot, table: Table) -> pl.DataFrame:
    """A small table without partitions, in a tenth of the time that opening a database takes."""
    files = [snapshot.root.get(name_of(table, file)) for file in snapshot.files(table)]
    empty = table.conform()
    lenient: dict[str, Any] = {"schema": empty.schema, "missing_columns": "insert", "extra_columns": "ignore"}
    return pl.scan_parquet(files, **lenient).collect() if files else empty


class Tally(NamedTuple):
    first: int
    last: int
    n: int
    seconds: int


class Inventory:
    """One dataset's tallies, by site, series and kind."""

    def __init__(self, writer: Writer, dataset: str) -> None:
        self._writer, self._dataset = writer, dataset
        self._sites: dict[str, dict[tuple[SeriesKey, Kind], Tally]] = {}
        self._unsure: dict[str, set[str]] = {}
        self._load(read_whole(writer, SENSORS).filter(dataset=dataset))

    @property
    def sites(self) -> list[str]:
        return [site for site, tallies in self._sites.items() if tallies]

    def span(self, site: str) -> Span:
        tallies = self._sites[site].values()
        return min(tally.first for tally in tallies), max(tally.last for tally in tallies)

    def counts(self, site: str) -> Counter[SeriesKey]:
        """How many values were delivered for each of a site's series."""
        counts: Counter[SeriesKey] = Counter()
        for (key, (is_derived, _)), tally in self._sites.get(site, {}).items():
            if not is_derived:
                counts[key] += tally.n
        return counts

    def extents(self, site: str, counts: Counter[SeriesKey], new: SeriesByKey) -> dict[SeriesKey, Extent]:
        ends = {key: [int(its.time[0]), int(its.time[-1])] for key, its in new.items()}
        for (key, (is_derived, _)), tally in self._sites.get(site, {}).items():
            if not is_derived and counts[key]:
                ends.setdefault(key, []).extend(tally[:2])
        return {key: Extent(counts[key], min(times), max(times)) for key, times in ends.items()}

    def within(self, site: str, span: Span) -> Counter[str]:
        """Roughly how many values of each variable lie in `span`; absent where there is certainly none."""
        found: Counter[str] = Counter()
        for (key, _), tally in self._sites.get(site, {}).items():
            if (overlap := min(span[1], tally.last) - max(span[0], tally.first)) >= 0:
                found[key.variable] += 1 + tally.n * overlap // (tally.last - tally.first + 1)
        return found

    def update(self, key: SeriesKey, gone: TimeSeries, fresh: TimeSeries) -> None:
        tallies = self._sites.setdefault(key.site, {})
        going, coming = dict(_tallies(gone)), dict(_tallies(fresh))
        for kind in going.keys() | coming.keys():
            old, out, new = tallies.pop((key, kind), None), going.get(kind), coming.get(kind)
            present = [tally for tally in (old, new) if tally]
            n = sum(tally.n for tally in present) - (out.n if out else 0)
            if n <= 0:
                continue
            seconds = sum(tally.seconds for tally in present) - (out.seconds if out else 0)
            first, last = min(tally.first for tally in present), max(tally.last for tally in present)
            tallies[key, kind] = Tally(first, last, n, seconds)
            has_lost_first = out and out.first == first and not (new and new.first == first)
            if has_lost_first or (out and out.last == last and not (new and new.last == last)):
                self._unsure.setdefault(key.variable, set()).add(key.site)

    def save(self) -> None:
        """Call this once the rows that `update` was told of are written."""
        for variable, sites in self._unsure.items():
            self._load(self._writer.sql(_RECOUNT, [self._dataset, variable, list(sites)]))
        self._unsure = {}
        rows = [
            (self._dataset, *key, is_derived, label_of(flag), *tally)
            for tallies in self._sites.values()
            for (key, (is_derived, flag)), tally in tallies.items()
        ]
        frame = pl.DataFrame(rows, schema=SENSORS.conform().schema, orient="row")
        self._writer.replace(SENSORS, frame, matching(dataset=self._dataset))

    def _load(self, rows: pl.DataFrame) -> None:
        for site, variable, sensor, depth, is_derived, flag, *tally in rows.select(*_COLUMNS).iter_rows():
            entry = SeriesKey(site, variable, sensor, depth), (bool(is_derived), flag_code(flag))
            self._sites.setdefault(site, {})[entry] = Tally(*tally)


def _tallies(track: TimeSeries) -> Iterator[tuple[Kind, Tally]]:
    if not track.size:
        return
    is_derived = track.source == DERIVED
    flags = np.flatnonzero(np.bincount(track.flag)) if track.flag.any() else [0]
    for derived in {bool(is_derived.any()), bool(is_derived.all())}:
        for flag in flags:
            chosen = (is_derived == derived) & (track.flag == flag)
            if n := int(np.count_nonzero(chosen)):
                first, last = track.time[chosen.argmax()], track.time[-1 - chosen[::-1].argmax()]
                seconds = track.interval.sum(dtype=np.int64, where=True if n == track.size else chosen)
                yield (derived, int(flag)), Tally(int(first), int(last), n, int(seconds))
