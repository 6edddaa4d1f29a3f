"""The three kinds of experiment through the stage and the commands, on synthetic basins and stations."""

import socket
import sys

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from projects import landaudit, run_stages

from landaudit.cli.commands.sensitivity import design
from landaudit.flows.run import execute
from landaudit.tasks.sensitivity import outside
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import LandauditError
from landaudit.warehouse.project import load_project
from landaudit.warehouse.results import Result
from landaudit.warehouse.tables.attribution import INPUT_INFORMATION

DAYS = np.datetime64("2001-01-01") + np.arange(100)
FLOW = 1 + np.arange(100) % 25 / 5
BASIN = """
[sites]
path = "sites.csv"
[observations.gauge]
path = "gauge.csv"
[sensitivity.basin]
trajectories = 3
likelihood_sites = []
outlet = "outlet"
multipliers = {both = ["gain", "hill"]}
parameters = {gain = [1, 3], hill = [0, 5], idle = [0, 1]}
"""
RESULT = """select location, metric, parameter, mu_star, n_effects, is_selected from sensitivities
    order by location, metric, parameter"""


def basin(folder, keys=""):
    (folder / "landaudit.toml").write_text(BASIN + keys)
    (folder / "sites.csv").write_text("site,latitude,longitude\noutlet,39,-76\nslope,39,-76.1\n")
    pl.DataFrame({"site": "outlet", "date": DAYS, "streamflow": FLOW}).write_csv(folder / "gauge.csv")
    return folder


def cluster(folder, file="design.csv"):
    """The user's model: the outlet answers only `gain`, and the hillslope only `hill`."""
    return pl.concat(
        pl.DataFrame({"run": run, "site": site, "date": DAYS, "streamflow": flow})
        for run, gain, hill, _ in pl.read_csv(folder / "sensitivity/basin" / file).iter_rows()
        for site, flow in (("outlet", gain * FLOW), ("slope", hill + FLOW[::-1]))
    )


def delivered(folder, outputs=None, keys=""):
    design("basin", project=basin(folder, 'outputs = "out"\n' + keys))
    (folder / "out").mkdir()
    (outputs or (lambda table: table))(cluster(folder)).write_csv(folder / "out/all.csv")
    return run_stages(folder, "ingest", "sensitivity")


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("basin")
    assert delivered(folder).problems == []
    return Warehouse(folder)


def test_an_outside_model_s_effects_are_those_worked_out_by_hand(analysed):
    mu_star = {row[:3]: row[3] for row in analysed.sql(RESULT).iter_rows()}
    # The outlet's high days are its 8 at 5.6 or 5.8 mm, and `gain` spans 2.
    assert mu_star["outlet", "sae_high", "gain"] == pytest.approx(2 * 4 * (5.6 + 5.8))
    assert mu_star["outlet", "percent_bias", "gain"] == pytest.approx(200)
    assert mu_star["slope", "samd_low", "hill"] > 0 == mu_star["slope", "samd_low", "gain"]
    query = """select parameter, is_selected, is_missed_by_gauges, is_missed_by_calibration
        from sensitivity_selection order by parameter"""
    assert analysed.sql(query).rows() == [
        ("gain", True, False, False),
        ("hill", True, True, True),
        ("idle", False, False, False),
    ]
    curve = analysed.sql("select scope, n_selected from sensitivity_curve where top_percent = 100")
    assert dict(curve.rows()) == {"decision": 2, "gauged decision": 1, "calibration": 1}
    verdicts = analysed.sql(
        "select distinct verdict, large from sensitivity_multipliers where location = 'slope'"
    )
    assert verdicts.rows() == [("calibrate the large", ["hill"])]


