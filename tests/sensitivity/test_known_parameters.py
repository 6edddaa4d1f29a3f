"""Emulators of models whose used parameters are known, on the real weather and tables of `scan`."""

import numpy as np
import polars as pl
import pytest
from projects import copy_study, run_stages
from sensitivity import known_models
from sensitivity.known_models import Stations, selected, wired

from landaudit.lib.sensitivity.evidence import find_support
from landaudit.lib.sensitivity.grouping import varying_together
from landaudit.warehouse import Warehouse

SOIL = {"porosity", "field_capacity", "wilting_point", "b", "psi_sat", "k_sat"}
VEGETATION = {"rsmin", "rgl", "hs", "root_layers", "roughness", "snow_free_albedo", "max_snow_albedo"}
HELD = """
[sites]
path = "sites.csv"
[forcing.weather]
path = "forcing.parquet"
[parameters.noah]
path = "parameters-noah.csv"
[models.held]
path = "{}"
forcing = "weather"
parameters = "noah"
"""


@pytest.fixture(scope="module")
def tables(real_data):
    return [Stations.read(real_data / "studies/scan", table) for table in ("noah", "noah-mp")]


def screened(folder, file):
    (folder / "landaudit.toml").write_text(HELD.format(file))
    assert run_stages(folder, "ingest", "sensitivity").problems == []
    return Warehouse(folder)


def test_parameters_are_grouped_by_correlation_by_rank_and_by_class():
    rng = np.random.default_rng(0)
    clay, free = rng.random((2, 60, 1))
    cover = rng.integers(0, 6, (60, 1))
    albedo = np.array([0.2, 0.1, 0.3, 0.3, 0.1, 0.2])[cover]  # follows the class, with no correlation
    columns = [clay, free, np.exp(-30 * clay), cover * 1.0, 2 * clay + rng.normal(0, 0.1, (60, 1)), albedo]
    assert varying_together(columns) == [[0, 2, 4], [1], [3, 5]]


def test_the_columns_of_noah_s_two_class_tables_are_two_groups(tables):
    names = np.array(list(tables[0].parameters))
    groups = [set(names[group]) for group in varying_together(list(tables[0].parameters.values()))]
    assert groups == [VEGETATION, SOIL, {"deep_soil_temperature"}, {"slope"}, {"greenness"}]


def test_parameters_that_stand_in_for_each_other_are_not_all_lost():
    rng = np.random.default_rng(0)
    texture, idle = rng.dirichlet([3, 3, 3], 50), rng.random((50, 1))
    weather = rng.normal(size=(50, 80, 2))
    output = weather[..., 0] * (1 + 3 * texture[:, [0]]) + 3 * texture[:, [1]]
    found = find_support(weather, output, weather.mean(axis=1), [*np.hsplit(texture, 3), idle])
    held = [set(support.members) for support in found if support.holds]
    assert held and all(members & {0, 1} and 3 not in members for members in held)


def test_one_odd_station_selects_nothing():
    rng = np.random.default_rng(0)
    weather, marked = rng.normal(size=(30, 80, 2)), rng.random((30, 1))
    output = weather[..., 0].copy()
    output[0], marked[0] = output[0] + 5, 10
    found = find_support(weather, output, weather.mean(axis=1), [marked, rng.random((30, 1))])
    assert not any(support.holds for support in found)


def test_a_bucket_that_never_reads_field_capacity_selects_it_only_with_its_group(tables, real_data, tmp_path):
    stations = tables[0]
    moisture = stations.cut(known_models.plain_bucket(stations)["soil_moisture_10cm"])
    pl.concat(
        pl.DataFrame({"site": site, "date": dates, "soil_moisture_10cm": values})
        for site, dates, values in zip(stations.names, stations.dates, moisture, strict=True)
    ).write_parquet(copy_study(real_data, "scan", tmp_path) / "bucket.parquet")
    warehouse = screened(tmp_path, "bucket.parquet")
    query = "select parameter, is_selected, importance, refit_share from sensitivity_selection order by rank"
    (name, *first), *others = warehouse.sql(query).rows()
    assert (set(name.split("+")), first) == (SOIL, [True, 1, 1])
    assert [row[1:3] for row in others] == [(False, None)] * 4
    assert warehouse.sql("select distinct parameter, mu from sensitivities").rows() == [(name, None)]


@pytest.mark.long
def test_noah_s_soil_moisture_depends_most_on_its_soil(real_data, tmp_path):
    warehouse = screened(copy_study(real_data, "scan", tmp_path), "noah-2.8.parquet")
    chosen = warehouse.sql("from sensitivity_selection where is_selected and target like 'soil%'")
    assert [set(name.split("+")) for name in chosen.filter(rank=1)["parameter"]] == [SOIL, SOIL]
    assert not {"max_snow_albedo", "deep_soil_temperature"} & set(chosen["parameter"])


@pytest.mark.long
@pytest.mark.parametrize("seed", range(5))
def test_the_plain_bucket_gives_one_answer_whatever_the_seed(tables, seed):
    moisture = known_models.plain_bucket(tables[0])["soil_moisture_10cm"]
    assert selected(tables[0], moisture, seed) == [SOIL]


@pytest.mark.long
@pytest.mark.parametrize(("count", "least_found"), [(74, 0.9), (30, 0.7)])
def test_error_rates_on_models_that_the_method_was_not_developed_on(tables, count, least_found):
    """It was developed on `bucket` and `plain_bucket`. Run with `-s` to see the manual's figures."""
    idle, found, n_outputs = [], [], 0
    for model in (known_models.two_layers, known_models.rain_index, known_models.unlisted_leak):
        for seed in range(100, 114):
            stations = tables[seed % 2]
            outputs, effects = wired(model, stations, seed)
            for target, output in outputs.items():
                used = {name: effect for name, effect in effects[target].items() if effect > 0}
                groups, n_outputs = selected(stations, output, seed, count), n_outputs + 1
                idle += [(model.__name__, seed, target, group) for group in groups if not group & set(used)]
                found += [(effect, any(name in group for group in groups)) for name, effect in used.items()]
    effect, is_found = np.array(found).T
    print(f"\n{count} stations, {n_outputs} outputs. Selected but idle: {idle}")
    for low, high in ((0.05, np.inf), (0.01, 0.05), (0, 0.01)):
        chosen = is_found[(effect >= low) & (effect < high)]
        print(f"Effect from {low} to {high}: found {chosen.sum():.0f} of {len(chosen)}")
    assert not idle
    assert is_found[effect >= 0.05].mean() >= least_found
