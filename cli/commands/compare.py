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

    warehouse = Warehouse(project)
    snapshot = warehouse.snapshot()
    comparison.require_versions(warehouse.project, old, new)
    freshness.require_current_scores(snapshot, warehouse.project, [old, new])
    result = comparison.compare(snapshot, warehouse.project, old, new, where=where)
    if output_format == "json":
        print(json.dumps({part.name: getattr(result, part.name).to_dicts() for part in fields(result)}))
    else:
        if warehouse.project.synthetic:
            say("These results come from synthetic data.\n", "bold")
        show_comparison(result, snapshot.sql("select site, latitude, longitude from sites"), stations)
    for target, version in snapshot.sql(_UNSHARED, {"old": old, "new": new}).iter_rows():
        complain(f"{target} was not compared: only {version} has it.")
    raise typer.Exit(exit_code(set(result.verdicts["verdict"])))
