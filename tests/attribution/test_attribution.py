"""Attribution and the ladder as arrays, on the synthetic twin and on stations made to a formula."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from landaudit.analysis.targets import declared_bins
from landaudit.lib.benchmark.attribution import forcing_contributions, parameter_contributions
from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.ladder import Ladder
from landaudit.lib.benchmark.panel import Excerpt, Panel, sampled_rows
from landaudit.lib.benchmark.parameter_columns import parameter_columns, parameter_group
from landaudit.lib.benchmark.parameter_efficiency import draw_parameters
from landaudit.lib.benchmark.station import DAY, Station
from landaudit.lib.physics.classes import SOIL_CLASSES, SOIL_PROPERTIES, VEGETATION_PROPERTIES
from landaudit.lib.physics.parameters import parameter_faults
from landaudit.lib.twin import IDLE_PARAMETERS, PARAMETERS_THAT_MATTER, generate


def panel_of(stations, bin_width=5, size=16_000):
    n_usable = sum(len(s.usable) for s in stations)
    excerpts = [Excerpt.of(s, sampled_rows(s, size, n_usable)) for s in stations]
    return Panel(excerpts, {s.name: s.name for s in stations}, Bins(bin_width))


def twin_panel(twin, target):
    seconds = twin.days.astype("datetime64[s]").astype(int) + DAY // 2
    weather = {name: values.astype(np.float32) for name, values in twin.forcing["weather"].items()}
    stations = [
        Station(str(k), DAY, seconds, {name: values[k] for name, values in weather.items()}, observed)
        for k, observed in enumerate(twin.observed[target])
    ]
    return panel_of(stations, declared_bins(target, 86_400).width)


def by_parameter(panel, parameters):
    names, values = parameter_columns(
        [
            (
                {name: np.atleast_1d(values[k]) for name, values in parameters.items()},
                station.local_seconds,
            )
            for k, station in enumerate(panel.stations)
        ]
    )
    return dict(zip(names, parameter_contributions(panel, names, values, [[n] for n in names]), strict=True))


def formula_stations(observe, n_sites=8, n_days=1100):
    """Independent weather, and observations that are `observe(weather, site)` with noise of 5."""
    rng, stations = np.random.default_rng(0), []
    for site in range(n_sites):
        weather = {
            "shortwave_down": rng.uniform(0, 300, n_days),
            "air_temperature": rng.uniform(280, 300, n_days),
            "specific_humidity": rng.uniform(0.001, 0.006, n_days),
        }
        observed = observe(weather, site) + rng.normal(0, 5, n_days)
        stations.append(Station(str(site), DAY, np.arange(n_days) * DAY + DAY // 2, weather, observed))
    return stations


@pytest.mark.parametrize("target", PARAMETERS_THAT_MATTER)
@pytest.mark.parametrize(
    ("seed", "n_sites"), [(0, 30), *(pytest.param(seed, 90, marks=pytest.mark.long) for seed in range(1, 10))]
)
def test_the_parameters_made_to_matter_come_out_on_top(target, seed, n_sites):
    """A parameter's gain at a station goes with its squared departure, so 30 stations can miss it."""
    twin, planted = generate(seed, n_sites), set(PARAMETERS_THAT_MATTER[target])
    found = by_parameter(twin_panel(twin, target), twin.parameters["survey"])
    assert set(sorted(found, key=lambda name: -found[name].added.value)[: len(planted)]) == planted
    assert all(found[name].added.low > 0 for name in planted)
    idle = max(found[name].lost.value for name in IDLE_PARAMETERS)
    assert max(found[name].lost.value for name in planted) > idle


@pytest.mark.parametrize("target", PARAMETERS_THAT_MATTER)
def test_random_parameters_earn_nothing(target):
    rng = np.random.default_rng(1)
    random = {f"constant{k}": rng.normal(size=30) for k in range(14)}
    random |= {f"monthly{k}": rng.normal(size=(30, 12)) for k in range(6)}
    found = by_parameter(twin_panel(generate(0), target), random).values()
    for estimates in ([each.added for each in found], [each.lost for each in found]):
        assert np.mean([estimate.value for estimate in estimates]) < 0.005
        assert sum(estimate.low > 0 for estimate in estimates) <= 2  # each has a chance of 2.5%


