"""The Prefect flows, and which stages each command or schedule asks of them."""

from importlib import import_module
from typing import Literal

from ..tasks.runtime import flow, prefect
from ..warehouse.errors import LandauditError
from ..warehouse.project import load_project
from .run import Run, Stage, execute

EVERYTHING = [
    "ingest",
    "simulate",
    "benchmark",
    "paper",
    "attribution",
    "sensitivity",
    "conditionals",
    "monitor",
]
SCHEDULED = {
    "daily": ["ingest", "simulate", "benchmark", "attribution", "monitor"],
    "retrain": ["ingest", "simulate", "benchmark", "paper", "attribution", "monitor", "report"],
    "sensitivity": ["ingest", "simulate", "sensitivity", "monitor"],
    "conditionals": ["ingest", "simulate", "conditionals", "monitor"],
}
_PATIENCE_SECONDS = 12 * 3600


class RunFailed(LandauditError):
    """Some of a run's work failed. Each problem has been reported, and the rest is stored."""


def stage_named(name: str) -> Stage:
    """The function `name` in the module `name` of this package."""
    return getattr(import_module(f".{name}", __package__), name)


@flow(name="landaudit", flow_run_name="{command}")
def pipeline(folder: str, command: str, stages: list[str], retrain: bool = False) -> None:
    """Run `stages` on the project in `folder`, now."""
    conclude(execute(load_project(folder), command, [*map(stage_named, stages)], retrain=retrain))


@flow(name="landaudit-schedule", flow_run_name="{schedule}")
def scheduled(folder: str, schedule: Literal["daily", "retrain", "sensitivity", "conditionals"]) -> None:
    """Do a schedule's work on the project in `folder`, once any other run has finished."""
    stages, is_monthly = [*map(stage_named, SCHEDULED[schedule])], schedule != "daily"
    conclude(
        execute(load_project(folder), schedule, stages, retrain=is_monthly, wait_seconds=_PATIENCE_SECONDS)
    )


def conclude(run: Run) -> None:
    """Let the flow fail if any of the run did."""
    for problem in run.problems:
        prefect.get_run_logger().error("%s", problem)
    if run.problems:
        raise RunFailed(f"Run {run.warehouse.run_id} failed in part; the rest of its work is stored.")
