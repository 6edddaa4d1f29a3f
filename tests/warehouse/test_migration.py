"""From format 1 to format 2. Never write `format-1-by-0.3.0.tar.xz` again.

It holds a synthetic project after three runs of landaudit 0.3.0, and the figures of every view after each.
Its `feed` has a rolling file, a correction, a refused file with an open alert that was sent, and files that
have gone, of which `gone.csv` lies beside the project. In `grid`, `a-new.nc` revises `z-old.nc`.
"""

import hashlib
import json
import os
import shutil
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import netCDF4
import pytest
from format_1 import assert_as_recorded
from projects import run_stages
from typer.testing import CliRunner

from landaudit.cli.app import app
from landaudit.flows.forget import forget_values
from landaudit.tasks.ingest.arrivals import unread_files
from landaudit.tasks.ingest.forgetting import Selection
from landaudit.warehouse import Warehouse, history
from landaudit.warehouse.writer import Writer

FEED, GRID = [1, 20, 3, 40, 5, 6, 7, 8, 9], [1, 20, 3]
SERIES = "select * exclude (flag, delivery) from series order by all"


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1-by-0.3.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "project"


@pytest.fixture
def posts(monkeypatch):
    """What a local webhook receives. It has the digest of the address that 0.3.0 sent its alerts to."""
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HOOK", f"json://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(hashlib, "pbkdf2_hmac", lambda *_: b"hook")
        yield received
        server.shutdown()


def values(folder, dataset):
    query = "select value from series where dataset = ? and flag is null order by time"
    return list(Warehouse(folder).sql(query, [dataset])["value"])


def test_reading_commands_work_before_any_run_and_write_nothing(old):
    before = {path: path.stat().st_mtime_ns for path in old.rglob("*")}
    for command in (["status"], ["sql", "from data_deliveries"], ["sql", "--run", "1", "from series"]):
        assert CliRunner().invoke(app, [*command, "--project", str(old)]).exit_code == 0
    warehouse = Warehouse(old)
    assert [unread_files(warehouse.project, warehouse.snapshot(), name) for name in ("feed", "grid")] == [
        [],
        [],
    ]
    assert {path: path.stat().st_mtime_ns for path in old.rglob("*")} == before


def test_every_value_run_and_alert_survives(old, posts, monkeypatch):
    monkeypatch.setattr(history, "RUNS_PER_ZIP", 1)
    warehouse = Warehouse(old)
    alerts = "select kind, subject, raised from alerts where cleared is null"
    series, open_alerts = warehouse.sql(SERIES), warehouse.sql(alerts).rows()
    os.utime(old / "grid/z-old.nc")
    for _ in range(2):
        (problem,) = run_stages(old, "ingest", "monitor").problems
        assert "broken.csv" in problem
    assert warehouse.sql(SERIES).equals(series)
    assert open_alerts and set(open_alerts) <= set(warehouse.sql(alerts).rows())
    assert not [post for post in posts if "broken.csv" in post]
    for run, recorded in json.loads(old.with_name("figures.json").read_text()).items():
        assert_as_recorded(warehouse.snapshot(int(run)), recorded)


def test_old_files_are_known_again_and_what_format_1_overwrote_comes_back(old):
    shutil.copy(old.with_name("gone.csv"), old / "feed/from-the-backup.csv")
    run_stages(old, "ingest")
    assert (values(old, "feed"), values(old, "grid")) == (FEED, GRID)
    for dataset, file in (("feed", "fix.csv"), ("feed", "later.csv"), ("grid", "a-new.nc")):
        assert forget_values(Warehouse(old).project, Selection(dataset, file)).problems == []
    assert (values(old, "feed"), values(old, "grid")) == (list(range(1, 10)), [1, 2, 3])


def test_a_grid_that_was_rewritten_at_the_same_size_is_a_new_delivery(old):
    path = old / "grid/a-new.nc"
    size = path.stat().st_size
    with netCDF4.Dataset(path, "a") as nc:
        nc["ground_heat"][:] = [5, 6, 7]
    assert path.stat().st_size == size
    run_stages(old, "ingest")
    assert values(old, "grid") == [5, 6, 7]
    assert forget_values(Warehouse(old).project, Selection("grid", since_run=4)).problems == []
    assert values(old, "grid") == GRID


def test_forgetting_may_be_the_first_thing_done(old):
    assert forget_values(Warehouse(old).project, Selection("feed", "fix.csv")).problems == []
    assert values(old, "feed") == [1, 2, 3, 40, 5, 6, 7, 8, 9]


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "n_writes", [4, *(pytest.param(n, marks=pytest.mark.long) for n in range(14) if n != 4)]
)
def test_a_migration_that_stops_after_any_write_loses_nothing(old, monkeypatch, n_writes):
    """From that write on, nothing more reaches the warehouse's tables, as after a kill."""
    series, writing, count = Warehouse(old).sql(SERIES), Writer._writing, iter(range(99))

    def dying(self, table):
        if next(count) > n_writes:
            raise Killed
        return writing(self, table)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Writer, "_writing", dying)
        run_stages(old, "ingest")
    assert Warehouse(old).sql(SERIES).equals(series)
    run_stages(old, "ingest")
    assert Warehouse(old).sql(SERIES).equals(series)
    assert sorted(Warehouse(old).sql("from hidden_values")["value"]) == [1, 2, 2, 3]  # main.csv and z-old.nc
