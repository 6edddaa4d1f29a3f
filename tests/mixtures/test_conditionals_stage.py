import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from projects import copy_study, run_stages

from landaudit.tasks import batches
from landaudit.tasks.conditionals import planning
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import UsageError

BASE = '[sites]\npath = "sites.csv"\n[observations.towers]\npath = "towers.csv"\n'
SITES = (
    "site,latitude,longitude,utc_offset_hours,land_cover,"
    "canopy_height_m,measurement_height_m,leaf_area_index\n"
)
START = datetime(2020, 6, 1, 1, tzinfo=UTC)


def write_hours(path, hours, **columns):
    times = [START + timedelta(hours=hour) for hour in range(hours)]
    values = {name: np.resize(values, hours) for name, values in columns.items()}
    pl.DataFrame({"site": "A", "time": times, **values}).write_csv(path)


def project(folder, sections, site="A,40,-90,-6,GRA,0.5,3,2"):
    (folder / "sites.csv").write_text(SITES + site)
    (folder / "landaudit.toml").write_text(BASE + sections)


def update(folder, **options):
    assert run_stages(folder, "ingest", "conditionals", **options).problems == []
    return Warehouse(folder)


def fits(warehouse):
    return warehouse.sql("select n from mixtures_history where region = 'all' order by run_id, dataset")[
        "n"
    ].to_list()


def test_ecostress_is_calibrated_at_unseen_sites(real_data, tmp_path):
    warehouse = update(copy_study(real_data, "ecostress", tmp_path))
    scores = warehouse.sql("from conditional_calibration where region = 'all' and held_out = 'sites'")
    for dataset in ("mod16", "pt-jpl-sm"):
        linear = scores.row(
            by_predicate=(pl.col("dataset") == dataset) & (pl.col("fit") == "linear"), named=True
        )
        for fit in ("mixture", "by class"):
            row = scores.filter(dataset=dataset, fit=fit).row(named=True)
            assert row["n"] == 1060 and 0.85 <= row["coverage_90"] <= 0.95
            assert row["log_score"] > linear["log_score"] + 0.2 and row["crps"] < linear["crps"]
    assert {"all", "GRA", "GRA/0-0.3", "WET", "CA-Cbo"} <= set(warehouse.sql("from conditionals")["region"])
    assert warehouse.sql("from mixtures anti join conditional_calibration using (dataset, region)").is_empty()


def test_control_and_surrogate_agree_at_real_towers(real_data, tmp_path):
    towers = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/sebs_towers.py"))
    assert towers["build_project"](real_data / "sebs", tmp_path).problems == []
    found = towers["results"](tmp_path)
    assert len(found) == 5
    assert found["l2_correlation"].is_between(0.84, 0.995).all()
    assert found["surrogate_components"].is_between(2, 6).all()


def test_refits_when_pairs_change_and_keeps_the_history(tmp_path, capsys):
    values = np.random.default_rng(0).normal(200, 50, (2, 500))
    project(tmp_path, '[satellite.eye]\npath = "eye.csv"\n')
    write_hours(tmp_path / "towers.csv", 200, latent_heat=values[0])
    write_hours(tmp_path / "eye.csv", 10, latent_heat=values.sum(axis=0))
    assert fits(update(tmp_path)) == []
    assert "eye has no conditional of latent_heat: 10 pairs, and a fit needs 30" in capsys.readouterr().err
    write_hours(tmp_path / "eye.csv", 100, latent_heat=values.sum(axis=0))
    assert fits(update(tmp_path)) == [100]
    write_hours(tmp_path / "towers.csv", 300, latent_heat=values[0])  # adds no pair
    assert fits(update(tmp_path)) == [100]
    write_hours(tmp_path / "eye.csv", 101, latent_heat=values.sum(axis=0))
    assert fits(update(tmp_path)) == [100, 101]
    project(tmp_path, "")
    assert update(tmp_path).sql("from conditionals").is_empty()


def test_a_station_taken_out_of_the_sites_table_leaves_and_batches_change_nothing(tmp_path, monkeypatch):
    observed, error = np.random.default_rng(0).normal(200, 50, (2, 300))
    both = "A,40,-90,-6,GRA,0.5,3,2\nB,41,-90,-6,GRA,0.5,3,2"
    project(tmp_path, '[satellite.eye]\npath = "eye.csv"\n', both)
    write_hours(tmp_path / "towers.csv", 300, latent_heat=observed, site=np.repeat(["A", "B"], 150))
    write_hours(tmp_path / "eye.csv", 300, latent_heat=observed + error, site=np.repeat(["A", "B"], 150))
    query = "select region, n, means from mixtures order by region"
    before = update(tmp_path).sql(query)
    assert before["region", "n"].rows() == [("A", 150), ("B", 150), ("GRA", 300), ("all", 300)]
    project(tmp_path, '[satellite.eye]\npath = "eye.csv"\n')
    for file in (tmp_path / "towers.csv", tmp_path / "eye.csv"):
        pl.read_csv(file).filter(site="A").write_csv(file)
    assert update(tmp_path).sql(query)["region", "n"].rows() == [("A", 150), ("GRA", 150), ("all", 150)]
    monkeypatch.setattr(batches, "VALUES_PER_BATCH", 1)
    project(tmp_path, '[satellite.eye]\npath = "eye.csv"\n', both)
    assert update(tmp_path).sql(query).equals(before)


