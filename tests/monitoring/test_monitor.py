"""The stage and the command, on a small twin experiment."""

import json
import shutil
import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from projects import run_stages
from typer.testing import CliRunner

from landaudit.analysis import shared_steps
from landaudit.analysis.comparison import compare
from landaudit.cli.app import app
from landaudit.cli.notices import show_attention
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import UsageError

TARGET = "soil_moisture_10cm"
STAGES = ("ingest", "benchmark", "monitor")
LAST_DAY = date(2024, 10, 31)


def add_version(folder, name, rows, parameters="survey", structure=None):
    rows.write_parquet(folder / f"{name}.parquet")
    with (folder / "landaudit.toml").open("a") as file:
        file.write(f'\n[models.{name}]\npath = "{name}.parquet"\nforcing = "weather"\n')
        file.write(
            f'parameters = "{parameters}"\n' * bool(parameters) + f'structure = "{structure or name}"\n'
        )


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    """The project, run on observations up to `LAST_DAY`, and the month in which `degrades` does."""
    folder = tmp_path_factory.mktemp("twin")
    world = write_demo(folder, n_sites=8, n_years=3, versions=["degrades"])
    text = (folder / "landaudit.toml").read_text()
    (folder / "landaudit.toml").write_text(
        text.replace("[benchmark]", f'[benchmark]\ntargets = ["{TARGET}"]')
    )
    observed = pl.read_parquet(folder / "observations.parquet")
    observed.write_parquet(folder / "all-observations.parquet")
    observed.filter(pl.col("date") <= LAST_DAY).write_parquet(folder / "observations.parquet")
    baseline, degrades = (pl.read_parquet(folder / f"{name}.parquet") for name in ("baseline", "degrades"))
    is_kept = (pl.col("site") > "TWIN-02") & (pl.col("date") > date(2023, 3, 10))
    add_version(folder, "patchy", baseline.filter(is_kept).with_columns(pl.col(TARGET) + 1e-4))
    add_version(folder, "late", baseline.filter(pl.col("date") <= LAST_DAY - timedelta(days=10)))
    add_version(folder, "brief", degrades.filter(pl.col("date") > date(2024, 8, 20)), parameters=None)
    add_version(folder, "unparameterised", degrades, parameters=None, structure="late-fault")
    assert run_stages(folder, *STAGES).problems == []
    return Warehouse(folder), world.onset


def comparison(warehouse, model):
    return warehouse.sql("from comparisons where model = ?", [model]).row(0, named=True)


def command(warehouse, *arguments):
    return CliRunner().invoke(app, ["compare", *arguments, "--project", str(warehouse.project.folder)])


def test_the_stored_verdict_is_what_the_rows_give_and_what_compare_returns(twin):
    warehouse, _ = twin
    row = comparison(warehouse, "degrades")
    n, change = warehouse.sql(
        """select count(*), avg(b.model_nats - a.model_nats) from pairs a join pairs b using (site, time)
        where a.model = 'baseline' and b.model = 'degrades'"""
    ).row(0)
    assert (row["verdict"], row["cause"], row["n"], row["n_dropped_model"]) == ("worse", "structure", n, 0)
    assert row["change_nats_low"] < row["change_nats"] == pytest.approx(change, rel=1e-5)
    stored = warehouse.sql("select * exclude (run_id, result_id) from comparisons where model = 'degrades'")
    assert_frame_equal(
        compare(warehouse.snapshot(), warehouse.project, "baseline", "degrades").verdicts, stored
    )


def test_late_output_is_dropped_and_identical_output_is_recognised(twin):
    warehouse, _ = twin
    row = comparison(warehouse, "late")
    counts = dict(warehouse.sql("select model, n from efficiencies").rows())
    assert (row["verdict"], row["is_identical"], row["change_nats"]) == ("no detectable change", True, 0)
    assert (row["n"], row["n_dropped_baseline"]) == (counts["late"], counts["baseline"] - counts["late"])
    assert row["n_dropped_baseline"] > 0
    assert "late ends earlier (on 2024-10-21)" in row["coverage_note"]


