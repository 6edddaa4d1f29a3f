"""Find a dataset's files, and know each by its content."""

import hashlib
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from ...warehouse.errors import InputError, listed
from ...warehouse.project import Project
from ...warehouse.project.datasets import Dataset
from ...warehouse.reader import Snapshot
from ..sources.base import reader_for, service_for
from .ledger import Entry, Ledger, find_files, retire

ROLES = ("observations", "forcing", "parameters", "models", "satellite")
_LARGEST_HASHED_UNSEEN = 2 * 1024**3
_UNHASHED = "not hashed:"


class FoundFile(NamedTuple):
    name: str
    """Its path from the project's folder."""
    path: Path
    bytes: int
    touched_ns: int
    checksum: str | None
    """None if it cannot be opened."""

    def hashed(self) -> "FoundFile":
        """With its true checksum, if it had a stand-in."""
        is_due = (self.checksum or "").startswith(_UNHASHED)
        return self._replace(checksum=checksum(self.path, is_worth_it=True)) if is_due else self

    @property
    def has_changed(self) -> bool:
        return _stamp(self.path) != (self.bytes, self.touched_ns)


@dataclass
class Listing:
    """What lies at a dataset's `path`."""

    files: dict[str, FoundFile] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """By name, why a file there is not read."""
    error: InputError | None = None


def in_reading_order(project: Project) -> list[tuple[str, str, Dataset]]:
    """Providers' station data first, since it describes its sites; grids last, since they need them all."""

    def rank(section: Dataset) -> int:
        if section.format == "table" and not section.service:
            return 1
        module = service_for(section.service) if section.service else reader_for(section.format)
        return 2 if getattr(module, "IS_GRIDDED", False) else 0

    sections = [(role, name, keys) for role in ROLES for name, keys in getattr(project, role).items()]
    return sorted((item for item in sections if not item[2].is_computed), key=lambda item: rank(item[2]))


def list_dataset(project: Project, section: Dataset, entries: Mapping[str, Entry]) -> Listing:
    """Only files that were touched since `entries` were made are read for their checksums."""
    reader = reader_for(section.format)
    patterns = (*reader.PATTERNS, *getattr(reader, "SITE_PATTERNS", ()))
    try:
        place = project.folder, section.path or "", patterns, project.warehouse_folder
        paths = find_files(*place, section.excludes, others := list[str]())
    except InputError as error:
        return Listing(error=error)
    own = project.sites and project.folder / project.sites.path
    listing = Listing(skipped=dict.fromkeys(others, f"only these names are read: {', '.join(patterns)}"))
    sizes = {entry.bytes for entry in entries.values() if entry.status != "refused"}
    for name in sorted(paths, key=natural_order):
        if paths[name] != own or len(paths) == 1:
            stamp, entry = _stamp(paths[name]), entries.get(name)
            known = entry.checksum if entry and (entry.bytes, entry.modified_ns) == stamp else None
            listing.files[name] = FoundFile(
                name, paths[name], *stamp, known or _checksum_or_none(paths[name], stamp[0] in sizes)
            )
    return listing


def note_listing(
    listing: Listing, entries: dict[str, Entry], location: str, new_entry: Callable[[str], Entry]
) -> list[str]:
    """Enter what has gone, what is skipped and what cannot be found. Returns what to say of it."""
    retire(
        entries,
        {*listing.files, *(n for n in listing.skipped if n in entries and entries[n].status == "skipped")},
    )
    if listing.error and not any(lies_at(name, location) for name in entries):
        new_entry(location).refuse(listing.error)
    skipped = [name for name in listing.skipped if name not in entries]
    for name in skipped:
        entry = new_entry(name)
        entry.status, entry.cause = "skipped", listing.skipped[name]
    advice = (
        "To read such a file, give it a section whose `path` names it. `exclude` passes over it in silence"
    )
    return [f"skipped {listed(skipped)}: {listing.skipped[skipped[0]]}. {advice}"] if skipped else []


def unread_files(project: Project, snapshot: Snapshot, dataset: str) -> list[str]:
    """The files of a series dataset whose content the warehouse has not met yet."""
    ledger, section = Ledger(snapshot), project.series[dataset]
    if section.path is None:
        return []
    sets = (its for (role, name), its in ledger.datasets.items() if name == dataset and role != "parameters")
    entries = {path: entry for its in sets for path, entry in its.items()}
    known = {each.checksum for each in entries.values()} | {
        each.checksum for each in ledger.deliveries(dataset)
    }

    def is_known(file: FoundFile) -> bool:
        if file.checksum in known:
            return True
        # Format 1 kept no such checksums, and 0.3.0 may have been the last to write.
        entry = entries.get(file.name)
        if not entry or entry.bytes != file.bytes or len(entry.checksum or "") > 8:
            return False
        return entry.checksum is None or entry.checksum == crc32(file.path)

    return [
        name for name, file in list_dataset(project, section, entries).files.items() if not is_known(file)
    ]


def lies_at(name: str, location: str) -> bool:
    """Whether the file `name` would be found at `location`, if it were still there."""
    place = Path(location).expanduser()
    return Path(name).is_relative_to(place) or fnmatchcase(name, place.as_posix().replace("**/", "*"))


def natural_order(name: str) -> list[str | int]:
    """Puts `v9` before `v10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def checksum(path: Path, *, is_worth_it: bool = False) -> str:
    """A huge file may be refused at a glance, so it gets a stand-in until hashing it `is_worth_it`."""
    size, touched = _stamp(path)
    if size > _LARGEST_HASHED_UNSEEN and not is_worth_it:
        return f"{_UNHASHED} {size} {touched}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def crc32(path: Path) -> str:
    """The checksum of warehouse format 1."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(256 * 1024):
            total = zlib.crc32(block, total)
    return f"{total:08x}"


def _checksum_or_none(path: Path, is_worth_it: bool) -> str | None:
    try:
        return checksum(path, is_worth_it=is_worth_it)
    except OSError:
        return None  # reading it will name the cause


def _stamp(path: Path) -> tuple[int, int]:
    """A copy can bring its own time of modification with it, but not its time of change."""
    status = path.stat()
    return status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)
