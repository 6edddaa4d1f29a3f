"""Send a run's tasks to a Dask cluster.

The scheduler carries names only. Workers read series from the warehouse, and larger arguments too; results
come straight from the worker to the flow.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from importlib.metadata import version
from inspect import signature
from typing import Any
from uuid import uuid4

from distributed import KilledWorker
from distributed.client import FutureCancelledError

from ...warehouse.errors import LandauditError
from ...warehouse.root import Root
from ..arguments import SCRATCH, SentArgument
from ..environment import prepare_environment
from ..runtime import prefect
from .dask_plugin import Preparation
from .threads import Call, a_few_ahead, take_result

_CONNECT_SECONDS = 10
_PATIENCE_MINUTES = 10


class Cluster:
    """Connects when the first task is due, so a run with nothing to compute needs no cluster."""

    def __init__(self, address: str, root: Root) -> None:
        self._address, self._root, self._stack = address, root, ExitStack()

    @property
    def slots(self) -> int:
        return max(self._threads(), 2)

    def map(self, task: Any, calls: Sequence[Call], ahead: int) -> Iterator[Any]:
        sender = version("landaudit")
        sent: dict[int, SentArgument] = {}  # calls share most of their arguments

        def submit(call: Call) -> Any:
            for argument in call:
                if id(argument) not in sent:
                    sent[id(argument)] = SentArgument(self._root, argument, sender)
            parameters = signature(task.fn).bind(*(sent[id(argument)] for argument in call)).arguments
            with prefect.settings.temporary_settings(_worker_settings()):
                return self._runner.submit(task, dict(parameters))

        for future in a_few_ahead(submit, calls, ahead):
            yield self._result(future, task.name)

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def _runner(self) -> Any:
        from prefect_dask import DaskTaskRunner  # after `runtime`, which sets Prefect's environment

        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # we report its failures ourselves
        options = {"direct_to_workers": True, "timeout": _CONNECT_SECONDS}
        runner = self._stack.enter_context(DaskTaskRunner(address=self._address, client_kwargs=options))
        try:
            client = runner.client
        except OSError:
            raise LandauditError(f"No Dask scheduler answers at {self._address}.") from None
        name = f"landaudit-{uuid4()}"
        self._stack.callback(self._leave, client, name)
        try:
            client.run_on_scheduler(prepare_environment)
            client.register_plugin(Preparation(), name)
        except ModuleNotFoundError as error:
            raise LandauditError(f"Every machine of the cluster needs landaudit[dask]: {error}.") from None
        return runner

    def _leave(self, client: Any, plugin: str) -> None:
        if client.status == "running":
            with suppress(OSError, ValueError):
                client.unregister_worker_plugin(plugin)
        self._root.delete_folder(SCRATCH)

    def _threads(self) -> int:
        client = self._runner.client
        if client.status != "running":
            raise self._gone()
        return sum(client.nthreads().values())

    def _result(self, future: Any, name: str) -> Any:
        staffed = time.monotonic()
        while not future.wrapped_future.done():
            future.wait(timeout=5)
            if future.wrapped_future.done() or self._threads():
                staffed = time.monotonic()
            elif time.monotonic() - staffed > 60 * _PATIENCE_MINUTES:
                raise LandauditError(f"{self._address} has had no worker for {_PATIENCE_MINUTES} minutes.")
        try:
            return take_result(future)
        except KilledWorker:
            raise LandauditError(f"Every worker that took the task {name!r} died. Out of memory?") from None
        except FutureCancelledError:
            raise self._gone() from None

    def _gone(self) -> LandauditError:
        return LandauditError(f"The Dask scheduler at {self._address} has gone.")


def _worker_settings() -> dict[Any, Any]:
    """Workers report to the flow's Prefect server if they can reach it, and never start one."""
    settings = prefect.settings
    return {
        settings.PREFECT_API_URL: str(prefect.context.get_run_context().client.api_url),
        settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
    }
