"""Store deliveries of series: replace by the rule, write only what differs, and record the changes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from .errors import InputError
from .files import StoredFile
from .inventory import Inventory
from .memory import groups_that_fit, release_memory
from .row_groups import Span
from .series_files import as_time, write_tracks
from .stored_series import read_stored
from .tables.inputs import CHANGES, SERIES
from .time_series import (
    DERIVED,
    EMPTY,
    Extent,
    SeriesByKey,
    SeriesKey,
    TimeSeries,
    as_delivered,
    code_count,
    flag_code,
    in_order,
    split_tracks,
)
from .writer import Writer

_STORED_ROWS_AT_ONCE = 6_500_000


@dataclass(frozen=True)
class Delivered:
    rows: pl.DataFrame
    source: str
    is_partial: bool = False
    """It speaks only for the series that it has rows of, as one reply of a service does."""


class Standing(NamedTuple):
    """A source's place in the order of delivery. What it gave before `until` it will not give again."""

    order: int
    until: float


class Review(Protocol):
    """Sets flags and derives series, one site at a time. `counts` are the lengths of its whole records."""

    def reach(self, extents: Mapping[SeriesKey, Extent]) -> int:
        """How far in time a value can affect others, in microseconds."""

    def plan(self, extents: Mapping[SeriesKey, Extent]) -> object:
        """The choices that depend on the whole record. If they change, all of it is reviewed again."""

    def apply(self, tracks: SeriesByKey, extents: Mapping[SeriesKey, Extent]) -> SeriesByKey:
        """The tracks with their flags, and those derived from them."""


class Conflict(InputError):
    """Deliveries give two different values for one series and time. Nothing was stored."""

    def __init__(self, causes: dict[int, str]) -> None:
        super().__init__(next(iter(causes.values())))
        self.causes = causes
        """By the delivery's place in the list."""


def store_series(writer: Writer, dataset: str, rows: pl.DataFrame, source: str) -> pl.DataFrame:
    """Store a delivery, and return the rows that this added to `changes`.

    `rows` has `site, variable, time, interval_seconds, value` and optionally `sensor, depth_m, flag`.
    `source` names where they came from, such as "sac-sma".

    A value replaces any that is stored for its series and time. Between the delivery's first and last time
    at each site, whatever else that source delivered earlier is withdrawn. A null or NaN value is not
    stored, but counts towards that span. Nothing is written where nothing differs.
    """
    return store_deliveries(writer, dataset, [Delivered(rows, source)])


def store_deliveries(
    writer: Writer,
    dataset: str,
    deliveries: Sequence[Delivered],
    review: Review | None = None,
    standings: Mapping[str, Standing] | None = None,
) -> pl.DataFrame:
    """Store several deliveries as `store_series` would one after another, in few commits.

    With `standings`, a delivery that is repeated yields to what later sources will not give again.
    """
    sources = [(each.source, each.is_partial) for each in deliveries]
    update = _Update(writer, dataset, review, sources, standings)
    update.take([delivery.rows for delivery in deliveries])
    return update.finish()


def store_pieces(
    writer: Writer,
    dataset: str,
    pieces: Iterable[pl.DataFrame],
    source: str,
    review: Review | None = None,
    standings: Mapping[str, Standing] | None = None,
) -> pl.DataFrame:
    """Store one delivery that comes a few whole sites at a time. If a piece raises, nothing is stored."""
    update = _Update(writer, dataset, review, [(source, False)], standings)
    try:
        with writer.all_or_nothing():
            for rows in pieces:
                update.take([rows])
            return update.finish()
    except InputError:
        writer.root.delete(f"{SERIES.name}/{file.name}" for file in update.written)
        raise


def review_again(writer: Writer, dataset: str, review: Review) -> pl.DataFrame:
    """Review all that a dataset holds, as when its settings have changed."""
    update = _Update(writer, dataset, review)
    update.replanned += update.inventory.sites
    return update.finish()


def _by_site(tracks: SeriesByKey) -> dict[str, SeriesByKey]:
    sites: dict[str, SeriesByKey] = {}
    for key, track in tracks.items():
        sites.setdefault(key.site, {})[key] = track
    return sites


