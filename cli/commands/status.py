"""`landaudit status`."""

from datetime import UTC, datetime
from typing import Annotated, Any

import polars as pl
import typer

from ...analysis import operations
from ...dashboard.words import age
from ...warehouse import Snapshot, Warehouse
from ...warehouse.errors import UsageError
from ...warehouse.project import PROJECT_FILE, Project
from ..notices import show_attention, show_lines, show_out_of_date
from ..terminal import HERE, ProjectOption, complain, say, show_table

_MOST_ROWS = 10
_HEADINGS = ["values", "first", "last", "age", "gaps", "flagged"]
_COVERAGE = """
    with flags as (
        select dataset, site, string_agg(format('{:,} {}', n, flag), ', ' order by n desc, flag) as why
        from (select dataset, site, flag, sum(n)::bigint as n
            from sensors where flag is not null
            group by grouping sets ((dataset, flag), (dataset, site, flag)))
        group by all),
    totals as (
        select dataset, site, count(distinct site) as n_sites, sum(n)::bigint as n, min(first) as first,
            max(last) as last, avg(gap_fraction) as gaps, sum(n_flagged) / sum(n) as flagged
        from coverage group by grouping sets ((dataset), (dataset, site)))
    select totals.*, why from totals
    left join flags on flags.dataset = totals.dataset and flags.site is not distinct from totals.site
    order by totals.site"""
_NOTES = """select distinct dataset || ': ' || unnest(split(notes, chr(10)))
    from files where status <> 'archived' order by all"""
_DOUBTS = "select dataset || ': ' || message from findings where dataset in ?::text[] order by all"
_MOST_RUNS = 5


def status(
    every_site: Annotated[bool, typer.Option("--sites", help="List every site of every dataset.")] = False,
    project: ProjectOption = HERE,
) -> None:
    """Show freshness, coverage, refused files, the last runs, the schedules and open alerts."""
    try:
        warehouse = Warehouse(project)
    except UsageError:
        if (project / PROJECT_FILE).is_file():
            complain("No run can start, scheduled or not, until the project file is mended.")
        raise
    snapshot = warehouse.snapshot()
    if not snapshot.versions:
        say("Nothing has been ingested yet. `landaudit run` takes the data in.")
        return
    _show_coverage(snapshot, warehouse.project, every_site)
    show_lines("Notes", snapshot.sql(_NOTES).to_series().to_list(), "files")
    doubts = snapshot.sql(_DOUBTS, [list(warehouse.project.series)])
    show_lines("Clocks and signs", doubts.to_series().to_list(), "findings")
    _show_runs(snapshot)
    _show_schedules(snapshot, warehouse.project)
    show_out_of_date(snapshot, warehouse.project)
    if not show_attention(snapshot):
        say("No file is refused, and no alert is open.")


def _show_runs(snapshot: Snapshot) -> None:
    runs = operations.runs(snapshot).head(_MOST_RUNS)
    seconds = ((pl.col("finished") - pl.col("started")).dt.total_milliseconds() / 1000).round(1)
    rows = runs.select("run_id", "command", "started", seconds, "status", "regressions_trained").rows()
    show_table(["run", "command", "started (UTC)", "seconds", "status", "trained"], rows, "Last runs")
    if len(runs) and runs[0, "status"] == operations.KILLED:
        say(
            f"Run {runs[0, 'run_id']} died before it finished. The next run does what it left undone.\n",
            "red",
        )


def _show_schedules(snapshot: Snapshot, project: Project) -> None:
    in_force = operations.schedules_in_force(snapshot)
    if in_force:
        show_table(["schedule", "cron line (UTC)"], in_force.items(), "Schedules in force")
    if in_force is not None and in_force != operations.cron_lines(project):
        say("The project file has other cron lines, which are not in force yet.", "yellow")
    say(operations.next_run_sentence(in_force, datetime.now(UTC)) + "\n")


def _show_coverage(snapshot: Snapshot, project: Project, every_site: bool) -> None:
    rows = snapshot.sql(_COVERAGE).to_dicts()
    totals = {row["dataset"]: row for row in rows if row["site"] is None}
    table = [
        [name, totals[name]["n_sites"], *_cells(totals[name])] if name in totals else [name, 0, *[None] * 6]
        for name in project.series
    ]
    show_table(["dataset", "sites", *_HEADINGS], table, "Datasets")
    sites = [row for name in project.series for row in rows if row["dataset"] == name and row["site"]]
    title = "Sites"
    if not every_site:
        # A satellite's gaps are its nature, and would crowd out the stations'.
        watched = {*project.observations, *project.forcing}
        measured = [row for row in sites if row["dataset"] in watched and _loss(row) > 0.001]
        sites = sorted(measured, key=_loss, reverse=True)[:_MOST_ROWS]
        title = "Sites with most gaps and flags (--sites lists all)"
    if sites:
        show_table(
            ["dataset", "site", *_HEADINGS], [[r["dataset"], r["site"], *_cells(r)] for r in sites], title
        )


def _loss(row: dict[str, Any]) -> float:
    return (row["gaps"] or 0) + row["flagged"]


def _cells(row: dict[str, Any]) -> list[Any]:
    gaps = None if row["gaps"] is None else f"{row['gaps']:.1%}"
    why = row["why"] and row["why"][:70] + "…" * (len(row["why"]) > 70)
    flagged = f"{row['flagged']:.1%} ({why})" if why else "0"
    return [row["n"], row["first"].date(), row["last"], age(row["last"]), gaps, flagged]
