"""What a map is made from: the versions' files, and the stations."""

import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import polars as pl

from ...warehouse.errors import InputError, UsageError, suggest
from ...warehouse.pairing import observation_sources
from ...warehouse.project import Project
from ...warehouse.project.drought import Map
from ...warehouse.reader import Snapshot
from ...warehouse.results import METHODS, fingerprint
from ..ingest.ledger import find_files
from ..sources.base import reader_for
from ..sources.files import unpacked
from ..sources.tables.table import PATTERNS, read_sites

_GRID_FORMATS = ("netcdf", "nldas")
_STATIONS = """select distinct site, latitude, longitude, variable, site in (select site from site_details)
    from sites left join (from sensors where dataset in ?::text[] and flag is null) using (site)
    order by all"""


class NotGridded(InputError):
    """A version that has stations or points only."""

    def __init__(self, version: str, cause: str) -> None:
        super().__init__(version, cause)
        self.version, self.cause = version, cause

    def __str__(self) -> str:
        return f"{self.version} is not gridded, so it cannot be mapped: {self.cause}."


class Stations(NamedTuple):
    places: pl.DataFrame
    """`latitude` and `longitude`."""
    do_observe: bool


def may_be_gridded(project: Project, name: str) -> bool:
    return project.models[name].path is not None and project.models[name].format in _GRID_FORMATS


def version_files(project: Project, name: str) -> list[Path]:
    if name not in project.models:
        raise UsageError(f"No [models] section is named {name!r}; {suggest(name, project.models)}.")
    section = project.models[name]
    if not may_be_gridded(project, name):
        raise NotGridded(name, 'that needs a `path` to files with format = "netcdf" or "nldas"')
    patterns = reader_for(section.format).PATTERNS
    try:
        files = find_files(
            project.folder, section.path or "", patterns, project.warehouse_folder, section.excludes
        )
    except InputError as error:
        raise InputError(f"{name}: {section.path}: {error}") from None
    return [files[name] for name in sorted(files)]


def map_file(project: Project, old: str, new: str) -> Path:
    """Where a run keeps a pair's map."""
    name = f"{quote(new, safe=' +')}-against-{quote(old, safe=' +')}.nc"
    return project.folder / Path((project.map or Map()).folder).expanduser() / name


def map_provenance(snapshot: Snapshot, project: Project, old: str, new: str) -> dict[str, Any]:
    """Files are known by size and time here, since reading them all would cost as much as the map."""
    files = [
        (os.path.relpath(path, project.folder), (status := path.stat()).st_size, status.st_mtime_ns)
        for name in (old, new)
        for path in version_files(project, name)
    ]
    stations = snapshot.sql(_STATIONS, [list(project.observations)]).rows()
    sections = [project.map, project.drought, project.models[old], project.models[new]]
    return {
        "method": [METHODS[name] for name in ("maps", "drought", "reading")],
        "settings": fingerprint([section and section.model_dump() for section in sections]),
        "data": {"files": fingerprint(files), "stations": fingerprint(stations)},
    }


def stations_of(snapshot: Snapshot, project: Project, target: str) -> Stations:
    """Those that observe the target. If the warehouse knows of none, all the project's stations."""
    sites = snapshot.sql("select site, latitude, longitude from sites order by site")
    if observing := [site for its in observation_sources(snapshot, project, target).values() for site in its]:
        sites = sites.filter(pl.col("site").is_in(observing))
    elif sites.is_empty() and project.sites:
        sites = _listed(project)
    return Stations(sites.select("latitude", "longitude").drop_nulls(), bool(observing))


def _listed(project: Project) -> pl.DataFrame:
    """A map needs no run before it."""
    assert project.sites
    tables = []
    try:
        for path in find_files(
            project.folder, project.sites.path, PATTERNS, project.warehouse_folder
        ).values():
            with unpacked(path, PATTERNS) as members:
                tables += [read_sites(member, project.sites) for member in members]
    except InputError as error:
        raise InputError(f"{project.sites.path}: {error}") from None
    return pl.concat(tables)
