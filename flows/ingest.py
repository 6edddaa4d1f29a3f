"""The `ingest` stage: take in what is new or revised."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import polars as pl

from ..tasks.ingest import notes, staging
from ..tasks.ingest.arrivals import in_reading_order
from ..tasks.ingest.daylight import check_daylight
from ..tasks.ingest.findings import check_records
from ..tasks.ingest.from_service import ServiceIntake
from ..tasks.ingest.intake import Intake
from ..tasks.ingest.ledger import Ledger, retire
from ..tasks.ingest.sites import SiteBook
from ..tasks.ingest.upgrade import migrate
from ..warehouse.inventory import read_whole
from ..warehouse.project.datasets import Series
from ..warehouse.tables.inputs import PARAMETERS, SENSORS
from ..warehouse.writer import matching
from .run import Run, progress_bars


def ingest(run: Run) -> None:
    writer, project = run.warehouse, run.project
    book, ledger = SiteBook(writer), Ledger(writer)
    migrate(project, writer, book, ledger)
    places, sites = {site: book.places([site]) for site in book.in_use}, book.of_project
    held = set(read_whole(writer, SENSORS).select("dataset", "site").iter_rows())
    _submit(
        run, "the sites", staging.take_in_sites, project, book, ledger.of("sites", "sites"), writer.run_id
    )
    moved = {site for site, place in places.items() if book.places([site]) != place}
    wanted, left_out = {("sites", "sites")}, {}
    for role, name, section in in_reading_order(project):
        wanted.add((role, name))
        if isinstance(section, Series):
            intake = Intake(project, writer, writer.run_id, book, ledger, role, name, section)
            with progress_bars() as bars:
                intake.on_read = partial(bars.advance, bars.add_task("Files and replies", total=None))
                changes = _take_in_series(run, intake)
            report_changes(run, intake, changes, moved)
            left_out[name] = intake.left_out
        else:
            _take_in_parameters(run, book, ledger, name)
    for dataset in ledger.datasets.keys() - wanted:
        retire(ledger.datasets[dataset], set())
    book.save(writer)
    ledger.save(writer)
    for line in notes.newly_lacking(writer, project, (sites, held), book.of_project, left_out):
        run.say(line)
    for line in check_records(writer, project):
        run.say(line)
    # The sites come first, since a fault there causes others.
    for dataset in sorted(ledger.datasets, key=lambda dataset: dataset[0] != "sites"):
        for line in notes.refusals(ledger.datasets[dataset].values()):
            run.fail(line, is_refusal=True)


def report_changes(run: Run, intake: Intake, changes: pl.DataFrame, moved: Iterable[str] = ()) -> None:
    """Say what came of a dataset, and hold what has changed against the sun."""
    writer, name, lines = run.warehouse, intake.name, list(intake.notes)
    if len(changes):
        lines.insert(0, notes.changes_in_words(changes))
        lines += notes.unused_probes(writer, name) if intake.role == "observations" else ()
        if run.project.models and intake.role != "satellite":
            lines += notes.coarse_values(writer, run.project, name, changes)
    since = dict(changes.group_by("site").agg(pl.min("first").dt.offset_by("-1d").dt.year()).iter_rows())
    since |= dict.fromkeys(intake.book.in_use if intake.has_read_again else moved, 1700)
    _say(run, name, lines)
    if since:
        _say(run, name, check_daylight(writer, name, since, intake.book.frame(since), intake.section.checks))


def _submit(run: Run, what: str, task: Any, *arguments: Any) -> Any:
    (result,) = run.map(task, [arguments], f"Reading {what}", local=True)
    return result


def _take_in_series(run: Run, intake: Intake) -> pl.DataFrame:
    """Returns what it added to `changes`."""
    writer, name = run.warehouse, intake.name
    if not intake.section.service:
        listing = _submit(run, name, staging.list_dataset, run.project, intake.section, intake.entries)
        _submit(run, name, staging.stage_files, intake, listing)
        return intake.update.store(writer)
    service, changes, has_more = ServiceIntake(intake), [], True
    while has_more:
        has_more = _submit(run, name, staging.stage_replies, service)
        changes.append(intake.update.store(writer))
        if intake.update.draft.tables:
            # Fetching can take hours and uses up a quota, which an interruption must not cost again.
            intake.book.save(writer)
            intake.ledger.save(writer)
            run.journal.note_finished("ingest", intake.update.draft.versions, is_partial=True)
            run.journal.commit()
        intake.begin()
    return pl.concat(changes)


def _take_in_parameters(run: Run, book: SiteBook, ledger: Ledger, name: str) -> None:
    writer, entries = run.warehouse, ledger.of("parameters", name)
    rows, lines = _submit(
        run, name, staging.read_parameter_set, run.project, writer, writer.run_id, book, entries, name
    )
    if rows is not None:
        writer.replace(PARAMETERS, rows, matching(dataset=name))
    _say(run, name, lines)


def _say(run: Run, dataset: str, lines: Iterable[str]) -> None:
    distinct = list(dict.fromkeys(lines))
    for line in distinct[: notes.MOST_LINES]:
        run.say(f"{dataset}: {line}")
    if more := len(distinct[notes.MOST_LINES :]):
        run.say(f"{dataset}: {more} more notes; `landaudit status` lists those of the files")
