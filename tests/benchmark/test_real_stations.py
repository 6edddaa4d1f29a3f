"""The bounds on real stations, and what meaningless inputs earn there."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from projects import copy_study, run_stages

from landaudit.lib import information
from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.folds import site_folds
from landaudit.lib.benchmark.inputs import forcing_inputs, transferable_inputs
from landaudit.lib.benchmark.levels import regression_histograms
from landaudit.lib.benchmark.per_site import SiteRegression
from landaudit.lib.benchmark.pooled import PooledRegression, Sample
from landaudit.tasks.benchmark.study import Study
from landaudit.warehouse import Warehouse

ENTROPY = 3.86


@pytest.fixture(scope="module")
def scan(scan_project):
    return read_whole(scan_project)


def read_whole(folder):
    warehouse = Warehouse(folder)
    study = Study.open(warehouse.snapshot(), warehouse.project, "soil_moisture_10cm", "station-weather")
    return study.read(study.sites)


def fit_pooled(whole, stations, parameters):
    sample = Sample.join([Sample.of(s, parameters[s.name], len(stations)) for s in stations])
    return PooledRegression.fit(sample, site_folds(whole.study.groups(whole.stations)))


def nats(stations, predictions):
    observed = np.concatenate([s.observed[s.usable] for s in stations])
    groups = np.repeat([s.name for s in stations], [len(s.usable) for s in stations])
    return information(observed, np.concatenate(predictions), bin_width=0.01, groups=groups)


def assert_as_tight_as(folder, target, entropy, per_site, pooled):
    """The figures are those of an independent prototype of the method, to its two decimals."""
    rows = Warehouse(folder).sql("from efficiencies where target = ? and model like 'noah%'", [target])
    assert rows["entropy_nats"].to_list() == pytest.approx([entropy] * len(rows), abs=0.03)
    assert rows["forcing_nats"].min() > per_site
    assert rows["parameter_nats"].max() > pooled - 0.005
    assert (rows["forcing_nats"] >= rows["parameter_nats"]).all()
    assert (rows["parameter_nats"] >= rows["model_nats"]).all()
    assert rows["warning"].is_null().all()


def test_bounds_on_scan(scan_project):
    assert_as_tight_as(scan_project, "soil_moisture_10cm", ENTROPY, 1.28, 0.43)
    assert_as_tight_as(scan_project, "soil_moisture_100cm", 3.78, 1.35, 0.47)


@pytest.fixture(scope="module")
def towers(real_data, tmp_path_factory):
    folder = copy_study(real_data, "towers", tmp_path_factory.mktemp("towers"))
    assert not run_stages(folder, "ingest").problems
    return folder


@pytest.mark.long
def test_bounds_on_towers(towers):
    assert not run_stages(towers, "benchmark", "split").problems
    assert_as_tight_as(towers, "latent_heat", 3.05, 0.67, 0.55)
    assert_as_tight_as(towers, "soil_moisture_10cm", 3.79, 0.81, 0.10)


@pytest.mark.parametrize("seed", range(3))
def test_with_few_stations_the_folds_do_not_give_away_the_one_left_out(towers, seed):
    real, rng = read_whole(towers), np.random.default_rng(seed)
    noisy = [replace(s, weather={"wind_speed": rng.normal(size=len(s.observed))}) for s in real.stations]
    folds = site_folds(real.study.groups(real.stations))
    fit = fit_pooled(real, noisy, {s.name: {} for s in noisy})
    forms = [fit.predict(s.name, transferable_inputs(s, {}, s.usable)[0]) for s in noisy]
    observed = np.concatenate([s.observed[s.usable] for s in noisy])
    group = np.repeat([folds[s.name] for s in noisy], [len(s.usable) for s in noisy])
    for name in forms[0]:
        predicted = np.concatenate([at_site[name] for at_site in forms])
        histograms = regression_histograms(observed, predicted, group, Bins(0.01))
        assert histograms.score(observed, predicted, group).mean() < 0.02 * ENTROPY


def test_one_tower_gets_no_parameter_bound_and_is_told_why(real_data, tmp_path):
    assert not run_stages(
        copy_study(real_data, "bondville", tmp_path), "ingest", "benchmark", "split"
    ).problems
    rows = Warehouse(tmp_path).sql("from efficiencies where target = 'latent_heat' order by model")
    assert rows["parameter_nats"].is_null().all() and rows["parameter_share"].is_null().all()
    assert rows["note"].str.contains("Fewer than 5").all()
    assert rows["model_nats_low"][0] > rows["model_nats"][1]  # noah-gfs is known to be faulty


def test_skill_equals_a_plain_join_of_the_files(scan_project):
    z, y = (pl.read_parquet(scan_project / f"{name}.parquet") for name in ("observations", "noah-mp"))
    pairs = z.join(y, on=["site", "date"], suffix="_y").filter(site="SCAN-2024")
    pairs = pairs.select(z="soil_moisture_10cm", y="soil_moisture_10cm_y").drop_nulls()
    query = "from skill where site = 'SCAN-2024' and model = 'noah-mp' and target = 'soil_moisture_10cm'"
    skill = Warehouse(scan_project).sql(query).row(0, named=True)
    error = (pairs["y"] - pairs["z"]).to_numpy()
    expected = [len(error), error.mean(), error.std(), np.corrcoef(pairs["z"], pairs["y"])[0, 1]]
    assert [skill[name] for name in ("n", "bias", "ubrmse", "correlation")] == pytest.approx(
        expected, rel=1e-4
    )


def test_a_far_stations_weather_out_of_phase_gives_only_station_and_season(scan):
    places = dict(scan.study.snapshot.sql("select site, longitude from sites").iter_rows())
    stations, regression, climatology = [], [], []
    for own in scan.stations[::2]:
        far = max(scan.stations, key=lambda other: abs(places[other.name] - places[own.name]))
        known = np.isfinite(far.weather["air_temperature"])
        weather = {k: np.resize(np.roll(v[known], 182), len(own.observed)) for k, v in far.weather.items()}
        stations.append(swapped := replace(own, weather=weather))
        predicted = SiteRegression.fit(swapped).predict(swapped, forcing_inputs(swapped, swapped.usable))
        regression.append(predicted["station regression"])
        climatology.append(predicted["climatology"])
    assert -0.15 < nats(stations, regression) - nats(stations, climatology) < 0.03


def test_random_parameters_score_no_higher_than_none(scan):
    def best_form(parameters):
        fit = fit_pooled(scan, scan.stations, parameters)
        forms = [
            fit.predict(s.name, transferable_inputs(s, parameters[s.name], s.usable)[0])
            for s in scan.stations
        ]
        return max(nats(scan.stations, [at_site[name] for at_site in forms]) for name in forms[0])

    rng = np.random.default_rng(0)
    shapes = {name: len(values) for name, values in scan.study.parameters("noah")["SCAN-2024"].items()}
    draws = [
        {s.name: {name: rng.normal(size=size) for name, size in shapes.items()} for s in scan.stations}
        for _ in range(3)
    ]
    assert np.mean([best_form(draw) for draw in draws]) <= best_form({s.name: {} for s in scan.stations})


@pytest.mark.parametrize("seed", range(5))
def test_station_means_shuffled_among_stations_earn_nothing(scan, seed):
    means = np.random.default_rng(seed).permutation([s.observed[s.usable].mean() for s in scan.stations])
    shuffled = [np.full(len(s.usable), mean) for s, mean in zip(scan.stations, means, strict=True)]
    assert nats(scan.stations, shuffled) < 0.02 * ENTROPY
