"""Start the flow from a command."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..tasks.temporary_server import prefect_server
from ..warehouse.project import load_project


def launch(
    folder: Path,
    command: str,
    stages: Sequence[str] | None = None,
    *,
    retrain: bool = False,
    show: Callable[[Path], None] | None = None,
) -> None:
    """Run `stages`, or all of them, then `show` what is stored, even if part of the run failed."""
    project = load_project(folder)  # a mistake here should not wait for Prefect to start
    failure = None
    with prefect_server():
        from ..flows.pipeline import EVERYTHING, RunFailed, pipeline

        try:
            pipeline(str(project.folder), command, list(stages or EVERYTHING), retrain)
        except RunFailed as error:
            failure = error
    if show:
        show(project.folder)
    if failure:
        raise failure
