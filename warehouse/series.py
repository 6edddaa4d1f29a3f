"""Bring a dataset's series in line with its deliveries. Only what differs is written."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from typing import Protocol

import numpy as np
import polars as pl

from .deliveries import Overlap, Precedence
from .errors import InputError
from .files import Draft
from .inventory import Inventory
from .memory import groups_that_fit, release_memory
from .series_files import ALWAYS, SeriesFiles
from .tables.inputs import CHANGES, HIDDEN_VALUES, SENSORS, SERIES
from .time_series import (
    COMPUTED,
    DERIVED,
    EMPTY,
    Extent,
    SeriesByKey,
    SeriesKey,
    Span,
    TimeSeries,
    as_delivered,
    as_rows,
    flag_labels,
    in_order,
    split_series,
)
from .writer import Writer

Edit = Callable[[pl.DataFrame], pl.DataFrame]
"""Turns stored statements, shown and hidden ones alike, into those that are to stay."""

_STORED_ROWS_AT_ONCE = 6_500_000
_DELIVERED_FLAGS = ("provider", "gap-filled", "future")
_CHANGE = ["site", "variable", "first", "last", "n_added", "n_revised", "n_withdrawn"]


class Review(Protocol):
    """Sets flags and derives series, one site at a time. `extents` are those of its whole records."""

    def reach(self, extents: Mapping[SeriesKey, Extent]) -> int:
        """How far in time a value can affect others, in microseconds."""

    def plan(self, extents: Mapping[SeriesKey, Extent]) -> object:
        """The choices that depend on the whole record. If they change, all of it is reviewed again."""

    def apply(self, series: SeriesByKey, extents: Mapping[SeriesKey, Extent], /) -> SeriesByKey:
        """The series with their flags, and those derived from them."""


class Conflict(InputError):
    """A delivery gives two different values for one series and time. Nothing was stored."""

    def __init__(self, causes: dict[int, str]) -> None:
        super().__init__(next(iter(causes.values())))
        self.causes = causes
        """By the frame's place in the list."""


def as_time(microseconds: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(microseconds))


def store_series(writer: Writer, dataset: str, rows: pl.DataFrame, source: str) -> pl.DataFrame:
    """Store what one of landaudit's own models gave, and return the rows that this added to `changes`.

    `rows` has `site, variable, time, interval_seconds, value` and optionally `sensor, depth_m, flag`. They
    replace all that is stored between their first and last time at each site, where null values count too.
    """
    update = SeriesUpdate(Draft(writer), dataset, precedence=Precedence(computed_by=source))
    update.apply([(COMPUTED, rows)], dropping=update.ANY_SOURCE)
    return update.store(writer)


