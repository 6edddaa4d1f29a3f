"""Where a warehouse lies, and the bytes under it. `bucket.py` gives the same for S3."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from deltalake import DeltaTable

from .errors import Busy, UsageError
from .schema import Table
from .views import Source, by_partition, name_of, partition_of, quote

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.dataset as ds

_BY_DELTA = re.compile(r"/part-\d{5}-[^/]*$")


class Root:
    """The folder of a warehouse. Names are relative to it, with `/` between their parts."""

    def __init__(self, location: str) -> None:
        if set("[]|") & set(location):
            raise UsageError(f"{location}: Delta Lake cannot work under a folder with [, ] or | in its name.")
        self.location = location
        self.confirm_lock: Callable[[], None] = lambda: None
        """Raises if the writer's lock, taken through this object, has passed to another writer."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location,)

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> str:
        return f"{self.location}/{name}"

    def put(self, name: str, data: bytes | memoryview) -> None:
        """Store `data`. Nobody sees a part of it."""
        path = Path(self / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        part = path.with_name(f"{uuid4()}.part")
        try:
            part.write_bytes(data)
            part.replace(path)
        finally:
            part.unlink(missing_ok=True)

    def get(self, name: str) -> bytes:
        """What is stored under `name`, or `FileNotFoundError`."""
        return Path(self / name).read_bytes()

    def open(self, name: str) -> "pa.NativeFile":
        """A file of which only parts may be needed."""
        import pyarrow as pa

        return pa.OSFile(self / name)

    def fragment(self, table: Table, file: str) -> "ds.ParquetFileFragment":
        """One of a table's files, as PyArrow filters it."""
        return cached_fragment(_local_filesystem, None, table, self / name_of(table, file))

    def has_log(self, table: Table) -> bool:
        """Whether a first commit to `table` has gone through."""
        return any(Path(self / table.name).glob("_delta_log/*.json"))

    def sizes(self, folder: str) -> dict[str, int]:
        """By name, the size of each file under `folder`."""
        return {
            f"{place[len(self.location) + 1 :]}/{name}".replace(os.sep, "/"): os.lstat(
                f"{place}/{name}"
            ).st_size
            for place, _, names in os.walk(self / folder)
            for name in names
        }

    def lend(self, name: str, other: "Root") -> None:
        """Let a root on this machine have a file too, for reading."""
        try:
            Path(other / name).parent.mkdir(parents=True, exist_ok=True)
            Path(other / name).hardlink_to(self / name)
        except OSError:  # another disk, or none
            other.put(name, self.get(name))

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            Path(self / name).unlink(missing_ok=True)

    def delete_folder(self, name: str) -> None:
        """Delete all that is under `name`, if anything is."""
        shutil.rmtree(self / name, ignore_errors=True)

    @property
    def storage_options(self) -> dict[str, str] | None:
        """What Delta needs to get here."""
        return None

    def delta(self, table: Table, version: int | None = None) -> DeltaTable:
        return DeltaTable(self / table.name, version, self.storage_options)

    def source(self, table: Table, files: list[str]) -> Source:
        """What DuckDB reads a table's files through."""
        # DuckDB's own hive reading would also take a `model=x` folder above the warehouse for a partition.
        # A file that was written before a column was declared reads as null there.
        typed = ", ".join(
            f"'{c.name}': {{name: '{c.name}', type: '{c.type}', default_value: null}}"
            for c in table.stored_columns
            if c.name not in table.partition_by
        )
        options = f"hive_partitioning = false, schema = map {{{typed}}}"
        scans = []
        for values, paths in by_partition(table, files).items():
            fixed = dict(zip(table.partition_by, values, strict=True))
            columns = ", ".join(
                f'{quote(fixed[c.name])} as "{c.name}"' if c.name in fixed else f'"{c.name}"'
                for c in table.stored_columns
            )
            listed = ", ".join(map(quote, paths))
            scans.append(f"select {columns} from read_parquet([{listed}], {options})")
        return " union all ".join(scans)

    @contextmanager
    def lock(self, wait_seconds: float) -> Iterator[bool]:
        """Hold the writer's lock, which the system releases if the process dies.

        Yields whether it was taken from a holder that never let go, and may yet wake up.
        """
        from filelock import FileLock, Timeout

        Path(self.location).mkdir(parents=True, exist_ok=True)
        lock = FileLock(self / "writer.lock")
        try:
            lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise Busy(f"Another run is writing to {self}. Try again when it has finished.") from None
        try:
            yield False
        finally:
            lock.release()


def _local_filesystem(_: None) -> "pa.fs.FileSystem":
    from pyarrow.fs import LocalFileSystem

    return LocalFileSystem()


@lru_cache(maxsize=10_000)
def cached_fragment(filesystem: Callable[[Any], Any], access: Any, table: Table, path: str) -> "ds.Fragment":
    """A fragment keeps its file's footer, and files never change, so each footer is read once."""
    import pyarrow.dataset as ds

    known = ds.scalar(True)
    for column, value in partition_of(table, path).items():
        known &= ds.field(column) == value
    # A file from Delta's own writer may ask for its text as string views, which PyArrow cannot filter.
    # It can filter dictionaries, though not skip row groups by them.
    texts = [c.name for c in table.stored_columns if c.type == "text" and _BY_DELTA.search(path)]
    return ds.ParquetFileFormat(dictionary_columns=texts).make_fragment(path, filesystem(access), known)
