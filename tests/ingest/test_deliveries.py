"""Ordinary handling of files, on synthetic data."""

import os
import shutil
from datetime import date

import netCDF4
import polars as pl
import pytest
from typer.testing import CliRunner

from landaudit.cli.app import app
from landaudit.flows.run import execute
from landaudit.tasks.ingest import arrivals, file_reader
from landaudit.tasks.ingest.arrivals import unread_files
from landaudit.warehouse import Warehouse
from landaudit.warehouse.series import store_series

VALUES = "select value from series where flag is null order by site, time"
COUNTS = "select sum(n_added), sum(n_revised), sum(n_withdrawn) from changes where run_id = {}"


def days(*values, first=1, site="A", column="latent_heat"):
    start = date(2020, 1, 1).toordinal() + first - 1
    rows = (f"{site},{date.fromordinal(day)},{value}\n" for day, value in enumerate(values, start))
    return f"site,date,{column}\n" + "".join(rows)


def more(text):
    return text.partition("\n")[2]


def forget(project, *arguments, answer=None):
    command = ["forget", *arguments, "--project", str(project.path), *["--yes"] * (answer is None)]
    result = CliRunner().invoke(app, command, input=answer, catch_exceptions=False)
    return result.output


@pytest.fixture
def said(capsys):
    return lambda: " ".join(capsys.readouterr().err.split())


@pytest.fixture
def model(project):
    def section(path, keys=""):
        sections = f'[forcing.f]\npath = "f.csv"\n[models.m]\npath = "{path}"\nforcing = "f"\n{keys}'
        project.write("landaudit.toml", f'[sites]\npath = "sites.csv"\n{sections}')

    project.write("f.csv", days(1, column="precipitation"))
    return section


OUTPUT = "select value from series where dataset = 'm' order by site, time"


def test_a_late_correction_in_a_rolling_file_withdraws_nothing(project, said):
    project.write("data/latest.csv", days(*range(1, 10)))
    project.ingest()
    project.write("data/latest.csv", days(20, "", first=2) + more(days(10, first=10)))
    project.ingest()
    assert project.column(VALUES) == [1, 20, 4, 5, 6, 7, 8, 9, 10]
    assert project.rows(COUNTS.format(2)) == [(1, 1, 1)]
    assert "1 values added, 1 revised and 1 withdrawn" in (text := said()) and "forget" not in text


def test_what_a_corrections_file_drops_is_kept_until_it_is_forgotten(project, said):
    project.write("data/main.csv", days(1, 2, 3))
    project.write("data/corrections.csv", days(20, 30, first=2))
    project.ingest()
    project.write("data/corrections.csv", days(20, first=2))
    project.ingest()
    assert project.column(VALUES) == [1, 20, 30]
    assert "`landaudit forget obs --file data/corrections.csv --earlier`" in said()
    forget(project, "obs", "--file", "data/corrections.csv", "--earlier")
    assert project.column(VALUES) == [1, 20, 3]


def test_forgetting_a_wrong_file_brings_back_what_it_hid(project):
    project.write("data/right.csv", days(1, 2))
    project.ingest()
    wrong = project.write("data/wrong.csv", days(7, "", 9))
    project.ingest()
    assert "2 values of obs would go" in forget(project, "obs", "--file", "wrong.csv", answer="n\n")
    assert project.column(VALUES) == [7, 9]
    forget(project, "obs", "--file", "wrong.csv", answer="y\n")
    project.section('path = "data"\nmissing = [99]')
    assert project.ingest() == "" and wrong.exists()
    assert project.column(VALUES) == [1, 2]
    assert list(Warehouse(project.path).sql(VALUES, run_id=2)["value"]) == [7, 9]


def test_a_station_that_left_a_file_is_named_with_the_command(project, said):
    project.write("data/a.csv", days(1, 2) + more(days(3, site="B")))
    project.ingest()
    project.write("data/a.csv", days(1, 2))
    project.ingest()
    assert "`landaudit forget obs --file data/a.csv --site B`" in said()
    forget(project, "obs", "--file", "data/a.csv", "--site", "B")
    assert project.column(VALUES) == [1, 2]


def test_a_backup_changes_nothing_and_the_run_says_how_to_go_back(project, said):
    for values in ((1, 2), (1, 5, 6), (1, 2)):
        project.write("data/a.csv", days(*values))
        project.ingest()
    assert project.column(VALUES) == [1, 5, 6]
    assert "--file data/a.csv --since-run 2`" in said()
    forget(project, "obs", "--file", "data/a.csv", "--since-run", "2")
    assert project.column(VALUES) == [1, 2]


