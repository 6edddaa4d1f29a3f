"""`landaudit serve`."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated

import typer
from filelock import FileLock, Timeout

from ...tasks.environment import LOOPBACK, prepare_environment
from ...warehouse.errors import LandauditError
from ...warehouse.project import load_project
from ..terminal import HERE, ProjectOption, say

_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_START_SECONDS = 300
_STOP_SECONDS = 15
_KEEPER = f"""exec >/dev/null 2>&1; read _
    kill -s TERM -- -$0; command -p sleep {_STOP_SECONDS}; kill -s KILL -- -$0"""
"""Stops a process group when its own input closes, which happens only if `serve` is killed outright."""


def serve(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The dashboard's port.")] = 8501,
    prefect_port: Annotated[int, typer.Option(min=1, max=65535, help="The Prefect server's port.")] = 4200,
    host: Annotated[str, typer.Option(help="The dashboard's address. Any other needs a login.")] = LOOPBACK,
    project: ProjectOption = HERE,
) -> None:
    """Run the schedules, a Prefect server and the dashboard until stopped."""
    from ...dashboard.gate import login_for

    folder = load_project(project).folder
    login_for(host)  # the dashboard would refuse only once the schedules had begun
    state = folder / ".landaudit"
    state.mkdir(mode=0o700, exist_ok=True)
    (state / ".gitignore").write_text("*\n")
    has_own_server = not os.environ.get("PREFECT_API_URL")
    for name in _STOP_SIGNALS:
        signal.signal(getattr(signal, name), _leave)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(state / "serve.lock", timeout=0))
        except Timeout:
            raise LandauditError(f"`landaudit serve` is already running for {folder}.") from None
        _require_free(port, "--port")
        if has_own_server:
            _require_free(prefect_port, "--prefect-port")
            os.environ.update(_server_settings(state, prefect_port))
        os.environ.setdefault("PREFECT_LOGGING_LEVEL", "INFO")
        os.environ.setdefault("PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL", "WARNING")
        prepare_environment()
        children = {}
        if has_own_server:
            command = ["prefect", "server", "start", "--host", LOOPBACK, "--port", str(prefect_port)]
            children["Prefect server"] = server = stack.enter_context(_child(command, is_quiet=True))
            _await_port(prefect_port, server)
            say(f"Prefect: http://{LOOPBACK}:{prefect_port} (its login is in {state / 'prefect-login'})")
        children["scheduler"] = stack.enter_context(_child(["landaudit.flows.schedules", str(folder)]))
        options = ["--project", str(folder), "--port", str(port), "--host", host]
        children["dashboard"] = stack.enter_context(_child(["landaudit.cli", "dashboard", *options]))
        while not (stopped := [name for name, child in children.items() if child.poll() is not None]):
            time.sleep(0.5)
        raise LandauditError(f"The {stopped[0]} stopped by itself, so the rest has been stopped too.")


def _leave(*_: object) -> None:
    for name in _STOP_SIGNALS:  # a second Ctrl-C must not cut the clean-up short
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    sys.exit(0)


def _server_settings(state: Path, port: int) -> dict[str, str]:
    login = state / "prefect-login"
    login.touch(mode=0o600)
    if not login.read_text().strip():
        login.write_text(f"landaudit:{secrets.token_urlsafe()}\n")
    return {
        "PREFECT_HOME": str(state / "prefect"),
        "PREFECT_API_URL": f"http://{LOOPBACK}:{port}/api",
        "PREFECT_API_AUTH_STRING": login.read_text().strip(),
        "PREFECT_SERVER_API_AUTH_STRING": login.read_text().strip(),
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"http://{LOOPBACK}:{port},http://localhost:{port}",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
    }


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _require_free(port: int, option: str) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise LandauditError(f"Port {port} is in use. Choose another with {option}.") from None


def _await_port(port: int, server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not _is_listening(port):
        if server.poll() is not None or time.monotonic() > deadline:
            raise LandauditError("The Prefect server did not start.")
        time.sleep(0.2)


@contextmanager
def _child(command: list[str], is_quiet: bool = False) -> Iterator[subprocess.Popen[bytes]]:
    """Run a Python module in its own process group, so that whatever it starts is stopped with it."""
    output = subprocess.DEVNULL if is_quiet else None
    arguments = [sys.executable, "-P", "-m", *command]
    with ExitStack() as stack:
        child = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=output, start_new_session=True)
        stack.callback(_stop, child)
        keeping = ["/bin/sh", "-c", _KEEPER, str(child.pid)]
        keeper = subprocess.Popen(keeping, stdin=subprocess.PIPE, start_new_session=True)
        stack.enter_context(keeper)
        stack.callback(keeper.kill)
        yield child


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_STOP_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
