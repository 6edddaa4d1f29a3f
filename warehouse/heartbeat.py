"""Tell readers that a process is alive, in a way that ends however the process ends.

On a disk the process holds a file lock, which the system releases. On S3 it renews a small object.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

from .errors import LandauditError
from .root import Root

if sys.platform != "win32":
    import fcntl

RUN, SERVE = "run", "serve"
SILENCE_SECONDS = 60


@contextmanager
def heartbeat(root: Root, name: str, **facts: Any) -> Iterator[None]:
    """While the block lasts, `facts_if_alive` gives `facts`."""

    def beat() -> None:
        root.put(f"{name}.alive", json.dumps({"time": time.time(), "facts": facts}).encode())

    def keep_beating() -> None:
        while not done.wait(SILENCE_SECONDS / 6):
            with suppress(LandauditError, OSError):
                beat()

    def withdraw() -> None:
        with suppress(LandauditError, OSError):
            root.delete([f"{name}.alive"])

    with ExitStack() as stack:
        stack.callback(withdraw)
        with suppress(OSError):  # a full disk is better reported by the work that meets it
            beat()
            if _can_lock(root):
                fcntl.flock(stack.enter_context(Path(root / f"{name}.alive").open("r+b")), fcntl.LOCK_EX)
        if not _can_lock(root):
            done, beating = Event(), Thread(target=keep_beating, daemon=True)
            beating.start()
            stack.callback(beating.join)
            stack.callback(done.set)
        yield


def facts_if_alive(root: Root, name: str) -> dict[str, Any] | None:
    with suppress(FileNotFoundError):
        last = json.loads(root.get(f"{name}.alive"))
        if not _can_lock(root):
            return last["facts"] if time.time() - last["time"] < SILENCE_SECONDS else None
        with Path(root / f"{name}.alive").open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return last["facts"]
    return None


def _can_lock(root: Root) -> bool:
    return sys.platform != "win32" and not root.location.startswith("s3://")
