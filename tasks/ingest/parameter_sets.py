"""Read a parameter set. It is its table, whole."""

from typing import NamedTuple

import polars as pl

from ...warehouse.errors import InputError, listed
from ...warehouse.inventory import read_whole
from ...warehouse.project import Project
from ...warehouse.project.datasets import Dataset
from ...warehouse.reader import Snapshot
from ...warehouse.results import METHODS, fingerprint
from ...warehouse.tables.inputs import PARAMETERS, SENSORS
from ..sources.base import Context, reader_for, service_for
from .arrivals import lies_at, list_dataset, note_listing
from .from_service import conclude, replies
from .ledger import Entry, retire
from .new_keys import reading_keys
from .notes import lacking_sites
from .reading import PassingFault, Reading
from .sites import SiteBook

_CELL = ["site", "parameter"]


class ParameterSet(NamedTuple):
    rows: pl.DataFrame | None
    """None if they are as stored."""
    notes: list[str]


def read_parameter_set(
    project: Project, snapshot: Snapshot, run_id: int, book: SiteBook, entries: dict[str, Entry], name: str
) -> ParameterSet:
    section: Dataset = project.parameters[name]
    reader = service_for(section.service) if section.service else reader_for(section.format)
    read: list[Entry] = []

    def new_entry(path: str) -> Entry:
        read.append(Entry("parameters", name, path, run_id=run_id))
        entries[path] = read[-1]
        return read[-1]

    def depends_on() -> str:
        sites = book.known | book.in_use
        return fingerprint(
            [METHODS["reading"], reading_keys(section), book.version(sites), book.places(sites)]
        )

    def reading() -> Reading:
        return Reading(Context(section, role="parameters", folder=project.folder), book, reader)

    frames: dict[str, pl.DataFrame] = {}
    left_out: dict[str, str] = {}
    notes: list[str] = []
    if service := section.service:
        retire(entries, {service})
        # Parameters come from static maps, which tell nothing new until the keys or the stations change.
        if (old := entries.get(service)) and (old.status, old.fingerprint) == ("ingested", depends_on()):
            return ParameterSet(None, [])
        entry, problems = new_entry(service), list[str]()
        given = [reply for reply, _ in replies(reading(), SENSORS.conform(), entry, problems)]
        left_out = {site: why for reply in given for site, why in reply.left_out.items()}
        if parts := [reply.parameters for reply in given if reply.parameters is not None]:
            frames[service] = pl.concat(parts)
            entry.n_values = frames[service]["value"].count()
        conclude(entry, problems, is_empty=True)
    else:
        listing = list_dataset(project, section, entries)
        were_read = [path for path, entry in entries.items() if entry.status == "ingested"]
        notes = note_listing(listing, entries, section.path or "", new_entry)
        wanted = {name: (file.checksum, depends_on()) for name, file in listing.files.items()}
        found = {n: (e.checksum, e.fingerprint) for n, e in entries.items() if e.status != "archived"}
        if wanted.items() <= found.items() and all(_belongs(path, section) for path in were_read):
            return ParameterSet(None, notes)
        readers = reading()
        for file in listing.files.values():
            entry = new_entry(file.name)
            entry.bytes, entry.modified_ns, entry.checksum = file[2:]
            try:
                content, entry.sites = readers.read(file.path)
            except InputError as error:
                entry.refuse(error)
                entry.checksum = None if isinstance(error, PassingFault) else entry.checksum
                continue
            entry.note(*content.notes)
            left_out |= content.left_out
            if content.parameters is not None:
                frames[file.name], entry.n_values = content.parameters, content.parameters["value"].count()
    book.in_use.update(site for rows in frames.values() for site in rows["site"].unique())
    for entry in read:
        entry.fingerprint = depends_on()
        notes += (entry.notes or "").splitlines()
    if not frames:
        return ParameterSet(None, notes)
    stored = read_whole(snapshot, PARAMETERS).filter(dataset=name).drop("dataset").sort(_CELL)
    new = pl.concat(rows.with_columns(source=pl.lit(path)) for path, rows in frames.items())
    rows = pl.concat([_staying(stored, new, entries, section), new]).unique(_CELL, keep="last").sort(_CELL)
    for kind in _CELL:
        if gone := sorted(set(stored[kind]) - set(rows[kind])):
            notes.append(f"it no longer has the {kind}{'s' * (len(gone) > 1)} {listed(gone)}")
    notes += [] if rows.equals(stored) else lacking_sites(book.of_project - set(rows["site"]), left_out)
    return ParameterSet(None if rows.equals(stored) else rows.with_columns(dataset=pl.lit(name)), notes)


def _belongs(name: str, section: Dataset) -> bool:
    """Whether the section's keys still name the file, which may have gone."""
    return lies_at(name, section.path or "") and not section.excludes(name)


def _staying(
    stored: pl.DataFrame, new: pl.DataFrame, entries: dict[str, Entry], section: Dataset
) -> pl.DataFrame:
    """A file that has gone or is refused still adds to the others, unless they state some of its values."""
    if section.service:
        return stored if entries[section.service].status == "refused" else stored.clear()
    absent = [n for n, e in entries.items() if e.status in ("archived", "refused") and _belongs(n, section)]
    if absent:
        # Format 1 did not say which file gave a value.
        unnamed = stored.filter(pl.col("source").is_null()).join(new, _CELL, "anti")
        stored = pl.concat([stored.drop_nulls("source"), unnamed.with_columns(source=pl.lit(absent[0]))])
    superseded = set(stored.join(new, _CELL, "semi")["source"])
    return stored.filter(pl.col("source").is_in([name for name in absent if name not in superseded]))
