"""`landaudit run` and `landaudit ingest`."""

from pathlib import Path
from typing import Annotated

import typer

from ...warehouse import Warehouse
from ..efficiencies import show_efficiencies
from ..launch import launch
from ..terminal import HERE, ProjectOption, say


def register(app: typer.Typer) -> None:
    app.command()(ingest)
    app.command()(run)


def ingest(project: ProjectOption = HERE) -> None:
    """Take in what is new or revised."""
    launch(project, "ingest", ["ingest"])


def run(
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Refit every regression whose training data has changed at all.")
    ] = False,
    project: ProjectOption = HERE,
) -> None:
    """Ingest, recompute what changed, and print the result."""
    launch(project, "run", retrain=retrain, show=show_results)


def show_results(folder: Path) -> None:
    warehouse = Warehouse(folder)
    snapshot = warehouse.snapshot()
    if warehouse.project.synthetic:
        say("These results come from synthetic data.\n", "bold")
    show_efficiencies(snapshot)
