"""The manifest: which version of every table belongs to the warehouse's current state.

Delta commits one table at a time. Readers follow the manifest, itself a one-row Delta table, so that one
commit to it shows a run's writes together, and a killed run's never show.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError

from .errors import LandauditError, UsageError
from .schema import FORMAT_VERSION, Column, Table

MANIFEST = Table(
    "manifest",
    "The state of the warehouse",
    (
        Column("format_version", "integer", "Layout of the warehouse"),
        Column("versions", "text", "JSON: the Delta version of each table"),
    ),
)


@dataclass(frozen=True)
class Manifest:
    number: int = -1
    versions: dict[str, int] = field(default_factory=dict)

    def as_row(self) -> pl.DataFrame:
        row = {"format_version": FORMAT_VERSION, "versions": json.dumps(self.versions)}
        return MANIFEST.conform(pl.DataFrame([row]))


def read_manifest(root: Path, number: int | None = None) -> Manifest:
    """The latest manifest, or an earlier one. A warehouse that does not exist yet is empty."""
    if set("[]|") & set(str(root)):
        raise UsageError(f"{root}: Delta Lake cannot work under a folder with [, ] or | in its name.")
    location = root / MANIFEST.name
    if not location.exists():
        return Manifest()
    try:
        table = DeltaTable(location, version=number)
    except TableNotFoundError:
        if any(location.glob("_delta_log/*.json")):
            raise
        return Manifest()  # the very first commit was cut short
    row = pl.read_parquet(table.file_uris(), glob=False, hive_partitioning=False).row(0, named=True)
    if row["format_version"] > FORMAT_VERSION:
        raise LandauditError(
            f"{root} has warehouse format {row['format_version']}, and this landaudit reads up to "
            f"{FORMAT_VERSION}. Upgrade landaudit; nothing was changed."
        )
    return Manifest(table.version(), json.loads(row["versions"]))
