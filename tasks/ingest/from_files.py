"""Stage what a series dataset's files say: new contents arrive, and known ones follow changed keys."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ...warehouse.deliveries import FORGOTTEN, IN_FORCE, REPLACED, Overlap, StoredDelivery
from ...warehouse.errors import InputError, listed
from ...warehouse.time_series import COMPUTED
from ..sources.base import File
from .arrivals import FoundFile, Listing, lies_at, note_listing
from .file_reader import FileReader, Job
from .intake import Intake
from .notes import clashes, forget_command, left_behind
from .reruns import NewOutput
from .upgrade import PERHAPS_REWRITTEN, recognise_migrated


class _AnotherRun(Exception):
    """A model's new output must not be mixed with its stored output."""


class FileIntake:
    def __init__(self, intake: Intake, listing: Listing) -> None:
        self.intake, self.listing = intake, listing
        self.entries, self.deliveries, self.update = intake.entries, intake.deliveries, intake.update
        self._returned = {name for name, entry in self.entries.items() if entry.status == "archived"}
        self._newly_named = (listing.files.keys() - self.entries.keys()) | self._returned
        self._reader = FileReader(intake, self._turns_out_known)

    def stage(self) -> None:
        intake, files = self.intake, self.listing.files
        intake.files = tuple(files[name].path for name in sorted(files))
        recognise_migrated(self.deliveries, files.values())
        section = intake.section
        left_out = [
            name
            for name, entry in self.entries.items()
            if entry.status == "ingested" and name not in files
            if section.excludes(name) or (intake.role == "models" and not lies_at(name, section.path or ""))
        ]
        intake.notes += note_listing(self.listing, self.entries, intake.section.path or "", intake.new_entry)
        if files and self._follows_built_in_model():
            self.update.apply(spans=self.update.everywhere(), dropping=[COMPUTED])
            for each in self.deliveries:
                each.fingerprint = None
        patterns = getattr(intake.reader, "SITE_PATTERNS", ())
        describing = [file for file in files.values() if patterns and File.at(file.path).matches(patterns)]
        self.read_again([d for d in self._due() if d.sites == []])
        self._take_new(describing)
        self._read_due()
        n_before = len(self.deliveries)
        others = [file for file in files.values() if file not in describing]
        self._take_new_output(others) if intake.role == "models" else self._take_new(others)
        if new := self.deliveries[n_before:]:
            waiting = [d for d in self.deliveries[:n_before] if d.awaits_earlier and d.status == IN_FORCE]
            self.read_again([d for d in waiting if d.delivery in self._present()])
            intake.notes += [
                *left_behind(self.deliveries, new),
                *clashes(self.deliveries, self.update.overlap),
            ]
        self._note_left_in_force(left_out)
        present = {file.checksum for file in files.values()}
        self.deliveries[:] = [d for d in self.deliveries if d.status != FORGOTTEN or d.checksum in present]
        # The sites that this dataset has brought in change nothing that it has read.
        intake.mark_current(self._reader.done)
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
            self._reader.stale = {each.delivery for each in readable}
            self._reader.read(
                Job(paths[each.delivery], present.get(each.delivery), each) for each in readable
            )
        refused, self._reader.stale = (
            [each for each in self.deliveries if each.delivery in self._reader.stale],
            set(),
        )
        self._follow_keys(refused, must_succeed)

    def _follows_built_in_model(self) -> bool:
        """Whether what is stored was computed, while the section had `run` in place of `path`."""
        if not self.update.inventory.sites or (
            self.deliveries and self.listing.files.keys() - self._newly_named
        ):
            return False
        query = "from series where dataset = ? and delivery = ? limit 1"
        return not self.deliveries or len(self.intake.snapshot.sql(query, [self.intake.name, COMPUTED])) > 0

    def _read_due(self) -> None:
        """A file that no longer has the values that format 1 stored from it arrives as a new one."""
        update = self.update
        unsure = {each.delivery for each in self.deliveries if each.fingerprint == PERHAPS_REWRITTEN}
        if not unsure:
            self.read_again(self._due())
            return
        first_new, update.first_new = update.first_new, 0
        self.read_again(self._due())
        # The migration put what was stored from such a file just before it.
        numbers = {number for number in unsure if update.overlap.clashes[number - 1, number]}
        update.first_new, update.overlap = first_new, Overlap()
        rewritten = [each for each in self.deliveries if each.delivery in numbers]
        update.apply(spans=self.intake.spans(rewritten), dropping=numbers)
        self.deliveries[:] = [each for each in self.deliveries if each.delivery not in numbers]
        for each in rewritten:
            self.entries.pop(each.path, None)

    def _follow_keys(self, unread: list[StoredDelivery], is_a_fault: bool) -> None:
        if unread and is_a_fault:
            raise InputError(
                f"what {unread[0].path} held in run {unread[0].run_id} builds on what would go, and cannot "
                "be read again. Forget that too, or choose the values by --site, --from and --to"
            )
        self.intake.follow_keys(unread)
        self._reader.done += unread

    def _due(self) -> list[StoredDelivery]:
        """Also those whose last reading was refused, if that may now end otherwise."""
        intake = self.intake
        refused = (entry for entry in self.entries.values() if entry.status == "refused")
        again = {e.delivery for e in refused if e.fingerprint not in ("", intake.fingerprint(None))}
        again = (again & self._present().keys()) | {each.delivery for each in intake.stale()}
        again -= {each.delivery for each in self._reader.done}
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
            self._reader.read(
                Job(file.path, file) for file in new if firsts[file.checksum or file.name] is file
            )

    def _is_known(self, file: FoundFile, alike: list[StoredDelivery]) -> bool:
        """Whether there is nothing to read. If so, the file's entry is brought up to date."""
        intake, entry = self.intake, self.entries.get(file.name)
        is_as_before = entry is not None and entry.checksum == file.checksum
        if entry and is_as_before and entry.status == "refused":
            entry.bytes, entry.modified_ns = file.bytes, file.touched_ns
            return entry.fingerprint in ("", intake.fingerprint(None)) or bool(entry.delivery)
        own = [d for d in alike if Path(d.path).name == file.path.name]
        linked = [d for d in alike if entry and is_as_before and d.delivery == entry.delivery]
        found = own or linked or self._with_same_sites(file, alike)
        if not found or self._is_pointed_back(file, same := found[-1]):
            return False
        # A model's new run may have some files that are the same as the run's that it replaces.
        if same.replaced_in == intake.run_id and file.name in self._newly_named:
            return False
        if not (entry and is_as_before):
            other = self.entries.get(same.path)
            is_its = other is not None and other.delivery == same.delivery and other.status != "refused"
            fresh = intake.new_entry(file.name)
            entry = self.entries[file.name] = replace(other, path=file.name) if other and is_its else fresh
            self._note_restored(file, same)
        if same.status == REPLACED and file.name in self._newly_named:
            intake.notes.append(f"{file.name} is not used, since it is of a run that another has replaced")
        entry.status = "forgotten" if same.status == FORGOTTEN else "ingested"
        entry.bytes, entry.modified_ns, entry.checksum = file.bytes, file.touched_ns, file.checksum
        entry.delivery = same.delivery
        return True

    def _turns_out_known(self, file: FoundFile) -> bool:
        self.listing.files[file.name] = file
        return self._is_known(file, [each for each in self.deliveries if each.checksum == file.checksum])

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
        later = (d for d in self.deliveries if d.delivery > same.delivery)
        later = (d for d in later if d.status == IN_FORCE or d.replaced_in == self.intake.run_id)
        return any(d.delivery not in present and not lies_at(d.path, location) for d in later)

    def _note_restored(self, file: FoundFile, same: StoredDelivery) -> None:
        later = [d for d in self.deliveries if d.path == file.name and d.delivery > same.delivery]
        if later := [each for each in later if each.status != FORGOTTEN]:
            command = forget_command(self.intake.name, file.name)
            self.intake.notes.append(
                f"{file.name} is again as it was in run {same.run_id}, which changes nothing. To undo "
                f"what it has said since, run `{command} --since-run {later[0].run_id}`"
            )

    def _take_new_output(self, files: list[FoundFile]) -> None:
        """A model version is never a blend of two runs."""
        intake, update, n_before = self.intake, self.update, len(self.deliveries)
        old = [each for each in self.deliveries if each.status == IN_FORCE and each.first is not None]
        lengths = [e.n for site in update.inventory.sites for e in update.inventory.extents(site).values()]
        entries = {name: replace(entry) for name, entry in self.entries.items()}
        stayed = {file.checksum for file in files if file.name not in self._newly_named}
        in_place = {each.delivery for each in old if each.checksum in stayed}
        moved = self._present().keys() - in_place
        try:
            with update.all_or_nothing():
                self._take_new(files)
                new = [each for each in self.deliveries[n_before:] if each.first is not None]
                if not (old and new):
                    return
                output = NewOutput(old, new, update.overlap, lengths, in_place, moved, intake.section)
                if (meaning := output.meaning()) == "revise":
                    return
                if meaning == "ask" or output.n_left > 0 or update.overlap.n_spared or moved:
                    raise _AnotherRun
                self._replace(old)
                return
        except _AnotherRun:
            del self.deliveries[n_before:]
        asking = {path: self.entries[path] for path in _paths(new) if meaning == "ask"}
        self.entries.clear()
        self.entries.update(entries | asking)
        n_different = output.overlap.n_different
        how = "has other times or places than the stored output, on the same days"
        how = f"differs from the stored output in {n_different:,} values" if n_different else how
        for entry in asking.values():
            entry.delivery = 0
            entry.refuse(
                f"the new output {how}"
                + f", and does not cover {output.n_left:,} of its values" * bool(n_different)
                + '. Is it another run of the model? Then set on_overlap = "replace" in its section, and the '
                'stored output leaves the results. If it only revises some values, set on_overlap = "revise"'
            )
        if asking:
            return
        self._replace(old)
        intake.rank()
        update.apply(spans=intake.spans(old))
        self._take_new(self.listing.files[file.name] for file in files)
        if output.n_left > 0:
            intake.notes.append(
                f"{listed(_paths(new))} is taken as another run of the model, since it {how}. The values of "
                "the earlier run leave the results, also where the new run has none. To undo this, run "
                f"`{forget_command(intake.name)} --since-run {intake.run_id}`"
            )

    def _note_left_in_force(self, names: Collection[str]) -> None:
        """`names` were read until now, and `path` or `exclude` now leaves them out."""
        present = self._present()
        numbers = {self.entries[name].delivery for name in names} - present.keys()
        if kept := _paths(d for d in self.deliveries if d.delivery in numbers and d.status == IN_FORCE):
            self.intake.notes.append(
                f"{listed(kept)} is no longer read, but the values that it gave are kept. To remove them, "
                f"run `{forget_command(self.intake.name, kept[0])}`"
            )

    def _replace(self, deliveries: Iterable[StoredDelivery]) -> None:
        for each in deliveries:
            each.status, each.replaced_in = REPLACED, self.intake.run_id


def _paths(deliveries: Iterable[StoredDelivery]) -> list[str]:
    return list(dict.fromkeys(each.path for each in deliveries))
