"""`landaudit status`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from ...warehouse import Snapshot, Warehouse
from ...warehouse.project import Project
from ..terminal import HERE, ProjectOption, say, show_table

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


def register(app: typer.Typer) -> None:
    app.command()(status)


def status(
    every_site: Annotated[bool, typer.Option("--sites", help="List every site of every dataset.")] = False,
    project: ProjectOption = HERE,
) -> None:
    """Show freshness, coverage, refused files, the last runs and open alerts."""
    warehouse = Warehouse(project)
    snapshot = warehouse.snapshot()
    if not snapshot.versions:
        say("Nothing has been ingested yet. `landaudit run` takes the data in.")
        return
    _show_coverage(snapshot, warehouse.project, every_site)
    files = "select dataset, path, {0} from files where {0} is not null and status <> 'archived'"
    refused = snapshot.sql(files.format("cause") + " order by all").rows()
    _show_lines(
        "Refused files", [f"{path} ({dataset}): {cause}" for dataset, path, cause in refused], "files"
    )
    notes = snapshot.sql(
        f"select distinct dataset, unnest(split(notes, chr(10))) from ({files.format('notes')}) order by all"
    )
    _show_lines("Notes", [f"{dataset}: {note}" for dataset, note in notes.rows()], "files", is_optional=True)
    query = "select dataset || ': ' || message from findings where dataset in ?::text[] order by all"
    doubts = snapshot.sql(query, [list(warehouse.project.series)]).to_series()
    _show_lines("Clocks and signs", list(doubts), "findings", is_optional=True)
    runs = snapshot.sql(
        """select run_id, command, started, round(epoch(finished - started), 1), status, regressions_trained
        from runs order by run_id desc limit 5"""
    )
    show_table(["run", "command", "started (UTC)", "seconds", "status", "trained"], runs.rows(), "Last runs")
    alerts = snapshot.sql(
        "select raised, kind, message from alerts where cleared is null order by raised desc, 2, 3"
    )
    lines = [f"{raised:%Y-%m-%d} {kind}: {message}" for raised, kind, message in alerts.rows()]
    _show_lines("Open alerts", lines, "alerts")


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
        measured = [row for row in sites if row["dataset"] not in project.models and _loss(row) > 0.001]
        sites = sorted(measured, key=_loss, reverse=True)[:_MOST_ROWS]
        title = "Sites with most gaps and flags (--sites lists all)"
    if sites:
        show_table(
            ["dataset", "site", *_HEADINGS], [[r["dataset"], r["site"], *_cells(r)] for r in sites], title
        )


def _loss(row: dict[str, Any]) -> float:
    return (row["gaps"] or 0) + row["flagged"]


def _cells(row: dict[str, Any]) -> list[Any]:
    hours = (datetime.now(UTC) - row["last"]).total_seconds() / 3600
    age = (
        f"{hours / 8766:.1f} y"
        if hours > 17_532
        else f"{hours / 24:.0f} d"
        if abs(hours) > 48
        else f"{hours:.0f} h"
    )
    gaps = None if row["gaps"] is None else f"{row['gaps']:.1%}"
    why = row["why"] and row["why"][:70] + "…" * (len(row["why"]) > 70)
    flagged = f"{row['flagged']:.1%} ({why})" if why else "0"
    return [row["n"], row["first"].date(), row["last"], age, gaps, flagged]


def _show_lines(title: str, lines: Sequence[str], view: str, *, is_optional: bool = False) -> None:
    if is_optional and not lines:
        return
    say(title, "bold")
    for line in lines[: 2 * _MOST_ROWS] or ["None."]:
        say(line)
    if more := len(lines[2 * _MOST_ROWS :]):
        say(f'{more} more: landaudit sql "from {view}"')
    say()
