"""The one process that may change the warehouse."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import polars as pl
from deltalake import (
    ColumnProperties,
    CommitProperties,
    DeltaTable,
    Schema,
    WriterProperties,
    write_deltalake,
)
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction

from .errors import LandauditError
from .files import ENCODINGS, ROW_GROUP_ROWS, Draft, StoredFile, removal
from .history import pack_history
from .location import root_at
from .manifest import MANIFEST, Manifest, read_manifest
from .project import Project
from .reader import Snapshot
from .results import Result, Subject, fingerprint, to_json
from .root import Root
from .schema import Table, relations
from .tables.bookkeeping import CURRENT_RESULTS, RESULTS
from .views import partition_of, quote

_FILES_PER_PARTITION = 12
_SMALL_FILE_BYTES = 2 * 1024**2  # compaction merges the files of daily runs, and leaves the bulk alone
_ATTEMPTS = 3
_PROPERTIES = {
    # `history.py` clears the log. Delta would drop entries that the manifest or an earlier run points at.
    "delta.enableExpiredLogCleanup": "false",
    "delta.checkpointInterval": "10",
}
_NEXT_VERSION_ONLY: dict[str, Any] = {"commit_properties": CommitProperties(max_commit_retries=0)}
"""Delta would otherwise put a commit on top of another writer's, whose rows would then count as ours."""


class Overtaken(LandauditError):
    """Another writer made the commit that this one was about to."""


def _parquet(table: Table) -> WriterProperties:
    columns = {
        c.name: ColumnProperties(False, "NONE" if c.type == "real" else None, encoding=ENCODINGS[c.type])
        for c in table.columns
        if c.type in ENCODINGS
    }
    return WriterProperties(
        compression="ZSTD", compression_level=1, max_row_group_size=ROW_GROUP_ROWS, column_properties=columns
    )


