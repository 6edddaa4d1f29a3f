"""Bring one dataset up to date from its files or its service."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from ...warehouse.errors import InputError, LandauditError
from ...warehouse.inventory import read_whole
from ...warehouse.project import Project
from ...warehouse.project.datasets import Dataset, Series
from ...warehouse.results import fingerprint
from ...warehouse.series import Conflict, Delivered, Standing, review_again, store_deliveries, store_pieces
from ...warehouse.tables.inputs import PARAMETERS, SENSORS
from ...warehouse.variables import LAYERS
from ...warehouse.writer import Writer, matching
from ..sources.base import Context, Delivery, File, reader_for, service_for
from ..sources.spill import ahead
from .ledger import Entry, Ledger, checksum, find_files, lies_at, retire
from .reading import Reading
from .review import QualityReview
from .sites import SiteBook

READING_VERSION = 2
"""Raise this when a reader or a check changes its answers, so that stored data is read and checked again."""

_BATCH_ROWS = 2_000_000
_BATCH_FILES = 1_000
_NOT_ABOUT_READING = {"path", "forcing", "parameters", "structure", "assimilates", "end", "retries"}


@dataclass
class Intake:
    project: Project
    writer: Writer
    book: SiteBook
    ledger: Ledger
    role: str
    name: str
    section: Dataset

    changes: list[pl.DataFrame] = field(default_factory=list)
    read: list[Entry] = field(default_factory=list)
    """What was read in this run."""
    has_new_settings: bool = False
    files: tuple[Path, ...] = ()
    _batch: list[tuple[Entry, Delivery]] = field(default_factory=list)
    _batch_rows: int = 0

    def __post_init__(self) -> None:
        self.entries = self.ledger.of(self.role, self.name)
        # Only keys that are set count, so that a release which adds a key does not read everything again.
        keys = self.section.model_dump(exclude_defaults=True, exclude=_NOT_ABOUT_READING)
        self.settings = fingerprint([READING_VERSION, self.role, keys])
        self.review = QualityReview(self.section, self.role) if isinstance(self.section, Series) else None

    def take_in(self, progress: Callable[[int, int | None], None]) -> None:
        """`progress` hears how many files or replies are done, and of how many if that is known."""
        self.progress = progress
        self.has_new_settings = any(entry.settings != self.settings for entry in self.entries.values())
        if self.section.service:
            self._fetch(self.section.service)
        else:
            self._read_files(self.section.path or "")
        self._flush()
        if self.has_new_settings and self.review:
            self.changes.append(review_again(self.writer, self.name, self.review))
        for entry in self.entries.values():
            entry.settings = self.settings

    def unused_probes(self) -> Iterator[str]:
        """A note on each site that has soil moisture, but neither layer."""
        held = read_whole(self.writer, SENSORS).filter(dataset=self.name)
        layered = held.filter(pl.col("variable").is_in(list(LAYERS)))
        probes = held.filter(variable="soil_moisture").join(layered, on="site", how="anti")
        for site, sensor in probes.group_by("site").agg(pl.min("sensor")).sort("site").iter_rows():
            how = f'as in depths = {{ "{sensor}" = 0.05 }}' if sensor else "in a column `depth_m`"
            yield (
                f"{site} has soil moisture but neither layer, which needs a probe within the top "
                f"10 cm. Give depths in metres, {how}"
            )

    def _held(self) -> pl.DataFrame:
        return read_whole(self.writer, SENSORS).filter(dataset=self.name, is_derived=False)

    def _context(self) -> Context:
        latest = self._held().sort("last").unique("site", keep="last")
        steps = (
            {}
            if self.has_new_settings
            else dict(latest.select("site", pl.col("seconds") // pl.col("n")).iter_rows())
        )
        return Context(
            self.section, role=self.role, folder=self.project.folder, steps=steps, files=self.files
        )

    def _new_entry(self, path: str) -> Entry:
        entry = self.entries[path] = Entry(self.role, self.name, path, run_id=self.writer.run_id)
        self.read.append(entry)
        return entry

    def _read_files(self, location: str) -> None:
        reader = reader_for(self.section.format)
        is_gridded, site_patterns = getattr(reader, "IS_GRIDDED", False), getattr(reader, "SITE_PATTERNS", ())
        try:
            patterns = (*reader.PATTERNS, *site_patterns)
            files = find_files(self.project.folder, location, patterns, self.project.warehouse_folder)
        except InputError as error:
            retire(self.entries, set())
            if not any(lies_at(name, location) for name in self.entries):
                self._new_entry(location).refuse(error)
            return
        if own := self.project.sites and self.project.folder / self.project.sites.path:
            files = {name: path for name, path in files.items() if path != own or len(files) == 1}
        retire(self.entries, set(files))
        self.files = tuple(files[name] for name in sorted(files))
        describing = {name for name in files if site_patterns and File.at(files[name]).matches(site_patterns)}
        reading = None
        for names in (describing, files.keys() - describing):
            queue = self._queue({name: files[name] for name in names}, is_gridded)
            begun, touched = len(self.read), set[str]()
            for done, (name, order, is_stale) in enumerate(queue):
                # What came after a file that is read again must follow it again, or the earlier would win.
                if is_stale or not touched.isdisjoint(self.entries[name].sites or ()):
                    self.progress(done, len(queue))
                    reading = reading or Reading(self._context(), self.book, reader)
                    entry = self._read_file(reading, name, files[name], order)
                    touched.update(entry.sites or () if entry.status == "ingested" else ())
            self._flush()
            versions: dict[object, str] = {}
            for entry in self.read[begun:]:
                entry.fingerprint = self._fingerprint(entry, is_gridded, versions)

    def _fingerprint(self, entry: Entry, is_gridded: bool, versions: dict[object, str]) -> str:
        """What a file's reading depends on besides its content. `versions` remembers the answers."""
        sites = None if entry.status == "refused" else tuple(entry.sites or ())
        if sites not in versions:
            book = self.book
            if sites is None:
                depends_on = [book.version(book.known), book.places(book.known)]
            elif is_gridded:
                depends_on = [book.version(book.of_project), book.places(book.of_project)]
            else:
                depends_on = [book.version(sites)] if sites else sorted(book.listed)
            versions[sites] = fingerprint([self.settings, depends_on])
        return versions[sites]

    def _queue(self, files: dict[str, Path], is_gridded: bool) -> list[tuple[str, int, bool]]:
        """The files in the order of their delivery, each with its place in it and whether it must be read."""
        versions: dict[object, str] = {}
        unchanged, changed = [], []
        for name, path in files.items():
            entry, now = self.entries.get(name), path.stat()
            is_same = entry is not None and entry.bytes == now.st_size
            if entry and is_same and entry.modified_ns != now.st_mtime_ns:
                is_same = entry.checksum is not None and entry.checksum == checksum(path)
            if entry and is_same:
                entry.modified_ns = now.st_mtime_ns
                entry.status = "ingested" if entry.status == "archived" else entry.status
                unchanged.append(entry)
            else:
                # Granules are named by their time, which keeps each batch within one stretch of the record.
                changed.append((0 if is_gridded else now.st_mtime_ns, name))
        unchanged.sort(key=lambda entry: entry.delivery)
        anew = [name for _, name in sorted(changed)]
        if unchanged and self._pointed_elsewhere_after(unchanged[0]):
            unchanged, anew = [], [entry.path for entry in unchanged] + anew
        queue = [
            (entry.path, entry.delivery, entry.fingerprint != self._fingerprint(entry, is_gridded, versions))
            for entry in unchanged
        ]
        latest = max((entry.delivery for entry in self.entries.values()), default=0)
        return queue + [(name, order, True) for order, name in enumerate(anew, latest + 1)]

    def _pointed_elsewhere_after(self, entry: Entry) -> bool:
        """Whether a file that `path` no longer names may have overruled this one."""
        later = (e for e in self.entries.values() if e.status == "archived" and e.delivery > entry.delivery)
        return not all(lies_at(e.path, self.section.path or "") for e in later)

    def _read_file(self, reading: Reading, name: str, path: Path, order: int) -> Entry:
        previous, entry = self.entries.get(name), self._new_entry(name)
        entry.delivery = order
        if previous and previous.delivery == order:
            entry.sites, entry.spans = previous.sites, previous.spans
        described = dict(self.book.described)
        try:
            before = path.stat()
            entry.checksum = None if reading.is_gridded else checksum(path)
            entry.bytes, entry.modified_ns = before.st_size, before.st_mtime_ns
            delivery, sites = reading.read(path)
            if (path.stat().st_size, path.stat().st_mtime_ns) != (before.st_size, before.st_mtime_ns):
                raise OSError("it was still being written")
        except LandauditError as error:
            entry.refuse(error)
        except Exception as error:
            # No file may stop the others. The cause may lie outside this one, so the next run tries it again.
            entry.refuse(
                error.strerror or error if isinstance(error, OSError) else f"it cannot be read: {error!r}"
            )
            entry.bytes = None
        else:
            frames = reading.replacing(delivery.frames(), entry, sites)
            if delivery.pieces:
                _note(entry, delivery)
                self._store_large(entry, frames, sites)
            else:
                whole = list(frames)
                self._add(entry, replace(delivery, series=whole[0] if whole else None), sites)
        if entry.status == "refused":
            reading.restore(described)
        return entry

    def _store_large(self, entry: Entry, frames: Iterator[pl.DataFrame], sites: list[str]) -> None:
        self._flush()
        counted = (_counted(entry, rows) for rows in ahead(frames))
        try:
            standings = self._standings([entry])
            self.changes.append(
                store_pieces(self.writer, self.name, counted, entry.path, self.review, standings)
            )
        except InputError as error:
            entry.refuse(error)
        else:
            self.book.in_use.update(sites)

    def _fetch(self, name: str) -> None:
        retire(self.entries, {name})
        old = self.entries.get(name)
        # Parameters come from static maps, which tell nothing new until the keys or the stations change.
        is_held = old and old.status == "ingested" and old.fingerprint == self._fingerprint(old, True, {})
        if is_held and self.role == "parameters":
            return
        entry, service = self._new_entry(name), service_for(name)
        reading = Reading(self._context(), self.book, service)
        series = ["site", "variable", "sensor"]
        held = self._held().group_by(series).agg(pl.min("first"), pl.max("last")).sort(series)
        problems: list[str] = []
        pieces = enumerate(service.fetch(reading.context, held))
        while True:
            try:
                done, piece = next(pieces)
            except StopIteration:
                break
            except Exception as error:
                # An unforeseen error's text could hold an address with a token in it.
                is_ours = isinstance(error, LandauditError)
                problems.append(str(error) if is_ours else f"fetching stopped with {type(error).__name__}")
                break
            self.progress(done, None)
            problems += piece.problems
            try:
                delivery, sites = reading.accept(reading.take_sites(piece), may_be_empty=True)
            except InputError as error:
                problems.append(str(error))
            else:
                self._add(entry, delivery, sites)
        self._flush()
        if problems := list(dict.fromkeys([*problems, *filter(None, [entry.cause])])):
            entry.refuse("; ".join(problems[:10]) + f"; and {len(problems) - 10} more" * (len(problems) > 10))
        elif held.is_empty() and not entry.n_values:
            entry.refuse("; ".join(filter(None, ["the service gave no values", entry.notes])))
        entry.fingerprint = self._fingerprint(entry, True, {})

    def _add(self, entry: Entry, delivery: Delivery, sites: list[str]) -> None:
        _note(entry, delivery)
        rows = delivery.parameters if delivery.series is None else delivery.series
        if rows is None:
            return
        self.book.in_use.update(sites)
        self._batch.append((entry, delivery))
        self._batch_rows += len(_counted(entry, rows))
        if self._batch_rows >= _BATCH_ROWS or len(self._batch) >= _BATCH_FILES:
            self._flush()

    def _flush(self) -> None:
        batch, self._batch, self._batch_rows = self._batch, [], 0
        if batch and self.review is None:
            self._store_parameters([d.parameters for _, d in batch if d.parameters is not None])
            return
        is_service = self.section.service is not None
        standings = None if is_service else self._standings([entry for entry, _ in batch])
        while batch:
            deliveries = [
                Delivered(d.series, entry.path, is_service) for entry, d in batch if d.series is not None
            ]
            try:
                self.changes.append(
                    store_deliveries(self.writer, self.name, deliveries, self.review, standings)
                )
                break
            except Conflict as conflict:
                for number, cause in conflict.causes.items():
                    batch[number][0].refuse(cause)
                batch = [item for number, item in enumerate(batch) if number not in conflict.causes]
        if batch and is_service:
            # Fetching can take hours and uses up a quota, which an interruption must not cost again.
            self.book.save(self.writer)
            self.writer.commit()

    def _standings(self, coming: list[Entry]) -> dict[str, Standing]:
        """Of what is coming and what was delivered after it, which may since have gone or rolled on."""
        first = min((entry.delivery for entry in coming), default=math.inf)
        return {
            path: Standing(e.delivery, math.inf if e.status == "archived" else min(e.spans or [-math.inf]))
            for path, e in self.entries.items()
            if e.delivery >= first
        }

    def _store_parameters(self, frames: list[pl.DataFrame]) -> None:
        """A set that is one file is replaced at each site that the file lists. Several files add up."""
        query = "select site, parameter, value from parameters where dataset = ? order by all"
        old, new = self.writer.sql(query, [self.name]), pl.concat(frames)
        is_whole = (
            not self.section.service and sum(e.status != "archived" for e in self.entries.values()) == 1
        )
        kept = old.join(new, on=["site"] if is_whole else ["site", "parameter"], how="anti")
        rows = pl.concat([kept, new]).unique(["site", "parameter"], keep="last").sort("site", "parameter")
        if not rows.equals(old):
            self.writer.replace(
                PARAMETERS, rows.with_columns(dataset=pl.lit(self.name)), matching(dataset=self.name)
            )


def _note(entry: Entry, delivery: Delivery) -> None:
    notes = dict.fromkeys([*(entry.notes or "").splitlines(), *delivery.notes])
    entry.notes = "\n".join(list(notes)[:200]) or None


def _counted(entry: Entry, rows: pl.DataFrame) -> pl.DataFrame:
    entry.n_values = (entry.n_values or 0) + int(rows["value"].is_not_nan().sum())
    return rows
