"""The stage as a whole, on synthetic files."""

import gzip
import io
import os
import subprocess
import sys
import zipfile
from datetime import UTC, datetime
from types import SimpleNamespace

import polars as pl
import pytest
from projects import landaudit

from landaudit.tasks.ingest import arrivals, intake
from landaudit.tasks.sources.base import Delivery
from landaudit.tasks.sources.tables import table
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import InputError, UsageError
from landaudit.warehouse.project import load_project

VALUES = "select value from series order by site, time"


def days(*values, first=1, site="A"):
    rows = (f"{site},2020-01-{day:02},{value}\n" for day, value in enumerate(values, first))
    return "site,date,latent_heat\n" + "".join(rows)


def test_unchanged_files_are_not_read_again_even_if_touched(project, monkeypatch):
    path = project.write("data/a.csv", days(1, 2))
    assert project.ingest() == ""
    before = Warehouse(project.path).snapshot().versions
    monkeypatch.setattr(table, "read", None)
    assert project.ingest() == ""
    after = Warehouse(project.path).snapshot().versions
    assert {name for name in after if after[name] != before[name]} == {"runs", "stages"}
    os.utime(path)
    assert project.ingest() == ""


def test_a_rolling_file_keeps_history_and_the_old_version_stays_readable(project):
    project.write("data/latest.csv", days(1, 2, 3))
    project.ingest()
    project.write("data/latest.csv", days("", 30, 4, first=2))
    project.ingest()
    assert project.column(VALUES) == [1, 30, 4]
    assert project.rows("select n_added, n_revised, n_withdrawn from changes where run_id = 2") == [(1, 1, 1)]
    assert list(Warehouse(project.path).sql(VALUES, run_id=1)["value"]) == [1, 2, 3]


def test_the_later_file_wins_also_when_all_are_read_again_and_archiving_withdraws_nothing(project):
    paths = [project.write("data/z.csv", days(1, 2)), project.write("data/a.csv", days(20, 3, first=2))]
    project.ingest()
    assert project.rows("select value, source from hidden_values") == [(2, "data/z.csv")]
    os.utime(paths[0])
    project.section('path = "data"\nmissing = [3]')
    project.ingest()
    assert project.column(VALUES) == [1, 20]
    for path in paths:
        path.unlink()
    assert project.ingest() == ""
    assert project.column(VALUES) == [1, 20]
    project.section('path = "dta"')
    assert "dta (obs) was refused: no such file" in project.ingest()


@pytest.mark.parametrize("is_archived", [True, False])
def test_reading_an_old_file_again_undoes_no_revision_that_has_left_its_own_file(project, is_archived):
    project.write("data/history.csv", days(1, 2, 3))
    latest = project.write("data/latest.csv", days(30, 4, first=3))
    project.ingest()
    project.write("data/latest.csv", days(4, 5, first=4))
    project.ingest()
    if is_archived:
        latest.unlink()
    project.section('path = "data"\nmissing = [2]')
    assert project.ingest() == ""
    assert project.column(VALUES) == [1, 30, 4, 5]


def test_a_path_that_is_pointed_back_delivers_its_file_anew(project):
    project.write("first.csv", days(1, 2))
    project.write("second.csv", days(10, 20))
    for name, values in (("first", [1, 2]), ("second", [10, 20]), ("first", [1, 2]), ("first", [1, 2])):
        project.section(f'path = "{name}.csv"')
        assert project.ingest() == ""
        assert project.column(VALUES) == values
    assert project.column("select run_id from files where path = 'first.csv'") == [3]


def test_bad_files_are_refused_whole_until_mended_and_stop_no_other(project):
    bad = {
        "column.csv": ("site,date,latent_heet\nA,2020-02-01,1\n", "nearest known one is 'latent_heat'"),
        "site.csv": (days(5, first=9) + "C,2020-01-09,1\n", "unknown site 'C'"),
        "unit.csv": ("site,date,latent_heat (blips)\nA,2020-02-01,1\n", "unknown unit 'blips'"),
        "zone.csv": ("site,time,latent_heat\nA,2020-02-01 10:00,1\n", "has no zone"),
        "twice.csv": (days(5, 6, first=9) + "A,2020-01-09,7\n", "conflicting duplicates"),
        "header.csv": (days(), "no rows"),
        "blank.csv": (days("", "NA"), "no values"),
        "empty.csv": ("", "empty"),
        "login.csv": ("<!DOCTYPE html><html>site</html>", "web page"),
        "cut.csv": (days(5, first=9) + "A,2020-0", "cut short"),
        "cut.csv.gz": (gzip.compress(days(5).encode())[:-9], "cut short"),
        "cut.zip": ("PK", "damaged"),
        "cut.parquet": ("PAR1", "cannot be read"),
        "percent.csv": ("site,date,soil_moisture_10cm\nA,2020-02-01,23.5\n", '"percent"'),
    }
    project.write("data/good.csv", days(1, 2) + "A,2020-01-02,2\n")
    for name, (content, _) in bad.items():
        project.write(f"data/{name}", content)
    problems = project.ingest()
    for line, name in zip(sorted(problems.splitlines()), sorted(bad), strict=True):
        assert line.startswith(f"data/{name} ") and bad[name][1] in line
    assert project.column(VALUES) == [1, 2]
    assert sorted(project.ingest().splitlines()) == sorted(problems.splitlines())
    assert project.column("select distinct run_id from files") == [1]
    for name in bad.keys() - {"site.csv"}:
        (project.path / "data" / name).unlink()
    project.write("sites.csv", "site,latitude,longitude\nA,36,-97\nC,30,10\n")
    assert project.ingest() == ""
    assert project.column("select distinct site from series order by 1") == ["A", "C"]


