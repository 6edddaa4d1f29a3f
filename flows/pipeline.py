"""The Prefect flow, and which stages each command or schedule asks of it."""

from importlib import import_module

from ..tasks.runtime import flow, prefect
from ..warehouse.errors import LandauditError
from ..warehouse.project import load_project
from .run import WORKERS, Stage, execute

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


class RunFailed(LandauditError):
    """Some of a run's work failed. Each problem has been reported, and the rest is stored."""


def stage_named(name: str) -> Stage:
    """The function `name` in the module `name` of this package."""
    return getattr(import_module(f".{name}", __package__), name)


@flow(
    name="landaudit",
    flow_run_name="{command}",
    task_runner=prefect.task_runners.ThreadPoolTaskRunner(max_workers=WORKERS),
)
def pipeline(
    folder: str,
    command: str = "run",
    stages: list[str] = EVERYTHING,
    retrain: bool = False,
    wait_seconds: float = 0,
) -> None:
    """Bring the project in `folder` up to date."""
    chosen = [stage_named(name) for name in stages]
    run = execute(load_project(folder), command, chosen, retrain=retrain, wait_seconds=wait_seconds)
    if run.problems:
        raise RunFailed(f"Run {run.warehouse.run_id} failed in part; the rest of its work is stored.")
