"""`landaudit forget`."""

from datetime import datetime
from typing import Annotated, Any

import typer

from ...warehouse import Warehouse
from ...warehouse.errors import LandauditError, UsageError, listed
from ..terminal import HERE, ProjectOption, say, show_table

_DATE: dict[str, Any] = {"formats": ["%Y-%m-%d"], "metavar": "DATE"}
_MOST_ROWS = 20


def forget(
    dataset: Annotated[str, typer.Argument(help="The name of its section in the project file.")],
    file: Annotated[str | None, typer.Option("--file", metavar="F", help="Only what this file gave.")] = None,
    site: Annotated[str | None, typer.Option("--site", metavar="S", help="Only this station.")] = None,
    first: Annotated[datetime | None, typer.Option("--from", **_DATE, help="Only from this day on.")] = None,
    last: Annotated[
        datetime | None, typer.Option("--to", **_DATE, help="Only up to and with this day.")
    ] = None,
    since_run: Annotated[
        int | None, typer.Option("--since-run", metavar="N", help="Only what arrived in this run or later.")
    ] = None,
    earlier: Annotated[
        bool, typer.Option("--earlier", help="Only what files held before their latest content.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    project: ProjectOption = HERE,
) -> None:
    """Remove stored values, as if they had never arrived."""
    from ...tasks.ingest.forgetting import Forgetting, Selection

    if first and last and first > last:
        raise UsageError("The day of --from comes after that of --to.")
    warehouse = Warehouse(project)
    first_day, last_day = (day.date() if day else None for day in (first, last))
    selection = Selection(dataset, file, site, first_day, last_day, since_run, earlier)
    preview = Forgetting(warehouse.project, warehouse.snapshot(), 0, selection)
    if not preview.chosen:
        say(f"{dataset} has nothing like that. Nothing was changed.")
        return
    if len(going := preview.going()):
        title = f"{going['n'].sum():,} values of {dataset} would go"
        show_table(["file", "sites", "first day", "last day", "values"], going.head(_MOST_ROWS).rows(), title)
        if more := len(going[_MOST_ROWS:]):
            say(f"And {more:,} more files.")
    else:
        say("No value in use would go, but any hidden values and empty cells would.")
    say("Values that these hide come back." + " So do those that the files state now." * earlier)
    if present := preview.still_there():
        say(f"Still on disk: {listed(present)}. The values stay forgotten until the content changes.")
    if not (yes or typer.confirm("Forget them?")):
        say("Nothing was changed.")
        raise typer.Exit(1)
    from ...flows.forget import forget_values

    if forget_values(warehouse.project, selection).problems:
        raise LandauditError("Nothing was forgotten.")
    say("Forgotten. `landaudit run` brings the results up to date.")