class SeriesUpdate:
    """Changes to one dataset. They are written as files of a draft, and count once a writer stores them."""

    ANY_SOURCE = range(COMPUTED, 2**31)

    def __init__(
        self, draft: Draft, dataset: str, review: Review | None = None, precedence: Precedence | None = None
    ) -> None:
        self.draft, self.dataset, self.review = draft, dataset, review
        self.precedence = precedence or Precedence()
        self.inventory = Inventory(draft, dataset)
        self.overlap, self.first_new = Overlap(), 2**31 - 1
        """How the deliveries from this number on compare with the earlier ones."""
        self.sources_written: set[int] = set()
        self._changes: list[tuple[str, str, int, int, int, int, int]] = []
        self._plans: dict[str, list[object]] = {}

    def apply(
        self,
        frames: Sequence[tuple[int, pl.DataFrame]] = (),
        spans: Mapping[str, Span] | None = None,
        *,
        dropping: Collection[int] = (),
        edit: Edit | None = None,
        is_complete: bool = False,
    ) -> None:
        """Take in `frames`, each with its delivery's number, and look again at `spans` of the stored series.

        There, what the deliveries in `dropping` stated goes, and `edit` has its way with the rest. A frame
        that `is_complete` states as empty what it leaves out between the ends of each of its series.
        """
        arriving, covered = _arriving(frames)
        spans = dict(spans or {})
        for key, its in arriving.items():
            first, last = spans.get(key.site, ALWAYS[::-1])
            spans[key.site] = min(first, int(its.time[0])), max(last, int(its.time[-1]))
        by_site = _by_site(arriving)
        reaches = {site: self._reach(site, by_site.get(site, {})) for site in spans}
        needed = {site: _widened(spans[site], 2 * reaches[site]) for site in sorted(spans)}
        sizes = {site: self.inventory.n_within(site, span) for site, span in needed.items()}
        for group in groups_that_fit(sizes, _STORED_ROWS_AT_ONCE):
            files, hidden_files = (
                SeriesFiles(self.draft, table, self.dataset, self.precedence)
                for table in (SERIES, HIDDEN_VALUES)
            )
            old = files.read({site: needed[site] for site in group if sizes[site]})
            was_hidden = hidden_files.read({site: needed[site] for site in group})
            stored = _statements(old, was_hidden, dropping)
            if edit and stored:
                stored = split_series(as_delivered(edit(as_rows(stored))))
            new = {key: its for site in group for key, its in by_site.get(site, {}).items()}
            for key in new.keys() & old.keys() if is_complete else ():
                new[key] = self._completed(new[key], old[key], covered[key])
            shown, hidden = self.precedence.resolve(stored, new, self.overlap, self.first_new)
            going: SeriesByKey = {}
            coming: SeriesByKey = {}
            before, after = _by_site(old), _by_site(shown)
            for site in group:
                span, its_old = _widened(spans[site], reaches[site]), before.get(site, {})
                reviewed = self._reviewed(site, its_old, after.get(site, {}), span, needed[site])
                for key in {**its_old, **reviewed}:
                    sides = (side.get(key, EMPTY).between(*span) for side in (its_old, reviewed))
                    going[key], coming[key] = self._compared(key, *sides)
                    self.inventory.update(key, going[key], coming[key])
            self._write(files, going, coming)
            self._write(hidden_files, *_hidden_difference(was_hidden, hidden))
            release_memory()

    def everywhere(self) -> dict[str, Span]:
        """The spans of all that shows."""
        return dict.fromkeys(self.inventory.sites, ALWAYS)

    def finish(self) -> None:
        """Review again the sites whose choice of sensors has changed."""
        self.inventory.recount()
        plans, self._plans = self._plans, {}
        if review := self.review:
            due = [s for s in plans if any(p != review.plan(self.inventory.extents(s)) for p in plans[s])]
            self.apply(spans=dict.fromkeys(due, ALWAYS))
            self.inventory.recount()

    def store(self, writer: Writer) -> pl.DataFrame:
        """Add the draft to the warehouse, and return the rows that this added to `changes`."""
        self.inventory.recount()
        if SERIES in self.draft.tables:
            writer.replace(SENSORS, self.inventory.table())
        writer.take(self.draft)
        if not self._changes:
            return CHANGES.conform()
        rows = pl.DataFrame(self._changes, _CHANGE, orient="row").group_by("site", "variable")
        summed = rows.agg(pl.min("first"), pl.max("last"), pl.sum(*_CHANGE[4:]))
        changes = CHANGES.conform(summed.with_columns(run_id=writer.run_id, dataset=pl.lit(self.dataset)))
        writer.append(CHANGES, changes)
        return changes

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo the block's work if it raises."""
        before = self.inventory.copy(), deepcopy(self.overlap), list(self._changes)
        try:
            with self.draft.all_or_nothing():
                yield
        except Exception:
            self.inventory, self.overlap, self._changes = before
            raise

    def _reach(self, site: str, arriving: SeriesByKey) -> int:
        return self.review.reach(self.inventory.extents(site, arriving)) if self.review else 0

    def _completed(self, new: TimeSeries, old: TimeSeries, spans: list[Span]) -> TimeSeries:
        old = old.take(self.precedence.is_of_file(old.source, new.source[:1]) & ~new.find(old.time)[0])
        old = old.take(np.any([(old.time >= first) & (old.time <= last) for first, last in spans], axis=0))
        sources = np.full(old.size, new.source[0])
        return in_order([new, old._replace(value=old.value * np.nan, flag=old.flag * 0, source=sources)])

    def _reviewed(self, site: str, old: SeriesByKey, new: SeriesByKey, span: Span, read: Span) -> SeriesByKey:
        if self.review is None:
            return new
        before = self.inventory.extents(site)
        after = self.inventory.extents(site, new, instead_of=(old, read))
        if any(extent.first < span[0] or extent.last > span[1] for extent in before.values()):
            self._plans.setdefault(site, []).extend(map(self.review.plan, (before, after)))
        return self.review.apply(new, after) if new else {}

    def _compared(self, key: SeriesKey, old: TimeSeries, new: TimeSeries) -> tuple[TimeSeries, TimeSeries]:
        """The rows to take out and to put in. A new source alone is written, but is no change."""
        going, coming, added, revised, withdrawn = old, new, new.time, EMPTY.time, old.time
        if old.size and new.size:
            is_kept, index = new.find(old.time)
            match = new.take(index)
            is_same = is_kept & (match.value == old.value) & (match.flag == old.flag)
            is_same &= match.interval == old.interval
            is_staying = is_same & (match.source == old.source)
            is_added, is_coming = np.ones((2, new.size), bool)
            is_added[index[is_kept]] = is_coming[index[is_staying]] = False
            going, coming = old.take(~is_staying), new.take(is_coming)
            added, revised, withdrawn = new.time[is_added], old.time[is_kept & ~is_same], old.time[~is_kept]
        if ends := [int(times[i]) for times in (added, revised, withdrawn) if len(times) for i in (0, -1)]:
            self._changes.append((*key[:2], min(ends), max(ends), len(added), len(revised), len(withdrawn)))
        return going, coming

    def _write(self, files: SeriesFiles, going: SeriesByKey, coming: SeriesByKey) -> None:
        going, coming = ({key: its for key, its in side.items() if its.size} for side in (going, coming))
        self.sources_written.update(int(its.source.max()) for its in coming.values())
        if going or coming:
            files.write(self.draft, going, coming)


