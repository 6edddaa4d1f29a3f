"""What the ways of taking in a series dataset share: its deliveries, and the changes staged so far."""

import json
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import polars as pl

from ...warehouse.deliveries import FORGOTTEN, OTHER_KEYS, Precedence, StoredDelivery
from ...warehouse.errors import listed
from ...warehouse.files import Draft
from ...warehouse.inventory import read_whole
from ...warehouse.project import Project
from ...warehouse.project.datasets import Series
from ...warehouse.reader import Snapshot
from ...warehouse.results import METHODS, fingerprint, to_json
from ...warehouse.series import SeriesUpdate
from ...warehouse.tables.inputs import SENSORS
from ...warehouse.time_series import Span
from ..sources.base import Context, reader_for, service_for
from .future import flag_future
from .ledger import Entry, Ledger
from .new_keys import followed, key_change, reading_keys
from .reading import Reading, as_configured, is_on_provider_clock
from .review import QualityReview
from .sites import SiteBook

BATCH_ROWS = 2_000_000
BATCH_FILES = 1_000
_FURTHEST_MOVE = 400 * 86_400 * 10**6


@dataclass
class Intake:
    project: Project
    snapshot: Snapshot
    run_id: int
    book: SiteBook
    ledger: Ledger
    role: str
    name: str
    section: Series

    notes: list[str] = field(default_factory=list)
    """What the run should say."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By station, why a reader had nothing for it."""
    has_read_again: bool = False
    on_read: Callable[[], None] = lambda: None
    """Called for each file or reply."""

    def __post_init__(self) -> None:
        self.entries = self.ledger.of(self.role, self.name)
        self.deliveries = self.ledger.deliveries(self.name)
        self.keys = reading_keys(self.section)
        self.settings = fingerprint([METHODS["reading"], self.role, self.keys])
        service = self.section.service
        self.reader = service_for(service) if service else reader_for(self.section.format)
        self.is_gridded: bool = getattr(self.reader, "IS_GRIDDED", False)
        self.files: tuple[Path, ...] = ()
        self._fingerprints: dict[object, str] = {}
        self.begin()

    def begin(self) -> None:
        """Start from the snapshot as it is now."""
        review = QualityReview(self.section, self.role)
        self.update = SeriesUpdate(Draft(self.snapshot), self.name, review)

    @cached_property
    def reading(self) -> Reading:
        latest = self.held().sort("last").unique("site", keep="last")
        steps = dict(latest.select("site", pl.col("seconds") // pl.col("n")).iter_rows())
        options = {"role": self.role, "folder": self.project.folder, "steps": steps, "files": self.files}
        return Reading(Context(self.section, **options), self.book, self.reader)  # type: ignore[arg-type]

    def held(self) -> pl.DataFrame:
        return read_whole(self.snapshot, SENSORS).filter(dataset=self.name, is_derived=False)

    def new_entry(self, path: str) -> Entry:
        entry = Entry(self.role, self.name, path, run_id=self.run_id, settings=self.settings)
        self.entries[path] = entry
        return entry

    def new_delivery(self, path: str) -> StoredDelivery:
        return StoredDelivery(self.name, path, self.run_id, datetime.now(UTC))

    def enter(self, delivery: StoredDelivery) -> None:
        """Give a new delivery its place, after all others."""
        delivery.delivery = self.deliveries[-1].delivery + 1 if self.deliveries else 1
        self.deliveries.append(delivery)

    def fingerprint(self, sites: Sequence[str] | None) -> str:
        """What a reading depends on besides the content. `sites` are None if it may depend on any."""
        book = self.book
        key = (book.revision, None if sites is None else bool(self.is_gridded) or tuple(sites))
        if key not in self._fingerprints:
            if sites is None:
                depends_on = [book.version(book.known), book.places(book.known)]
            elif self.is_gridded:
                depends_on = [book.version(book.of_project), book.places(book.of_project)]
            else:
                depends_on = [book.version(sites)] if sites else sorted(book.listed)
            self._fingerprints[key] = fingerprint([self.settings, depends_on])
        return self._fingerprints[key]

    def stale(self) -> list[StoredDelivery]:
        """The deliveries that were read with other keys, site details or code than today's."""
        kept = (each for each in self.deliveries if each.status != FORGOTTEN)
        return [each for each in kept if each.fingerprint != self.fingerprint(each.sites or ())]

    def mark_current(self, deliveries: Iterable[StoredDelivery]) -> None:
        for each in deliveries:
            each.fingerprint = self.fingerprint(each.sites or ())

    def offsets(self, sites: Iterable[str]) -> dict[str, float]:
        """Hours from UTC, as the dataset's reader is told them."""
        own, is_providers = self.section.utc_offset_hours, is_on_provider_clock(self.section, self.is_gridded)
        rows = {site: self.book.row(site, on_provider_clock=is_providers) for site in sites}
        return {
            site: (row.get("utc_offset_hours") or 0.0) if own is None else own for site, row in rows.items()
        }

    def spans(self, deliveries: Iterable[StoredDelivery], margin: int = 0) -> dict[str, Span]:
        """Where their values are stored."""
        by_sites: dict[tuple[str, ...] | None, list[int]] = {}
        for each in deliveries:
            if each.first is not None and each.last is not None:
                key = None if each.sites is None else tuple(each.sites)
                by_sites.setdefault(key, []).extend([each.first - margin, each.last + margin])
        spans: dict[str, Span] = {}
        for sites, times in by_sites.items():
            ends = min(times), max(times)
            for site in self.book.known | self.book.in_use if sites is None else sites:
                first, last = spans.get(site, ends)
                spans[site] = min(first, ends[0]), max(last, ends[1])
        return spans

    def rank(self, stale: Collection[int] = ()) -> None:
        """Tell the update of the deliveries as they are now."""
        current = to_json(self.keys)
        is_judged = self.name in self.project.series
        others = (
            each
            for each in self.deliveries
            if is_judged and each.keys != current and each.status != FORGOTTEN
        )
        doubtful = {each.delivery: key_change(each, self.section, self.role).doubtful for each in others}
        self.update.precedence = Precedence(self.deliveries, {n: v for n, v in doubtful.items() if v}, stale)

    def prepared(self, rows: pl.DataFrame, delivery: StoredDelivery) -> pl.DataFrame:
        """A delivery's rows without what was forgotten of it."""
        for site, first, last in json.loads(delivery.forgotten or "[]"):
            rows = rows.remove(self.selection(site, first, last))
        return flag_future(rows, delivery.arrived, self.role) if "future" in self.section.checks else rows

    def selection(self, site: str | None, first: str | None, last: str | None) -> pl.Expr:
        """The rows of a site whose intervals have their middle within two local standard days."""
        hours = {each: self.book.row(each).get("utc_offset_hours") or 0.0 for each in self.book.known}
        offset = pl.col("site").cast(pl.String).replace_strict(hours, default=0, return_dtype=pl.Float64)
        interval = pl.col("interval_seconds")
        seconds = (offset * 3600).cast(pl.Int64) - interval // 2
        day = (pl.col("time") + pl.duration(seconds=seconds)).dt.date()
        start, end = (pl.lit(text).str.to_date() for text in (first or "0001-01-01", last or "9999-12-31"))
        return day.is_between(start, end) & (pl.col("site") == site if site else pl.lit(True))

    @contextmanager
    def copies(self, deliveries: Sequence[StoredDelivery]) -> Iterator[dict[int, Path]]:
        """By delivery, a temporary file with the content that it arrived with, if that was kept."""
        query = "select checksum, content from file_copies where dataset = ? and checksum in ?::text[]"
        wanted = [each.checksum for each in deliveries if each.copy_bytes]
        contents = dict(self.snapshot.sql(query, [self.name, wanted]).iter_rows()) if wanted else {}
        with tempfile.TemporaryDirectory() as folder:
            paths = {}
            for each in (each for each in deliveries if each.checksum in contents):
                path = paths[each.delivery] = Path(folder, str(each.delivery), Path(each.path).name)
                path.parent.mkdir()
                path.write_bytes(contents[each.checksum])
            yield paths

    def follow_keys(self, deliveries: Sequence[StoredDelivery]) -> None:
        """Bring deliveries that cannot be read again in line with the keys, or else flag them."""
        if not deliveries:
            return
        self.has_read_again = True
        offsets = self.offsets(self.book.known | self.book.in_use)
        changes = {each.delivery: (each, key_change(each, self.section, self.role)) for each in deliveries}
        # Deliveries that were read alike follow alike.
        alike: dict[object, list[int]] = {}
        for each in deliveries:
            key = to_json([each.keys, each.variables, each.sites, each.utc_offsets, each.has_own_offsets])
            alike.setdefault(key, []).append(each.delivery)

        ends: dict[int, list[int]] = {}
        section = (
            self.section if self.section.service else self.section.model_copy(update={"variables": None})
        )

        def edit(rows: pl.DataFrame) -> pl.DataFrame:
            parts = [rows.remove(pl.col("source").is_in(list(changes)))]
            for numbers in alike.values():
                its = followed(rows.filter(pl.col("source").is_in(numbers)), *changes[numbers[0]], offsets)
                parts.append(as_configured(its, section, self.role))
                time = pl.col("time").to_physical()
                for number, *times in its.group_by("source").agg(first=time.min(), last=time.max()).rows():
                    ends.setdefault(number, []).extend(times)
            return pl.concat(parts)

        self.rank()
        self.update.apply(spans=self.spans(deliveries, _FURTHEST_MOVE), edit=edit)
        for each, change in changes.values():
            if times := ends.get(each.delivery):
                each.first, each.last = min(each.first or 0, *times), max(each.last or 0, *times)
            if change.keys is not None:
                each.keys = to_json(change.keys)
                each.utc_offsets = [offsets.get(site, 0.0) for site in each.sites] if each.sites else None
        self.mark_current(deliveries)
        if doubted := [each.path for each, change in changes.values() if change.doubtful]:
            variables = sorted({variable for _, change in changes.values() for variable in change.doubtful})
            self.notes.append(
                f"the values of {listed(variables)} from {listed(list(dict.fromkeys(doubted)))} were read "
                "with other keys, and cannot be read again with the new ones. They are flagged "
                f"{OTHER_KEYS!r} and not used. Put the files back, go back to the earlier keys, or remove "
                f"the values with `landaudit forget {self.name} --file FILE`"
            )


def describe(delivery: StoredDelivery, entry: Entry, rows: pl.DataFrame) -> None:
    """Take note of a frame that a delivery states."""
    if len(rows):
        time = rows["time"].to_physical()
        times = [t for t in (delivery.first, delivery.last, time.min(), time.max()) if isinstance(t, int)]
        delivery.first, delivery.last = min(times), max(times)
        delivery.variables = sorted({*(delivery.variables or ()), *rows["variable"].unique()})
        delivery.n_stated += len(rows)
        entry.n_values = (entry.n_values or 0) + int(rows["value"].is_not_nan().sum())