def test_each_member_of_a_constrained_set_stands_beside_its_own_information(tmp_path):
    def carry_information(run):
        carried = {"kind": ["parameter"] * 2 + ["forcing"], "name": ["gain", "idle", "hill"]}
        rows = pl.DataFrame(
            {"model": "basin", "target": "streamflow", **carried, "added_nats": [0.1, 0.3, 9]}
        )
        run.warehouse.publish("attribution", [Result(("basin",), {}, {INPUT_INFORMATION: rows})], keep=[])

    delivered(tmp_path, keys='ordered = [["idle", "gain"]]')
    execute(load_project(tmp_path), "test", [carry_information])
    query = """select parameter, screened_as, added_nats, information_rank from sensitivity_information
        order by parameter"""
    assert Warehouse(tmp_path).sql(query).rows() == [
        ("gain", "gain+idle", 0.1, 2),
        ("hill", "hill", None, None),
        ("idle", "gain+idle", 0.3, 1),
    ]


def test_a_file_per_run_and_a_batched_parquet_give_the_same(analysed, tmp_path, monkeypatch):
    design("basin", project=basin(tmp_path))
    (folder := tmp_path / "sensitivity/basin/outputs").mkdir()
    assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    assert Warehouse(tmp_path).sql("select status from sensitivity_experiments").item() == "waiting"
    for (run,), rows in cluster(tmp_path).partition_by("run", as_dict=True, include_key=False).items():
        rows.rename(str.upper).write_csv(folder / f"run{run}_v2.csv", separator=";", decimal_comma=True)
    assert run_stages(tmp_path, "sensitivity").problems == []
    assert_frame_equal(Warehouse(tmp_path).sql(RESULT), analysed.sql(RESULT))

    # Outputs that are archived withdraw nothing.
    folder.rename(tmp_path / "archive")
    run_stages(tmp_path, "sensitivity")
    assert len(Warehouse(tmp_path).sql(RESULT)) == len(analysed.sql(RESULT))

    folder.mkdir()
    monkeypatch.setattr(outside, "_ROWS_PER_BATCH", 700)
    cluster(tmp_path).sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / "all.parquet")
    assert run_stages(tmp_path, "sensitivity").problems == []
    assert_frame_equal(Warehouse(tmp_path).sql(RESULT), analysed.sql(RESULT))
    assert Warehouse(tmp_path).sql("select count(distinct run_id) from sensitivity_trend").item() == 2


def test_half_daily_outputs_are_summed_to_the_day(analysed, tmp_path):
    def by_halves(table):
        start = pl.col("date").cast(pl.Datetime("us", "UTC"))
        halves = (table.with_columns(time=start + pl.duration(hours=h)) for h in (12, 24))
        return pl.concat(halves).drop("date").with_columns(pl.col("streamflow") / 2)

    assert delivered(tmp_path, by_halves).problems == []
    assert_frame_equal(Warehouse(tmp_path).sql(RESULT), analysed.sql(RESULT))


def test_failed_runs_are_reported_and_left_out(tmp_path):
    crashed = (pl.col("run") == 1) | ((pl.col("run") == 8) & (pl.col("date") > pl.date(2001, 3, 1)))
    assert delivered(tmp_path, lambda table: table.filter(~crashed)).problems == []
    warehouse = Warehouse(tmp_path)
    assert warehouse.sql("select run, reason from sensitivity_failures order by run").rows() == [
        (1, "no output"),
        (8, "at outlet, no streamflow on 40 of 100 steps"),
    ]
    bias = warehouse.sql(RESULT).filter(metric="percent_bias")
    assert bias["n_effects"].sum() == 9 - 2
    assert bias["mu_star"].max() == pytest.approx(200)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (
            lambda t: t.with_columns(pl.col("run") - 1),
            "all.csv: it has run 0, but the design's runs are 1 to 12",
        ),
        (lambda t: t.filter(pl.col("run") < 5), "8 of the design's 12 runs failed or have no output"),
        (lambda t: t.drop("run"), "no column 'run', and no run number in its name"),
        (
            lambda t: t.with_columns(pl.col("run").clip(0, 11), pl.col("streamflow") + pl.col("run")),
            "two different",
        ),
        (lambda t: t.filter(site="slope"), "no output at site 'outlet'"),
    ],
)
def test_outputs_that_do_not_match_the_design_are_refused(tmp_path, outputs, message):
    (problem,) = delivered(tmp_path, outputs).problems
    assert message in problem


