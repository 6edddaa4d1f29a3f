"""A task's arguments on their way to a Dask worker. Large ones wait in the warehouse."""

import hashlib
import pickle
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version
from typing import Any

from ..warehouse.errors import LandauditError
from ..warehouse.root import Root
from ..warehouse.variables import Variable, own_variables

SCRATCH = ".calls"
_MOST_INLINE_BYTES = 1024


@dataclass(frozen=True)
class StoredArgument:
    """It outlives any worker, and the scheduler sees only its hash."""

    root: Root = field(compare=False)
    digest: str


class SentArgument:
    """No dataclass, since Prefect and Dask would both search through one."""

    def __init__(self, root: Root, value: Any, sender_version: str) -> None:
        self.sender_version, self.content = sender_version, value
        self.variables = own_variables()
        if len(data := pickle.dumps(value, pickle.HIGHEST_PROTOCOL)) > _MOST_INLINE_BYTES:
            self.content = StoredArgument(root, hashlib.sha256(data).hexdigest())
            root.put(f"{SCRATCH}/{self.content.digest}", data)


def senders_variables(arguments: Iterable[Any]) -> tuple[Variable, ...]:
    """The project's own variables, which a worker must put in force for this call alone."""
    return next((its.variables for its in arguments if isinstance(its, SentArgument)), own_variables())


def receive(argument: Any) -> Any:
    """The value that an argument stands for, if it was sent from another machine, or else itself."""
    if not isinstance(argument, SentArgument):
        return argument
    if argument.sender_version != (ours := version("landaudit")):
        raise LandauditError(f"A worker has landaudit {ours}, and this run {argument.sender_version}.")
    return fetch(argument.content) if isinstance(argument.content, StoredArgument) else argument.content


@lru_cache(maxsize=6)
def fetch(stored: StoredArgument) -> Any:
    try:
        data = stored.root.get(f"{SCRATCH}/{stored.digest}")
    except FileNotFoundError:
        raise LandauditError(
            f"A worker cannot see {stored.root}. Put the warehouse on S3, or on a disk that every machine "
            "mounts at that path."
        ) from None
    # Whoever may write to the warehouse must not thereby run code on the workers.
    if hashlib.sha256(data).hexdigest() != stored.digest:
        raise LandauditError(f"{stored.root / SCRATCH}/{stored.digest} was changed during the run.")
    return pickle.loads(data)
