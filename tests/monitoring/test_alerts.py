import logging
from datetime import UTC, datetime, timedelta

import pytest
from projects import run_stages

from landaudit.flows.alerts import alerts
from landaudit.flows.ingest import ingest
from landaudit.flows.monitor import monitor
from landaudit.flows.run import execute
from landaudit.tasks.monitoring.alerts import owed, reconcile
from landaudit.tasks.monitoring.condition import Condition
from landaudit.tasks.monitoring.feeds import stale_feeds
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import UsageError
from landaudit.warehouse.project import load_project
from landaudit.warehouse.tables.monitoring import ALERTS

NOW = datetime.now(UTC)


def write_feed(folder, name, age_days):
    variable = "latent_heat" if name == "tower" else "precipitation"
    days = (NOW.date() - timedelta(days=age_days + n) for n in range(40, -1, -1))
    (folder / name).mkdir(exist_ok=True)
    rows = "".join(f"A,{day},{day.toordinal() % 17}\n" for day in days)
    (folder / name / "latest.csv").write_text(f"site,date,{variable}\n{rows}")


def write_project(folder, alerts="", age_days=None):
    (folder / "landaudit.toml").write_text(
        '[sites]\npath = "sites.csv"\n[observations.tower]\npath = "tower"\n[forcing.rain]\npath = "rain"\n'
        f"[alerts]\n{alerts}\n"
    )
    if age_days is not None:
        (folder / "sites.csv").write_text("site,latitude,longitude\nA,40,-88\n")
        for name in ("tower", "rain"):
            write_feed(folder, name, age_days)


def run(folder):
    run_stages(folder, "ingest", "monitor")
    return open_alerts(folder)


def open_alerts(folder):
    return Warehouse(folder).sql("select kind, subject from alerts where cleared is null order by all").rows()


def stale_after(folder, days):
    warehouse = Warehouse(folder)
    return [
        c.subject for c in stale_feeds(warehouse.snapshot(), warehouse.project, NOW + timedelta(days=days))
    ]


