"""Feeds that stop in part or carry a wrong date, and alerts that cannot be judged again."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from projects import run_stages

from landaudit.tasks.monitoring.alerts import reconcile
from landaudit.tasks.monitoring.condition import Condition
from landaudit.tasks.monitoring.conditions import current_conditions
from landaudit.tasks.monitoring.feeds import stale_feeds, unknown_feeds
from landaudit.warehouse import Warehouse
from landaudit.warehouse.project import load_project
from landaudit.warehouse.tables.monitoring import ALERTS
from landaudit.warehouse.writer import open_writer

NOW = datetime.now(UTC)
SITES = "ABCDEFGH"


def configure(folder, more="", role="observations"):
    text = f'[sites]\npath = "sites.csv"\n[{role}.net]\npath = "net.csv"\n{more}'
    (folder / "landaudit.toml").write_text(text)


def ingest(folder, ages, role="observations", extra=""):
    """`ages` gives, by site and variable, how many days old the last of 40 daily values is."""
    (folder / "sites.csv").write_text("site,latitude,longitude\n" + "".join(f"{s},40,-88\n" for s in SITES))
    rows = [
        {"site": site, "date": NOW.date() - timedelta(days=age + n), "name": variable, "value": 50.0 + n}
        for (site, variable), age in ages.items()
        for n in range(40)
    ]
    (folder / "net.csv").write_text(pl.DataFrame(rows).pivot("name", values="value").write_csv() + extra)
    configure(folder, role=role)
    assert run_stages(folder, "ingest").problems == []


def stale(folder, days=0):
    found = stale_feeds(Warehouse(folder).snapshot(), load_project(folder), NOW + timedelta(days=days))
    return {condition.subject: condition.message for condition in found}


def test_stations_and_variables_that_have_stopped_are_named_and_can_be_closed(tmp_path):
    ages = {(site, "latent_heat"): 180 for site in "BCDEF"} | {("A", "latent_heat"): 1}
    ages |= {("G", "latent_heat"): 12, ("H", "latent_heat"): 2000}  # a short silence, and history
    ingest(tmp_path, ages | {(site, "sensible_heat"): 180 for site in "AB"})
    found = stale(tmp_path)
    assert list(found) == ["net, sensible_heat", *(f"net, {site}" for site in "BCDEF")]
    assert "no usable latent_heat from B since" in found["net, B"]
    assert 'add `"net, B" = false`' in found["net, B"]

    keys = '"net, B" = false, "net, sensible_heat" = false, "net, C" = 200, "net, G" = 5, "net, AA" = 1'
    configure(tmp_path, f"[alerts]\nfeeds = {{ {keys} }}")
    assert list(stale(tmp_path)) == [f"net, {site}" for site in "DEFG"]
    (problem,) = unknown_feeds(Warehouse(tmp_path).snapshot(), load_project(tmp_path))
    assert "net has no station or variable 'AA'" in problem


def test_stations_of_a_finished_study_end_when_they_like(tmp_path):
    ingest(tmp_path, {("A", "latent_heat"): 3000, ("B", "latent_heat"): 3200})
    assert stale(tmp_path) == {}


@pytest.mark.parametrize("role", ["observations", "forcing"])
@pytest.mark.parametrize(("age", "expected"), [(1, ["net"]), (3000, [])])
def test_a_row_dated_2072_changes_no_alert(tmp_path, role, age, expected):
    ingest(tmp_path, {("A", "latent_heat"): age}, role, extra="A,2072-01-02,60\n")
    assert stale(tmp_path) == {}
    assert list(stale(tmp_path, days=10)) == expected


def test_a_version_that_could_not_be_judged_keeps_its_alerts_until_it_leaves_the_project(tmp_path):
    models = '[forcing.f]\npath = "f"\n[models.old]\npath = "a"\nforcing = "f"\n'
    configure(tmp_path, models + '[models.new]\npath = "b"\nforcing = "f"\n')
    earlier = [Condition(kind, "new, latent_heat", "bad") for kind in ("worse version", "loss of skill")]
    with open_writer(load_project(tmp_path)) as writer:
        for run_id in (2, 3):
            writer.replace(ALERTS, reconcile(ALERTS.conform(), earlier, 1, NOW))
            earlier = current_conditions(writer, load_project(tmp_path), run_id, [], NOW)
        assert [(c.kind, c.message.count("could not check")) for c in earlier] == [
            ("worse version", 1),
            ("loss of skill", 1),
        ]
        configure(tmp_path, models)
        assert current_conditions(writer, load_project(tmp_path), 4, [], NOW) == []
