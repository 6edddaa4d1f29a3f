"""Take in the `[sites]` table."""

import polars as pl

from ...warehouse.errors import InputError
from ...warehouse.project import Project
from ...warehouse.results import METHODS, fingerprint
from ..sources.files import unpacked
from ..sources.tables.table import PATTERNS, read_sites
from .arrivals import checksum
from .ledger import Entry, find_files, retire
from .sites import SiteBook


def take_in_sites(project: Project, book: SiteBook, entries: dict[str, Entry], run_id: int) -> None:
    """While the table is missing or refused, the stations stay as they were."""
    keys = project.sites
    if keys is None:
        retire(entries, set())
        book.listed = {}
        return
    retire(entries, {keys.path})
    entry = Entry("sites", "sites", keys.path, run_id=run_id)
    try:
        files = find_files(project.folder, keys.path, PATTERNS, project.warehouse_folder)
        entry.fingerprint = fingerprint(
            [METHODS["tables of sites"], keys.model_dump(), {name: checksum(files[name]) for name in files}]
        )
        if (
            (old := entries.get(keys.path))
            and old.fingerprint == entry.fingerprint
            and old.status != "archived"
        ):
            return
        tables = []
        for path in files.values():
            with unpacked(path, PATTERNS) as members:
                tables += [read_sites(member, keys) for member in members]
        sites = pl.concat(tables).unique(maintain_order=True)
        if (twice := sites["site"].filter(sites["site"].is_duplicated())).len():
            raise InputError(f"site {twice[0]!r} is listed twice, with different details")
        book.set_listed(sites)
        entry.n_values = len(sites)
    except (InputError, OSError) as error:
        entry.refuse(error)
    entries[keys.path] = entry
