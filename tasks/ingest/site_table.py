"""Take in the `[sites]` table, and the outlines of basins."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from ...warehouse.errors import InputError, listed
from ...warehouse.project import Project
from ...warehouse.project.datasets import Dataset, Sites
from ...warehouse.results import METHODS, fingerprint
from ...warehouse.tables.inputs import SITES
from ..sources import outlines
from ..sources.base import Context
from ..sources.files import unpacked
from ..sources.tables.table import PATTERNS, read_sites
from .arrivals import checksum
from .ledger import Entry, find_files, retire
from .sites import SiteBook, overlaid

_PATTERNS = (*PATTERNS, "*.geojson")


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
        files = find_files(project.folder, keys.path, _PATTERNS, project.warehouse_folder)
        files |= _basin_files(project, keys.basins) if keys.basins else {}
        entry.fingerprint = fingerprint(
            [METHODS["tables of sites"], keys.model_dump(), {name: checksum(files[name]) for name in files}]
        )
        if (
            (old := entries.get(keys.path))
            and old.fingerprint == entry.fingerprint
            and old.status != "archived"
        ):
            return
        sites = read_site_files(files, keys)
        book.set_listed(sites)
        entry.n_values = len(sites)
    except (InputError, OSError) as error:
        entry.refuse(error)
    entries[keys.path] = entry


def _basin_files(project: Project, location: str) -> dict[str, Path]:
    try:
        return find_files(project.folder, location, outlines.PATTERNS, project.warehouse_folder)
    except InputError as error:
        raise InputError(f"`basins` names {location}: {error}") from None


def read_site_files(files: Mapping[str, Path], keys: Sites) -> pl.DataFrame:
    tables, shapes = [SITES.conform()], [SITES.conform()]
    for name, path in files.items():
        try:
            with unpacked(path, _PATTERNS) as members:
                for member in members:
                    if member.matches(outlines.PATTERNS):
                        shapes.append(outlines.read_outlines(member, keys))
                    else:
                        tables.append(read_sites(member, keys))
        except InputError as error:
            raise InputError(f"{name}: {error}" if name != keys.path else str(error)) from None
    table, shaped = (_each_once(pl.concat(parts)) for parts in (tables, shapes))
    if shaped.is_empty():
        return table
    rows, spelling = {row["site"]: row for row in table.to_dicts()}, Context(Dataset(path=keys.path), table)
    for row in shaped.to_dicts():
        site = spelling.known_site(row["site"])
        if site in rows or not keys.basins:
            rows[site] = outlines.measured(overlaid(row | {"site": site}, rows.get(site, {})))
    if keys.basins and not any(row["outline"] for row in rows.values()):
        raise InputError(
            f"no outline in {keys.basins} is of a site in this table: {listed(shaped['site'].to_list())}"
        )
    return pl.DataFrame(list(rows.values()), schema=table.schema)


def _each_once(sites: pl.DataFrame) -> pl.DataFrame:
    sites = sites.unique(maintain_order=True)
    if (twice := sites["site"].filter(sites["site"].is_duplicated())).len():
        raise InputError(f"site {twice[0]!r} is listed twice, with different details")
    return sites
