"""The `attribution` stage on a small synthetic project, whose truth is the built-in model."""

import shutil

import numpy as np
import polars as pl
import pytest
from projects import copy_study, run_stages

from landaudit.cli.attribution import show_attribution
from landaudit.lib.physics.land_model import parameter_sets, prepare_weather, simulate
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse

TARGET = "soil_moisture_10cm"
BUILT_IN = """
[parameters.classes]
path = "classes.csv"

[models.built-in]
run = "sac-sma"
forcing = "weather"
parameters = "classes"
"""


def run(folder, **options):
    done = run_stages(folder, "ingest", "simulate", "benchmark", "attribution", **options)
    assert done.problems == []
    return Warehouse(folder)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attribution")
    twin = write_demo(folder, n_sites=16, n_years=1, versions=[])
    sites = pl.read_csv(folder / "sites.csv")["site"]
    classes = {"soil_class": np.tile([1, 3, 9, 12], 4), "vegetation_class": np.repeat([4, 5], 8)}
    pl.DataFrame({"site": sites, **classes}).write_csv(folder / "classes.csv")
    weather = prepare_weather(
        twin.forcing["weather"], twin.days + 1, step_hours=24, latitude=twin.sites["latitude"]
    )
    truth = simulate(weather, parameter_sets(classes))[TARGET][0]
    keys = {"site": sites.to_numpy().repeat(len(twin.days)), "date": np.tile(twin.days, len(sites))}
    rows = pl.DataFrame(keys | {TARGET: np.random.default_rng(0).normal(truth, 0.005).ravel().clip(0)})
    rows.write_parquet(folder / "observations.later")
    rows.filter(pl.col("date") < pl.col("date").max()).write_parquet(folder / "observations.parquet")
    with (folder / "landaudit.toml").open("a") as file:
        file.write(BUILT_IN)
    run(folder)
    return folder


def inputs(folder, model, kind):
    rows = Warehouse(folder).sql("from input_information where model = ? and kind = ?", [model, kind])
    return {row["name"]: row for row in rows.iter_rows(named=True)}


def test_each_input_has_a_row_and_a_climatology_is_one_parameter(project):
    columns = pl.read_csv(project / "survey.csv").columns[1:]
    expected = {"greenness" if name.startswith("greenness") else name for name in columns}
    assert inputs(project, "baseline", "parameter").keys() == expected
    assert inputs(project, "baseline", "group").keys() == {"soil", "vegetation", "snow"}
    forcing = inputs(project, "baseline", "forcing")
    assert forcing.keys() == {"precipitation", "air_temperature", "specific_humidity", "shortwave_down"}
    assert max(forcing, key=lambda name: forcing[name]["lost_nats"]) == "precipitation"
    assert all(row["efficiency"] is None for row in inputs(project, "baseline", "parameter").values())


def test_the_true_model_uses_the_soil_that_it_reads_and_not_the_soil_that_it_ignores(project):
    groups, parameters = inputs(project, "built-in", "group"), inputs(project, "built-in", "parameter")
    assert groups["soil"]["added_nats_low"] > 0 > groups["vegetation"]["added_nats_low"]
    assert groups["soil"]["efficiency"] == 1
    # Both tell a regression the texture, and the model never reads b.
    assert parameters["b"]["added_nats"] > 0.1
    assert parameters["b"]["efficiency"] < parameters["field_capacity"]["efficiency"] - 0.1
    assert all(
        0 <= r["efficiency_low"] <= r["efficiency"] <= r["efficiency_high"] <= 1 for r in parameters.values()
    )


def test_the_ladder_agrees_with_the_benchmark_and_is_printed(project, capsys):
    warehouse = Warehouse(project)
    rows = warehouse.sql(
        """select l.*, e.model_nats as headline from ladder l join efficiencies e using (model, target)
        where model = 'built-in' order by rung"""
    )
    assert rows["outcome"].to_list() == ["wins"] * 4
    np.testing.assert_allclose(rows["model_nats"], rows["headline"], rtol=0.05)
    np.testing.assert_allclose(rows["model_rmse"], 0.005, rtol=0.2)
    show_attribution(warehouse.snapshot())
    assert f"{TARGET} (built-in): beats all 4." in capsys.readouterr().out


def test_a_new_day_costs_nothing_until_retraining(project, tmp_path):
    folder = shutil.copytree(project, tmp_path / "project")
    (folder / "observations.later").replace(folder / "observations.parquet")
    runs = "select distinct run_id from ladder union select distinct run_id from input_information"
    assert run(folder).sql(runs).item() == 1
    assert run(folder, retrain=True).sql(runs).item() == 3
    file = folder / "landaudit.toml"
    file.write_text(file.read_text().replace(BUILT_IN, ""))
    assert run(folder).sql("select distinct model from ladder").item() == "baseline"


def test_one_real_tower_is_held_out_by_time_and_has_no_parameter_rows(real_data, tmp_path):
    warehouse = run(copy_study(real_data, "bondville", tmp_path))
    assert warehouse.sql("select distinct kind from input_information").item() == "forcing"
    query = "select model, outcome from ladder where target = 'latent_heat' and rung = 3"
    outcomes = dict(warehouse.sql(query).rows())
    assert outcomes["noah-2.7.1"] == "wins" != outcomes["noah-gfs"]  # the second is known to be faulty
