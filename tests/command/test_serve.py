"""A real Prefect server, scheduler and dashboard, all on loopback."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import psutil
import pytest
from projects import landaudit

from landaudit.analysis.operations import overdue, schedules_in_force
from landaudit.flows.run import execute
from landaudit.tasks.demo import write_demo
from landaudit.tasks.monitoring.watch import Watch
from landaudit.warehouse import Warehouse

from .processes import eventually, free_port, listening, plain_environment, survivors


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


def start_serving(folder, options):
    command = [Path(sys.executable).with_name("landaudit"), "serve", *options]
    return subprocess.Popen(command, cwd=folder, env=plain_environment())


def test_what_fell_due_during_downtime_is_caught_up(tmp_path):
    (tmp_path / "landaudit.toml").write_text('[schedules]\nsensitivity = ""\nconditionals = ""\n')
    warehouse, now = Warehouse(tmp_path), datetime.now(UTC)
    assert overdue(warehouse.snapshot(), warehouse.project, now) == ["daily", "retrain"]
    for name in ("daily", "retrain"):
        execute(warehouse.project, name, [])
    assert overdue(warehouse.snapshot(), warehouse.project, now) == []
    assert "daily" in overdue(warehouse.snapshot(), warehouse.project, now + timedelta(hours=25))
    assert overdue(warehouse.snapshot(), warehouse.project, now + timedelta(days=32)) == ["daily", "retrain"]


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
    serve = start_serving(folder, ports)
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
        toml.write_text(
            toml.read_text()
            .replace('daily = "* * * * *"', 'daily = ""')
            .replace('retrain = ""', 'retrain = "7 7 7 7 *"')
        )
        eventually(
            lambda: schedules_in_force(Warehouse(folder).snapshot()) == {"retrain": "7 7 7 7 *"}, serve
        )
        deployments = httpx.post(f"{api}/deployments/filter", auth=auth, trust_env=False).json()
        active = [
            (d["parameters"]["schedule"], s["schedule"]["cron"])
            for d in deployments
            for s in d["schedules"]
            if s["active"]
        ]
        assert active == [("retrain", "7 7 7 7 *")]
        assert httpx.get(f"http://127.0.0.1:{port}/_stcore/health", trust_env=False).status_code == 200
        children = psutil.Process(serve.pid).children(recursive=True)
        assert listening(serve) >= {("127.0.0.1", port), ("127.0.0.1", prefect_port)}
        assert {host for host, _ in listening(serve)} == {"127.0.0.1"}
        assert "already running" in landaudit("serve", *ports, cwd=folder).stderr
    finally:
        serve.send_signal(signal.SIGTERM)
        code = serve.wait(90)
    assert code == 0
    assert schedules_in_force(Warehouse(folder).snapshot()) is None
    assert survivors(children, 10) == []


@pytest.mark.long
def test_a_killed_serve_leaves_nothing_running(tmp_path):
    (tmp_path / "landaudit.toml").touch()
    serve = start_serving(tmp_path, ["--port", str(free_port()), "--prefect-port", str(free_port())])
    try:
        eventually(lambda: len(listening(serve)) >= 2, serve)
        children = psutil.Process(serve.pid).children(recursive=True)
    finally:
        serve.kill()
        serve.wait()
    assert survivors(children, 60) == []


def test_a_broken_project_file_is_told_once_when_a_schedule_falls_due(tmp_path, webhook):
    address, received = webhook
    file, valid = tmp_path / "landaudit.toml", f'[alerts]\nnotify = ["{address}"]\n'
    file.write_text("")
    start = datetime(2030, 1, 1, 5, tzinfo=UTC)
    watch = Watch(Warehouse(tmp_path).project, start)
    broken = valid + "[benchmark]\nstpe = 1\n"
    for hours, text, n_told in [
        (0.1, valid, 0),
        (0.5, broken, 0),
        (1.1, broken, 1),
        (26, broken, 1),
        (50, valid, 1),
        (74, broken, 2),
    ]:
        file.write_text(text)
        watch.check(start + timedelta(hours=hours))
        assert len(received) == n_told, hours
    assert "unknown key 'stpe'" in received[0]["message"]
