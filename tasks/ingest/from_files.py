"""Stage what a series dataset's files say: new contents arrive, and known ones follow changed keys."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ...warehouse.deliveries import FORGOTTEN, IN_FORCE, REPLACED, StoredDelivery
from ...warehouse.errors import InputError, listed
from ...warehouse.results import to_json
from ...warehouse.series import Conflict
from ...warehouse.time_series import COMPUTED
from ..sources.base import Delivery, File
from ..sources.spill import ahead
from .arrivals import FoundFile, Listing, lies_at, natural_order, note_listing
from .intake import BATCH_FILES, BATCH_ROWS, Intake, describe
from .ledger import Entry
from .reading import PassingFault
from .reruns import meaning_of
from .upgrade import recognise_migrated

_LARGEST_COPY = 1024**2
_COPIES_PER_DATASET = 100 * 1024**2


@dataclass
class _Job:
    """A content to read. It has no `file` if it has gone and `path` is the warehouse's copy."""

    path: Path
    file: FoundFile | None
    stored: StoredDelivery | None = None
    """What the warehouse has of it, unless it is new."""


@dataclass
class _Read:
    job: _Job
    entry: Entry
    delivery: StoredDelivery
    rows: pl.DataFrame | None = None


class _AnotherRun(Exception):
    """A model's new output must not be mixed with its stored output."""


class FileIntake:
    def __init__(self, intake: Intake, listing: Listing) -> None:
        self.intake, self.listing = intake, listing
        self.entries, self.deliveries, self.update = intake.entries, intake.deliveries, intake.update
        self._returned = {name for name, entry in self.entries.items() if entry.status == "archived"}
        self._stale: set[int] = set()
        self._done: list[StoredDelivery] = []

    def stage(self) -> None:
        intake, files = self.intake, self.listing.files
        intake.files = tuple(files[name].path for name in sorted(files))
        recognise_migrated(self.deliveries, files.values())
        intake.notes += note_listing(self.listing, self.entries, intake.section.path or "", intake.new_entry)
        if not self.deliveries and files and self.update.inventory.sites:
            self.update.apply(spans=self.update.everywhere(), dropping=[COMPUTED])
        patterns = getattr(intake.reader, "SITE_PATTERNS", ())
        describing = [file for file in files.values() if patterns and File.at(file.path).matches(patterns)]
        self.read_again([d for d in self._due() if d.sites == []])
        self._take_new(describing)
        self.read_again(self._due())
        n_before = len(self.deliveries)
        others = [file for file in files.values() if file not in describing]
        self._take_new_output(others) if intake.role == "models" else self._take_new(others)
        if new := self.deliveries[n_before:]:
            waiting = [d for d in self.deliveries[:n_before] if d.awaits_earlier and d.status == IN_FORCE]
            self.read_again([d for d in waiting if d.delivery in self._present()])
            intake.notes += [*self._left_behind(new), *self._clashes()]
        present = {file.checksum for file in files.values()}
        self.deliveries[:] = [d for d in self.deliveries if d.status != FORGOTTEN or d.checksum in present]
        # The sites that this dataset has brought in change nothing that it has read.
        intake.mark_current(self._done)
        for entry in self.entries.values():
            if entry.fingerprint == "":
                entry.fingerprint = intake.fingerprint(None)
        self.update.finish()

    def read_again(self, deliveries: Sequence[StoredDelivery], *, must_succeed: bool = False) -> None:
        """From their files, else from the warehouse's copies. The rest follow the keys as far as they can."""
        if not deliveries:
            return
        present = self._present()
        self.intake.has_read_again = True
        with self.intake.copies([each for each in deliveries if each.delivery not in present]) as copies:
            paths = copies | {number: file.path for number, file in present.items()}
            self._follow_keys([each for each in deliveries if each.delivery not in paths], must_succeed)
            readable = [each for each in deliveries if each.delivery in paths]
            self._stale = {each.delivery for each in readable}
            self._read(_Job(paths[each.delivery], present.get(each.delivery), each) for each in readable)
        refused, self._stale = [each for each in self.deliveries if each.delivery in self._stale], set()
        self._follow_keys(refused, must_succeed)

    def _follow_keys(self, unread: list[StoredDelivery], is_a_fault: bool) -> None:
        if unread and is_a_fault:
            raise InputError(
                f"what {unread[0].path} held in run {unread[0].run_id} builds on what would go, and cannot "
                "be read again. Forget that too, or choose the values by --site, --from and --to"
            )
        self.intake.follow_keys(unread)
        self._done += unread

    def _due(self) -> list[StoredDelivery]:
        """Also those whose last reading was refused, if that may now end otherwise."""
        intake = self.intake
        refused = (entry for entry in self.entries.values() if entry.status == "refused")
        again = {e.delivery for e in refused if e.fingerprint not in ("", intake.fingerprint(None))}
        again = (again & self._present().keys()) | {each.delivery for each in intake.stale()}
        again -= {each.delivery for each in self._done}
        return [each for each in self.deliveries if each.delivery in again and each.status != FORGOTTEN]

    def _present(self) -> dict[int, FoundFile]:
        """By delivery, a file on disk with its content: its own, if that is still there."""
        by_content = {file.checksum: file for file in self.listing.files.values()}
        found = {}
        for each in self.deliveries:
            if each.checksum and each.checksum in by_content:
                own = self.listing.files.get(each.path)
                found[each.delivery] = (
                    own if own and own.checksum == each.checksum else by_content[each.checksum]
                )
        return found

    def _take_new(self, files: Iterable[FoundFile]) -> None:
        """Of several new files with one content, the first is read, and the others are copies of it."""
        waiting = list(files)
        while waiting:
            known: dict[str | None, list[StoredDelivery]] = {}
            for each in self.deliveries:
                known.setdefault(each.checksum, []).append(each)
            known.pop(None, None)
            new = [file for file in waiting if not self._is_known(file, known.get(file.checksum, []))]
            firsts = {file.checksum or file.name: file for file in reversed(new)}
            waiting = [file for file in new if firsts[file.checksum or file.name] is not file]
            self._read(_Job(file.path, file) for file in new if firsts[file.checksum or file.name] is file)

    def _is_known(self, file: FoundFile, alike: list[StoredDelivery]) -> bool:
        """Whether there is nothing to read. If so, the file's entry is brought up to date."""
        intake, entry = self.intake, self.entries.get(file.name)
        is_as_before = entry is not None and entry.checksum == file.checksum
        if entry and is_as_before and entry.status == "refused":
            entry.bytes, entry.modified_ns = file.bytes, file.touched_ns
            return entry.fingerprint in ("", intake.fingerprint(None)) or bool(entry.delivery)
        own = [d for d in alike if Path(d.path).name == file.path.name]
        linked = [d for d in alike if entry and is_as_before and d.delivery == entry.delivery]
        same = (own or linked or self._with_same_sites(file, alike) or [None])[-1]
        if same is None or self._is_pointed_back(file, same):
            return False
        if not (entry and is_as_before):
            other = self.entries.get(same.path)
            is_its = other is not None and other.delivery == same.delivery and other.status != "refused"
            fresh = intake.new_entry(file.name)
            entry = self.entries[file.name] = replace(other, path=file.name) if other and is_its else fresh
            self._note_restored(file, same)
        entry.status = "forgotten" if same.status == FORGOTTEN else "ingested"
        entry.bytes, entry.modified_ns, entry.checksum = file.bytes, file.touched_ns, file.checksum
        entry.delivery = same.delivery
        return True

    def _with_same_sites(self, file: FoundFile, alike: list[StoredDelivery]) -> list[StoredDelivery]:
        """Under another name, the same content may be of another station."""
        if any(each.sites for each in alike):
            with suppress(InputError):
                sites = self.intake.reading.read(file.path)[1]
                return [each for each in alike if set(each.sites or sites) & set(sites) or not sites]
        return alike

    def _is_pointed_back(self, file: FoundFile, same: StoredDelivery) -> bool:
        """Whether `path` names this file again, after it had named one that came later."""
        if file.name != same.path or file.name not in self._returned or same.status == FORGOTTEN:
            return False
        location, present = self.intake.section.path or "", self._present()
        later = (d for d in self.deliveries if d.delivery > same.delivery and d.status == IN_FORCE)
        return any(d.delivery not in present and not lies_at(d.path, location) for d in later)

    def _note_restored(self, file: FoundFile, same: StoredDelivery) -> None:
        later = [d for d in self.deliveries if d.path == file.name and d.delivery > same.delivery]
        if later := [each for each in later if each.status != FORGOTTEN]:
            self.intake.notes.append(
                f"{file.name} is again as it was in run {same.run_id}, which changes nothing. To undo "
                f"what it has said since, run `{self._forget(file.name)} --since-run {later[0].run_id}`"
            )

    def _take_new_output(self, files: list[FoundFile]) -> None:
        """A model version is never a blend of two runs."""
        intake, update, n_before = self.intake, self.update, len(self.deliveries)
        old = [each for each in self.deliveries if each.status == IN_FORCE and each.first is not None]
        n_stored = sum(
            e.n for site in update.inventory.sites for e in update.inventory.extents(site).values()
        )
        entries, location = {name: replace(e) for name, e in self.entries.items()}, intake.section.path or ""
        try:
            with update.all_or_nothing():
                self._take_new(files)
                new, overlap = [d for d in self.deliveries[n_before:] if d.first is not None], update.overlap
                if not (old and overlap.n_different):
                    if (
                        new
                        and old
                        and not overlap.n_shared
                        and not any(lies_at(d.path, location) for d in old)
                    ):
                        intake.notes.append(
                            f"the earlier output in {listed(_paths(old))} is kept beside the new. If it "
                            f"is of another run, remove it with `{self._forget(old[0].path)}`"
                        )
                    return
                meaning = meaning_of(overlap, n_stored, old, new, self._present(), intake.section)
                if meaning == "revise":
                    return
                n_left = n_stored - overlap.n_shared
                if meaning == "ask" or n_left > 0 or overlap.n_spared:
                    raise _AnotherRun
                self._replace(old)
                return
        except _AnotherRun:
            del self.deliveries[n_before:]
        if meaning == "ask":
            for entry in (self.entries[each.path] for each in new):
                entry.delivery = 0
                entry.refuse(
                    f"the new output differs from the stored output in {overlap.n_different:,} values, and "
                    f"does not cover {n_left:,} of its values. Is it another run of the model? Then set "
                    'on_overlap = "replace" in its section, and the stored output leaves the results. If it '
                    'only revises some values, set on_overlap = "revise"'
                )
            for name in self.entries.keys() - entries.keys() - set(_paths(new)):
                del self.entries[name]
            return
        self.entries.clear()
        self.entries.update(entries)
        self._replace(old)
        intake.rank()
        update.apply(spans=intake.spans(old))
        self._take_new(files)
        if n_left > 0:
            intake.notes.append(
                f"{listed(_paths(new))} is taken as another run of the model, since it differs from the "
                f"stored output in {overlap.n_different:,} values. The {n_left:,} values of the earlier run "
                "that it does not cover leave the results. To undo this, run "
                f"`{self._forget()} --since-run {intake.run_id}`"
            )

    def _replace(self, deliveries: Iterable[StoredDelivery]) -> None:
        for each in deliveries:
            each.status, each.replaced_in = REPLACED, self.intake.run_id

    def _read(self, jobs: Iterable[_Job]) -> None:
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
                frames = self._described(read, content, sites)
                if content.pieces:
                    self._store(batch)
                    batch, n_rows = [], 0
                    self._store_large(read, frames)
                    continue
                read.rows = (list(frames) or [None])[0]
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
        self.intake.rank(self._stale - {read.delivery.delivery for read in batch})

    def _undo(self, deliveries: list[StoredDelivery]) -> None:
        self.deliveries[:] = deliveries
        self.intake.rank(self._stale)

    def _accept(self, batch: list[_Read]) -> None:
        room = _COPIES_PER_DATASET - sum(each.copy_bytes for each in self.deliveries)
        for read in batch:
            delivery, file = read.delivery, read.job.file
            read.entry.delivery = delivery.delivery
            self._stale.discard(delivery.delivery)
            self._done.append(delivery)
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

    def _left_behind(self, new: Sequence[StoredDelivery]) -> Iterator[str]:
        """Where a file has not rolled on, what it leaves out may be a mistake that is being mended."""
        earlier = {
            d.path: d for d in self.deliveries if d.delivery < new[0].delivery and d.status == IN_FORCE
        }
        for now, was in ((each, earlier[each.path]) for each in new if each.path in earlier):
            if now.first is None or now.last is None or was.first is None or was.last is None:
                continue
            if now.first > was.first and now.last > was.last:
                continue
            command = self._forget(now.path)
            if gone := sorted(
                set(was.sites or ()) - set(was.sites or () if now.sites is None else now.sites)
            ):
                yield (
                    f"{now.path} no longer has {listed(gone)}, whose values are kept. If they were a "
                    f"mistake, run `{command} --site {shlex.quote(gone[0])}`" + " for each" * (len(gone) > 1)
                )
            elif (
                gone := sorted(set(was.variables or ()) - set(now.variables or ()))
            ) or now.n_stated < was.n_stated:
                yield (
                    f"{now.path} no longer has {listed(gone) or 'some of its rows'}. The values are kept. "
                    f"If they were a mistake, run `{command} --earlier`"
                )

    def _clashes(self) -> Iterator[str]:
        paths = {each.delivery: each.path for each in self.deliveries}
        for (loser, winner), n in self.update.overlap.clashes.most_common(3):
            yield (
                f"{paths[loser]} and {paths[winner]} arrived together and differ in {n:,} values. Those of "
                f"{paths[winner]} are used. If one file is wrong, run `{self._forget()} --file FILE`"
            )

    def _forget(self, path: str | None = None) -> str:
        return shlex.join(["landaudit", "forget", self.intake.name, *(["--file", path] if path else [])])


def _refuse(entry: Entry, error: InputError) -> None:
    """An empty fingerprint is filled in when the run knows all of its sites. With none, it is tried again."""
    entry.refuse(error)
    entry.fingerprint = None if isinstance(error, PassingFault) else ""


def _paths(deliveries: Iterable[StoredDelivery]) -> list[str]:
    return list(dict.fromkeys(each.path for each in deliveries))
