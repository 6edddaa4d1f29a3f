"""Read the warehouse with SQL."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from deltalake.exceptions import DeltaError

from .errors import LandauditError, UsageError
from .history import root_of_run
from .location import root_at
from .manifest import Manifest, read_manifest
from .project import load_project
from .root import Root
from .schema import Table
from .views import Source, asks_catalogue, by_partition, view_sources

Bindings = Sequence[Any] | Mapping[str, Any] | None

DUCKDB_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # It holds the whole input of a `count(distinct ...)` in memory if another aggregate stands beside it.
    "disabled_optimizers": "distinct_aggregate_rewrite",
}


def as_frame(relation: duckdb.DuckDBPyRelation | None) -> pl.DataFrame:
    """A query's rows. Intervals become text, since Polars has no type that can hold months."""
    if relation is None:
        return pl.DataFrame()
    is_interval = [kind.id == "interval" for kind in relation.types]
    if any(is_interval):
        names = (name.replace('"', '""') for name in relation.columns)
        casts = (f'#{i + 1}{"::text" * is_interval[i]} as "{name}"' for i, name in enumerate(names))
        relation = relation.project(", ".join(casts))
    return relation.pl()


class Snapshot:
    """The warehouse in one state. Later writes do not show through it, and it blocks none."""

    def __init__(self, root: Root | str | Path, manifest: Manifest) -> None:
        self.root = root_at(root)
        self.number = manifest.number
        self.versions = dict(manifest.versions)
        self._files: dict[tuple[str, int], list[str]] = {}
        self._partitions: dict[tuple[str, int], dict[tuple[str, ...], list[str]]] = {}
        self._sources: dict[tuple[str, int], Source] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the state's name, and opens the files for itself. It never gets a writer."""
        return Snapshot, (self.root, Manifest(self.number, dict(self.versions)))

    def files(self, table: Table) -> list[str]:
        """The Parquet files that hold `table`."""
        if table.name not in self.versions:
            return []
        key = (table.name, self.versions[table.name])
        if key not in self._files:
            try:
                self._files[key] = self.root.delta(table, key[1]).file_uris()
            except DeltaError as error:
                raise LandauditError(f"{self.root / table.name} cannot be read: {error}") from error
        return self._files[key]

    def partitions(self, table: Table) -> dict[tuple[str, ...], list[str]]:
        """Its files, by the values of the columns that it is partitioned by."""
        key = (table.name, self.versions.get(table.name, -1))
        if key not in self._partitions:
            self._partitions[key] = by_partition(table, self.files(table))
        return self._partitions[key]

    def source(self, table: Table) -> "Source | None":
        """What DuckDB reads `table` through, if it has rows."""
        if not (files := self.files(table)):
            return None
        key = (table.name, self.versions[table.name])
        if key not in self._sources:
            self._sources[key] = self.root.source(table, files)
        return self._sources[key]

    def connect(self, text: str | None = None) -> duckdb.DuckDBPyConnection:
        """A connection of its own, with the views that the query `text` needs, or with all of them."""
        connection = self._database.cursor()
        connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
        # Binding opens the files, which the query does anyway. Only a list of columns needs it sooner.
        options = "with (defer_binding)" if text and not asks_catalogue(text) else ""
        for name, source in view_sources(text, self.source).items():
            if isinstance(source, str):
                connection.execute(f'create temporary view "{name}" {options} as {source}')
            else:
                connection.register(name, source)
        return connection

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        # Starting DuckDB costs more than most of our queries do.
        return duckdb.connect(config=DUCKDB_SETTINGS)

    def sql(self, text: str, parameters: Bindings = None) -> pl.DataFrame:
        """Run a query. `parameters` fill its `?` or `$name` places."""
        with self.connect(text) as connection:
            return as_frame(connection.sql(text, params=parameters))


class Warehouse:
    """The warehouse of the project in a folder."""

    def __init__(self, project_folder: str | Path = ".") -> None:
        self.project = load_project(project_folder)

    def snapshot(self, run_id: int | None = None) -> Snapshot:
        """The latest state, or the one that a run left."""
        root = root_at(self.project.warehouse_location)
        latest = Snapshot(root, read_manifest(root))
        if run_id is None:
            return latest
        found = latest.sql("select snapshot, finished from runs where run_id = ?", [run_id]).rows()
        if not found or found[0][0] is None:
            raise UsageError(f"There is no finished run {run_id}. `landaudit status` lists the last runs.")
        number, finished = found[0]
        if number == latest.number:
            return latest
        days = self.project.retention_days
        expired = LandauditError(f"Run {run_id} has expired: earlier states are kept for {days} days.")
        if finished < datetime.now(UTC) - timedelta(days=days):
            raise expired
        try:
            root = root_of_run(root, run_id)
            return Snapshot(root, read_manifest(root, number))
        except (DeltaError, FileNotFoundError):
            raise expired from None

    def sql(self, text: str, parameters: Bindings = None, *, run_id: int | None = None) -> pl.DataFrame:
        """Run a query on the latest state, or on the one that a run left."""
        return self.snapshot(run_id).sql(text, parameters)

    def compare(self, old: str, new: str, **options: Any) -> Any:
        """The verdict on `new` against `old`: see `landaudit.analysis.comparison.compare_current`."""
        return import_module("landaudit.analysis.comparison").compare_current(self, old, new, **options)
