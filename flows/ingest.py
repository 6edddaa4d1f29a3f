"""The `ingest` stage: take in what is new or revised."""

from collections.abc import Iterable
from functools import partial

import polars as pl
from rich.markup import escape
from rich.progress import Progress, TaskID

from ..tasks.ingest.daylight import check_daylight
from ..tasks.ingest.intake import Intake
from ..tasks.ingest.ledger import Entry, Ledger, retire
from ..tasks.ingest.site_table import take_in_sites
from ..tasks.ingest.sites import SiteBook
from ..tasks.sources.base import reader_for, service_for
from ..warehouse.project import Project
from ..warehouse.project.datasets import Dataset, Series
from ..warehouse.tables.inputs import CHANGES
from .run import Run, progress_bars

_ROLES = ("observations", "forcing", "parameters", "models", "satellite")
_MOST_LINES = 20


def ingest(run: Run) -> None:
    writer = run.warehouse
    book, ledger = SiteBook(writer), Ledger(writer)
    places = {site: book.places([site]) for site in book.in_use}
    take_in_sites(run.project, book, ledger.of("sites", "sites"), writer.run_id)
    moved = {site for site, place in places.items() if book.places([site]) != place}
    wanted = {("sites", "sites")}
    for role, name, section in _in_order(run.project):
        wanted.add((role, name))
        intake = Intake(run.project, writer, book, ledger, role, name, section)
        with progress_bars() as progress:
            bar = progress.add_task(escape(f"Reading {name}"), total=None)
            intake.take_in(partial(_advance, progress, bar))
        _report(run, intake)
        if isinstance(section, Series):
            _check_daylight(run, intake, section, moved)
    for dataset in ledger.datasets.keys() - wanted:
        retire(ledger.datasets[dataset], set())
    book.save(writer)
    ledger.save(writer)
    # The sites come first, since a fault there causes others.
    for dataset in sorted(ledger.datasets, key=lambda dataset: dataset[0] != "sites"):
        _report_refusals(run, ledger.datasets[dataset].values())


def _report_refusals(run: Run, entries: Iterable[Entry]) -> None:
    """Files that are refused for one cause share a line."""
    by_cause: dict[str | None, list[Entry]] = {}
    for entry in entries:
        if entry.status == "refused":
            by_cause.setdefault(entry.cause, []).append(entry)
    groups = list(by_cause.values())
    for first, *alike in groups[:_MOST_LINES]:
        others = f" The same holds for {len(alike):,} more." * bool(alike)
        run.fail(f"{first.path} ({first.dataset}) was refused: {first.cause}.{others}", is_refusal=True)
    if more := sum(map(len, groups[_MOST_LINES:])):
        message = f"{more} more files of {groups[0][0].dataset} were refused; the `files` view lists them."
        run.fail(message, is_refusal=True)


def _in_order(project: Project) -> list[tuple[str, str, Dataset]]:
    """Providers' station data first, since it describes its sites; grids last, since they need them all."""

    def rank(section: Dataset) -> int:
        if section.format == "table" and not section.service:
            return 1
        module = service_for(section.service) if section.service else reader_for(section.format)
        return 2 if getattr(module, "IS_GRIDDED", False) else 0

    sections = [(role, name, keys) for role in _ROLES for name, keys in getattr(project, role).items()]
    return sorted((item for item in sections if not item[2].is_computed), key=lambda item: rank(item[2]))


def _advance(progress: Progress, bar: TaskID, done: int, total: int | None) -> None:
    progress.update(bar, completed=done, total=total)


def _report(run: Run, intake: Intake) -> None:
    changes = pl.concat([CHANGES.conform(), *intake.changes])
    if len(changes):
        added, revised = changes["n_added", "n_revised"].sum().row(0)
        where = f"{n} sites" if (n := changes["site"].n_unique()) > 1 else changes[0, "site"]
        run.say(f"{intake.name}: {added:,} values added and {revised:,} revised at {where}")
    notes = dict.fromkeys(note for entry in intake.read for note in (entry.notes or "").splitlines())
    if len(changes) and intake.role == "observations":
        notes |= dict.fromkeys(intake.unused_probes())
    for note in list(notes)[:_MOST_LINES]:
        run.say(f"{intake.name}: {note}")


def _check_daylight(run: Run, intake: Intake, section: Series, moved: set[str]) -> None:
    changes = pl.concat([CHANGES.conform(), *intake.changes])
    since = dict(changes.group_by("site").agg(pl.min("first").dt.offset_by("-1d").dt.year()).iter_rows())
    since |= dict.fromkeys(intake.book.in_use if intake.has_new_settings else moved, 1700)
    if since:
        sites = intake.book.frame(since)
        for message in check_daylight(run.warehouse, intake.name, since, sites, section.checks):
            run.say(f"{intake.name}: {message}")