def _by_site(series: SeriesByKey) -> dict[str, SeriesByKey]:
    sites: dict[str, SeriesByKey] = {}
    for key, its in series.items():
        sites.setdefault(key.site, {})[key] = its
    return sites


def _widened(span: Span, by: int) -> Span:
    return max(span[0] - by, ALWAYS[0]), min(span[1] + by, ALWAYS[1])


def _arriving(frames: Sequence[tuple[int, pl.DataFrame]]) -> tuple[SeriesByKey, dict[SeriesKey, list[Span]]]:
    """The series, with each time once for each delivery, and the span that each frame gives of them."""
    numbers = np.array([number for number, _ in frames], np.int32)
    placed = [as_delivered(rows) for _, rows in frames]
    if len(placed) > 1:  # a lone frame needs no column to tell it from the others
        placed = [rows.with_columns(source=pl.lit(place, pl.Int32)) for place, rows in enumerate(placed)]
    series = split_series(pl.concat(placed)) if placed else {}
    is_shared = len(set(numbers)) < len(numbers)
    causes: dict[int, str] = {}
    covered: dict[SeriesKey, list[Span]] = {}
    for key, its in series.items():
        if is_shared:
            times = (its.time[its.source == place] for place in np.unique(its.source))
            covered[key] = [(each[0], each[-1]) for each in times]
        else:
            covered[key] = [(its.time[0], its.time[-1])]
        if (its.time[1:] == its.time[:-1]).any():
            series[key] = _without_repeats(key, its, numbers, causes)
        size, places = series[key].size, series[key].source
        sources = np.broadcast_to(numbers, size) if len(numbers) == 1 else numbers[places]
        series[key] = series[key]._replace(source=sources)
    if causes:
        raise Conflict(causes)
    return series, covered


def _without_repeats(
    key: SeriesKey, series: TimeSeries, numbers: np.ndarray, causes: dict[int, str]
) -> TimeSeries:
    """Within a frame, a value wins over an empty cell, and two values must agree."""
    series = series.take(np.lexsort([~np.isnan(series.value), series.source, series.time]))
    time, _, value, _, place = series
    is_again = time[1:] == time[:-1]
    clashes = np.flatnonzero(is_again & (place[1:] == place[:-1]) & (np.abs(np.diff(value)) > 0))
    for i in clashes[np.unique(place[clashes], return_index=True)[1]]:
        causes[int(place[i])] = (
            f"conflicting duplicates: {' '.join(filter(None, key[1:3]))} at {key.site} is both {value[i]:g} "
            f"and {value[i + 1]:g} for the interval that ends {as_time(time[i]):%Y-%m-%d %H:%M} UTC"
        )
    return series.take(np.append(~is_again | (numbers[place[1:]] != numbers[place[:-1]]), True))


def _statements(shown: SeriesByKey, hidden: SeriesByKey, dropping: Collection[int]) -> SeriesByKey:
    """What the deliveries stated, without what a review has added."""
    if dropping is SeriesUpdate.ANY_SOURCE:
        return {}
    stated = {}
    for key in {**shown, **hidden}:
        its = in_order([hidden.get(key, EMPTY), shown.get(key, EMPTY)])
        its = its.take(~np.isin(its.source, [DERIVED, *dropping]))
        if its.flag.any():
            used = np.flatnonzero(np.bincount(its.flag))
            theirs = used[[(label or "").startswith(_DELIVERED_FLAGS) for label in flag_labels(used)]]
            its = its._replace(flag=its.flag * np.isin(its.flag, theirs))
        if its.size:
            stated[key] = its
    return stated


def _hidden_difference(old: SeriesByKey, new: SeriesByKey) -> tuple[SeriesByKey, SeriesByKey]:
    """The rows to take out and to put in. All rows of a time go together."""
    if not (old and new):
        return old, new
    before, after = as_rows(old), as_rows(new)
    going = before.join(after, before.columns, "anti", nulls_equal=True)
    moment = [*SeriesKey._fields, "time"]
    staying = before.join(going, moment, "anti", nulls_equal=True)
    return split_series(going), split_series(after.join(staying, after.columns, "anti", nulls_equal=True))
