"""Submit tasks to the flow's own task runner, which is this machine's threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..runtime import CORES, prefect

Call = tuple[Any, ...]


def is_in_flow() -> bool:
    return prefect.context.FlowRunContext.get() is not None


class Threads:
    @property
    def slots(self) -> int:
        return CORES

    def map(self, task: Any, calls: Sequence[Call], ahead: int) -> Iterator[Any]:
        """Outside a flow, as in tests, the task's function is called directly."""
        if not is_in_flow():
            return (task.fn(*arguments) for arguments in calls)
        quote = prefect.utilities.annotations.quote  # or Prefect searches every argument for futures
        return map(take_result, a_few_ahead(lambda call: task.submit(*map(quote, call)), calls, ahead))

    def close(self) -> None:
        pass


def take_result(future: Any) -> Any:
    """A future's result, which Prefect would otherwise keep in memory until some later garbage collection."""
    result = future.result()
    future.state.data.result = None
    return result


def a_few_ahead(submit: Callable[[Call], Any], calls: Sequence[Call], ahead: int) -> Iterator[Any]:
    """Each call's future in turn, with up to `ahead` calls submitted and not yet taken."""
    pending: deque[Any] = deque()
    for arguments in calls:
        pending.append(submit(arguments))
        if len(pending) >= ahead:
            yield pending.popleft()
    while pending:
        yield pending.popleft()
