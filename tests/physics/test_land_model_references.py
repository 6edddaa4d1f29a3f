"""The built-in model against NOAA's own programs and FAO-56's worked examples."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from landaudit.lib.physics import evaporation
from landaudit.lib.physics.land_model import STATES, advance, parameter_sets, prepare_weather, simulate
from landaudit.lib.physics.routing import unit_hydrograph
from landaudit.lib.physics.sacsma import STORES


def snowless(precipitation, demand, hours):
    time = np.datetime64("1970-01-01T00") + hours * np.arange(1, len(demand) + 1)
    forcing = {"precipitation": precipitation, "potential_evaporation": demand, "air_temperature": 290.0}
    return prepare_weather(forcing, time, step_hours=hours, latitude=45)


def assert_fluxes_match(weather, parameters, states, expected):
    run = simulate(weather, parameters, states=states)
    evaporated = run["latent_heat"][0, 0] * weather.step_hours * 3600 / 2.501e6
    np.testing.assert_allclose(run["streamflow"][0, 0], expected["tci"], atol=1e-6, rtol=0)
    np.testing.assert_allclose(evaporated, expected["eta"], atol=1e-6, rtol=0)


def assert_stores_match(weather, parameters, states, expected):
    for step, stores in enumerate(expected[list(STORES)].to_numpy()[:1100]):
        states, _ = advance(states, weather, parameters, step)
        assert np.abs(states[0, 0, : len(STORES)] - stores).max() < 1e-6


@pytest.mark.parametrize("band", ["HHWM8IL", "HHWM8IU"])
def test_sacsma_matches_46_years_of_noaa_output(real_data, band):
    folder = real_data / "reference/sacsma-noaa"
    forcing = pd.read_csv(folder / f"forcing_{band}.csv.gz")
    parameters = parameter_sets(dict(pd.read_csv(folder / "params.txt", sep=r"\s+", index_col=0)[band]))
    weather = snowless(forcing["prcp_rate"] * 86400, forcing["pet_rate"] * 86400, 24)
    empty = np.zeros((1, 1, len(STATES)))
    assert_fluxes_match(weather, parameters, empty, pd.read_csv(folder / f"output_{band}.txt.gz", sep=r"\s+"))
    assert_stores_match(weather, parameters, empty, pd.read_csv(folder / f"states_{band}.txt.gz", sep=r"\s+"))


@pytest.mark.parametrize("case", ["daily", "daily_thin", "hourly"])
def test_sacsma_matches_noaa_on_its_rare_branches(real_data, case):
    folder = real_data / "reference/sacsma-branches"
    settings = pd.read_csv(folder / "cases.csv", index_col=0).loc[case]
    expected = pd.read_csv(folder / f"{case}.csv.gz")
    weather = snowless(expected["precip"], expected["pet"], int(settings["dt_hours"]))
    states = np.zeros((1, 1, len(STATES)))
    states[..., : len(STORES)] = [settings[f"{name}0"] for name in STORES]
    assert_fluxes_match(weather, parameter_sets(dict(settings)), states, expected)
    assert_stores_match(weather, parameter_sets(dict(settings)), states, expected)


@pytest.mark.parametrize("band", ["HHWM8IL", "HHWM8IU"])
def test_snow17_follows_46_years_of_noaa_output(real_data, band):
    folder = real_data / "reference/snow17-noaa"
    forcing = pd.read_csv(folder / f"forcing_{band}.csv.gz")
    settings = pd.read_csv(folder / "params.txt", sep=r"\s+", index_col=0)[band]
    weather = prepare_weather(
        {"precipitation": forcing["prec_mm_s-1"] * 86400, "air_temperature": forcing["tavg_degc"] + 273.15},
        np.datetime64("1970-01-02") + np.arange(len(forcing)),
        step_hours=24,
        latitude=settings["latitude"],
        elevation_m=settings["elev"],
    )
    run = simulate(
        weather,
        parameter_sets(dict(settings)),
        outputs=["snow_water_equivalent"],
        states=np.zeros(len(STATES)),
    )
    error = (
        run["snow_water_equivalent"][0, 0]
        - pd.read_csv(folder / f"output_{band}.txt.gz", sep=r"\s+")["sneqv"]
    )
    assert np.sqrt(np.mean(error**2)) < 0.15  # mm, on peaks near 1,800


def test_hourly_evaporation_matches_fao56_example_19():
    deficit = evaporation.saturation_pressure(38.0) * (1 - 0.52)
    hour = evaporation.penman_monteith(38.0, deficit, 3.3, 1.749 / 0.0036, 0.0673 / 0.000665, 1)
    assert hour == pytest.approx(0.627, abs=1e-3)


def test_daily_evaporation_matches_fao56_example_18():
    day = evaporation.penman_monteith(16.9, 0.589, 2.078, 13.28 / 0.0864, 100.1, 24)
    assert day == pytest.approx(3.88, abs=0.01)


def test_extraterrestrial_radiation_matches_fao56_example_8_at_any_step():
    day = evaporation.top_of_atmosphere(246, 3.7, -20.0, 24)
    hours = evaporation.top_of_atmosphere(246, np.arange(24) - 5.2, -20.0, 1)
    assert day * 0.0864 == pytest.approx(32.2, abs=0.05)
    assert hours.mean() == pytest.approx(day)
    assert hours[3] == 0


def test_unit_hydrograph_is_the_cut_gamma_density():
    density = stats.gamma.pdf(np.arange(1, 200), 2.5, scale=3)
    density = density[density > np.exp(-8)]
    np.testing.assert_allclose(unit_hydrograph(2.5, 3, 1), density / density.sum())
    assert unit_hydrograph(1, 0.001, 1).tolist() == [1]