def test_versions_drift_and_large_sets_wait_for_enough_change(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "LARGE", 1000)
    observed, error = np.random.default_rng(0).normal([[200], [0]], [[50], [10]], (2, 2000))
    versions = {"old": observed + error, "same": observed + error, "wet": observed + error + 60}
    sections = '[benchmark]\nstep = "1h"\n[forcing.weather]\npath = "towers.csv"\n'
    project(
        tmp_path,
        sections + "".join(f'[models.{v}]\npath = "{v}.csv"\nforcing = "weather"\n' for v in versions),
    )

    def grow(hours, **options):
        for name, values in {"towers": observed, **versions}.items():
            write_hours(tmp_path / f"{name}.csv", hours, latent_heat=values)
        return update(tmp_path, **options)

    warehouse = grow(1500)
    drift = warehouse.sql(
        """select dataset, other, round(l2_correlation, 1) from conditional_similarities
        where comparison = 'version' and region = 'all' order by all"""
    )
    assert drift.rows() == [("same", "old", 1), ("wet", "old", 0), ("wet", "same", 0)]
    curve = warehouse.sql("from conditionals where dataset = 'wet' and region = 'A' order by given")
    assert np.interp(260, curve["given"], curve["mean"]) == pytest.approx(200, abs=2)
    assert np.interp(260, curve["given"], curve["std"]) == pytest.approx(10, abs=1)
    assert fits(grow(1524))[3:] == []
    assert fits(grow(1600))[3:] == [1600] * 3
    assert fits(grow(1601, retrain=True))[6:] == [1601] * 3


def test_sebs_runs_from_tower_data_and_says_what_it_lacks(tmp_path, capsys):
    surface, radiation = 306, 500
    down, emitted = 380, 0.98 * 5.67e-8 * surface**4
    write_hours(
        tmp_path / "towers.csv",
        48,
        latent_heat=np.arange(48.0),
        air_temperature=300,
        specific_humidity=0.011624,
        pressure=97000,
        wind_speed=3,
        vegetation_fraction=0.6,
        longwave_down=down,
        longwave_up=emitted + 0.02 * down,
        net_radiation=radiation,
    )
    query = """select hour(time - interval 6 hour) as hour, value from series
        where dataset = 'sebs' and variable = 'latent_heat'
    """
    project(tmp_path, '[satellite.sebs]\nrun = "sebs"\n')
    found = update(tmp_path).sql(query)
    assert sorted(found["hour"]) == sorted([*range(10, 18)] * 2)
    np.testing.assert_allclose(found["value"], 325.853, atol=0.01)

    project(tmp_path, '[satellite.sebs]\nrun = "sebs"\n', site="A,40,-90,-6,GRA,,3,2")
    assert "SEBS can run at no site" in run_stages(tmp_path, "ingest", "conditionals").problems[0]
    assert Warehouse(tmp_path).sql(query).is_empty()
    assert "SEBS cannot run at A: it needs canopy_height_m in the sites table" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ('[satellite.eye]\npath = "eye.csv"\ndraws = 3\n', "`draws` applies only with"),
        ('[satellite.eye]\nrun = "sebs"\nhours = [17, 9]\n', "a start and an end"),
        ("[conditionals]\nvegetation_edges = [30, 60]\n", "rising fractions"),
    ],
)
def test_mistakes_in_the_project_file(tmp_path, sections, message):
    project(tmp_path, sections)
    with pytest.raises(UsageError, match=message):
        Warehouse(tmp_path)


def test_a_product_in_netcdf_is_paired_at_its_overpasses(tmp_path):
    xr = pytest.importorskip("xarray")
    observed = np.random.default_rng(0).uniform(0, 400, 24 * 50)
    write_hours(tmp_path / "towers.csv", observed.size, latent_heat=observed)
    times = np.datetime64("2020-06-01T18:40") + np.arange(50) * np.timedelta64(1, "D")
    grid = observed[18::24, None, None] + np.array([[0, 0, 0], [0, 100, 0], [0, 0, 0]])
    xr.Dataset(
        {"latent_heat": (("time", "lat", "lon"), grid, {"units": "W m-2"})},
        {"time": times, "lat": [39.9, 40, 40.1], "lon": [-90.1, -90, -89.9]},
    ).to_netcdf(tmp_path / "eye.nc")
    project(tmp_path, '[satellite.eye]\npath = "eye.nc"\nformat = "netcdf"\n')
    points = update(tmp_path).sql("from conditional_points where region = 'all'")
    assert len(points) == 50
    np.testing.assert_allclose(points["given"] - points["observed"], 100, atol=1e-3)
