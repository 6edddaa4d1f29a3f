"""A run: stages in order under the writer's lock, and its record in `runs`."""

import logging
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress
from threadpoolctl import threadpool_limits

from ..tasks.runners.threads import Threads, is_in_flow
from ..tasks.runtime import prefect
from ..warehouse.errors import LandauditError, UsageError
from ..warehouse.heartbeat import RUN, heartbeat
from ..warehouse.memory import release_memory
from ..warehouse.project import Project
from ..warehouse.results import Provenance, Subject, Tolerance, outdated
from ..warehouse.writer import Writer, open_writer
from . import artifacts
from .journal import Journal
from .stages import STAGES

if TYPE_CHECKING:
    from ..tasks.runners.cluster import Cluster

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
StageFunction = Callable[["Run"], None]
_SECONDS_BETWEEN_UPDATES = 3


def progress_bars() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@dataclass
class Run:
    """What a stage works with. It stays in `flows/`: tasks get a snapshot, and hand their results back."""

    project: Project
    warehouse: Writer
    retrain: bool = False
    workers: "Threads | Cluster" = field(default_factory=Threads)
    stages_ahead: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """The problems other than refused files, which have alerts of their own."""
    regressions_trained: int = 0
    left_partial: set[str] = field(default_factory=set)
    """Stages that were asked for only a part of their work."""

    def __post_init__(self) -> None:
        self.journal = Journal(self.warehouse)

    def say(self, message: str, level: int = logging.INFO) -> None:
        """Tell the user: in the flow's log where Prefect shows one, as under `serve`, or else directly."""
        if is_in_flow() and (log := prefect.get_run_logger()).isEnabledFor(level):
            log.log(level, "%s", message)
        else:
            console.print(message, style="red" if level >= logging.ERROR else None)

    def fail(self, message: str, *, is_refusal: bool = False) -> None:
        """Report a problem that makes the run fail, while the rest of the work goes on."""
        if message not in self.problems:
            self.problems.append(message)
            if not is_refusal:
                self.faults.append(message)
            self.say(message, logging.ERROR)

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return self.workers.slots

    def outdated(
        self, stage: str, wanted: Mapping[Subject, Provenance], tolerates: Tolerance | None = None
    ) -> list[Subject]:
        """The subjects to compute. When retraining, no change of data is tolerated."""
        return outdated(self.warehouse, stage, wanted, None if self.retrain else tolerates)

    def map(
        self,
        task: Any,
        calls: Iterable[tuple[Any, ...]],
        description: str,
        *,
        local: bool = False,
        are_uneven: bool = False,
    ) -> Iterator[Any]:
        """Submit a task with each tuple of arguments, side by side, and yield the results in order.

        Only a few calls are ahead of the consumer at any time, so large results do not pile up.
        Calls that `are_uneven` in length are all submitted at once, or a long one would hold up the rest.
        `local` keeps them off a cluster, for work that needs the project's folder.
        """
        if not (calls := list(calls)):
            return
        workers = Threads() if local else self.workers
        results = workers.map(task, calls, len(calls) if are_uneven else 2 * workers.slots)
        in_prefect, updated, is_slow = artifacts.Progress(description), time.monotonic(), False
        with progress_bars() as bars, threadpool_limits(1):
            for done, result in enumerate(
                bars.track(results, len(calls), description=escape(description)), 1
            ):
                if time.monotonic() - updated > _SECONDS_BETWEEN_UPDATES or (is_slow and done == len(calls)):
                    in_prefect.update(done, len(calls))
                    updated, is_slow = time.monotonic(), True
                yield result
        release_memory()

    def attempt(self, stage: StageFunction) -> list[str]:
        """Carry out a stage, and return its problems. If it raises, it leaves nothing behind."""
        name, began, versions = stage.__name__, time.perf_counter(), dict(self.warehouse.versions)
        n_problems, n_faults = len(self.problems), len(self.faults)
        try:
            with self.warehouse.all_or_nothing():
                stage(self)
            self.journal.note_finished(
                name, versions, name in self.left_partial or len(self.faults) > n_faults
            )
        except (LandauditError, OSError) as error:
            self.fail(f"{name}: {error}")
        except Exception as error:
            self.say(traceback.format_exc())
            self.fail(f"{name}: {type(error).__name__}: {error}")
        seconds = time.perf_counter() - began
        self.journal.note_timing(name, seconds, has_failed=len(self.faults) > n_faults)
        if self.problems[n_problems:]:
            self.say(f"{name}: ended with problems after {seconds:.1f} s")
        elif self.warehouse.versions != versions:
            self.say(f"{name}: done in {seconds:.1f} s")
        else:
            self.say(f"{name}: nothing new to store")
        return self.problems[n_problems:]


def execute(
    project: Project,
    command: str,
    stages: Sequence[StageFunction],
    *,
    retrain: bool = False,
    wait_seconds: float = 0,
    attempt: Callable[[Run, StageFunction], Any] = Run.attempt,
) -> Run:
    """Carry out `stages`. When one fails, the others still run."""
    with (
        project.variables_in_force(),
        open_writer(project, wait_seconds) as writer,
        closing(_workers(project, writer)) as workers,
    ):
        stages = [stage for stage in stages if _has_work(stage.__name__, project, writer)]
        run = Run(project, writer, retrain, workers, [stage.__name__ for stage in stages])
        with heartbeat(writer.root, RUN, run_id=writer.run_id):
            run.journal.begin(command, run.stages_ahead)
            status = "interrupted"
            try:
                for stage in stages:
                    name = run.stages_ahead.pop(0)
                    attempt(run, stage)
                    if run.stages_ahead and name in STAGES and STAGES[name].commits:
                        run.journal.commit()
                run.journal.commit(tidy=True)
                status = "failed" if run.problems else "completed"
            finally:
                run.journal.end(status, [*run.faults, *run.problems], run.regressions_trained)
    return run


def _has_work(name: str, project: Project, writer: Writer) -> bool:
    if name not in STAGES or STAGES[name].is_wanted(project):
        return True
    return writer.sql("select count(*) from current_results where stage = ?", [name]).item() > 0


def _workers(project: Project, writer: Writer) -> "Threads | Cluster":
    if project.dask is None:
        return Threads()
    try:
        from ..tasks.runners.cluster import Cluster
    except ModuleNotFoundError as error:
        raise UsageError(f"The key `dask` needs landaudit's extra `[dask]`: {error}.") from None
    return Cluster(project.dask, writer.root)