def test_a_huge_file_is_known_again_though_it_is_hashed_only_after_reading(project, monkeypatch):
    monkeypatch.setattr(arrivals, "_LARGEST_HASHED_UNSEEN", 0)
    for values in ((1, 2), (1, 5, 6), (1, 2)):
        project.write("data/a.csv", days(*values))
        assert project.ingest() == ""
    assert project.column(VALUES) == [1, 5, 6]


def write_point(path, values, latitude=36.6):
    path.parent.mkdir(exist_ok=True)
    with netCDF4.Dataset(path, "w") as nc:
        nc.createDimension("time", len(values))
        nc.createVariable("time", "i4", "time").units = "hours since 2020-01-01"
        nc["time"][:] = range(len(values))
        for name, degrees, unit in (("lat", latitude, "north"), ("lon", -97.5, "east")):
            nc.createVariable(name, "f8").units = f"degrees_{unit}"
            nc[name][...] = degrees
        nc.createVariable("latent_heat", "f4", "time").units = "W m-2"
        nc["latent_heat"][:] = values


def test_touching_copying_or_moving_an_old_netcdf_file_undoes_no_revision(project):
    project.section('path = "data"\nformat = "netcdf"\nstamp = "end"')
    for name, values in (("old", [1, 2, 3]), ("new", [1, 20, 3])):
        write_point(project.path / f"data/{name}.nc", values)
        assert project.ingest() == ""
    os.utime(project.path / "data/old.nc")
    shutil.copy(project.path / "data/old.nc", project.path / "data/zz.nc")
    (project.path / "data/new.nc").rename(project.path / "data/aa.nc")
    warehouse = Warehouse(project.path)
    assert unread_files(warehouse.project, warehouse.snapshot(), "obs") == []
    assert project.ingest() == ""
    assert project.column(VALUES) == [1, 20, 3] and project.column("select max(run_id) from changes") == [2]


@pytest.mark.parametrize("has_copies", [True, False])
def test_new_units_and_a_new_offset_reach_values_whose_file_has_rolled_on(project, monkeypatch, has_copies):
    monkeypatch.setattr(file_reader, "_LARGEST_COPY", 1000 * has_copies)
    project.section('path = "data"\nunits = { precipitation = "mm" }')
    project.write("data/latest.csv", days(1, 2, column="precipitation"))
    project.ingest()
    project.write("data/latest.csv", days(2, 3, first=2, column="precipitation"))
    project.section('path = "data"\nunits = { precipitation = "cm" }')
    project.write("sites.csv", "site,latitude,longitude,utc_offset_hours\nA,36.6,-97.5,-7\n")
    assert project.ingest() == ""
    assert project.rows("select hour(time), value from series order by time") == [(7, 10), (7, 20), (7, 30)]


def test_values_that_cannot_follow_new_keys_are_flagged_until_the_keys_return(project, monkeypatch, said):
    monkeypatch.setattr(file_reader, "_LARGEST_COPY", 0)
    for first in (1, 2):
        project.write("data/latest.csv", days(first, first + 1, first=first, column="precipitation"))
        project.ingest()
    project.section('path = "data"\nunits = { precipitation = "cm" }')
    project.ingest()
    assert project.rows("select value, flag from series order by time") == [
        (1, "other keys"),
        (20, None),
        (30, None),
    ]
    assert "precipitation from data/latest.csv were read with other keys" in said()
    project.section('path = "data"')
    project.ingest()
    assert project.column(VALUES) == [1, 2, 3]


def test_a_shorter_run_elsewhere_replaces_the_stored_one_and_can_be_undone(project, model, said):
    model("bad.csv")
    project.write("bad.csv", days(0, 9, 9, 9))
    project.ingest()
    (project.path / "bad.csv").unlink()
    model("good.csv")
    project.write("good.csv", days(0, 2))
    assert project.ingest() == ""
    assert project.column(OUTPUT) == [0, 2]
    assert "The values of the earlier run leave the results, also where the new run has none" in said()
    forget(project, "m", "--since-run", "2")
    assert project.column(OUTPUT) == [0, 9, 9, 9]


def test_a_run_written_over_its_own_file_keeps_the_values_that_both_have(project, model):
    model("out.csv")
    for values in ((0, 9, 9, 9), (0, 2)):
        project.write("out.csv", days(*values))
        assert project.ingest() == ""
    assert project.column(OUTPUT) == [0, 2]


