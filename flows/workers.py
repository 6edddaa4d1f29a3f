"""Where a run's tasks are carried out: on this machine's threads, or on a cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, Protocol

from ..tasks import runtime
from ..tasks.runtime import CORES, prefect
from ..warehouse.errors import UsageError
from ..warehouse.project import Project
from ..warehouse.root import Root

Call = tuple[Any, ...]


class Workers(Protocol):
    @property
    def slots(self) -> int: ...

    def map(self, task: Any, calls: Sequence[Call]) -> Iterator[Any]: ...


def open_workers(project: Project, root: Root) -> AbstractContextManager[Workers]:
    if project.dask is None:
        return nullcontext(Threads())
    try:
        from .cluster import Cluster
    except ModuleNotFoundError as error:
        raise UsageError(f"The key `dask` needs landaudit's extra `[dask]`: {error}.") from None
    return closing(Cluster(project.dask, root))


class Parcel:
    """Carries a call's arguments or result past Prefect, and is empty once opened.

    Prefect walks through whatever it is handed, and keeps it in memory long after the task has ended.
    """

    def __init__(self, content: Any) -> None:
        self._content = [content]

    def open(self) -> Any:
        return self._content.pop()


class Threads:
    """The flow's own task runner. Outside a flow, as in tests, a task's function is called directly."""

    slots = CORES

    def map(self, task: Any, calls: Sequence[Call]) -> Iterator[Any]:
        if prefect.context.FlowRunContext.get() is None:
            return (task.fn(*arguments) for arguments in calls)

        @runtime.task(name=task.name)
        def by_parcel(arguments: Parcel) -> Parcel:
            return Parcel(task.fn(*arguments.open()))

        futures = a_few_ahead(lambda arguments: by_parcel.submit(Parcel(arguments)), calls, self.slots)
        return (future.result().open() for future in futures)


def a_few_ahead(submit: Callable[[Call], Any], calls: Sequence[Call], slots: int) -> Iterator[Any]:
    """Each call's future in turn, with enough later ones submitted to keep every slot busy."""
    pending: deque[Any] = deque()
    for arguments in calls:
        pending.append(submit(arguments))
        if len(pending) >= 2 * slots:
            yield pending.popleft()
    while pending:
        yield pending.popleft()
