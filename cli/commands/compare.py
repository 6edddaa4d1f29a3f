"""`landaudit compare`."""

import json
from dataclasses import fields
from typing import Annotated, Literal

import typer

from ...analysis.deciding import STATIONS_NAMED
from ...warehouse import Warehouse
from ..terminal import HERE, ProjectOption, complain, say
from ..verdicts import exit_code, show_comparison

_UNSHARED = """select target, min(model) from monthly_scores where model in ($old, $new) and $old <> $new
    group by target having min(model) = max(model) order by target"""


def compare(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The version to compare with.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The version to judge.")],
    where: Annotated[
        bool, typer.Option(help="Break the change down by station, land cover, season, weather and extremes.")
    ] = True,
    stations: Annotated[
        int, typer.Option(metavar="N", min=1, help="List the N stations that lose most, and that gain most.")
    ] = STATIONS_NAMED,
    output_format: Annotated[
        Literal["text", "json"], typer.Option("--format", help="How to print it.")
    ] = "text",
    project: ProjectOption = HERE,
) -> None:
    """Is NEW better than OLD, where, and why?

    Exits 3 if any target is worse or mixed, else 4 if any has too little data, else 0. Exits 1, with no
    verdict, if the stored scores may be of older data.
    """
    from ...analysis import comparison, freshness
    from ...analysis.drought import compare_drought
    from ...tasks.ingest.arrivals import unread_files
    from ..drought import show_drought_comparison

    warehouse = Warehouse(project)
    snapshot, settings = warehouse.snapshot(), warehouse.project
    comparison.require_versions(settings, old, new)
    datasets = [name for name in freshness.datasets_behind(settings, [old, new]) if name in settings.series]
    unread = [path for name in datasets for path in unread_files(settings, snapshot, name)]
    freshness.require_current_scores(snapshot, settings, [old, new], unread)
    drought = compare_drought(snapshot, settings, old, new)
    try:
        result = comparison.compare(snapshot, settings, old, new, where=where)
    except comparison.NoScores:
        if drought.changes.is_empty() and drought.maps.is_empty():  # these need no observations
            raise
        result = comparison.Comparison.empty()
    if output_format == "json":
        tables = {part.name: getattr(result, part.name).to_dicts() for part in fields(result)}
        of_drought = {name: rows.to_dicts() for name, rows in drought._asdict().items()}
        print(json.dumps(tables | {"drought": of_drought}, default=str))
    else:
        if settings.synthetic:
            say("These results come from synthetic data.\n", "bold")
        show_comparison(result, snapshot.sql("select site, latitude, longitude from sites"), stations)
        show_drought_comparison(drought, stations)
    for target, version in snapshot.sql(_UNSHARED, {"old": old, "new": new}).iter_rows():
        complain(f"{target} was not compared: only {version} has it.")
    by_drought = set(drought.verdicts["verdict"]) - {"too little data"}
    raise typer.Exit(exit_code({*result.verdicts["verdict"], *by_drought}))
