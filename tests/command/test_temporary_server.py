"""The Prefect server that a command starts for itself."""

import subprocess
import sys

import httpx
import psutil
from projects import landaudit

from .processes import free_port, listening, plain_environment, survivors

_WAITS_IN_A_FLOW = """
import sys
from landaudit.tasks.temporary_server import prefect_server

with prefect_server():
    from landaudit.tasks.runtime import flow

    flow(lambda: print("running", flush=True) or sys.stdin.read(), name="waits")()
"""


def test_it_needs_a_login_stays_on_loopback_and_ends_with_a_killed_command(tmp_path):
    environment = plain_environment() | {"TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _WAITS_IN_A_FLOW], env=environment, **pipes
    ) as command:
        try:
            assert command.stdout.readline() == b"running\n"
            ((host, port),) = listening(command)
            assert host == "127.0.0.1"
            assert (
                httpx.post(f"http://{host}:{port}/api/flow_runs/filter", trust_env=False).status_code == 401
            )
            children = psutil.Process(command.pid).children(recursive=True)
            assert list(tmp_path.glob("landaudit-*"))
        finally:
            command.kill()
    assert survivors(children, 20) == []
    assert list(tmp_path.glob("landaudit-*")) == []


def test_a_named_server_that_does_not_answer_is_a_plain_error(tmp_path):
    (tmp_path / "landaudit.toml").touch()
    settings = {"PREFECT_API_URL": f"http://127.0.0.1:{free_port()}/api", "PREFECT_CLIENT_MAX_RETRIES": "0"}
    done = landaudit("run", cwd=tmp_path, env=plain_environment() | settings)
    assert done.returncode == 1 and "does not answer" in done.stderr and "Traceback" not in done.stderr