def test_a_copy_adds_as_much_and_is_never_missed_and_a_constant_does_neither():
    offsets = np.random.default_rng(0).uniform(0, 150, 40)
    panel = panel_of(formula_stations(lambda weather, site: offsets[site], 40, 200))
    found = by_parameter(panel, {"one": offsets, "copy": offsets, "same": np.ones(40)})
    assert found["one"].added.low > 1
    assert found["one"].added.value == pytest.approx(found["copy"].added.value, abs=0.01)
    assert abs(found["one"].lost.value) < 0.1
    assert found["same"].added.value == found["same"].lost.value == 0


def test_the_forcing_that_drives_the_observations_has_the_information_of_a_gaussian_channel():
    stations = formula_stations(lambda weather, site: 0)
    for station in stations:
        signal = np.random.default_rng(int(station.name)).normal(size=1100)
        station.weather["air_temperature"][:] = 290 + signal
        station.observed[:] += 10 * signal
    found = forcing_contributions(panel_of(stations, bin_width=1))
    exact = 0.5 * np.log(1 + 10**2 / 5**2)
    for estimate in (found["air_temperature"].added, found["air_temperature"].lost):
        assert exact - 0.12 < estimate.value < exact + 0.02
    assert found["shortwave_down"].added.value < 0.005
    assert found["shortwave_down"].lost.value < 0.005


def test_a_linear_rung_is_least_squares_on_the_other_stations():
    panel = panel_of(formula_stations(lambda weather, site: 0.3 * weather["shortwave_down"] + 10 * site))
    x = panel.gather(lambda s: np.column_stack(list(s.weather.values())[:2]))
    is_own = panel.site == 3
    expected = LinearRegression().fit(x[~is_own], panel.observed[~is_own]).predict(x[is_own])
    np.testing.assert_allclose(Ladder(panel).predictions[2][is_own], expected, atol=1e-2)


@pytest.mark.parametrize("n_sites", [2, 8])
def test_a_model_that_knows_only_shortwave_loses_to_the_rungs_that_know_more(n_sites):
    def observe(weather, site):
        return 0.3 * weather["shortwave_down"] + 0.3 * (weather["air_temperature"] - 283) ** 2

    panel = panel_of(formula_stations(observe, n_sites))
    contests = list(Ladder(panel).against(panel.gather(lambda s: s.weather["shortwave_down"])))
    climatology, shortwave, two, clustered = (contest.nats for contest in contests)
    assert climatology.low[2] > 0
    assert abs(shortwave.value[2]) < 0.02
    assert clustered.value[2] < two.value[2] < two.high[2] < 0
    assert contests[3].rmse.value[0] == pytest.approx(5, rel=0.15)


def test_a_rung_earns_nothing_from_the_mean_of_the_stations_that_it_trained_on():
    panel = panel_of(formula_stations(lambda weather, site: 6 * site, 10))
    contests = list(Ladder(panel).against(panel.observed))
    assert contests[0].nats.value[0] > 0.5  # the climatology does know the station
    assert max(contest.nats.value[0] for contest in contests[1:]) < 0.02


def test_rungs_whose_forcing_is_absent_are_left_out():
    stations = formula_stations(lambda weather, site: weather["shortwave_down"])
    panel = panel_of([replace(s, weather={"shortwave_down": s.weather["shortwave_down"]}) for s in stations])
    assert [contest.rung for contest in Ladder(panel).against(panel.observed)] == [0, 1]


@given(
    st.lists(st.sampled_from(list(SOIL_CLASSES)), min_size=2, max_size=12),
    st.sampled_from(SOIL_PROPERTIES[:3]),
)
def test_random_draws_keep_the_one_parameter_and_are_possible(classes, name):
    stations = [dict(zip(SOIL_PROPERTIES, SOIL_CLASSES[number][1:], strict=True)) for number in classes]
    [drawn] = draw_parameters(stations, [[name]])
    assert (drawn[name] == [station[name] for station in stations]).all()
    assert np.isin(drawn["k_sat"], [station["k_sat"] for station in stations]).all()
    assert (parameter_faults(drawn) == "").all()


def test_parameters_are_grouped_by_name():
    groups = {
        "soil": [*SOIL_PROPERTIES, "deep_soil_temperature", "Clay_Fraction", "uztwm", "slope"],
        "vegetation": [*VEGETATION_PROPERTIES, "greenness", "LAI", "stomatal_slope", "snow_free_albedo"],
        "snow": ["max_snow_albedo", "mfmax"],
        "other": ["elevation", "basin", "flair"],
    }
    assert {
        group: [n for n in names if parameter_group(n) == group] for group, names in groups.items()
    } == groups
