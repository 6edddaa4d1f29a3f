"""The manifest: which version of every table belongs to the warehouse's current state.

Delta commits one table at a time. Readers follow the manifest, itself a one-row Delta table, so that one
commit to it shows a run's writes together, and a killed run's never show.
"""

import json
from dataclasses import dataclass, field

import polars as pl

from .errors import LandauditError
from .root import Root
from .schema import FORMAT_VERSION, Column, Table
from .views import name_of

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
    file: str = ""
    """Unlike the number, it is not the same again in a warehouse that was deleted and built anew."""

    def as_row(self) -> pl.DataFrame:
        row = {"format_version": FORMAT_VERSION, "versions": json.dumps(self.versions)}
        return MANIFEST.conform(pl.DataFrame([row]))


def read_manifest(root: Root, number: int | None = None) -> Manifest:
    """The latest manifest, or an earlier one. A warehouse that does not exist yet is empty."""
    if not root.has_log(MANIFEST):
        return Manifest()
    delta = root.delta(MANIFEST, number)
    (file,) = delta.file_uris()
    row = pl.read_parquet(root.get(name_of(MANIFEST, file))).row(0, named=True)
    if row["format_version"] > FORMAT_VERSION:
        raise LandauditError(
            f"{root} has warehouse format {row['format_version']}, and this landaudit reads up to "
            f"{FORMAT_VERSION}. Upgrade landaudit; nothing was changed."
        )
    return Manifest(delta.version(), json.loads(row["versions"]), file)