def test_a_refused_file_is_sent_once_to_each_address_and_clears(
    tmp_path, webhook, monkeypatch, caplog, capsys
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("HOOK", webhook.address("s3cret"))
    write_project(tmp_path, f'notify = ["{webhook.address("hush")}", "${{HOOK}}"]', age_days=3000)
    bad = tmp_path / "tower" / "@everyone <b>.csv"
    bad.write_text("nothing,useful\n1,2\n")
    webhook.broken.add("s3cret")
    assert run(tmp_path) == [("refused file", "tower, tower/@everyone <b>.csv")]
    assert (len(webhook.titles("hush")), len(webhook.titles("s3cret"))) == (1, 0)
    assert "@\u200beveryone <b>.csv (tower) was refused" in webhook.posts[0][1]["message"]

    webhook.broken.clear()
    run(tmp_path)
    run(tmp_path)
    bad.unlink()
    assert run(tmp_path) == []
    assert (len(webhook.titles("hush")), len(webhook.titles("s3cret"))) == (1, 1)

    warehouse = Warehouse(tmp_path)
    stored = [warehouse.sql(f"from {table}").rows() for table in ("alerts", "deliveries", "runs", "results")]
    shown = f"{stored} {caplog.text} {capsys.readouterr()} {warehouse.project!r}"
    assert "address 2 of [alerts] notify" in shown
    assert "s3cret" not in shown
    assert "hush" not in shown


def test_bad_settings_fail_the_run_and_the_good_address_hears_of_it(tmp_path, webhook):
    notify = f'notify = ["nonsense://s3cret", "${{NOT_SET}}", "{webhook.address("good")}"]'
    write_project(tmp_path, f"{notify}\nfeeds = {{ towre = 3 }}")
    assert run_stages(tmp_path, "monitor").problems == [
        "address 1 of [alerts] notify is not an address that Apprise knows.",
        "address 2 of [alerts] notify needs the environment variable NOT_SET, which is not set.",
        "[alerts] feeds: no dataset is named 'towre'; the nearest known one is 'tower'.",
    ]
    assert webhook.titles("good") == ["landaudit: failed run: test"]


@pytest.mark.parametrize(
    "line", ["stale_days = 0", "feeds = { tower = true }", "loss_nats = nan", "notify = [1]"]
)
def test_senseless_settings_are_refused(tmp_path, line):
    write_project(tmp_path, line)
    with pytest.raises(UsageError, match="alerts"):
        load_project(tmp_path)


def test_a_failed_run_stays_open_until_its_work_is_done(tmp_path, webhook):
    write_project(tmp_path, f'notify = "{webhook.address("hook")}"\nnotify_cleared = true', age_days=3000)

    def attempt(command, is_broken=None):
        def sensitivity(run):
            if is_broken:
                raise OSError("the disk is full")

        stages = [monitor, alerts] if is_broken is None else [sensitivity, monitor, alerts]
        execute(load_project(tmp_path), command, stages)
        return open_alerts(tmp_path)

    failed = [("failed run", "sensitivity")]
    assert attempt("sensitivity", is_broken=True) == failed
    assert attempt("daily") == failed
    assert attempt("sensitivity", is_broken=True) == failed
    assert attempt("run", is_broken=False) == []
    assert webhook.titles("hook") == [
        f"landaudit: failed run{word}: sensitivity" for word in ("", " cleared")
    ]
    assert "the disk is full" in webhook.posts[0][1]["message"]


def test_a_fault_is_no_refused_file_whatever_its_words(tmp_path):
    def sensitivity(run):
        run.fail("the connection was refused: no route")

    write_project(tmp_path)
    execute(load_project(tmp_path), "sensitivity", [sensitivity, monitor, alerts])
    execute(load_project(tmp_path), "daily", [monitor, alerts])
    assert open_alerts(tmp_path) == [("failed run", "sensitivity")]


def test_a_killed_run_is_noticed_by_the_next(tmp_path, monkeypatch):
    write_project(tmp_path, age_days=3000)
    with monkeypatch.context() as patch:
        patch.setattr("landaudit.flows.journal.Journal.end", lambda *_: None)
        execute(load_project(tmp_path), "retrain", [ingest, monitor, alerts])
    execute(load_project(tmp_path), "daily", [monitor, alerts])
    assert open_alerts(tmp_path) == [("failed run", "retrain")]


def test_a_finished_study_is_no_stale_feed_until_one_dataset_is_left_behind(tmp_path):
    write_project(tmp_path, age_days=3000)
    assert run(tmp_path) == []
    write_feed(tmp_path, "tower", 2970)
    assert run(tmp_path) == [("stale feed", "rain")]
    write_feed(tmp_path, "rain", 2970)
    assert run(tmp_path) == []


def test_a_live_feed_goes_stale_by_its_own_delay(tmp_path):
    write_project(tmp_path, age_days=1)
    write_feed(tmp_path, "rain", 20)
    execute(load_project(tmp_path), "ingest", [ingest])
    assert stale_after(tmp_path, 6) == []
    assert stale_after(tmp_path, 8) == ["tower", "rain"]
    write_project(tmp_path, "stale_days = 3\nfeeds = { tower = false }")
    assert stale_after(tmp_path, 8) == ["rain"]


def test_a_feed_goes_stale_when_nothing_else_changes(tmp_path, monkeypatch):
    write_project(tmp_path, age_days=1)
    assert run(tmp_path) == []

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=10)

    monkeypatch.setattr("landaudit.flows.alerts.datetime", Later)
    assert run(tmp_path) == [("stale feed", "rain"), ("stale feed", "tower")]
    assert Warehouse(tmp_path).sql("select message from alerts")[0, 0].startswith("Waiting for tower")


def test_a_condition_that_returns_is_a_new_alert():
    alerts, condition = ALERTS.conform(), Condition("stale feed", "rain", "late")
    for run_id, found in enumerate(([condition], [condition], [], [condition]), 1):
        alerts = reconcile(alerts, found, run_id, NOW)
    assert alerts.select("alert_id", "run_id", "cleared").rows() == [(1, 1, NOW), (2, 4, None)]


def test_an_undelivered_alert_is_still_sent_after_it_clears_but_not_to_a_new_address():
    raised = reconcile(ALERTS.conform(), [Condition("failed run", "daily", "broke")], 1, NOW)
    alerts, sent = reconcile(raised, [], 2, NOW), {(1, "raised", "old"): None}
    assert [message.body for message in owed(alerts, sent, "old", None)] == ["This has since cleared.\nbroke"]
    assert list(owed(alerts, sent, "new", NOW)) == []


def test_a_flood_of_alerts_is_one_message():
    alerts = reconcile(
        ALERTS.conform(), [Condition("refused file", str(n), "bad") for n in range(500)], 1, NOW
    )
    (message,) = owed(alerts, {}, "someone", None)
    assert (message.title, len(message.alert_ids)) == ("landaudit: refused file (500 alerts)", 500)
