"""`run = "sac-sma"` as a model version, on synthetic weather."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from projects import run_stages

from landaudit.lib.physics.land_model import parameter_sets, prepare_weather, simulate
from landaudit.warehouse import Warehouse

PROJECT = """
[sites]
path = "sites.csv"
[forcing.weather]
path = "forcing.csv"
[parameters.soil]
path = "soil.csv"
[models.sac]
run = "sac-sma"
forcing = "weather"
parameters = "soil"
"""
OUTPUT = "select site, variable, time, interval_seconds, value from series where dataset = 'sac' order by all"


def weather(days):
    rng = np.random.default_rng(0)
    rain, warmth = rng.exponential(3, (2, 600)).round(1), rng.normal(288, 4, (2, 600)).round(1)
    dates = np.datetime64("2001-01-01") + np.arange(days)
    return pl.concat(
        pl.DataFrame({"site": site, "date": dates, "precipitation": p[:days], "air_temperature": t[:days]})
        for site, p, t in zip("AB", rain, warmth, strict=True)
    )


def project(folder, forcing, soil="A,3\nB,9"):
    folder.mkdir(exist_ok=True)
    (folder / "landaudit.toml").write_text(PROJECT)
    (folder / "sites.csv").write_text("site,latitude,longitude,utc_offset_hours\nA,40,-90,-6\nB,-30,150,10\n")
    (folder / "soil.csv").write_text(f"site,soil_class\n{soil}\n")
    forcing.write_csv(folder / "forcing.csv")
    return run_stages(folder, "ingest", "simulate")


def changes(folder, run):
    query = """select site, sum(n_added)::int, sum(n_revised)::int from changes
        where dataset = 'sac' and run_id = ? group by all order by all"""
    return Warehouse(folder).sql(query, [run.warehouse.run_id]).rows()


def test_the_stored_version_is_the_model_s_output_on_local_days(tmp_path):
    forcing = weather(400)
    assert project(tmp_path, forcing).problems == []
    stored = Warehouse(tmp_path).sql(OUTPUT).filter(site="A", variable="soil_moisture_10cm")
    ends = np.datetime64("2001-01-02T06") + 24 * np.arange(400)
    own = forcing.filter(site="A").drop("site", "date").to_dict()
    expected = simulate(
        prepare_weather(own, ends, step_hours=24, latitude=40), parameter_sets({"soil_class": 3})
    )
    np.testing.assert_array_equal(stored["time"].to_numpy(), ends)
    np.testing.assert_allclose(stored["value"], expected["soil_moisture_10cm"][0, 0], atol=1e-6)


def test_updates_store_only_what_differs_and_end_where_a_fresh_run_does(tmp_path):
    folder = tmp_path / "updated"
    project(folder, weather(500))
    assert changes(folder, run_stages(folder, "ingest", "simulate")) == []
    assert changes(folder, project(folder, weather(501))) == [("A", 5, 0), ("B", 5, 0)]
    assert [site for site, *_ in changes(folder, project(folder, weather(501), "A,3\nB,12"))] == ["B"]

    # Rain that is withdrawn, in the first year and on the last day, takes its output with it.
    gaps = weather(501).with_columns(weather(501)["precipitation"].scatter([100, 1001], None))
    assert project(folder, gaps, "A,3\nB,12").problems == []
    project(tmp_path / "fresh", gaps, "A,3\nB,12")
    assert_frame_equal(Warehouse(folder).sql(OUTPUT), Warehouse(tmp_path / "fresh").sql(OUTPUT))
    assert len(Warehouse(folder).sql(OUTPUT)) == 5 * (2 * 501 - 3)


def test_bad_parameters_are_named_and_lose_nothing(tmp_path):
    project(tmp_path, weather(40))
    (problem,) = project(tmp_path, weather(40), "A,3\nB,14").problems
    assert "parameters 'soil', site B: soil_class 14 is not a land class" in problem
    assert len(Warehouse(tmp_path).sql(OUTPUT)) == 5 * 2 * 40


@pytest.mark.parametrize("variable", ["precipitation", "air_temperature"])
def test_forcing_that_cannot_drive_the_model_is_refused(tmp_path, variable):
    (problem,) = project(tmp_path, weather(40).drop(variable)).problems
    assert f"needs {variable}, which 'weather' lacks" in problem