def test_a_continuing_feed_may_revise_its_last_days(project, model):
    model("latest.csv")
    for first, values in ((1, (1, 2, 3, 4)), (3, (30, 40, 50))):
        project.write("latest.csv", days(*values, first=first))
        assert project.ingest() == ""
    assert project.column(OUTPUT) == [1, 2, 30, 40, 50]


@pytest.mark.parametrize(("answer", "values"), [("revise", [7, 8, 3, 4]), ("replace", [7, 8])])
def test_where_it_cannot_be_told_the_run_asks(project, model, answer, values):
    model("out")
    project.write("out/1.csv", days(1, 2))
    project.write("out/2.csv", days(3, 4, first=3))
    project.ingest()
    project.write("out/1.csv", days(7, 8))
    assert "Is it another run of the model?" in project.ingest()
    assert project.column(OUTPUT) == [1, 2, 3, 4]
    model("out", f'on_overlap = "{answer}"')
    assert project.ingest() == ""
    assert project.column(OUTPUT) == values


def test_identifiers_that_lost_their_zeros_and_stations_without_values(project, said):
    project.write("sites.csv", "site,latitude,longitude\n01013500,47,-68\n02000000,40,-80\n")
    project.write("data/a.csv", days(1, site="1013500"))
    project.write("data/notes.pdf", "")
    assert project.ingest() == ""
    assert project.column("select distinct site from series") == ["01013500"]
    assert (text := said()).count("02000000") == 1 and "skipped data/notes.pdf" in text
    project.write("data/b.csv", days(2, first=2, site="1013500"))
    project.ingest()
    assert "02000000" not in (text := said()) and "skipped" not in text


def test_excluded_files_are_neither_read_nor_listed(project):
    project.write("data/a.csv", days(1))
    project.write("data/old/a.csv", "broken")
    project.section('path = "data"\nexclude = ["old"]')
    assert project.ingest() == ""
    assert project.column("select path from files where dataset = 'obs'") == ["data/a.csv"]


def test_rounding_at_a_limit_is_no_fault_and_a_wrong_unit_is_refused_in_any_format(project):
    project.write("data/a.csv", days(-1e-9, 2, -5, 3, 1, column="precipitation"))
    assert project.ingest() == ""
    assert project.rows("select value, flag from series order by time")[:3] == [
        (0, None),
        (2, None),
        (-5, "range"),
    ]
    write_point(project.path / "nc/x.nc", [9000, 9000, 1])
    project.section('path = "nc/x.nc"\nstamp = "end"')
    assert "most of latent_heat lies outside" in project.ingest()


def hours(*values, minute=0):
    rows = (f"A,2020-01-01T{hour:02}:{minute:02}Z,{value}\n" for hour, value in enumerate(values, 1))
    return "site,time,latent_heat\n" + "".join(rows)


def test_a_path_that_is_pointed_back_brings_back_that_run(project, model):
    project.write("a.csv", days(1, 2, 3))
    project.write("b.csv", days(7, 8, 9, 10))
    for name, values in (("a", [1, 2, 3]), ("b", [7, 8, 9, 10]), ("a", [1, 2, 3]), ("b", [7, 8, 9, 10])):
        model(f"{name}.csv")
        assert project.ingest() == ""
        assert project.column(OUTPUT) == values


def test_a_new_run_keeps_the_files_that_are_the_same_as_the_old_runs(project, model):
    for run, parts in (("v1", [(1, 2), (3, 4), (5, 6)]), ("v2", [(1, 2), (30, 40)])):
        model(run)
        for number, values in enumerate(parts):
            project.write(f"{run}/{number}.csv", days(*values, first=1 + 2 * number))
        assert project.ingest() == ""
    assert project.column(OUTPUT) == [1, 2, 30, 40]
    forget(project, "m", "--since-run", "2")
    assert project.ingest() == ""
    assert project.column(OUTPUT) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("stored", "rewritten"),
    [
        (days(*[1] * 3000), days(*[2] * 290, first=2712)),
        (days(1, 2, 3), days(10, 20, 30, 40)),
        (hours(1, 2, 3, 4), hours(10, 20, 30, minute=30)),
    ],
    ids=["the last ten months of eight years", "one station of two", "at other times"],
)
def test_rewritten_output_that_is_not_plainly_a_feed_is_not_blended(project, model, stored, rewritten):
    model("out")
    project.write("out/a.csv", stored)
    if "date" in stored:
        project.write("out/b.csv", days(1, 2, 3, site="B"))
    project.ingest()
    before = project.column(OUTPUT)
    project.write("out/a.csv", rewritten)
    assert "Is it another run of the model?" in project.ingest()
    assert project.column(OUTPUT) == before


