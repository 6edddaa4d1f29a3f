"""A real Prefect server, scheduler and dashboard, all on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil
import pytest
from projects import landaudit

from landaudit.flows.run import execute
from landaudit.flows.schedules import overdue
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert process.poll() is None, "serve has stopped"
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(1)
    return value


@pytest.fixture
def webhook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/", received
        server.shutdown()


def test_what_fell_due_during_downtime_is_caught_up(tmp_path):
    (tmp_path / "landaudit.toml").write_text('[schedules]\nsensitivity = ""\nconditionals = ""\n')
    warehouse, now = Warehouse(tmp_path), datetime.now(UTC)
    assert overdue(warehouse, now) == ["daily", "retrain"]
    for name in ("daily", "retrain"):
        execute(warehouse.project, name, [])
    assert overdue(warehouse, now) == []
    assert "daily" in overdue(warehouse, now + timedelta(hours=25))
    assert overdue(warehouse, now + timedelta(days=32)) == ["daily", "retrain"]


def test_a_dropped_in_version_gets_its_verdict_and_alert_on_schedule(tmp_path, webhook):
    address, received = webhook
    folder = tmp_path / "project"
    write_demo(folder, n_sites=6, n_years=2, versions=["worse-structure"])
    waiting = shutil.move(folder / "worse-structure.parquet", tmp_path)
    toml = folder / "landaudit.toml"
    before, heading, section = toml.read_text().partition("[models.worse-structure]")
    before += f'[alerts]\nnotify = ["{address}"]\n'
    before += '[schedules]\ndaily = "* * * * *"\nretrain = ""\nsensitivity = ""\nconditionals = ""\n'
    toml.write_text(before)

    port, prefect_port = free_port(), free_port()
    ports = ["--port", str(port), "--prefect-port", str(prefect_port)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    serve = subprocess.Popen(
        [Path(sys.executable).with_name("landaudit"), "serve", *ports], cwd=folder, env=environment
    )
    try:
        sql = Warehouse(folder).sql
        eventually(lambda: sql("from efficiencies").height, serve)
        shutil.move(waiting, folder)
        toml.write_text(before + heading + section)
        eventually(lambda: any("worse-structure" in str(alert) for alert in received), serve)
        assert eventually(lambda: sql("select distinct verdict from comparisons").rows(), serve) == [
            ("worse",)
        ]
        assert set(sql("select command from runs")["command"]) == {"daily"}

        api, login = f"http://127.0.0.1:{prefect_port}/api", folder / ".landaudit" / "prefect-login"
        assert login.stat().st_mode & 0o077 == 0
        assert httpx.post(f"{api}/deployments/filter", trust_env=False).status_code == 401
        auth = tuple(login.read_text().strip().split(":"))
        assert len(httpx.post(f"{api}/deployments/filter", auth=auth, trust_env=False).json()) == 4
        assert httpx.get(f"http://127.0.0.1:{port}/_stcore/health", trust_env=False).status_code == 200
        children = psutil.Process(serve.pid).children(recursive=True)
        listening = {
            c.laddr
            for child in children
            if child.is_running()
            for c in sockets(child)
            if c.status == "LISTEN"
        }
        assert listening >= {("127.0.0.1", port), ("127.0.0.1", prefect_port)}
        assert {address.ip for address in listening} == {"127.0.0.1"}
        assert "already running" in landaudit("serve", *ports, cwd=folder).stderr
    finally:
        serve.send_signal(signal.SIGTERM)
        code = serve.wait(90)
    assert code == 0
    _, alive = psutil.wait_procs(children, timeout=10)
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def sockets(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []
