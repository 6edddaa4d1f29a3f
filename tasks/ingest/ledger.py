"""Find a dataset's files, and keep the record of what came of each."""

import glob
import os
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

import polars as pl

from ...warehouse.errors import InputError
from ...warehouse.inventory import read_whole
from ...warehouse.tables.inputs import FILES
from ...warehouse.writer import Writer
from ..sources.files import File, is_litter, is_zip

_LARGEST_HASHED = 512 * 1024**2


@dataclass
class Entry:
    """A row of `files`."""

    section: str
    dataset: str
    path: str
    status: str = "ingested"
    cause: str | None = None
    notes: str | None = None
    n_values: int | None = None
    sites: list[str] | None = None
    spans: list[float] | None = None
    bytes: int | None = None
    modified_ns: int | None = None
    checksum: str | None = None
    settings: str | None = None
    fingerprint: str | None = None
    delivery: int = 0
    run_id: int | None = None
    read_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def refuse(self, cause: object) -> None:
        self.status, self.cause, self.n_values = "refused", str(cause), None


class Ledger:
    """The `files` table, by section, dataset and path."""

    def __init__(self, writer: Writer) -> None:
        self._saved = read_whole(writer, FILES).sort("section", "dataset", "path").to_dicts()
        self.datasets: dict[tuple[str, str], dict[str, Entry]] = {}
        for row in self._saved:
            self.of(row["section"], row["dataset"])[row["path"]] = Entry(**row)

    def of(self, section: str, dataset: str) -> dict[str, Entry]:
        return self.datasets.setdefault((section, dataset), {})

    def save(self, writer: Writer) -> None:
        rows = [vars(its[path]) for _, its in sorted(self.datasets.items()) for path in sorted(its)]
        if rows != self._saved:
            writer.replace(FILES, pl.DataFrame(rows, schema=FILES.conform().schema))
            self._saved = [dict(row) for row in rows]


def retire(entries: dict[str, Entry], present: set[str]) -> None:
    """A file that has gone withdraws nothing, and is no longer a reason to fail."""
    for path in entries.keys() - present:
        if entries[path].status == "refused":
            del entries[path]
        else:
            entries[path].status = "archived"


def find_files(folder: Path, location: str, patterns: tuple[str, ...], skipped: Path) -> dict[str, Path]:
    """The files at `location` (a file, folder or glob), by their paths from the project's `folder`.

    Of a folder's files, and of a glob's where some fit, only zips and those that match `patterns` count.
    Nothing under `skipped` does.
    """
    location = os.path.expanduser(location)  # noqa: PTH111
    path = folder / location
    if path.is_file():
        return {Path(location).as_posix(): path}
    pattern = str(Path(glob.escape(location), "**")) if path.is_dir() else location
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    found = {Path(name).as_posix(): folder / name for name in names}
    found = {
        name: file
        for name, file in found.items()
        if not (is_litter(file.name) or f"{file}{os.sep}".startswith(f"{skipped}{os.sep}")) and file.is_file()
    }
    fitting = {name: file for name, file in found.items() if is_zip(file) or File.at(file).matches(patterns)}
    if fitting or (found and not path.is_dir()):
        return fitting or found
    if path.is_dir():
        hint = f", but has {Path(min(found)).name!r}. Other kinds need `format`" if found else ""
        raise InputError(f"the folder has no file named like {', '.join(patterns)}{hint}")
    raise InputError("no such file")


def lies_at(name: str, location: str) -> bool:
    """Whether the file `name` would be found at `location`, if it were still there."""
    place = Path(location).expanduser()
    return Path(name).is_relative_to(place) or fnmatchcase(name, place.as_posix().replace("**/", "*"))


def checksum(path: Path) -> str | None:
    """Tells a file that was merely copied or touched from one that has changed."""
    if path.stat().st_size > _LARGEST_HASHED:
        return None
    total = 0
    with path.open("rb") as file:
        while block := file.read(256 * 1024):
            total = zlib.crc32(block, total)
    return f"{total:08x}"