def test_a_crashed_run_s_own_file_is_a_failed_run(tmp_path):
    design("basin", project=basin(tmp_path, 'outputs = "job-*/flow.csv"'))
    for (run,), rows in cluster(tmp_path).partition_by("run", as_dict=True, include_key=False).items():
        (tmp_path / f"job-{run}").mkdir()
        (tmp_path / f"job-{run}/flow.csv").write_text("" if run == 5 else rows.write_csv())
    assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    assert Warehouse(tmp_path).sql("select run, reason from sensitivity_failures").rows() == [
        (5, "flow.csv: it is empty")
    ]


def test_a_changed_design_cannot_be_paired_with_the_old_outputs(tmp_path):
    delivered(tmp_path)
    basin(tmp_path, 'outputs = "out"\nseed = 1')
    (problem,) = run_stages(tmp_path, "sensitivity").problems
    assert "have changed since" in problem
    assert len(Warehouse(tmp_path).sql(RESULT))
    with pytest.raises(LandauditError, match="move them away"):
        design("basin", project=tmp_path)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("parameters = {a = [3, 1]}", "bounds of a are inverted"),
        ('parameters = {a = [2, 3], b = [0, 1]}\nordered = [["a", "b"]]', "a ≤ b is impossible"),
        ('parameters = ["a"]', r"a needs \[lowest, highest\]"),
        ('model = "sac"', "no .models. section is named 'sac'"),
    ],
)
def test_mistakes_in_the_section_are_usage_errors(tmp_path, keys, message):
    (tmp_path / "landaudit.toml").write_text(f"[sensitivity.x]\n{keys}")
    with pytest.raises(LandauditError, match=message) as caught:
        design("x", project=tmp_path)
    assert caught.value.exit_code == 2


def test_an_outside_model_gets_sobol_indices_on_request(tmp_path):
    delivered(tmp_path, keys="sobol_samples = 64")
    design("basin", sobol=True, project=tmp_path)
    cluster(tmp_path, "sobol-design.csv").write_parquet(tmp_path / "out/sobol.parquet")
    assert run_stages(tmp_path, "sensitivity").problems == []
    totals = Warehouse(tmp_path).sql("select parameter, total from sobol_indices where metric = 'sae_high'")
    assert dict(totals.rows()) == pytest.approx({"gain": 1, "hill": 0}, abs=0.1)


MODEL = """
import csv, datetime, pathlib, sys
run, gain, parameters, output = sys.argv[1:]
hill = float(next(csv.DictReader(open(parameters)))["hill"])
pathlib.Path("calls", run).touch()
with open(output, "w") as file:
    print("site,date,streamflow", file=file)
    for day in range(100):
        date = datetime.date(2001, 1, 1) + datetime.timedelta(day)
        print(f"outlet,{date},{float(gain) * (1 + day % 25 / 5)}", file=file)
        print(f"slope,{date},{hill + 1 + (99 - day) % 25 / 5}", file=file)
sys.exit(run == "4" and pathlib.Path("broken").exists())
"""


def test_a_command_runs_each_set_once_and_resumes(analysed, tmp_path):
    command = [sys.executable, "-S", "model.py", "{run}", "{gain}", "{parameters}", "{output}"]
    basin(tmp_path, f'command = {command}\ncommand_inputs = ["model.py"]\n')
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "calls").mkdir()
    (tmp_path / "broken").touch()
    assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    run, reason = Warehouse(tmp_path).sql("select run, reason from sensitivity_failures").row(0)
    assert (run, reason[:31]) == (4, "the command ended with status 1")

    for made in [
        tmp_path / "broken",
        *tmp_path.glob("calls/*"),
        *tmp_path.glob("sensitivity/*/*/run-000012.csv"),
    ]:
        made.unlink()
    basin(tmp_path, f'command = {command}\ncommand_inputs = ["model.py"]\nresamples = 999')
    assert run_stages(tmp_path, "sensitivity").problems == []
    assert {path.name for path in tmp_path.glob("calls/*")} == {"4", "12"}
    assert_frame_equal(Warehouse(tmp_path).sql(RESULT), analysed.sql(RESULT))


