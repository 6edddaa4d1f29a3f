"""`landaudit run` and `landaudit ingest`."""

from typing import Annotated

import typer

from ..launch import launch
from ..results import show_results
from ..summary import show_summary
from ..terminal import HERE, ProjectOption


def ingest(project: ProjectOption = HERE) -> None:
    """Take in what is new or revised."""
    launch(project, "ingest", ["ingest"])


def run(
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Refit every regression whose training data has changed at all.")
    ] = False,
    details: Annotated[
        bool, typer.Option("--details", help="Print every result, not only the summary.")
    ] = False,
    project: ProjectOption = HERE,
) -> None:
    """Ingest, recompute what changed, and print a summary."""
    launch(project, "run", retrain=retrain, show=show_results if details else show_summary)
