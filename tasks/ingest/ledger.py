"""Find a dataset's files, and keep the record of what came of each."""

import glob
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from ...warehouse.deliveries import StoredDelivery
from ...warehouse.errors import InputError
from ...warehouse.inventory import read_whole
from ...warehouse.project import PROJECT_FILE
from ...warehouse.reader import Snapshot
from ...warehouse.tables.inputs import DATA_DELIVERIES, FILE_COPIES, FILES
from ...warehouse.writer import Writer, matching
from ..sources.files import File, is_litter, is_zip

_ENDS = ("first", "last")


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

    def note(self, *notes: str) -> None:
        self.notes = "\n".join(list(dict.fromkeys([*(self.notes or "").splitlines(), *notes]))[:200]) or None


class Ledger:
    """The tables `files`, `data_deliveries` and `file_copies`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._files = read_whole(snapshot, FILES).sort("section", "dataset", "path").to_dicts()
        self.datasets: dict[tuple[str, str], dict[str, Entry]] = {}
        for row in self._files:
            self.of(row["section"], row["dataset"])[row["path"]] = Entry(**row)
        rows = read_whole(snapshot, DATA_DELIVERIES).with_columns(pl.col(_ENDS).to_physical())
        self._saved = rows.sort("dataset", "delivery").to_dicts()
        self._deliveries: dict[str, list[StoredDelivery]] = {}
        for row in self._saved:
            self.deliveries(row["dataset"]).append(StoredDelivery(**row))
        self.new_copies: dict[tuple[str, str | None], bytes] = {}
        self._copied = self._with_copies()

    def of(self, section: str, dataset: str) -> dict[str, Entry]:
        return self.datasets.setdefault((section, dataset), {})

    def deliveries(self, dataset: str) -> list[StoredDelivery]:
        """In the order of their numbers."""
        return self._deliveries.setdefault(dataset, [])

    def save(self, writer: Writer) -> None:
        rows = [vars(its[path]) for _, its in sorted(self.datasets.items()) for path in sorted(its)]
        if rows != self._files:
            writer.replace(FILES, _framed(rows, FILES.conform()))
            self._files = [dict(row) for row in rows]
        rows = [vars(each) for _, its in sorted(self._deliveries.items()) for each in its]
        # The table's being there, even if empty, says that the warehouse needs no migration.
        if rows != self._saved or DATA_DELIVERIES.name not in writer.versions:
            empty = DATA_DELIVERIES.conform().with_columns(pl.col(_ENDS).to_physical())
            writer.replace(DATA_DELIVERIES, _framed(rows, empty))
            self._saved = [dict(row) for row in rows]
        wanted = self._with_copies()
        new = [(*key, content) for key, content in self.new_copies.items() if key in wanted - self._copied]
        writer.append(FILE_COPIES, pl.DataFrame(new, FILE_COPIES.conform().schema, orient="row"))
        for name in {name for name, _ in self._copied - wanted}:
            gone = ", ".join(f"'{checksum}'" for its, checksum in self._copied - wanted if its == name)
            writer.replace(FILE_COPIES, where=f"{matching(dataset=name)} and checksum in ({gone})")
        self.new_copies, self._copied = {}, wanted

    def _with_copies(self) -> set[tuple[str, str | None]]:
        return {(d.dataset, d.checksum) for its in self._deliveries.values() for d in its if d.copy_bytes}


def _framed(rows: list[dict[str, Any]], like: pl.DataFrame) -> pl.DataFrame:
    """Through Arrow, since Polars is slow to take in many small lists, and a ledger grows every day."""
    return pl.DataFrame(pa.Table.from_pylist(rows, like.to_arrow().schema))


def retire(entries: dict[str, Entry], present: set[str]) -> None:
    """A file that has gone withdraws nothing, and is no longer a reason to fail."""
    for path in entries.keys() - present:
        if entries[path].status in ("ingested", "archived"):
            entries[path].status = "archived"
        else:
            del entries[path]


def find_files(
    folder: Path,
    location: str,
    patterns: tuple[str, ...],
    warehouse: Path,
    is_excluded: Callable[[str], bool] = lambda name: False,
    skipped: list[str] | None = None,
) -> dict[str, Path]:
    """The files at `location` (a file, folder or glob), by their paths from the project's `folder`.

    Of a folder's files, and of a glob's where some fit, only zips and those that match `patterns` count.
    The others are added to `skipped`.
    """
    location = os.path.expanduser(location)  # noqa: PTH111
    path = folder / location
    if path.is_file():
        return {Path(location).as_posix(): path}
    pattern = str(Path(glob.escape(location), "**")) if path.is_dir() else location
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    ours = tuple(f"{place}{os.sep}" for place in (warehouse, folder / PROJECT_FILE))
    found = {Path(name).as_posix(): folder / name for name in names}
    found = {
        name: file
        for name, file in found.items()
        if not (is_litter(file.name) or f"{file}{os.sep}".startswith(ours)) and file.is_file()
    }
    wanted = {name: file for name, file in found.items() if not is_excluded(name)}
    fitting = {name: file for name, file in wanted.items() if is_zip(file) or File.at(file).matches(patterns)}
    if fitting and skipped is not None:
        skipped += sorted(wanted.keys() - fitting.keys())
    if fitting or (wanted and not path.is_dir()):
        return fitting or wanted
    if found and not wanted:
        raise InputError("`exclude` leaves out all of its files")
    if path.is_dir():
        hint = f", but has {Path(min(wanted)).name!r}. Other kinds need `format`" if wanted else ""
        raise InputError(f"the folder has no file named like {', '.join(patterns)}{hint}")
    raise InputError("no such file")