def test_covering_fewer_stations_and_days_is_no_change(twin):
    warehouse, _ = twin
    row = comparison(warehouse, "patchy")
    as_stored = warehouse.sql(
        """select avg(b.model_nats - a.model_nats) from pairs a join pairs b using (site, time)
        where a.model = 'baseline' and b.model = 'patchy'"""
    ).item()
    assert abs(as_stored) > 0.005  # the trap: each version's histograms know other stations
    assert (row["verdict"], row["is_identical"], row["n_sites"]) == ("no detectable change", False, 6)
    assert abs(row["change_nats"]) < 1e-3
    assert "lacks 2 of the 8 stations of baseline; patchy begins later (on 2023-03-11" in row["coverage_note"]
    assert "smallest that could have been seen" in row["reason"]


def test_a_sample_of_a_long_record_gives_the_same_answer(twin, monkeypatch):
    warehouse, _ = twin
    arguments = (warehouse.snapshot(), warehouse.project, "patchy", "degrades")
    whole = compare(*arguments).verdicts.row(0, named=True)
    monkeypatch.setattr(shared_steps, "_SAMPLE_ROWS", whole["n"] - 1)
    monkeypatch.setattr(shared_steps, "_RESCORED_PER_SITE", 1)
    sampled = compare(*arguments).verdicts.row(0, named=True)
    assert (sampled["verdict"], sampled["n"]) == ("worse", whole["n"])
    assert whole["change_nats_low"] < sampled["change_nats"] < whole["change_nats_high"]


def test_joining_a_few_stations_at_a_time_gives_the_same_answer(twin, monkeypatch):
    warehouse, _ = twin
    arguments = (warehouse.snapshot(), warehouse.project, "patchy", "degrades")
    at_once = compare(*arguments, where=False).metrics
    monkeypatch.setattr(shared_steps, "_JOINED_AT_ONCE", 500)
    assert_frame_equal(compare(*arguments, where=False).metrics, at_once)


def test_each_breakdown_adds_up_to_the_whole(twin):
    warehouse, _ = twin
    row, parts = (
        comparison(warehouse, "degrades"),
        warehouse.sql("from comparison_parts where model = 'degrades'"),
    )
    assert set(parts["dimension"]) == {"site", "land_cover", "season", "weather", "extremes"}
    for its in parts.partition_by("dimension"):
        assert its["n"].sum() == row["n"]
        assert np.average(its["change_nats"], weights=its["n"]) == pytest.approx(row["change_nats"], rel=1e-4)
    assert parts.filter(part="highest tenth")["n"].item() == pytest.approx(row["n"] / 10, rel=0.02)
    for part, condition in (("wet", "is_wet"), ("winter", "month(month) in (12, 1, 2)")):
        query = (
            f"select model, sqrt(avg((simulated - observed) ** 2)) from pairs where {condition} group by 1"
        )
        rmse = dict(warehouse.sql(query).rows())
        assert parts.filter(part=part)["rmse_change"].item() == pytest.approx(
            rmse["degrades"] - rmse["baseline"]
        )


def test_two_causes_are_separated_through_a_third_version(twin):
    warehouse, _ = twin
    assert comparison(warehouse, "unparameterised")["cause"] == "several"
    steps = warehouse.sql("select cause, to_model, verdict from cause_steps order by step").rows()
    assert steps == [
        ("structure", "degrades", "worse"),
        ("parameters", "unparameterised", "no detectable change"),
    ]


def test_exit_codes(twin):
    warehouse, _ = twin
    codes = {
        ("baseline", "degrades"): 3,
        ("degrades", "baseline"): 0,
        ("late", "late"): 0,
        ("baseline", "brief"): 4,
    }
    for versions, code in codes.items():
        assert command(warehouse, *versions).exit_code == code, versions
    assert f"{TARGET}: better" in command(warehouse, "unparameterised", "baseline").stdout
    printed = json.loads(command(warehouse, "baseline", "brief", "--format", "json").stdout)
    assert printed["verdicts"][0]["reason"] == "The versions share fewer than 90 days."
    mistake = command(warehouse, "baseline", "degrade").exception
    assert isinstance(mistake, UsageError)
    assert "'degrades'" in str(mistake)


def test_comparing_imports_nothing_heavy():
    code = "import sys, landaudit.cli.app, landaudit.analysis.comparison; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"prefect", "torch", "numba", "apprise"} & set(modules.split())


