import shutil

import numpy as np
import polars as pl
import pytest
from projects import run_stages
from scipy.signal import lfilter

from landaudit.analysis.drought import compare_drought
from landaudit.warehouse import Warehouse

DAYS = np.arange(np.datetime64("2011-01-01"), np.datetime64("2021-01-01"))
SITES = [f"s{number}" for number in range(6)]
TARGET = "soil_moisture_100cm"


def write(folder, name, values):
    keys = {"site": np.repeat(SITES, len(DAYS)), "date": np.tile(DAYS, len(SITES))}
    pl.DataFrame(keys | {TARGET: values.ravel()}).drop_nans().write_parquet(folder / f"{name}.parquet")


def configure(folder, models, drought="[drought]", observed=True):
    sections = ['[sites]\npath = "sites.csv"', drought]
    sections += ['[observations.probes]\npath = "probes.parquet"\nchecks = []'] * observed
    sections += [f'[models.{name}]\npath = "{name}.parquet"' for name in models]
    (folder / "landaudit.toml").write_text("\n".join(sections))
    assert run_stages(folder, "ingest", "drought", "alerts").problems == []
    return Warehouse(folder)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("drought"), np.random.default_rng(0)
    truth, noise, other = lfilter([0.004], [1, -0.97], rng.normal(size=(3, len(SITES), len(DAYS))))
    good = 0.3 + truth + 0.3 * noise
    july = (DAYS.astype("datetime64[M]").astype(int) % 12 == 6) & (np.arange(len(SITES)) == 2)[:, None]
    pl.DataFrame({"site": SITES, "latitude": 35.0, "longitude": range(-100, -94)}).write_csv(
        folder / "sites.csv"
    )
    write(folder, "probes", np.where(np.datetime64("2014-01-01") > DAYS, np.nan, 0.3 + truth))
    write(folder, "good", good)
    write(folder, "biased", good + 0.125)
    write(folder, "bad", good + 1.5 * other)
    write(folder, "july", good + july * other)
    configure(folder, ["good", "biased", "bad", "july"])
    return folder


@pytest.fixture
def folder(built, tmp_path):
    return shutil.copytree(built, tmp_path / "project")


def test_a_worse_version_raises_an_alert_and_a_bias_changes_nothing(built):
    warehouse = Warehouse(built)
    verdicts = dict(warehouse.sql("select model, verdict from drought_comparisons").rows())
    assert verdicts == {"bad": "worse", "biased": "no detectable change", "july": "no detectable change"}
    assert warehouse.sql("select max(differs_share) from drought_changes where model = 'biased'").item() == 0
    assert warehouse.sql("select kind, subject from alerts").rows() == [("worse drought", f"bad, {TARGET}")]


def test_a_change_is_found_at_its_station_and_in_its_season(built):
    query = "select part from drought_changes where model = 'july' and differs_share > 0 order by all"
    assert Warehouse(built).sql(query)["part"].to_list() == ["all", "s2", "summer"]


def test_any_pair_can_be_compared(built):
    warehouse = Warehouse(built)
    stored, reverse = (
        compare_drought(warehouse.snapshot(), warehouse.project, *pair)
        for pair in (("good", "bad"), ("bad", "good"))
    )
    assert (stored.is_worse, reverse.verdicts["verdict"].to_list()) == (True, ["better"])
    assert reverse.changes["drier_share"].to_list() == stored.changes["wetter_share"].to_list()


def test_results_follow_the_data_and_the_project_file(folder):
    warehouse, latest = Warehouse(folder), "select max(run_id) from results"
    run_stages(folder, "ingest", "drought")
    assert warehouse.sql(latest).item() == 1
    warehouse = configure(folder, ["good", "july"], "[drought]\nwindow_days = 9", observed=False)
    counts = warehouse.sql("select dataset, count(*) from drought group by all order by all").rows()
    assert counts == [("good", len(SITES) * len(DAYS)), ("july", len(SITES) * len(DAYS))]
    assert warehouse.sql("select distinct window_days from drought_records").item() == 9
    assert warehouse.sql("from drought_skill").is_empty()
    assert warehouse.sql("from alerts where cleared is null").is_empty()
    assert warehouse.sql("select distinct model from drought_changes").item() == "july"
    warehouse = configure(folder, ["good", "july"], "", observed=False)
    assert warehouse.sql("from drought").is_empty()
    assert warehouse.sql("from drought_changes").is_empty()


def test_stations_that_missed_the_climatology_are_scored_on_shared_years_and_say_so(built, folder, capsys):
    warehouse = configure(folder, ["good"], "[drought]\nclimatology = [2011-01-01, 2013-12-31]")
    assert "too short for categories" in capsys.readouterr().err
    assert warehouse.sql("select distinct dataset from drought").item() == "good"
    query = "select skill_score, note from drought_skill where model = 'good'"
    score, note = warehouse.sql(query).row(0)
    assert score == Warehouse(built).sql(query).item(0, 0)
    assert "At 6 of the stations" in note
