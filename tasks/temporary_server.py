"""The Prefect server of one command. It starts while the command is still loading, and ends with it.

Prefect's own temporary server is loaded twice, once in each process, and outlives a command that is killed.
"""

import atexit
import gc
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

from ..warehouse.errors import LandauditError
from .environment import LOOPBACK, prepare_environment


@contextmanager
def prefect_server() -> Iterator[None]:
    """For the flows within: the server that the user has named, or else a new one. Import Prefect inside."""
    prepare_environment()
    if not os.environ.get("PREFECT_API_URL"):
        os.environ["PREFECT_API_URL"] = _start()
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("Failed to reach API"):
            raise
        raise LandauditError(
            f"Prefect's server (PREFECT_API_URL) does not answer: {error.__cause__}"
        ) from None


def _start() -> str:
    # In a session of its own, it is still there to be told of a Ctrl-C.
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    atexit.register(server.communicate)
    assert server.stdout
    return f"http://{LOOPBACK}:{int(server.stdout.readline())}/api"


def _serve() -> None:
    # Requests queue at the socket until the server is ready, so the command need not poll.
    listener = socket.create_server((LOOPBACK, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms
    print(listener.getsockname()[1], flush=True)
    database = Path(tempfile.mkdtemp(prefix="landaudit-"), "prefect.db")
    atexit.register(shutil.rmtree, database.parent, ignore_errors=True)
    threading.Thread(target=_end_with_parent, args=[database.parent], daemon=True).start()
    os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{database}"
    os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"

    gc.disable()  # loading makes many objects and no garbage
    import uvicorn
    from prefect.server.api.server import create_app

    _create_database(database)
    app = create_app(ephemeral=True, webserver_only=True)
    gc.freeze()
    gc.enable()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


def _end_with_parent(scratch: Path) -> None:
    """The system closes our standard input when the parent ends, however it ends."""
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _create_database(database: Path) -> None:
    """Copy an empty database that is kept for this version of Prefect, since making one takes seconds."""
    empty = Path(os.environ["PREFECT_HOME"], f"empty-{version('prefect')}.db")
    if empty.exists():
        shutil.copyfile(empty, database)
        return
    import asyncio

    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())
    partial = empty.with_suffix(f".{os.getpid()}")
    with closing(sqlite3.connect(database)) as connection:
        partial.write_bytes(connection.serialize())
    partial.replace(empty)


if __name__ == "__main__":
    _serve()