def test_the_degrading_version_raises_a_loss_that_names_its_month(twin, capsys):
    warehouse, onset = twin
    losses = warehouse.sql("select subject, onset from alerts where kind = 'loss of skill' order by 1").rows()
    assert [subject for subject, _ in losses] == [f"degrades, {TARGET}", f"unparameterised, {TARGET}"]
    assert abs(np.datetime64(losses[0][1], "M") - onset) <= 2
    show_attention(warehouse.snapshot())
    assert f"degrades has lost skill for {TARGET} since {losses[0][1]:%Y-%m}" in capsys.readouterr().out


def test_trends_are_the_rows_monthly_means(twin):
    warehouse, onset = twin
    columns = "month, count(*) as n, count(distinct site) as n_sites, avg(model_nats) as model_nats"
    expected = warehouse.sql(f"select {columns} from pairs where model = 'degrades' group by 1 order by 1")
    trends = warehouse.sql("from trends where model = 'degrades' order by month")
    assert_frame_equal(trends.select(expected.columns), expected)
    assert (trends["n_joined"] - trends["n_left"])[1:].to_list() == trends["n_sites"].diff()[1:].to_list()
    is_early = trends["month"].to_numpy() < onset
    assert trends["change_nats"].filter(is_early).abs().max() < 0.02
    assert trends["change_nats_high"].filter(~is_early).max() < 0


def test_the_split_adds_what_the_inputs_offer_and_moves_no_verdict(twin, tmp_path, monkeypatch):
    for name in ("_STATION_STEPS", "_POOLED_STEPS"):  # how well the networks learn is no matter here
        monkeypatch.setattr(f"landaudit.lib.benchmark.memory.{name}", (0, 4, 4))
    folder = shutil.copytree(twin[0].project.folder, tmp_path / "twin")
    (folder / "landaudit.toml").write_text(
        (folder / "landaudit.toml").read_text().split("[models.patchy]")[0]
    )
    assert run_stages(folder, "benchmark", "split", "monitor").problems == []
    before, after = twin[0], Warehouse(folder)
    assert comparison(before, "degrades")["forcing_change_nats"] is None
    row = comparison(after, "degrades")
    assert row["forcing_change_nats"] == row["parameter_change_nats"] == 0
    for query in (
        "select * exclude (run_id, result_id) from comparison_metrics where model = 'degrades'",
        "select month, adjusted_nats, change_nats_low from trends where model = 'degrades'",
    ):
        assert_frame_equal(before.sql(query), after.sql(query), check_row_order=False)
    yearly = after.sql("select structure_efficiency from trends where model = 'degrades' order by month")
    assert yearly.to_series().is_null().to_list() == [True] * 11 + [False] * 23


def test_a_project_through_new_data_and_a_repair(twin, tmp_path, webhook):
    folder = shutil.copytree(twin[0].project.folder, tmp_path / "twin")
    text = (folder / "landaudit.toml").read_text().split("[models.patchy]")[0]
    (folder / "landaudit.toml").write_text(f'{text}\n[alerts]\nnotify = ["{webhook.address("hook")}"]\n')
    warehouse = Warehouse(folder)

    def marked(column):
        query = f"select month from trends where model = 'degrades' and {column} order by 1"
        return warehouse.sql(query)["month"].to_list()

    run_stages(folder, "monitor")
    assert warehouse.sql("select distinct model, run_id from comparisons").rows() == [("degrades", 1)]

    shutil.copyfile(folder / "all-observations.parquet", folder / "observations.parquet")
    assert run_stages(folder, *STAGES).regressions_trained == 0
    assert marked("is_forward") == [date(2024, 11, 1), date(2024, 12, 1)]
    assert marked("is_retrained") == marked("is_revised") == []

    shutil.copyfile(folder / "baseline.parquet", folder / "degrades.parquet")
    run_stages(folder, *STAGES)
    assert date(2024, 6, 1) in marked("is_revised")
    assert marked("is_retrained") == [date(2024, 12, 1)]
    history = (
        "select is_revised, is_retrained from run_trends where model = 'degrades' and quantity = 'model_nats'"
    )
    assert warehouse.sql(f"{history} order by run_id").rows() == [
        (False, False),
        (False, False),
        (True, True),
    ]
    assert warehouse.sql("from alerts where cleared is null and kind <> 'stale feed'").is_empty()
    kinds = ("loss of skill", "worse version")
    assert webhook.titles("hook") == [f"landaudit: {kind}: degrades, {TARGET}" for kind in kinds]
