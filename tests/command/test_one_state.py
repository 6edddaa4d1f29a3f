"""What readers see together is of one state or is marked, however a run ends. Stages here are stand-ins."""

import subprocess
import sys
import time

import polars as pl
import pytest
from projects import landaudit

from landaudit.analysis import operations
from landaudit.dashboard.report import write_report
from landaudit.flows.run import execute
from landaudit.warehouse import Warehouse, heartbeat
from landaudit.warehouse.results import Result, current_results, outdated
from landaudit.warehouse.root import Root
from landaudit.warehouse.tables.benchmark import MONTHLY_SCORES

HANGS = """import sys, time
from landaudit.flows.run import execute
from landaudit.warehouse.project import load_project
execute(load_project(sys.argv[1]), "daily", [lambda run: (print(flush=True), time.sleep(600))])"""


def stage(name, then=None):
    """A stage that stores a result, which says in which run it was made."""

    def work(run):
        if name == "benchmark":
            run.warehouse.append(MONTHLY_SCORES, pl.DataFrame({"model": ["m"], "target": ["latent_heat"]}))
        published = "trends" if name == "monitor" else name
        run.warehouse.publish(published, [Result(("m",), {}, {})], keep=[("m",)])
        if then:
            raise then

    work.__name__ = name
    return work


@pytest.fixture
def warehouse(tmp_path):
    (tmp_path / "landaudit.toml").touch()
    warehouse = Warehouse(tmp_path)
    execute(warehouse.project, "run", [stage("benchmark"), stage("monitor"), stage("attribution")])
    return warehouse


def made_in(warehouse):
    return dict(warehouse.sql("select stage, run_id from current_results").rows())


def marked(warehouse):
    return dict(warehouse.sql("from out_of_date").rows())


def report_text(warehouse):
    page = write_report(warehouse.project, warehouse.snapshot()).read_text()
    return page.partition("<main>")[2].partition("</main>")[0]


def test_ctrl_c_before_the_verdicts_publishes_no_scores(warehouse):
    with pytest.raises(KeyboardInterrupt):
        execute(warehouse.project, "run", [stage("benchmark"), stage("monitor", KeyboardInterrupt)])
    assert made_in(warehouse) == {"benchmark": 1, "trends": 1, "attribution": 1}
    assert marked(warehouse) == {} and len(warehouse.sql("from monthly_scores")) == 1
    assert operations.runs(warehouse.snapshot())["status"].to_list() == ["interrupted", "completed"]


def test_verdicts_do_not_wait_for_a_slow_stage_which_is_marked_until_it_has_run(warehouse):
    seen = []

    def attribution(run):
        seen.extend([made_in(warehouse), marked(warehouse)])
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        execute(warehouse.project, "run", [stage("benchmark"), stage("monitor"), attribution])
    assert seen == [{"benchmark": 2, "trends": 2, "attribution": 1}, {"attribution": 2}]
    assert [made_in(warehouse), marked(warehouse)] == seen
    execute(warehouse.project, "run", [stage("attribution")])
    assert marked(warehouse) == {} and "out of date" not in report_text(warehouse)


def test_verdicts_that_fail_are_marked_beside_the_new_scores(warehouse):
    execute(warehouse.project, "run", [stage("benchmark"), stage("monitor", OSError("no space"))])
    assert made_in(warehouse)["trends"] == 1 and marked(warehouse) == {"monitor": 2, "attribution": 2}
    assert "not yet part of the verdicts and trends" in report_text(warehouse)


def test_a_killed_run_is_known_at_once(warehouse):
    folder = warehouse.project.folder
    with subprocess.Popen([sys.executable, "-P", "-c", HANGS, folder], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            assert operations.runs(warehouse.snapshot())[0, "status"] == "running"
        finally:
            child.kill()
    assert "Run 2 died" in landaudit("status", cwd=folder).stdout
    text = report_text(warehouse)
    assert "The last run died" in text and "Nothing needs attention" not in text


def test_the_schedule_shown_is_the_one_in_force(warehouse):
    assert "No run is scheduled" in report_text(warehouse)
    with heartbeat.heartbeat(warehouse.snapshot().root, heartbeat.SERVE, daily="17 4 * * *"):
        text = report_text(warehouse)
    assert "at 04:17 UTC" in text and "not in force yet" in text and "No run is scheduled" not in text
    assert operations.schedules_in_force(warehouse.snapshot()) is None


def test_without_locks_a_heartbeat_lasts_while_it_is_renewed(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "_can_lock", lambda root: False)
    monkeypatch.setattr(heartbeat, "SILENCE_SECONDS", 1)
    root = Root(str(tmp_path))
    with heartbeat.heartbeat(root, "run", run_id=7):
        left_by_a_kill = root.get("run.alive")
        time.sleep(1.2)
        assert heartbeat.facts_if_alive(root, "run") == {"run_id": 7}
    root.put("run.alive", left_by_a_kill)
    assert heartbeat.facts_if_alive(root, "run") is None


def test_only_a_change_of_data_can_be_tolerated_and_notes_do_not_count(warehouse):
    made = {"method": 1, "data": 1}
    results = [Result((name,), made | {"note": name}, {}) for name in ("same", "data", "both")]
    execute(warehouse.project, "run", [lambda run: run.warehouse.publish("x", results, keep=[])])
    wanted = {
        ("same",): made,
        ("data",): made | {"data": 2},
        ("both",): {"method": 2, "data": 2},
        ("new",): made,
    }
    snapshot = warehouse.snapshot()
    assert len(current_results(snapshot, "x")) == 3
    assert outdated(snapshot, "x", wanted) == [("data",), ("both",), ("new",)]
    assert outdated(snapshot, "x", wanted, lambda *_: True) == [("both",), ("new",)]