class Writer(Snapshot):
    """Writes that its own `sql` sees at once, and that readers see together on `commit`."""

    def __init__(self, root: Root | Path, retention_days: int) -> None:
        super().__init__(root, read_manifest(root_at(root)))
        self.run_id: int = self.sql("select coalesce(max(run_id), 0) + 1 from runs").item()
        self._retention_days = retention_days
        self._written: set[Table] = set()
        self._published: dict[str, list[Table]] = {}

    def append(self, table: Table, rows: pl.DataFrame) -> None:
        if not rows.is_empty():
            self._write(table, rows, mode="append")

    def add_files(self, table: Table, files: Iterable[StoredFile], instead_of: Iterable[str] = ()) -> None:
        """Add files from `write_files`, and take out some of `self.files(table)`, in one Delta commit."""
        actions: list[AddAction | RemoveAction] = [file.as_action() for file in files]
        actions += [removal(table, file) for file in instead_of]

        def add(delta: DeltaTable) -> bool:
            keys = list(table.partition_by)
            delta.create_write_transaction(actions, "append", delta.schema(), keys, **_NEXT_VERSION_ONLY)
            return True

        if actions:
            self._change(table, add)

    def take(self, draft: Draft) -> None:
        """Add and take out the files of a draft that was begun on this writer's tables."""
        for table in sorted(draft.tables, key=lambda table: table.name):
            added, removed = draft.changes(table)
            self.add_files(table, added.values(), removed)
        draft.delete_spent()

    def replace(self, table: Table, rows: pl.DataFrame | None = None, where: str | None = None) -> None:
        """Put `rows` in place of those that match the SQL condition `where`, or of the whole table.

        `where` compares columns with constants, joined by `and`, `or`, `not`, `in` and `between`.
        """
        if where is None:
            self._write(table, rows, mode="overwrite")
            return
        if table.name in self.versions:
            # Kept apart from the new rows, the old ones need no rewriting when those are next replaced.
            self._delete(table, where)
        if rows is not None:
            self.append(table, rows)

    def publish(self, stage: str, results: Sequence[Result], keep: Collection[Subject]) -> None:
        """Make `results` current. The stage's other subjects stay current only if they are in `keep`."""
        current = self.sql("from current_results").to_dicts()
        staying = set(keep) - {result.subject for result in results}
        index = [row for row in current if row["stage"] != stage or tuple(row["subject"]) in staying]
        if not results and len(index) == len(current):
            return
        renewed = {(stage, result.subject) for result in results}
        own = (row for row in current if row["run_id"] == self.run_id)
        self._withdraw([row["result_id"] for row in own if (row["stage"], tuple(row["subject"])) in renewed])
        entries = []
        by_table: dict[Table, list[pl.DataFrame]] = {}
        for result in results:
            ids = {"run_id": self.run_id, "result_id": fingerprint([self.versions, stage, result.subject])}
            entries.append(
                {
                    **ids,
                    "stage": stage,
                    "subject": list(result.subject),
                    "fingerprint": fingerprint(result.provenance),
                    "provenance": to_json(result.provenance),
                }
            )
            self._published[str(ids["result_id"])] = [RESULTS, *result.rows]
            for table, rows in result.rows.items():
                if not rows.is_empty():
                    labelled = rows.with_columns(pl.lit(value).alias(name) for name, value in ids.items())
                    by_table.setdefault(table, []).append(table.conform(labelled))
        for table, frames in by_table.items():
            self.append(table, pl.concat(frames))
        self.append(RESULTS, pl.DataFrame(entries))
        self.replace(CURRENT_RESULTS, pl.DataFrame(index + entries))

    def _withdraw(self, result_ids: list[str]) -> None:
        """Take out results that this run supersedes itself, so that a history has one for each run."""
        where = f"run_id = {self.run_id} and result_id in ({', '.join(map(quote, result_ids))})"
        for table in {table for its in result_ids for table in self._published.get(its, ())}:
            self.replace(table, where=where)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo the block's writes if it raises. What it committed stays."""
        before, number = dict(self.versions), self.number
        try:
            yield
        except BaseException:
            self.versions = before if number == self.number else read_manifest(self.root).versions
            raise

    def commit(self) -> None:
        """Show readers everything written so far."""
        self.root.confirm_lock()
        with self._writing(MANIFEST):
            is_first = self.number < 0
            write_deltalake(
                self.root / MANIFEST.name if is_first else self.root.delta(MANIFEST, self.number),
                Manifest(versions=self.versions).as_row(),
                mode="error" if is_first else "overwrite",
                configuration=_PROPERTIES,
                storage_options=self.root.storage_options,
                **_NEXT_VERSION_ONLY,
            )
        self.number += 1

    def tidy(self) -> None:
        """Merge the small files that daily runs leave, and delete what has outlived the retention."""
        self.commit()  # from here on, no reader is sent to a state that this may expire
        declared = (table for table in relations().values() if isinstance(table, Table))
        tables = {table: self.versions[table.name] for table in declared if table.name in self.versions}
        began = self.sql("select coalesce(epoch(min(started)), epoch(now())) from runs").item()
        with self._writing(MANIFEST):
            pack_history(
                self.root, tables | {MANIFEST: self.number}, self.run_id, began, self._retention_days
            )
        for table in self._written & tables.keys():
            self._compact(table)

    def _compact(self, table: Table) -> None:
        def compact(delta: DeltaTable) -> bool:
            options = {"writer_properties": _parquet(table), **_NEXT_VERSION_ONLY}
            return delta.optimize.compact(target_size=_SMALL_FILE_BYTES, **options)["numFilesRemoved"] > 0

        partitions = [tuple(partition_of(table, file).values()) for file in self.files(table)]
        if len(partitions) > _FILES_PER_PARTITION * len(set(partitions)):
            self._change(table, compact)

    def _delete(self, table: Table, where: str) -> None:
        """Drop unread the files whose statistics show that all rows match. Delta rewrites those with some."""

        def delete(delta: DeltaTable) -> bool:
            done = delta.delete(where, writer_properties=_parquet(table), **_NEXT_VERSION_ONLY)
            return done["num_removed_files"] > 0

        delta, words = self.root.delta(table, self.versions[table.name]), set(re.findall(r"\w+", where))
        if not words & {c.name for c in table.stored_columns} <= {f.name for f in delta.schema().fields}:
            self._change(table, lambda _: False)  # adds the columns
            delta = self.root.delta(table, self.versions[table.name])
        if touched := set(delta.file_uris(file_pruning_predicate=where)):
            unknown = "".join(f' or "{c.name}" is null' for c in table.stored_columns if c.name in words)
            partly = touched.intersection(delta.file_uris(file_pruning_predicate=f"not ({where}){unknown}"))
            self.add_files(table, [], instead_of=touched - partly)
            if partly:
                self._change(table, delete)

    def _write(self, table: Table, rows: pl.DataFrame | None, mode: Literal["append", "overwrite"]) -> None:
        def write(delta: DeltaTable) -> bool:
            options = {"writer_properties": _parquet(table), **_NEXT_VERSION_ONLY}
            before = delta.version()
            # `merge` lets the stored table have a column that is no longer declared.
            write_deltalake(delta, table.conform(rows).to_arrow(), mode=mode, schema_mode="merge", **options)
            return delta.version() > before

        self._change(table, write)

    def _change(self, table: Table, operation: Callable[[DeltaTable], bool]) -> None:
        """Carry out an operation, which says whether it made a commit, on the table as this writer knows it.

        A writer that has lost its lease may slip in one last commit. Then the operation is done again.
        """
        with self._writing(table):
            for _ in range(_ATTEMPTS):
                self.root.confirm_lock()
                with suppress(CommitFailedError):
                    delta = self._widened(table, self._open(table))
                    version = delta.version() + operation(delta)
                    if delta.version() <= version:
                        self.versions[table.name] = version
                        self._written.add(table)
                        return
        raise LandauditError(f"{self.root / table.name} is being changed by another program.")

    def _open(self, table: Table) -> DeltaTable:
        """The table without what a failed, killed or superseded run added."""
        if table.name not in self.versions:
            return DeltaTable.create(
                self.root / table.name,
                table.conform().to_arrow().schema,
                mode="overwrite",
                partition_by=list(table.partition_by),
                configuration=_PROPERTIES,
                storage_options=self.root.storage_options,
                **_NEXT_VERSION_ONLY,
            )
        delta = self.root.delta(table)
        if (latest := delta.version()) == self.versions[table.name]:
            return delta
        delta.restore(self.versions[table.name], **_NEXT_VERSION_ONLY)
        return self.root.delta(table, latest + 1)

    def _widened(self, table: Table, delta: DeltaTable) -> DeltaTable:
        """The table with the columns that have been declared since an earlier release made it."""
        stored = {field.name for field in delta.schema().fields}
        if absent := [column.name for column in table.stored_columns if column.name not in stored]:
            fields = Schema.from_arrow(table.conform().select(absent).to_arrow().schema).fields
            delta.alter.add_columns(fields, **_NEXT_VERSION_ONLY)
        return delta

    @contextmanager
    def _writing(self, table: Table) -> Iterator[None]:
        try:
            yield
        except DeltaError as error:
            self.root.confirm_lock()  # its loss would be the better explanation
            kind = Overtaken if isinstance(error, CommitFailedError) else LandauditError
            raise kind(f"{self.root / table.name} cannot be written: {error}") from error


def matching(**values: str) -> str:
    """A condition for `Writer.replace`: these text columns have these values."""
    return " and ".join(f'"{column}" = {quote(value)}' for column, value in values.items())


@contextmanager
def open_writer(project: Project, wait_seconds: float = 0) -> Iterator[Writer]:
    """Hold the warehouse's lock."""
    root = root_at(project.warehouse_location)
    read_manifest(root)  # refuse a newer format before anything is touched
    with root.lock(wait_seconds) as is_taken_over:
        if is_taken_over:
            # The last holder may be on the point of one more commit. Use up its number, unless it just has.
            with suppress(Overtaken):
                Writer(root, project.retention_days).commit()
        yield Writer(root, project.retention_days)
