"""The writer's lock on S3: an object that names its holder, and changes only by conditional puts.

The holder renews it every few seconds. Its age is read from the server's clock alone.
"""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from threading import Event, Thread
from typing import Any, NamedTuple
from uuid import uuid4

from obstore.exceptions import AlreadyExistsError, PreconditionError
from obstore.store import S3Store

from .errors import Busy, LandauditError

LEASE_SECONDS = 60
_POLL_SECONDS = 2
_NAME = "writer.lease"


class LostLock(LandauditError):
    """The lease lapsed, and another writer took it."""


class _State(NamedTuple):
    holder: str | None = None
    renewed: datetime | None = None
    condition: Any = "create"
    """What makes a put fail if the object has changed since."""


class Lease:
    def __init__(self, location: str, store: Callable[[], AbstractContextManager[S3Store]]) -> None:
        self._location, self._store, self._id = location, store, uuid4().hex

    @contextmanager
    def held(self, wait_seconds: float) -> Iterator[bool]:
        is_taken_over, done = self._acquire(wait_seconds), Event()
        renewer = Thread(target=self._keep, args=[done], daemon=True)
        renewer.start()
        try:
            yield is_taken_over
        finally:
            done.set()
            renewer.join()
            self._pass_to(None)

    def _acquire(self, wait_seconds: float) -> bool:
        """Returns whether it was taken from a holder that had stopped renewing it."""
        deadline = time.monotonic() + wait_seconds
        while True:
            now, state = self._probe(), self._read()
            is_lapsed = state.renewed is not None and (now - state.renewed).total_seconds() > LEASE_SECONDS
            # A put whose reply was lost is sent again and then fails, so the object decides.
            if (state.holder is None or is_lapsed) and (self._put(self._id, state) or self._is_ours()):
                return state.holder is not None
            if time.monotonic() >= deadline:
                raise Busy(
                    f"Another run is writing to {self._location}. Try again when it has finished. "
                    f"If it was killed, its lock lapses within {LEASE_SECONDS} seconds."
                )
            time.sleep(_POLL_SECONDS)

    def _keep(self, done: Event) -> None:
        while not done.wait(LEASE_SECONDS / 6):
            self._pass_to(self._id)

    def _pass_to(self, holder: str | None) -> None:
        with suppress(LandauditError):  # out of the server's reach, the lease just gets older
            if (state := self._read()).holder == self._id:
                self._put(holder, state)

    def confirm(self) -> None:
        if not self._is_ours():
            raise LostLock(
                f"This run was silent for over {LEASE_SECONDS} seconds, and another has taken over "
                f"{self._location}. It stores nothing more."
            )

    def _is_ours(self) -> bool:
        return self._read().holder == self._id

    def _read(self) -> _State:
        with self._store() as store, suppress(FileNotFoundError):
            found = store.get(_NAME)
            renewed, condition = found.meta["last_modified"], {"e_tag": found.meta["e_tag"]}
            return _State(json.loads(found.bytes().to_bytes())["holder"], renewed, condition)
        return _State()

    def _put(self, holder: str | None, state: _State, name: str = _NAME) -> bool:
        # An object's tag is a hash of its content, which must therefore differ each time.
        content = json.dumps({"holder": holder, "nonce": uuid4().hex}).encode()
        with self._store() as store, suppress(AlreadyExistsError, PreconditionError):
            store.put(name, content, mode=state.condition)
            return True
        return False

    def _probe(self) -> datetime:
        """Refuse a server that lets a put through whose condition is false. Returns the server's time."""
        name = f"{_NAME}.{self._id}"
        with self._store() as store:
            store.put(name, b"")
            try:
                if any(self._put(None, _State(condition=c), name) for c in ("create", {"e_tag": '"0"'})):
                    raise LandauditError(
                        f"{self._location}: the server ignores conditional puts, "
                        "so two runs could overwrite each other. Upgrade it; nothing was changed."
                    )
                return store.head(name)["last_modified"]
            finally:
                store.delete(name)
