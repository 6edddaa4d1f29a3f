"""The `sensors` table: how much each series holds, kept up to date so that nobody has to count the values."""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .reader import Snapshot
from .schema import Table
from .tables.inputs import SENSORS
from .time_series import DERIVED, Extent, SeriesByKey, SeriesKey, Span, TimeSeries, flag_labels
from .views import name_of

Kind = tuple[bool, int]
"""Whether values are derived, and their flag."""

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

    def __init__(self, snapshot: Snapshot, dataset: str) -> None:
        self._snapshot, self._dataset = snapshot, dataset
        self._sites: dict[str, dict[tuple[SeriesKey, Kind], Tally]] = {}
        self._unsure: dict[str, set[str]] = {}
        stored = read_whole(snapshot, SENSORS)
        self._others = stored.remove(dataset=dataset)
        self._load(stored.filter(dataset=dataset))

    def copy(self) -> "Inventory":
        other = copy(self)
        other._sites = {site: dict(tallies) for site, tallies in self._sites.items()}
        other._unsure = {variable: set(sites) for variable, sites in self._unsure.items()}
        return other

    @property
    def sites(self) -> list[str]:
        return [site for site, tallies in self._sites.items() if tallies]

    def extents(
        self, site: str, more: SeriesByKey | None = None, instead_of: tuple[SeriesByKey, Span] | None = None
    ) -> dict[SeriesKey, Extent]:
        """Of a site's delivered series, if `more` were stored, `instead_of` what is there within a span."""
        old, (start, end) = instead_of or ({}, (1, 0))
        counts = {key: -int(np.count_nonzero(its.source != DERIVED)) for key, its in old.items()}
        ends: dict[SeriesKey, list[int]] = {}
        for (key, (is_derived, _)), (first, last, n, _) in self._sites.get(site, {}).items():
            if not is_derived:
                counts[key] = counts.get(key, 0) + n
                ends.setdefault(key, []).extend(time for time in (first, last) if not start <= time <= end)
        for key, its in (more or {}).items():
            counts[key] = counts.get(key, 0) + its.size
            ends.setdefault(key, []).extend(its.time[[0, -1]].tolist())
        return {
            key: Extent(counts[key], min(its), max(its)) for key, its in ends.items() if its and counts[key]
        }

    def n_within(self, site: str, span: Span) -> int:
        """Roughly how many values lie in `span`; 0 only if there is certainly none."""
        return sum(
            1 + tally.n * overlap // (tally.last - tally.first + 1)
            for tally in self._sites.get(site, {}).values()
            if (overlap := min(span[1], tally.last) - max(span[0], tally.first)) >= 0
        )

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

    def recount(self) -> None:
        """Find the ends of series that lost theirs, once the rows that `update` was told of are written."""
        for variable, sites in self._unsure.items():
            self._load(self._snapshot.sql(_RECOUNT, [self._dataset, variable, list(sites)]))
        self._unsure = {}

    def table(self) -> pl.DataFrame:
        """All of `sensors`, with this dataset as it is now."""
        rows = [
            (self._dataset, *key, *kind, *tally)
            for tallies in self._sites.values()
            for (key, kind), tally in tallies.items()
        ]
        frame = pl.DataFrame(rows, {**SENSORS.conform().schema, "flag": pl.UInt32}, orient="row")
        return pl.concat([self._others, SENSORS.conform(frame.with_columns(flag_labels(frame["flag"])))])

    def _load(self, rows: pl.DataFrame) -> None:
        flags = (pl.col("flag").cast(pl.Categorical).to_physical() + 1).fill_null(0)
        ends = pl.col("first", "last").dt.epoch("us")
        for row in rows.select(*SeriesKey._fields, "is_derived", flags, ends, "n", "seconds").iter_rows():
            entry = SeriesKey(*row[:4]), (bool(row[4]), row[5])
            self._sites.setdefault(row[0], {})[entry] = Tally(*row[6:])


def _tallies(series: TimeSeries) -> Iterator[tuple[Kind, Tally]]:
    if not series.size:
        return
    is_derived = series.source == DERIVED
    flags = np.flatnonzero(np.bincount(series.flag)) if series.flag.any() else [0]
    for derived in {bool(is_derived.any()), bool(is_derived.all())}:
        for flag in flags:
            chosen = (is_derived == derived) & (series.flag == flag)
            if n := int(np.count_nonzero(chosen)):
                first, last = series.time[chosen.argmax()], series.time[-1 - chosen[::-1].argmax()]
                seconds = series.interval.sum(dtype=np.int64, where=True if n == series.size else chosen)
                yield (derived, int(flag)), Tally(int(first), int(last), n, int(seconds))
