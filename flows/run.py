"""A run: stages in order under the writer's lock, and its record in `runs`."""

import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import polars as pl
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress
from threadpoolctl import threadpool_limits

from ..warehouse.errors import LandauditError
from ..warehouse.memory import release_memory
from ..warehouse.project import Project
from ..warehouse.tables.bookkeeping import RUNS, STAGES
from ..warehouse.writer import Writer, open_writer
from .workers import Threads, Workers, open_workers

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bars() -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@dataclass
class Run:
    """What a stage works with. Only stages write, through `warehouse`; tasks hand their results back."""

    project: Project
    warehouse: Writer
    retrain: bool = False
    workers: Workers = field(default_factory=Threads)
    problems: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """The problems other than refused files, which have alerts of their own."""
    regressions_trained: int = 0

    def say(self, message: str) -> None:
        console.print(message)

    def fail(self, message: str, *, is_refusal: bool = False) -> None:
        """Report a problem that makes the run fail, while the rest of the work goes on."""
        self.problems.append(message)
        if not is_refusal:
            self.faults.append(message)
        console.print(message, style="red")

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return self.workers.slots

    def map(
        self, task: Any, calls: Iterable[tuple[Any, ...]], description: str, *, local: bool = False
    ) -> Iterator[Any]:
        """Call a task on each tuple of arguments, side by side, and yield the results in order.

        Only a few calls are ahead of the consumer at any time, so large results do not pile up.
        `local` keeps them off a cluster, for work that needs the project's folder.
        """
        calls = list(calls)
        if not calls:
            return
        results = (Threads() if local else self.workers).map(task, calls)
        with progress_bars() as progress:
            if not console.is_terminal:
                self.say(f"{description} ({len(calls)})")
            with threadpool_limits(1):
                yield from progress.track(results, len(calls), description=escape(description))
        release_memory()


Stage = Callable[[Run], None]


def execute(
    project: Project, command: str, stages: Sequence[Stage], *, retrain: bool = False, wait_seconds: float = 0
) -> Run:
    """Carry out `stages`. One that raises leaves nothing behind, and the others still run."""
    with open_writer(project, wait_seconds) as writer, open_workers(project, writer.root) as workers:
        run = Run(project, writer, retrain, workers)
        record = {"command": command, "started": datetime.now(UTC), "code_version": version("landaudit")}
        planned = [{"run_id": writer.run_id, "stage": s.__name__, "status": "planned"} for s in stages]
        writer.append(STAGES, pl.DataFrame(planned))
        _record(writer, **record, status="running")
        timings, status = [], "interrupted"
        try:
            for stage in stages:
                timings.append(_attempt(run, stage))
            writer.replace(STAGES, pl.DataFrame(timings), f"run_id = {writer.run_id}")
            writer.tidy()
            status = "failed" if run.problems else "completed"
        finally:
            outcome: dict[str, Any] = {
                "message": "\n".join(dict.fromkeys([*run.faults, *run.problems])) or None,
                "snapshot": writer.number + 1,
            }
            outcome |= {"finished": datetime.now(UTC), "regressions_trained": run.regressions_trained}
            _record(writer, **record, **outcome, status=status)
    return run


def _attempt(run: Run, stage: Stage) -> dict[str, Any]:
    name, began, n_faults = stage.__name__, time.perf_counter(), len(run.faults)
    try:
        with run.warehouse.all_or_nothing():
            stage(run)
    except (LandauditError, OSError) as error:
        run.fail(f"{name}: {error}")
    except Exception as error:
        run.say(traceback.format_exc())
        run.fail(f"{name}: {type(error).__name__}: {error}")
    seconds, status = time.perf_counter() - began, "failed" if run.faults[n_faults:] else "completed"
    return {"run_id": run.warehouse.run_id, "stage": name, "seconds": seconds, "status": status}


def _record(writer: Writer, **row: Any) -> None:
    # We hold the lock, so any other run that is still marked as running was killed.
    others = writer.sql("from runs where run_id <> ? order by run_id", [writer.run_id])
    others = others.with_columns(pl.col("status").replace("running", "interrupted"))
    this = RUNS.conform(pl.DataFrame([{"run_id": writer.run_id, **row}]))
    writer.replace(RUNS, pl.concat([RUNS.conform(others), this]))
    writer.commit()
