"""The Prefect flows: one for a command, one for a schedule, and one for each stage.

A stage's flow has the stage's name, as in `landaudit.flows.pipeline.ingest`. Within a command or a schedule
it is a subflow. Called or deployed alone, it makes a run of its own.
"""

from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial, update_wrapper
from importlib import import_module
from typing import Any, Literal

from ..dashboard.words import count
from ..tasks.runtime import flow
from ..warehouse.errors import LandauditError
from ..warehouse.project import load_project
from . import artifacts
from .run import Run, StageFunction, execute
from .stages import EVERYTHING as EVERYTHING
from .stages import SCHEDULED, STAGES

_PATIENCE_SECONDS = 12 * 3600
_parent: ContextVar[tuple[Run, StageFunction]] = ContextVar("parent")
"""The run that a subflow joins. It holds the writer's lock, and so cannot be a flow's parameter."""


class RunFailed(LandauditError):
    """Some of a run's work failed. Each problem has been reported, and the rest is stored."""


@flow(name="landaudit", flow_run_name="{command}")
def pipeline(folder: str, command: str, stages: list[str], retrain: bool = False) -> None:
    """Run `stages` on the project in `folder`, now."""
    _run_as_subflows(folder, command, [*map(stage_named, stages)], retrain=retrain)


@flow(name="landaudit-schedule", flow_run_name="{schedule}")
def scheduled(folder: str, schedule: Literal["daily", "retrain", "sensitivity", "conditionals"]) -> None:
    """Do a schedule's work on the project in `folder`, once any other run has finished."""
    stages = [*map(stage_named, SCHEDULED[schedule])]
    _run_as_subflows(folder, schedule, stages, retrain=schedule != "daily", wait_seconds=_PATIENCE_SECONDS)


@flow(name="landaudit-experiment", flow_run_name="{name}")
def analyze_experiment(folder: str, name: str) -> None:
    """Take in new observations, then compute one sensitivity experiment."""
    whole: Any = stage_named("sensitivity")
    stages: list[Any] = [stage_named("ingest"), update_wrapper(partial(whole, only=name), whole)]
    _run_as_subflows(folder, "sensitivity analyze", stages)


def stage_named(name: str) -> StageFunction:
    return getattr(import_module(f".{name}", __package__), name)


@cache
def stage_flow(name: str) -> Any:
    def stage(folder: str, retrain: bool = False) -> None:
        _join_or_run_alone(name, folder, retrain)

    stage.__name__ = stage.__qualname__ = name  # a deployment finds its flow by these
    return flow(stage, name=f"landaudit-{name}", flow_run_name=name, description=STAGES[name].description)


def __getattr__(name: str) -> Any:
    if name not in STAGES:
        raise AttributeError(name)
    return stage_flow(name)


def _run_as_subflows(folder: str, command: str, stages: Sequence[StageFunction], **options: Any) -> None:
    progress = artifacts.Progress(f"Stages of `{command}`")

    def as_subflow(run: Run, stage: StageFunction) -> None:
        token = _parent.set((run, stage))
        try:
            with suppress(RunFailed):
                stage_flow(stage.__name__)(folder, run.retrain)
        finally:
            _parent.reset(token)
        artifacts.publish_table(run.warehouse, stage.__name__)
        progress.update(len(stages) - len(run.stages_ahead), len(stages))

    _conclude(execute(load_project(folder), command, stages, attempt=as_subflow, **options))


def _join_or_run_alone(name: str, folder: str, retrain: bool) -> None:
    if parent := _parent.get(None):
        run, stage = parent
        if problems := run.attempt(stage):
            raise RunFailed(f"The stage {name} had {count(len(problems), 'problem')}, which its log lists.")
    else:
        project, stages = load_project(folder), [stage_named(name)]
        run = execute(project, f"stage {name}", stages, retrain=retrain, wait_seconds=_PATIENCE_SECONDS)
        artifacts.publish_table(run.warehouse, name)
        _conclude(run)


def _conclude(run: Run) -> None:
    if run.problems:
        raise RunFailed(f"Run {run.warehouse.run_id} failed in part; the rest of its work is stored.")
