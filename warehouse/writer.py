"""The one process that may change the warehouse."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import polars as pl
from deltalake import ColumnProperties, DeltaTable, WriterProperties, write_deltalake
from filelock import FileLock, Timeout

from .errors import LandauditError
from .files import ENCODINGS, ROW_GROUP_ROWS, StoredFile, removal
from .manifest import MANIFEST, Manifest, read_manifest
from .project import Project
from .reader import Snapshot
from .results import Result, Subject, fingerprint, to_json
from .schema import Table
from .tables.bookkeeping import CURRENT_RESULTS, RESULTS
from .views import quote

_FILES_PER_PARTITION = 24
_SMALL_FILE_BYTES = 2 * 1024**2  # compaction merges the files of daily runs, and leaves the bulk alone


def _parquet(table: Table) -> WriterProperties:
    columns = {
        c.name: ColumnProperties(False, "NONE" if c.type == "real" else None, encoding=ENCODINGS[c.type])
        for c in table.columns
        if c.type in ENCODINGS
    }
    return WriterProperties(
        compression="ZSTD", compression_level=1, max_row_group_size=ROW_GROUP_ROWS, column_properties=columns
    )


def _delete(delta: DeltaTable, table: Table, where: str) -> None:
    """Drop unread the files whose statistics show that all rows match; Delta rewrites the others that do."""
    touched = set(delta.file_uris(file_pruning_predicate=where))
    if not touched:
        return
    words = set(re.findall(r"\w+", where))
    unknown = "".join(f' or "{c.name}" is null' for c in table.stored_columns if c.name in words)
    partly = touched.intersection(delta.file_uris(file_pruning_predicate=f"not ({where}){unknown}"))
    if whole := touched - partly:
        actions = [removal(table, file) for file in whole]
        delta.create_write_transaction([*actions], "append", delta.schema(), list(table.partition_by))
        delta.update_incremental()
    if partly:
        delta.delete(where, writer_properties=_parquet(table))


class Writer(Snapshot):
    """Writes that its own `sql` sees at once, and that readers see together on `commit`."""

    def __init__(self, root: Path, retention_days: int) -> None:
        super().__init__(root, read_manifest(root))
        self.run_id: int = self.sql("select coalesce(max(run_id), 0) + 1 from runs").item()
        self._retention_days = retention_days
        self._written: set[Table] = set()
        self._properties = {
            "delta.logRetentionDuration": f"interval {retention_days} days",
            "delta.deletedFileRetentionDuration": f"interval {retention_days} days",
            # Delta would otherwise drop old log entries mid-run, while the manifest may still point at them.
            "delta.enableExpiredLogCleanup": "false",
            "delta.checkpointInterval": "20",
        }

    def append(self, table: Table, rows: pl.DataFrame) -> None:
        if not rows.is_empty():
            self._write(table, rows, mode="append")

    def add_files(self, table: Table, files: Iterable[StoredFile]) -> None:
        """Append the rows of files from `write_files`, in one Delta commit."""
        if actions := [file.as_action() for file in files]:
            with self.changing(table) as delta:
                delta.create_write_transaction(actions, "append", delta.schema(), list(table.partition_by))

    def replace(self, table: Table, rows: pl.DataFrame | None = None, where: str | None = None) -> None:
        """Put `rows` in place of those that match the SQL condition `where`, or of the whole table.

        `where` compares columns with constants, joined by `and`, `or`, `not`, `in` and `between`.
        """
        if where is None:
            self._write(table, rows, mode="overwrite")
            return
        if table.name in self.versions:
            # Kept apart from the new rows, the old ones need no rewriting when those are next replaced.
            with self.changing(table) as delta:
                _delete(delta, table, where)
        if rows is not None:
            self.append(table, rows)

    def publish(self, stage: str, results: Sequence[Result], keep: Collection[Subject]) -> None:
        """Make `results` current. The stage's other subjects stay current only if they are in `keep`."""
        current = self.sql("from current_results").to_dicts()
        staying = set(keep) - {result.subject for result in results}
        index = [row for row in current if row["stage"] != stage or tuple(row["subject"]) in staying]
        if not results and len(index) == len(current):
            return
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
            for table, rows in result.rows.items():
                if not rows.is_empty():
                    labelled = rows.with_columns(pl.lit(value).alias(name) for name, value in ids.items())
                    by_table.setdefault(table, []).append(table.conform(labelled))
        for table, frames in by_table.items():
            self.append(table, pl.concat(frames))
        self.append(RESULTS, pl.DataFrame(entries))
        self.replace(CURRENT_RESULTS, pl.DataFrame(index + entries))

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Undo the block's writes if it raises. What it committed stays."""
        before, number = dict(self.versions), self.number
        try:
            yield
        except BaseException:
            self.versions = (
                before if number == self.number else read_manifest(Path(self.root.location)).versions
            )
            raise

    def commit(self) -> None:
        """Show readers everything written so far."""
        row = Manifest(versions=self.versions).as_row()
        write_deltalake(self.root / MANIFEST.name, row, mode="overwrite", configuration=self._properties)
        self.number += 1

    def tidy(self) -> None:
        """Merge the small files that daily runs leave, and delete what has outlived the retention."""
        self.commit()  # from here on, no reader is sent to a state that this may expire
        for table in [table for table in self._written if table.name in self.versions]:
            folders = [Path(file).parent for file in self.files(table)]
            with self.changing(table) as delta:
                self._expire(delta)
                if len(folders) > _FILES_PER_PARTITION * len(set(folders)):
                    delta.optimize.compact(target_size=_SMALL_FILE_BYTES, writer_properties=_parquet(table))
        manifest = DeltaTable(self.root / MANIFEST.name)
        self._expire(manifest)
        self.number = manifest.version()

    def _expire(self, delta: DeltaTable) -> None:
        if not self._properties.items() <= delta.metadata().configuration.items():
            delta.alter.set_table_properties(self._properties)
        delta.cleanup_metadata()
        delta.vacuum(24 * self._retention_days, dry_run=False, enforce_retention_duration=False, full=True)

    @contextmanager
    def changing(self, table: Table) -> Iterator[DeltaTable]:
        """The Delta table itself, for a commit that then counts as one of this writer's."""
        delta = self._open(table)
        yield delta
        delta.update_incremental()
        self.versions[table.name] = delta.version()
        self._written.add(table)

    def _write(self, table: Table, rows: pl.DataFrame | None, mode: Literal["append", "overwrite"]) -> None:
        with self.changing(table) as delta:
            write_deltalake(
                delta, table.conform(rows).to_arrow(), mode=mode, writer_properties=_parquet(table)
            )

    def _open(self, table: Table) -> DeltaTable:
        """The table as this writer knows it, without what a failed or killed run added."""
        location = self.root / table.name
        if table.name not in self.versions:
            return DeltaTable.create(
                location,
                table.conform().to_arrow().schema,
                mode="overwrite",
                partition_by=list(table.partition_by),
                configuration=self._properties,
            )
        delta = DeltaTable(location)
        if delta.version() != self.versions[table.name]:
            delta.restore(self.versions[table.name])
        return delta


def matching(**values: str) -> str:
    """A condition for `Writer.replace`: these text columns have these values."""
    return " and ".join(f'"{column}" = {quote(value)}' for column, value in values.items())


@contextmanager
def open_writer(project: Project, wait_seconds: float = 0) -> Iterator[Writer]:
    """Hold the warehouse's lock, which the system releases if the process dies."""
    root = project.warehouse_folder
    read_manifest(root)  # refuse a newer format before anything is touched
    root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / "writer.lock")
    try:
        lock.acquire(timeout=wait_seconds)
    except Timeout:
        raise LandauditError(f"Another run is writing to {root}. Try again when it has finished.") from None
    try:
        yield Writer(root, project.retention_days)
    finally:
        lock.release()
