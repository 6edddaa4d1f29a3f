"""What a Dask worker does for a run. Importing this does not load Prefect, whose environment comes first."""

import hashlib
import pickle
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.metadata import version
from typing import Any

from distributed import WorkerPlugin

from ..warehouse.errors import LandauditError
from ..warehouse.root import Root
from .environment import prepare_environment

SCRATCH = ".calls"
_MOST_INLINE_BYTES = 1024


class Preparation(WorkerPlugin):
    """Runs on every worker, also on those that join later."""

    def setup(self, worker: Any) -> None:
        prepare_environment()

    def teardown(self, worker: Any) -> None:
        _fetch.cache_clear()


@dataclass(frozen=True)
class Stored:
    """An argument that waits in the warehouse. It outlives any worker; the scheduler sees only its hash."""

    root: Root = field(compare=False)
    digest: str


def send(root: Root, argument: Any) -> Any:
    """`argument` itself if it is small, or else where to find it."""
    data = pickle.dumps(argument, pickle.HIGHEST_PROTOCOL)
    if len(data) <= _MOST_INLINE_BYTES:
        return argument
    stored = Stored(root, hashlib.sha256(data).hexdigest())
    root.put(f"{SCRATCH}/{stored.digest}", data)
    return stored


def receive(arguments: list[Any], sender_version: str) -> list[Any]:
    if sender_version != version("landaudit"):
        raise LandauditError(f"A worker has landaudit {version('landaudit')}, and this run {sender_version}.")
    return [_fetch(argument) if isinstance(argument, Stored) else argument for argument in arguments]


@lru_cache(maxsize=6)
def _fetch(stored: Stored) -> Any:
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