def test_a_feed_may_correct_an_old_day(project, model):
    model("latest.csv")
    for content in (days(*[1] * 400), days(5, first=30) + more(days(6, first=401))):
        project.write("latest.csv", content)
        assert project.ingest() == ""
    assert project.column(OUTPUT) == [*[1] * 29, 5, *[1] * 370, 6]


@pytest.mark.parametrize("latitudes", [(36.601, 36.604), (36.604, 36.601)])
def test_a_new_run_at_another_point_replaces_the_stored_one(project, model, latitudes):
    for name, values, latitude in zip("ab", ([1, 2, 3], [10, 20]), latitudes, strict=True):
        model(f"{name}.nc", 'stamp = "end"')
        write_point(project.path / f"{name}.nc", values, latitude)
        assert project.ingest() == ""
    assert project.column(OUTPUT) == [10, 20]


def test_the_nearer_point_wins_but_not_over_its_own_files_later_content(project):
    project.section('path = "data"\nformat = "netcdf"\nstamp = "end"')
    for name, value, latitude, shown in (("a", 1, 36.601, 1), ("b", 2, 36.606, 1), ("a", 3, 36.603, 3)):
        write_point(project.path / f"data/{name}.nc", [value] * 2, latitude)
        assert project.ingest() == ""
        assert project.column(VALUES) == [shown] * 2


def test_a_models_file_that_path_leaves_out_is_named(project, model, said):
    project.write("out/1.csv", days(7, 8))
    project.write("out/2.csv", days(1, 2, 3))
    for path in ("out", "out/1.csv"):
        model(path)
        project.ingest()
    assert "`landaudit forget m --file out/2.csv`" in said()


def test_narrowing_variables_loses_nothing_of_a_file_that_has_gone(project, monkeypatch):
    monkeypatch.setattr(file_reader, "_LARGEST_COPY", 0)
    file = project.write("data/a.csv", days("1,2", column="latent_heat,sensible_heat"))
    project.ingest()
    file.unlink()
    for keys, values in (('variables = ["latent_heat"]', [1]), ("", [1, 2])):
        project.section(f'path = "data"\n{keys}')
        assert project.ingest() == ""
        assert sorted(project.column(VALUES)) == values


def test_times_that_state_their_offset_do_not_move_with_the_clock(project, monkeypatch):
    monkeypatch.setattr(file_reader, "_LARGEST_COPY", 0)
    file = project.write("data/a.csv", hours(1, 2))
    project.ingest()
    file.unlink()
    project.section('path = "data"\nclock = "local-standard"')
    assert project.ingest() == ""
    assert project.rows("select hour(time), flag from series order by time") == [(1, None), (2, None)]


@pytest.mark.parametrize("keys", ['path = "maps/a.csv"', 'path = "maps"\nexclude = ["b.csv"]'])
def test_a_file_that_the_keys_leave_out_leaves_a_parameter_set(project, keys):
    project.write("maps/a.csv", "site,x\nA,1\n")
    project.write("maps/b.csv", "site,y\nA,2\n")
    for its, names in (('path = "maps"', ["x", "y"]), (keys, ["x"]), ('path = "maps"', ["x", "y"])):
        project.write("landaudit.toml", f'[sites]\npath = "sites.csv"\n[parameters.p]\n{its}\n')
        assert project.ingest() == ""
        assert project.column("select parameter from parameters order by all") == names


def test_forgetting_among_stations_with_and_without_an_offset(project):
    rows = "".join(f"S{number},20,80,\n" for number in range(30))
    project.write("sites.csv", f"site,latitude,longitude,utc_offset_hours\nA,20,80,5.5\n{rows}")
    project.write("data/a.csv", days(1, 2))
    project.ingest()
    forget(project, "obs", "--from", "2020-01-02")
    assert project.column(VALUES) == [1]


def test_a_file_takes_over_again_from_the_built_in_model(project, model):
    def compute(run):
        query = "select site, variable, time, interval_seconds from series where dataset = 'm'"
        store_series(run.warehouse, "m", run.warehouse.sql(query).with_columns(value=pl.lit(9.0)), "sac-sma")

    model("out.csv")
    project.write("out.csv", days(1, 2))
    project.ingest()
    project.write("landaudit.toml", '[sites]\npath = "sites.csv"\n')
    project.ingest()
    execute(Warehouse(project.path).project, "test", [compute])
    assert project.column(OUTPUT) == [9, 9]
    model("out.csv")
    assert project.ingest() == ""
    assert project.column(OUTPUT) == [1, 2]
