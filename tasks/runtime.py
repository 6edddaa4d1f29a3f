"""Prefect, as this package uses it. Import it from here, so that its environment is set first."""

import errno
import logging
import os
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import duckdb

from ..warehouse.errors import LandauditError
from ..warehouse.variables import in_force
from .arguments import receive, senders_variables
from .environment import prepare_environment

prepare_environment()

import prefect  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREADS: Any = prefect.task_runners.ThreadPoolTaskRunner(max_workers=CORES)

flow = partial(prefect.flow, persist_result=False, task_runner=_THREADS)


def task(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a Prefect task, with any of Prefect's options.

    Unless it names its own `retries`, it is tried twice more after a fault that may pass.
    """
    if function is None:
        return partial(task, **options)

    @wraps(function)
    def on_any_machine(*arguments: Any, **named: Any) -> Any:
        with in_force(senders_variables([*arguments, *named.values()])):
            received = {name: receive(value) for name, value in named.items()}
            return function(*map(receive, arguments), **received)

    if "retries" not in options:
        options = {"retries": 2, "retry_delay_seconds": [1, 5], "retry_condition_fn": _may_pass} | options
    # Reuse is decided by provenance in the warehouse. Prefect's own cache would hash every array.
    return prefect.Task(on_any_machine, cache_policy=NO_CACHE, persist_result=False, **options)


def _may_pass(task: Any, task_run: Any, state: Any) -> bool:
    """A network or shared disk that faltered, or memory that the other tasks may give back."""
    error = state.result(raise_on_failure=False)
    if isinstance(error, OSError) and error.errno in (errno.EIO, errno.ESTALE, errno.ENOMEM):
        return True
    return isinstance(error, ConnectionError | TimeoutError | MemoryError | duckdb.OutOfMemoryException)


def _without_traceback(record: logging.LogRecord) -> bool:
    """Our own errors are messages for users, which Prefect would log as it logs a bug."""
    if record.exc_info and isinstance(record.exc_info[1], LandauditError):
        record.msg, record.args, record.exc_info = str(record.exc_info[1]), (), None
    return True


for _logger in ("engine", "flow_runs", "task_runs"):
    logging.getLogger(f"prefect.{_logger}").addFilter(_without_traceback)