def _refuse_conflicts(by_site: Mapping[str, SeriesByKey]) -> None:
    causes: dict[int, str] = {}
    for key, track in (item for tracks in by_site.values() for item in tracks.items()):
        if not (track.time[1:] == track.time[:-1]).any():
            continue
        time, _, value, _, number = track.take(~np.isnan(track.value))
        clashes = np.flatnonzero(
            (time[1:] == time[:-1]) & (number[1:] == number[:-1]) & (value[1:] != value[:-1])
        )
        for i in clashes[np.unique(number[clashes], return_index=True)[1]]:
            name = " ".join(filter(None, [key.variable, key.sensor]))
            causes[int(number[i])] = (
                f"conflicting duplicates: {name} at {key.site} is both {value[i]:g} and {value[i + 1]:g} for "
                f"the interval that ends {as_time(time[i]):%Y-%m-%d %H:%M} UTC"
            )
    if causes:
        raise Conflict(causes)


class _Update:
    """Brings spans of time at some sites up to date. `sources` are each delivery's, and if it is partial."""

    def __init__(
        self,
        writer: Writer,
        dataset: str,
        review: Review | None,
        sources: Sequence[tuple[str, bool]] = (),
        standings: Mapping[str, Standing] | None = None,
    ) -> None:
        self.writer, self.dataset, self.review = writer, dataset, review
        self.inventory = Inventory(writer, dataset)
        self.sources = np.array([flag_code(source) for source, _ in sources], np.int32)
        self.is_partial = np.array([is_partial for _, is_partial in sources], bool)
        self.changes: list[tuple[str, str, int, int, int, int]] = []
        self.replanned: list[str] = []
        self.has_written = False
        self.written: list[StoredFile] = []
        self.standings = None
        if standings:
            codes = [flag_code(source) for source in standings]
            self.standings = np.zeros((code_count() + 1, 2))
            self.standings[codes] = list(standings.values())

    def take(self, deliveries: Sequence[pl.DataFrame]) -> None:
        """The rows of each source, at sites that no other call has."""
        # A null source counts as number 0, which spares a lone delivery a copy.
        numbered = [
            rows.with_columns(source=pl.lit(number, pl.Int32)) if len(deliveries) > 1 else rows
            for number, rows in enumerate(map(as_delivered, deliveries))
            if not rows.is_empty()
        ]
        by_site = _by_site(split_tracks(pl.concat(numbered))) if numbered else {}
        _refuse_conflicts(by_site)
        spans = {
            site: (min(int(t.time[0]) for t in its.values()), max(int(t.time[-1]) for t in its.values()))
            for site, its in by_site.items()
        }
        self._pass(spans, by_site)

    def finish(self) -> pl.DataFrame:
        """Review the sites whose plan has changed, and record what was done."""
        self._pass({site: self.inventory.span(site) for site in self.replanned}, {})
        if self.has_written:
            self.inventory.save()
        if not self.changes:
            return CHANGES.conform()
        names = ["site", "variable", "first", "last", "n_added", "n_revised"]
        rows = pl.DataFrame(self.changes, schema=names, orient="row").group_by("site", "variable")
        summed = rows.agg(pl.min("first"), pl.max("last"), pl.sum("n_added", "n_revised"))
        changes = CHANGES.conform(
            summed.with_columns(run_id=self.writer.run_id, dataset=pl.lit(self.dataset))
        )
        self.writer.append(CHANGES, changes)
        return changes

    def _pass(self, spans: Mapping[str, Span], delivered: Mapping[str, SeriesByKey]) -> None:
        reviewed, needed = {}, {}
        for site, (first, last) in spans.items():
            variables = self.inventory.extents(site, self.inventory.counts(site), delivered.get(site, {}))
            reach = self.review.reach(variables) if self.review else 0
            reviewed[site], needed[site] = (
                (first - reach, last + reach),
                (first - 2 * reach, last + 2 * reach),
            )
        held = {site: self.inventory.within(site, span) for site, span in needed.items()}
        for group in groups_that_fit(
            {site: counts.total() for site, counts in held.items()}, _STORED_ROWS_AT_ONCE
        ):
            windows = {site: needed[site] for site in group if held[site]}
            variables = {variable for site in group for variable in held[site]}
            stored = read_stored(self.writer, self.dataset, windows, variables)
            by_site = _by_site(stored.tracks)
            fresh: SeriesByKey = {}
            gone: SeriesByKey = {}
            for site in group:
                old = by_site.get(site, {})
                new, overruled = self._merged(old, delivered.get(site, {}))
                new = self._reviewed(site, old, new, reviewed[site])
                for key in old.keys() | new.keys():
                    before, after = (side.get(key, EMPTY).between(*reviewed[site]) for side in (old, new))
                    going, coming = self._compare(key, before, after, overruled[key])
                    self.inventory.update(key, going, coming)
                    gone |= {key: going} if going.size else {}
                    fresh |= {key: coming} if coming.size else {}
            if fresh or gone:
                self.written += write_tracks(self.writer, self.dataset, fresh, gone, stored.files_with(gone))
                self.has_written = True
            release_memory()

    def _merged(self, stored: SeriesByKey, delivered: SeriesByKey) -> tuple[SeriesByKey, Counter[SeriesKey]]:
        """A site's delivered values after the replacement, and how many an overlapping delivery overruled."""
        merged, overruled = {}, Counter[SeriesKey]()
        whole = self._covered(delivered.values()) if stored else None
        for key in stored.keys() | delivered.keys():
            arrived = delivered.get(key, EMPTY)
            new = arrived.take(~np.isnan(arrived.value))
            if (is_repeated := new.time[1:] == new.time[:-1]).any():
                overruled[key] = int((is_repeated & (new.value[1:] != new.value[:-1])).sum())
                new = new.take(np.append(~is_repeated, True))
            is_single = len(self.sources) == 1
            sources = np.broadcast_to(self.sources, new.size) if is_single else self.sources[new.source]
            old, new = stored.get(key, EMPTY), new._replace(source=sources)
            if old.size and whole is not None:
                is_gone = old.source == DERIVED
                is_gone |= (old.time >= whole[0][old.source]) & (old.time <= whole[1][old.source])
                for number in np.unique(arrived.source) if self.is_partial.any() else ():
                    first, last = arrived.time[arrived.source == number][[0, -1]]
                    is_gone |= (old.source == self.sources[number]) & (old.time >= first) & (old.time <= last)
                old = old.take(~is_gone)
                if self.standings is not None and old.size:
                    new = new.take(~_is_outranked(new, old, self.standings))
                old = old.take(~new.find(old.time)[0])
            if (track := in_order([old, new])).size:
                merged[key] = track
        return merged, overruled

    def _covered(self, delivered: Collection[TimeSeries]) -> tuple[np.ndarray, np.ndarray]:
        """By the code of each source that is not partial, its first and last time at a site."""
        first, last = (
            np.full(code_count(), np.iinfo(np.int64).max),
            np.full(code_count(), np.iinfo(np.int64).min),
        )
        for track in delivered:
            whole = track.take([0, -1]) if len(self.sources) == 1 else track
            whole = whole.take(~self.is_partial[whole.source])
            np.minimum.at(first, self.sources[whole.source], whole.time)
            np.maximum.at(last, self.sources[whole.source], whole.time)
        return first, last

    def _reviewed(self, site: str, old: SeriesByKey, new: SeriesByKey, span: Span) -> SeriesByKey:
        if self.review is None:
            return new
        before = self.inventory.counts(site)
        after = before - Counter({key: int((track.source != DERIVED).sum()) for key, track in old.items()})
        after += Counter({key: track.size for key, track in new.items()})
        earlier, later = self.inventory.extents(site, before, {}), self.inventory.extents(site, after, new)
        if before and self.review.plan(earlier) != self.review.plan(later):
            first, last = self.inventory.span(site)
            if first < span[0] or last > span[1]:
                self.replanned.append(site)
        return self.review.apply(new, later)

    def _compare(
        self, key: SeriesKey, old: TimeSeries, new: TimeSeries, overruled: int
    ) -> tuple[TimeSeries, TimeSeries]:
        """The rows to take out and to put in. A new source alone is written, but is no change."""
        if not (old.size and new.size):
            going, coming, added, revised = old, new, new.time, old.time
        else:
            is_kept, index = new.find(old.time)
            match = new.take(index)
            is_same = (
                is_kept
                & (match.value == old.value)
                & (match.flag == old.flag)
                & (match.interval == old.interval)
            )
            is_staying = is_same & (match.source == old.source)
            is_added, is_coming = np.ones((2, new.size), bool)
            is_added[index[is_kept]] = is_coming[index[is_staying]] = False
            going, coming = old.take(~is_staying), new.take(is_coming)
            added, revised = new.time[is_added], old.time[~is_same]
        if ends := [int(times[i]) for times in (added, revised) if len(times) for i in (0, -1)]:
            self.changes.append((*key[:2], min(ends), max(ends), len(added), max(len(revised), overruled)))
        return going, coming


def _is_outranked(new: TimeSeries, old: TimeSeries, standings: np.ndarray) -> np.ndarray:
    """`standings` are by code. The last, which outranks none, is that of any source that has no other."""
    is_shared, index = old.find(new.time)
    order, until = standings.take(old.source[index], axis=0, mode="clip").T
    return is_shared & (order > standings[new.source, 0]) & (new.time < until)
