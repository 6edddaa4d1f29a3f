"""The installed command, through real Prefect flows."""

import csv
import io
import json
import os
import shutil

import pytest
from projects import landaudit, run_stages

from landaudit.lib.twin import generate, true_shares
from landaudit.tasks.demo import write_demo


def test_run_prints_what_sql_shows_and_a_refused_file_fails_only_itself(tmp_path):
    write_demo(tmp_path, n_sites=6, n_years=2, versions=[])
    first = landaudit("run", cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    assert "synthetic" in first.stdout
    rows = json.loads(landaudit("sql", "from efficiencies", "--format", "json", "--project", tmp_path).stdout)
    assert len(rows) == 2
    for row in rows:
        assert f"{row['forcing_nats']:.3f}" in first.stdout and row["summary"] in first.stdout

    (tmp_path / "baseline.parquet").write_text("not parquet")
    second = landaudit("run", cwd=tmp_path)
    assert second.returncode == 1
    assert "baseline.parquet" in second.stderr and "Traceback" not in second.stderr
    assert rows[0]["summary"] in second.stdout
    query = "select status, regressions_trained > 0 as trained from runs order by run_id"
    assert landaudit("sql", query, "--format", "csv", cwd=tmp_path).stdout.split()[1:] == [
        "completed,true",
        "failed,false",
    ]
    earlier = landaudit("sql", "--run", 1, "select count(*) from runs", "--format", "csv", cwd=tmp_path)
    assert earlier.stdout.split()[-1] == "1"


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["sql", "from efficiencies"]])
def test_quick_commands_load_nothing_heavy(demo_project, arguments):
    done = landaudit(*arguments, cwd=demo_project, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in loaded
    assert not loaded & {"prefect", "torch", "numba", "sklearn", "streamlit", "scipy"}


def test_mistakes_exit_with_their_code_and_no_traceback(demo_project, tmp_path):
    for arguments, folder, code, cause in [
        (["run"], tmp_path, 2, "no project here"),
        (["sql", "from nowhere"], demo_project, 1, "nowhere"),
        (["sql", "--run", "99", "select 1"], demo_project, 2, "no finished run 99"),
    ]:
        done = landaudit(*arguments, cwd=folder)
        assert (done.returncode, done.stdout) == (code, "")
        assert cause in done.stderr and "Traceback" not in done.stderr


def test_users_text_stays_text(demo_project):
    query = "select '=1+1' as a, -2 as b, '[red]x[/red]' as c, '-3' as d"
    printed = landaudit("sql", query, "--format", "csv", cwd=demo_project).stdout
    assert list(csv.reader(io.StringIO(printed)))[1] == ["'=1+1", "-2", "[red]x[/red]", "-3"]
    assert "[red]x[/red]" in landaudit("sql", query, cwd=demo_project).stdout


def test_the_shell_reads_queries_over_several_lines(demo_project):
    typed = "create view v as\nselect count(*) as n from sites;\nfrom v;\n"
    assert landaudit("sql", "--format", "csv", cwd=demo_project, input=typed).stdout.split() == ["n", "14"]


def test_every_select_of_a_script_is_answered(tmp_path):
    (tmp_path / "landaudit.toml").touch()
    typed = "create table t (b int); insert into t values (2); select 1 as a; -- the first\nfrom t;\n"
    assert landaudit("sql", "--format", "csv", cwd=tmp_path, input=typed).stdout.split() == list("a1b2")


def test_a_satellites_gaps_do_not_hide_the_stations(demo_project):
    listed = landaudit("status", cwd=demo_project).stdout.partition("most gaps")[2].partition("Last runs")[0]
    assert "stations " in listed and "retrieval" not in listed


def test_the_demo_shows_what_was_planted_beside_what_was_found(demo_project, tmp_path):
    done = landaudit("demo", shutil.copytree(demo_project, tmp_path / "demo"))
    assert done.returncode == 0, done.stderr
    assert "synthetic" in done.stdout and "dashboard --project" in done.stdout
    lines = [line for line in done.stdout.splitlines() if line.startswith("worse-parameters")]
    assert [line.count("worse, parameters") for line in lines] == [0, 0, 2, 2]
    truth = true_shares(generate(n_sites=14, n_years=4), "worse-parameters", "soil_moisture_10cm", 0.01)
    assert lines[0].split()[2:7] == ["true", *(f"{share:z.0%}" for share in truth.values())]


def test_the_demo_leaves_a_folder_that_is_not_its_own_alone(tmp_path):
    (tmp_path / "landaudit.toml").write_text("# mine")
    assert landaudit("demo", tmp_path).returncode == 2
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("landaudit.toml", "# mine")]


def test_compare_lists_as_many_stations_as_asked_with_their_places(demo_project):
    done = landaudit("compare", "baseline", "worse-structure", "--stations", 2, cwd=demo_project)
    listed = [line.split()[:3] for line in done.stdout.splitlines() if line.startswith("TWIN-")]
    sites = {
        row["site"]: row for row in csv.DictReader((demo_project / "sites.csv").read_text().splitlines())
    }
    assert done.returncode == 3 and len(listed) == 2 * 4
    for site, latitude, longitude in listed:
        place = [float(sites[site][name]) for name in ("latitude", "longitude")]
        assert [float(latitude), float(longitude)] == pytest.approx(place, abs=1e-3)


def test_files_refused_for_one_cause_share_a_line_after_the_sites_fault(tmp_path):
    (tmp_path / "landaudit.toml").write_text('[sites]\npath = "sites.csv"\n[observations.a]\npath = "a"\n')
    (tmp_path / "a").mkdir()
    for day in range(1, 31):
        (tmp_path / "a" / f"{day:02}.csv").write_text(f"site,date,latent_heat\nA,2020-01-{day:02},5\n")
    of_sites, of_files = run_stages(tmp_path, "ingest").problems
    assert "sites.csv" in of_sites and "unknown site" in of_files and "29 more" in of_files
    assert landaudit("status", cwd=tmp_path).stdout.count("unknown site") == 1

    (tmp_path / "sites.csv").write_text("Site,Lat,Lon\nA,40,-100\n")
    assert run_stages(tmp_path, "ingest").problems == []


def test_status_says_that_a_broken_project_file_stops_every_run(tmp_path):
    (tmp_path / "landaudit.toml").write_text("[benchmark\n")
    done = landaudit("status", cwd=tmp_path)
    assert done.returncode == 2 and "No run can start" in done.stderr and "line 1" in done.stderr
