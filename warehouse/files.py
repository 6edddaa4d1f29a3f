"""Parquet files that any process may write into a table's folder. They count once the writer adds them."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote as percent_encode
from uuid import uuid4

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction, RemoveAction

from .manifest import Manifest
from .reader import Snapshot
from .root import Root
from .schema import Table
from .views import Source, by_partition, name_in, partition_of

ROW_GROUP_ROWS = 262_144
ENCODINGS: dict[str, Any] = {"real": "BYTE_STREAM_SPLIT", "timestamptz": "DELTA_BINARY_PACKED"}
"""By type. The default, a dictionary for everything, makes row scores three times as slow to write."""


@dataclass(frozen=True)
class StoredFile:
    name: str
    """Its path within the table's folder."""
    size: int
    partition: dict[str, str]
    n_rows: int

    def as_action(self) -> AddAction:
        statistics = json.dumps({"numRecords": self.n_rows})
        return AddAction(self.name, self.size, self.partition, int(time.time() * 1000), True, statistics)


class Draft(Snapshot):
    """A snapshot with files that a task has written or taken out. Nothing shows until `Writer.take`."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot.root, Manifest(snapshot.number, snapshot.versions))
        self._base, self._files = snapshot, snapshot._files
        self._steps: list[tuple[Table, str, StoredFile | None]] = []

    @property
    def tables(self) -> set[Table]:
        """Those that it changes."""
        return {table for table, _, _ in self._steps}

    def add(self, table: Table, file: StoredFile) -> None:
        self._steps.append((table, self.root / f"{table.name}/{file.name}", file))

    def remove(self, table: Table, file: str) -> None:
        self._steps.append((table, file, None))

    def changes(self, table: Table) -> tuple[dict[str, StoredFile], set[str]]:
        """The files to add, and those to take out."""
        steps = [(path, file) for its, path, file in self._steps if its is table]
        added = {path: file for path, file in steps if file}
        removed = {path for path, file in steps if not file}
        return {path: added[path] for path in added if path not in removed}, removed - added.keys()

    def files(self, table: Table) -> list[str]:
        added, removed = self.changes(table)
        return [*(file for file in super().files(table) if file not in removed), *added]

    def partitions(self, table: Table) -> dict[tuple[str, ...], list[str]]:
        return by_partition(table, self.files(table))

    def source(self, table: Table) -> "Source | None":
        return self.root.source(table, files) if (files := self.files(table)) else None

    @property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return self._base._database

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo the block's steps if it raises."""
        n_before = len(self._steps)
        try:
            yield
        except Exception:
            undone, self._steps = self._steps[n_before:], self._steps[:n_before]
            self.root.delete(f"{table.name}/{file.name}" for table, _, file in undone if file)
            raise

    def delete_spent(self) -> None:
        """Delete the files that it has both written and taken out."""
        removed = {path for _, path, file in self._steps if not file}
        self.root.delete(f"{t.name}/{file.name}" for t, path, file in self._steps if file and path in removed)


def write_files(snapshot: Snapshot, table: Table, rows: pl.DataFrame) -> list[StoredFile]:
    """Write one file for each partition that `rows` has. Nothing shows until `Writer.add_files`."""
    rows = table.conform(rows)
    if rows.is_empty():
        return []
    keys = list(table.partition_by)
    parts = rows.partition_by(keys, as_dict=True, include_key=False) if keys else {(): rows}
    columns = [column for column in table.stored_columns if column.name not in keys]
    options = {
        "compression_level": 1,
        "row_group_size": ROW_GROUP_ROWS,
        "column_encoding": {c.name: ENCODINGS[c.type] for c in columns if c.type in ENCODINGS},
        "use_dictionary": [c.name for c in columns if c.type not in ENCODINGS],
        "write_statistics": [c.name for c in columns if c.type not in ("real", "blob")],
    }
    return [
        write_file(snapshot.root, table, dict(zip(keys, values, strict=True)), part.to_arrow(), **options)
        for values, part in parts.items()
    ]


def write_file(
    root: Root, table: Table, partition: dict[str, str], rows: pa.Table, **options: Any
) -> StoredFile:
    """Write rows without the partition's columns, with these options of PyArrow's Parquet writer."""
    folders = [f"{name}={percent_encode(value, safe='')}" for name, value in partition.items()]
    name = "/".join([*folders, f"part-{uuid4()}.parquet"])
    sink = pa.BufferOutputStream()
    defaults = {"compression": "zstd", "write_batch_size": 65_536, "store_schema": False}
    pq.write_table(rows, sink, **defaults | options)
    data = sink.getvalue()
    root.put(f"{table.name}/{name}", memoryview(data))
    return StoredFile(name, len(data), partition, len(rows))


def removal(table: Table, file: str) -> RemoveAction:
    """What takes a file out of its table. The file itself stays for as long as earlier states do."""
    now = int(time.time() * 1000)
    return RemoveAction(name_in(table, file), True, now, None, {**partition_of(table, file)})