def stations(folder, sections, days=200, count=2):
    """A project with synthetic weather at `count` stations. Returns that weather."""
    rng = np.random.default_rng(0)
    rain = rng.exponential(3, (count, 400)).round(1)[:, :days]
    names = [f"S{index}" for index in range(count)]
    pl.DataFrame({"site": names, "latitude": 40, "longitude": 0}).write_csv(folder / "sites.csv")
    table = pl.DataFrame(
        {
            "site": np.repeat(names, days),
            "date": np.tile(np.datetime64("2001-01-01") + np.arange(days), count),
            "precipitation": rain.ravel(),
            "air_temperature": 290.0,
        }
    )
    table.write_csv(folder / "forcing.csv")
    header = '[sites]\npath = "sites.csv"\n[forcing.weather]\npath = "forcing.csv"\n'
    (folder / "landaudit.toml").write_text(header + sections)
    return table


BUILT_IN = """
[observations.gauge]
path = "gauge.csv"
[models.sac]
run = "sac-sma"
forcing = "weather"
[sensitivity.flow]
model = "sac"
outlet = "S0"
end = 2001-06-30
trajectories = 4
sobol_samples = 16
parameters = {pxadj = [0.5, 1.5], mfmax = "typical", field_capacity = [0.2, 0.45]}
"""


def built_in(folder, days):
    table = stations(folder, BUILT_IN, days).filter(site="S0")
    flow = 0.2 + pl.col("precipitation").ewm_mean(span=5) / 4
    table.select("site", "date", streamflow=flow, nitrogen=1 / flow).head(190).write_csv(folder / "gauge.csv")


def test_the_built_in_model_is_screened_until_its_inputs_stop_changing(tmp_path):
    built_in(tmp_path, 200)
    assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    warehouse = Warehouse(tmp_path)
    result = warehouse.sql(RESULT)
    assert result.filter(location="S0")["metric"].n_unique() == 10
    assert set(result.filter(location="S1")["metric"]) == {"samd_high", "samd_low", "samd_other"}
    assert (result.filter(parameter="mfmax")["mu_star"] == 0).all()  # it never snows
    assert (result.filter(parameter="pxadj")["mu_star"] > 0).all()
    assert "pxadj" in warehouse.sql("from sobol_indices")["parameter"]

    built_in(tmp_path, 201)
    run_stages(tmp_path, "ingest", "sensitivity")
    assert warehouse.sql("select distinct run_id from sensitivities_history").rows() == [(1,)]


def test_spin_up_counts_from_the_day_on_which_the_model_starts(tmp_path):
    section = 'model = "sac"\ntrajectories = 2\nsobol_samples = 0\nparameters = ["pxadj"]\n'
    sections = f"""[models.sac]\nrun = "sac-sma"\nforcing = "weather"
        [sensitivity.spun]\n{section}spin_up_years = 0.2
        [sensitivity.dated]\n{section}start = 2001-06-23"""  # 73 days after the first with rain
    table = stations(tmp_path, sections, 250)
    late = pl.when(pl.col("date") >= pl.date(2001, 4, 11)).then("precipitation")
    table.with_columns(late).write_csv(tmp_path / "forcing.csv")
    assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    query = "select target, location, metric, mu_star from sensitivities where experiment = '{}' order by all"
    spun, dated = (Warehouse(tmp_path).sql(query.format(name)) for name in ("spun", "dated"))
    assert spun["mu_star"].max() > 0
    assert_frame_equal(spun, dated)


