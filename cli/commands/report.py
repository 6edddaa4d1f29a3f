"""`landaudit report`."""

from pathlib import Path
from typing import Annotated

import typer

from ...warehouse import Warehouse
from ..terminal import HERE, ProjectOption, say


def report(
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An .html file. Default: in the project's reports/.")
    ] = None,
    run: Annotated[int | None, typer.Option(metavar="ID", help="Report what an earlier run left.")] = None,
    project: ProjectOption = HERE,
) -> None:
    """Write the stored results as one self-contained HTML file."""
    from ...dashboard.report import write_report

    warehouse = Warehouse(project)
    snapshot = warehouse.snapshot(run)
    is_earlier = run is not None and snapshot.number != warehouse.snapshot().number
    say(str(write_report(warehouse.project, snapshot, output, is_earlier=is_earlier)))