def test_a_new_offset_moves_the_days_of_that_site(project):
    project.write("data/a.csv", days(1, 2))
    project.ingest()
    assert project.column("select max(time) from series") == [datetime(2020, 1, 3, 6, tzinfo=UTC)]
    project.write("sites.csv", "site,latitude,longitude,utc_offset_hours\nA,36.6,-97.5,-7\n")
    project.ingest()
    assert project.rows("select hour(time), value from series order by time") == [(7, 1), (7, 2)]


def test_an_offset_of_the_wrong_sign_is_refused_and_the_sites_stay(project):
    project.write("data/a.csv", days(1))
    project.ingest()
    project.write("sites.csv", "site,latitude,longitude,utc_offset_hours\nA,38.7,-92.2,7\n")
    assert "suggests about -6" in project.ingest()
    assert project.column("select utc_offset_hours from sites order by site") == [-6, 1]


@pytest.mark.parametrize("row", ["Total,83.8,-89.1,-5", "TOTAL:,,,", "Average,41.9,-44.5,=MEAN(D2:D3)"])
def test_a_row_of_totals_is_no_station(project, row):
    project.write("data/a.csv", days(1))
    project.write("sites.csv", (project.path / "sites.csv").read_text() + row)
    assert project.ingest() == ""
    assert project.column("select site from sites order by 1") == ["A", "B"]


def test_the_sites_may_come_zipped(project):
    with zipfile.ZipFile(project.path / "sites.zip", "w") as archive:
        archive.write(project.path / "sites.csv", "sites.csv")
        archive.writestr("about.pdf", "")
    project.write("landaudit.toml", '[sites]\npath = "sites.zip"\n')
    assert project.ingest() == ""
    assert project.column("select site from sites order by 1") == ["A", "B"]


def test_a_folder_of_another_kind_of_file_asks_for_its_format(project):
    project.write("data/out.nc", "")
    assert "but has 'out.nc'. Other kinds need `format`" in project.ingest()


def test_a_zip_is_one_delivery_and_a_bomb_is_refused(project):
    def zipped(**members):
        with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in members.items():
                archive.writestr(f"folder/{name}.csv", text)
        return content.getvalue()

    project.write("data/good.zip", zipped(a=days(1), b=days(2, site="B")))
    project.write("data/half.zip", zipped(a=days(3, first=5), b=days("x", site="B")))
    project.write("data/bomb.zip", zipped(a="\n" * 70_000_000))
    bomb, half = project.ingest().splitlines()
    assert "b.csv: column 'latent_heat' has 'x'" in half and "500 times" in bomb
    assert project.column(VALUES) == [1, 2]


def test_a_parameter_set_is_its_table_whole(project):
    project.write("data/a.csv", days(1))
    project.section('path = "data"\n[parameters.p]\npath = "p.csv"')
    project.write("p.csv", "site,b,porosity\nA,4,0.4\nB,5,0.5\n")
    project.ingest()
    project.write("p.csv", "Site;B\nA;4,5\n")
    assert project.ingest() == ""
    expected = [("A", "b", 4.5)]
    assert project.rows("select site, parameter, value from parameters order by all") == expected


def test_what_a_service_gave_before_it_failed_is_kept(project, monkeypatch):
    told = []

    def fetch(context, held):
        told.append(held["site", "last"].rows())
        row = {"site": "A", "variable": "latent_heat", "interval_seconds": 3600, "value": 1.0}
        yield Delivery(pl.DataFrame([row | {"time": datetime(2020, 1, len(told), tzinfo=UTC)}]))
        if len(told) == 1:
            raise InputError("the token has expired")

    for module in (intake, arrivals):
        monkeypatch.setattr(module, "service_for", lambda name: SimpleNamespace(fetch=fetch))
    project.section('service = "awdb"\nstations = ["1:AL:SCAN"]\nstart = 2020-01-01')
    assert "the token has expired" in project.ingest()
    assert project.ingest() == ""
    assert told == [[], [("A", datetime(2020, 1, 1, tzinfo=UTC))]]
    assert project.column(VALUES) == [1, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('path = "x"\nformat = "amerflux"', "'ameriflux'"),
        ('format = "scan"', "exactly one of"),
        ('path = "x"\nstep = "hourly"', '"30min"'),
        ('path = "x"\nunits = { latent_heet = "W/m2" }', "'latent_heat'"),
    ],
)
def test_mistakes_in_a_section(project, keys, message):
    project.section(keys)
    with pytest.raises(UsageError, match=message):
        load_project(project.path)


def test_status_shows_gaps_flags_and_refusals_without_prefect_or_torch(project):
    project.write("data/a.csv", days(1, "", 9000, 4, 5))
    project.write("data/b.csv", days("[bold]x"))
    project.ingest()
    script = "import sys; from landaudit.cli.app import app; app(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, "status", "--project", project.path]
    *lines, modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    text = " ".join(" ".join(lines).split())
    assert "obs 1 4 2020-01-02 2020-01-06 06:00" in text and "20.0% 25.0% (1 range)" in text
    assert "data/b.csv (obs): column 'latent_heat' has '[bold]x'" in text and "failed" in text
    assert not {"prefect", "torch"} & set(modules.split())


def test_init_writes_a_valid_project_and_never_overwrites(tmp_path):
    assert landaudit("init", tmp_path / "new").returncode == 0
    assert list(load_project(tmp_path / "new").models) == ["version-1"]
    again = landaudit("init", tmp_path / "new")
    assert again.returncode == 2 and "exists already" in again.stderr