@pytest.mark.long
def test_analyze_runs_the_command_and_prints_the_selection(tmp_path):
    command = [sys.executable, "-S", "model.py", "{run}", "{gain}", "{parameters}", "{output}"]
    basin(tmp_path, f"command = {command}\nsobol_samples = 16")
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "calls").mkdir()
    done = landaudit("sensitivity", "analyze", "basin", "--project", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "12 runs, 0 failed; 2 locations, 1 gauged" in done.stdout
    assert set(Warehouse(tmp_path).sql("from sobol_indices")["parameter"]) == {"gain", "hill"}


EMULATED = """
[parameters.table]
path = "parameters.csv"
[models.held]
path = "held.csv"
forcing = "weather"
parameters = "table"
"""


def test_a_version_held_as_output_is_emulated_unless_that_fails_at_unseen_sites(tmp_path):
    def deliver(days):
        table = stations(tmp_path, EMULATED, days, count=30)
        rng = np.random.default_rng(1)
        values = {name: rng.random(30) for name in ("porous", "idle", "tag")}
        pl.DataFrame({"site": table["site"].unique(maintain_order=True), **values}).write_csv(
            tmp_path / "parameters.csv"
        )
        wet = pl.col("precipitation").ewm_mean(span=9).over("site") / 40
        own, unknown = (pl.Series(np.repeat(v, days)) for v in (values["porous"] ** 2, rng.random(30)))
        outputs = table.select(
            "site", "date", soil_moisture_10cm=wet + 0.3 * own, soil_moisture_100cm=wet + 0.3 * unknown
        )
        outputs.write_csv(tmp_path / "held.csv")

    deliver(100)
    assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    warehouse = Warehouse(tmp_path)
    about = warehouse.sql(
        "select status, kind, emulator_skill > 0.8 from sensitivity_experiments order by target"
    )
    assert about.rows() == [("withheld", "emulator", False), ("complete", "emulator", True)]
    selected = warehouse.sql(
        "select distinct experiment, target, parameter from sensitivities where is_selected"
    )
    assert selected.rows() == [("emulator/held", "soil_moisture_10cm", "porous")]

    deliver(101)
    run_stages(tmp_path, "ingest", "sensitivity")
    run_stages(tmp_path, "sensitivity", retrain=True)
    assert warehouse.sql("select distinct run_id from sensitivity_trend order by all").rows() == [(1,), (3,)]


def test_classes_of_another_scheme_withhold_the_emulator_and_fail_no_run(tmp_path):
    table = stations(tmp_path, EMULATED)
    table.select("site", "date", soil_moisture_10cm=0.2).write_csv(tmp_path / "held.csv")
    (tmp_path / "parameters.csv").write_text("site,vegetation_class\nS0,10\nS1,19\n")
    assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    status, reason = Warehouse(tmp_path).sql("select status, reason from sensitivity_experiments").row(0)
    assert status == "withheld"
    assert "vegetation_class 19 is not a land class" in reason


def test_a_gauge_taken_out_of_the_sites_is_missed(tmp_path):
    assert delivered(tmp_path).problems == []
    (tmp_path / "sites.csv").write_text("site,latitude,longitude\nslope,39,-76.1\n")
    (problem,) = run_stages(tmp_path, "ingest", "sensitivity").problems
    assert "the outlet 'outlet' has no observed streamflow" in problem


def test_dropping_the_default_chain_of_recessions_screens_again(tmp_path):
    section = """[models.sac]\nrun = "sac-sma"\nforcing = "weather"
        [sensitivity.all]\nmodel = "sac"\ntrajectories = 2\nsobol_samples = 0\ntargets = ["streamflow"]\n"""
    for keys, name in (("", "uzk+lzsk+lzpk"), ("ordered = []", "uzk")):
        stations(tmp_path, section + keys, count=1)
        assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
        assert name in Warehouse(tmp_path).sql("from sensitivities")["parameter"]


def test_an_outside_model_is_screened_without_the_cluster(analysed, tmp_path):
    design("basin", project=basin(tmp_path, 'outputs = "out.csv"\n'))
    cluster(tmp_path).write_csv(tmp_path / "out.csv")
    toml = tmp_path / "landaudit.toml"
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        toml.write_text(f'dask = "tcp://127.0.0.1:{silent.getsockname()[1]}"{toml.read_text()}')
        assert run_stages(tmp_path, "ingest", "sensitivity").problems == []
    assert_frame_equal(Warehouse(tmp_path).sql(RESULT), analysed.sql(RESULT))
