"""Earlier states are packed into few files, stay readable, and expire."""

import time
from types import SimpleNamespace

import polars as pl
import pytest

from landaudit.flows.run import execute
from landaudit.warehouse import Warehouse, history
from landaudit.warehouse.location import root_at
from landaudit.warehouse.tables.inputs import PARAMETERS, SERIES, SITES

DAY = 86_400


@pytest.fixture
def clock(monkeypatch):
    ahead = SimpleNamespace(days=0)
    monkeypatch.setattr(history, "time", SimpleNamespace(time=lambda: time.time() + ahead.days * DAY))
    monkeypatch.setattr(history, "RUNS_PER_ZIP", 1)
    return ahead


def store(project, number, n_commits=1):
    def stage(run):
        for _ in range(n_commits):
            run.warehouse.replace(
                SERIES, pl.DataFrame([{"dataset": "a/b %41é", "variable": "v", "value": number}])
            )
        if number == 1:
            run.warehouse.append(SITES, pl.DataFrame({"site": ["unchanged"]}))

    assert execute(project, "test", [stage]).problems == []


def test_packed_runs_stay_readable_and_their_files_go(project, clock, monkeypatch):
    monkeypatch.setattr(history, "_SMALL_BYTES", 10**6)
    for number in (1, 2, 3, 4):
        store(project, number, n_commits=6 if number < 3 else 1)
    query = "select value, (select site from sites) from series"
    assert [Warehouse(project.folder).sql(query, run_id=n).item(0, 0) for n in (1, 2, 3, 4)] == [1, 2, 3, 4]
    names = root_at(project.warehouse_location).sizes("series")
    assert sum("_delta_log" not in name for name in names) == 2
    assert not any(name.endswith("00001.json") for name in names)


def test_a_table_that_was_unchanged_for_longer_than_the_retention(tmp_path, clock):
    """Its next write lands on a Delta checkpoint, after which its earlier log looks expired."""
    (tmp_path / "landaudit.toml").write_text("retention_days = 2")
    project = Warehouse(tmp_path).project

    def write(run):
        while run.warehouse.versions.get("parameters", 0) < 8:
            run.warehouse.append(PARAMETERS, pl.DataFrame({"site": ["a"]}))

    execute(project, "test", [write])
    clock.days = 30
    execute(project, "test", [])
    for _ in range(3):
        execute(
            project, "test", [lambda run: run.warehouse.append(PARAMETERS, pl.DataFrame({"site": ["b"]}))]
        )
    assert list((tmp_path / "warehouse/parameters/_delta_log").glob("*.checkpoint.parquet"))
    assert Warehouse(tmp_path).sql("from parameters", run_id=2).height == 8
    assert len(list((tmp_path / "warehouse/history").iterdir())) == 4
