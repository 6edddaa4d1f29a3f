"""Read files and stage their values, small ones in batches and large ones in pieces."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ...warehouse.deliveries import StoredDelivery
from ...warehouse.errors import InputError
from ...warehouse.results import to_json
from ...warehouse.series import Conflict
from ..sources.base import Delivery
from ..sources.spill import ahead
from .arrivals import FoundFile, natural_order
from .intake import BATCH_FILES, BATCH_ROWS, Intake, describe
from .ledger import Entry
from .reading import PassingFault

_LARGEST_COPY = 1024**2
_COPIES_PER_DATASET = 100 * 1024**2


@dataclass
class Job:
    """A content to read. It has no `file` if it has gone and `path` is the warehouse's copy."""

    path: Path
    file: FoundFile | None
    stored: StoredDelivery | None = None
    """What the warehouse has of it, unless it is new."""


@dataclass
class _Read:
    job: Job
    entry: Entry
    delivery: StoredDelivery
    rows: pl.DataFrame | None = None


class FileReader:
    def __init__(self, intake: Intake, is_known: Callable[[FoundFile], bool]) -> None:
        """`is_known` is asked about a huge file, whose checksum comes only after its reading."""
        self._is_known = is_known
        self.intake, self.deliveries, self.update = intake, intake.deliveries, intake.update
        self.stale: set[int] = set()
        """The deliveries that are yet to be read again."""
        self.done: list[StoredDelivery] = []

    def read(self, jobs: Iterable[Job]) -> None:
        batch: list[_Read] = []
        n_rows = 0
        for job in jobs:
            intake, name = self.intake, job.file.name if job.file else ""
            entry = intake.new_entry(name) if job.file else Entry("", "", "")
            delivery = replace(job.stored) if job.stored else intake.new_delivery(name)
            read = _Read(job, entry, delivery)
            intake.on_read()
            if job.file:
                entry.bytes, entry.modified_ns, entry.checksum = job.file[2:]
                entry.delivery, delivery.checksum = delivery.delivery, job.file.checksum
            try:
                content, sites = intake.reading.read(job.path, delivery.path)
                if job.file and job.file.has_changed:
                    raise PassingFault("it was still being written")
                if job.file and (file := job.file.hashed()) != job.file:
                    entry.checksum = delivery.checksum = file.checksum
                    if self._is_known(file):
                        continue
                frames = self._described(read, content, sites)
                if content.pieces:
                    self._store(batch)
                    batch, n_rows = [], 0
                    self._store_large(read, frames)
                    continue
                read.rows = next(iter(list(frames)), None)
            except InputError as error:
                _refuse(entry, error)
                continue
            batch.append(read)
            n_rows += delivery.n_stated
            if n_rows >= BATCH_ROWS or len(batch) >= BATCH_FILES:
                self._store(batch)
                batch, n_rows = [], 0
        self._store(batch)

    def _described(self, read: _Read, content: Delivery, sites: list[str]) -> Iterator[pl.DataFrame]:
        """The content's frames. As they pass, the delivery and the entry take note of them."""
        intake, delivery, entry = self.intake, read.delivery, read.entry
        is_local = intake.section.clock == "local-standard"
        is_grid = intake.is_gridded and len(sites) > 1 and not (is_local or content.distances_km)
        delivery.sites = entry.sites = None if is_grid else sites
        delivery.utc_offsets = None if is_grid else list(intake.offsets(sites).values())
        distances = [round(content.distances_km.get(site, 0), 2) for site in sites]
        delivery.distances_km = distances if any(distances) else None
        delivery.keys, delivery.awaits_earlier = to_json(intake.keys), content.awaits_earlier
        delivery.has_own_offsets = content.has_own_offsets
        delivery.first, delivery.last, delivery.n_stated, delivery.variables = None, None, 0, []
        entry.note(*content.notes)
        intake.left_out |= content.left_out
        intake.book.in_use.update(sites)
        for rows in content.frames():
            describe(delivery, entry, rows)
            if delivery.is_migrated:
                # In format 1 an empty cell hid no other file's value, and the upgrade takes no value away.
                rows = rows.filter(pl.col("value").is_not_nan())
            yield intake.prepared(rows, delivery)

    def _store(self, batch: list[_Read]) -> None:
        # Corrections and newer downloads begin later than what they revise.
        batch.sort(key=lambda read: (read.delivery.first or 0, natural_order(read.delivery.path)))
        while batch:
            filled = [read for read in batch if read.rows is not None]
            earlier = [read.job.stored for read in batch if read.job.stored]
            spans, before = self.intake.spans(earlier), list(self.deliveries)
            self._enter(batch)
            try:
                frames = [(read.delivery.delivery, read.rows) for read in filled if read.rows is not None]
                self.update.apply(frames, spans, dropping=[each.delivery for each in earlier])
            except Conflict as conflict:
                self._undo(before)
                for place, cause in conflict.causes.items():
                    _refuse(filled[place].entry, InputError(cause))
                batch = [read for read in batch if read.entry.status != "refused"]
            else:
                self._accept(batch)
                return

    def _store_large(self, read: _Read, frames: Iterator[pl.DataFrame]) -> None:
        """A file that comes a few whole sites at a time. If a piece is refused, none is stored."""
        earlier = [read.job.stored] if read.job.stored else []
        spans, before = self.intake.spans(earlier), list(self.deliveries)
        dropping = [each.delivery for each in earlier]
        try:
            with self.update.all_or_nothing():
                for number, rows in enumerate(ahead(frames)):
                    if not number:
                        self._enter([read])
                    its = (
                        {site: spans.pop(site) for site in rows["site"].unique() if site in spans}
                        if spans
                        else {}
                    )
                    self.update.apply([(read.delivery.delivery, rows)], its, dropping=dropping)
                self.update.apply(spans=spans, dropping=dropping)
        except InputError:
            self._undo(before)
            raise
        self._accept([read])

    def _enter(self, batch: list[_Read]) -> None:
        places = {each.delivery: place for place, each in enumerate(self.deliveries)}
        for read in batch:
            if read.job.stored:
                self.deliveries[places[read.delivery.delivery]] = read.delivery
            else:
                self.intake.enter(read.delivery)
                self.update.first_new = min(self.update.first_new, read.delivery.delivery)
        self.intake.rank(self.stale - {read.delivery.delivery for read in batch})

    def _undo(self, deliveries: list[StoredDelivery]) -> None:
        self.deliveries[:] = deliveries
        self.intake.rank(self.stale)

    def _accept(self, batch: list[_Read]) -> None:
        room = _COPIES_PER_DATASET - sum(each.copy_bytes for each in self.deliveries)
        for read in batch:
            delivery, file = read.delivery, read.job.file
            read.entry.delivery = delivery.delivery
            self.stale.discard(delivery.delivery)
            self.done.append(delivery)
            self.intake.notes += (read.entry.notes or "").splitlines() if file else ()
            if (
                file
                and delivery.n_stated
                and not delivery.copy_bytes
                and file.bytes <= min(room, _LARGEST_COPY)
            ):
                with suppress(OSError):
                    content = file.path.read_bytes()
                    if not file.has_changed:
                        self.intake.ledger.new_copies[delivery.dataset, delivery.checksum] = content
                        delivery.copy_bytes, room = file.bytes, room - file.bytes


def _refuse(entry: Entry, error: InputError) -> None:
    """An empty fingerprint is filled in when the run knows all of its sites. With none, it is tried again."""
    entry.refuse(error)
    entry.fingerprint = None if isinstance(error, PassingFault) else ""
