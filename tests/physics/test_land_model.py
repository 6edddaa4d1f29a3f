"""The built-in model's own rules, on synthetic weather."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landaudit.lib.physics.classes import SOIL_CLASSES, expand_classes
from landaudit.lib.physics.land_model import (
    STATES,
    advance,
    parameter_sets,
    prepare_weather,
    simulate,
    soil_moisture,
    spin_up,
)
from landaudit.lib.physics.parameters import PARAMETERS, parameter_faults
from landaudit.lib.physics.snow17 import melt_season


def synthetic_forcing(days, hours=24, seed=0):
    rng = np.random.default_rng(seed)
    steps = days * 24 // hours
    season = -np.cos(2 * np.pi * np.arange(steps) * hours / 24 / 365)
    return {
        "precipitation": rng.exponential(9, steps) * (rng.random(steps) < 0.3 * hours / 24),
        "air_temperature": 279 + 13 * season + rng.normal(0, 3, steps),
        "shortwave_down": 180 + 110 * season,
    }


def weather_of(forcing, hours=24):
    steps = np.shape(forcing["precipitation"])[-1]
    time = np.datetime64("2001-01-01T00") + hours * np.arange(1, steps + 1)
    return prepare_weather(forcing, time, step_hours=hours, latitude=45)


@given(seed=st.integers(0, 2**32 - 1), hours=st.sampled_from([1, 3, 24]))
def test_water_is_conserved_and_moisture_stays_between_wilting_and_saturation(seed, hours):
    rng = np.random.default_rng(seed)
    drawn = {name: rng.uniform(*p.typical) for name, p in PARAMETERS.items() if p.typical}
    parameters = parameter_sets(drawn | {"adimp": 0, "side": 0, "scf": 1, "pxadj": 1, "route_scale": 0})
    forcing = synthetic_forcing(200, hours, seed)
    weather = weather_of(forcing, hours)
    run = simulate(
        weather,
        parameters,
        outputs=[
            "streamflow",
            "latent_heat",
            "snow_water_equivalent",
            "soil_moisture_10cm",
            "soil_moisture_100cm",
        ],
        states=np.zeros(len(STATES)),
    )
    p = parameters[0, 0]
    for layer in ("soil_moisture_10cm", "soil_moisture_100cm"):
        assert p["wilting_point"] - 1e-12 <= run[layer].min() <= run[layer].max() <= p["porosity"] + 1e-12

    # One year of spin-up gives the stores at the end of that year.
    padded = {name: np.resize(values, 365 * 24 // hours) for name, values in forcing.items()}
    year = weather_of(padded, hours)
    start, end = spin_up(year, parameters, years=0), spin_up(year, parameters, years=1)
    run = simulate(
        year, parameters, outputs=["streamflow", "latent_heat", "snow_water_equivalent"], states=start
    )
    stored = (1 - p["pctim"]) * (end - start)[0, 0, :5].sum() + run["snow_water_equivalent"][0, 0, -1]
    left = run["streamflow"].sum() + run["latent_heat"].sum() * hours * 3600 / 2.501e6
    assert stored + left == pytest.approx(padded["precipitation"].sum(), abs=1e-6)


def test_sites_and_sets_run_as_they_would_alone():
    sites = [synthetic_forcing(400, seed=seed) for seed in range(3)]
    together = weather_of({name: np.stack([site[name] for site in sites]) for name in sites[0]})
    run = simulate(together, parameter_sets({"soil_class": [1, 6, 12], "uzk": [[0.2], [0.6]]}))
    alone = simulate(weather_of(sites[2]), parameter_sets({"soil_class": 12, "uzk": 0.6}))
    for name, values in alone.items():
        np.testing.assert_array_equal(run[name][1, 2], values[0, 0])


def test_advancing_step_by_step_repeats_the_run():
    weather, parameters = weather_of(synthetic_forcing(120)), parameter_sets({"soil_class": [[3], [9]]})
    states = spin_up(weather, parameters)
    run = simulate(weather, parameters)
    for step in range(120):
        before = soil_moisture(states, parameters, 0.1)
        states, outputs = advance(states, weather, parameters, step)
        for name, values in outputs.items():
            np.testing.assert_allclose(values, run[name][..., step])
        middle = (before + soil_moisture(states, parameters, 0.1)) / 2
        np.testing.assert_allclose(middle, outputs["soil_moisture_10cm"])


def test_states_pushed_outside_their_stores_are_brought_back():
    parameters = parameter_sets({"soil_class": 6})
    states = np.stack([np.full((1, len(STATES)), -5.0), np.full((1, len(STATES)), 1e4)])
    assert soil_moisture(states, parameters, 1.0).ravel() == pytest.approx([0.066, 0.439])
    assert np.isfinite(advance(states, weather_of(synthetic_forcing(5)), parameters, 0)[0]).all()


def test_a_gap_is_bridged_with_usual_rain_and_withheld():
    forcing = synthetic_forcing(900)
    july = forcing["precipitation"][181:212].mean()
    forcing["precipitation"][546:556] = np.nan  # 1 to 10 July of the second year
    forcing["air_temperature"][700] = np.nan
    weather = weather_of(forcing)
    np.testing.assert_allclose(weather.steps["precipitation"][0, 546:556], july)
    missing = np.isnan(simulate(weather, parameter_sets({"route_scale": 2}))["streamflow"][0, 0])
    assert np.flatnonzero(missing).tolist() == [*range(546, 566), 700]


def test_new_days_never_change_old_output():
    forcing = synthetic_forcing(900)
    forcing["precipitation"][[0, 1, 40, *range(400, 470)]] = np.nan
    whole = simulate(weather_of(forcing), parameter_sets({}))
    part = simulate(weather_of({name: values[:600] for name, values in forcing.items()}), parameter_sets({}))
    for name, values in part.items():
        np.testing.assert_array_equal(values, whole[name][..., :600])


def test_a_site_without_forcing_has_no_output():
    forcing = synthetic_forcing(30) | {"precipitation": np.full(30, np.nan)}
    run = simulate(weather_of(forcing), parameter_sets({"route_scale": 1}))
    assert all(np.isnan(values).all() for values in run.values())


def test_each_step_uses_the_best_evaporation_that_its_forcing_allows():
    nan = np.nan
    forcing = {
        "precipitation": [0, 0, 0, 0],
        "air_temperature": 293.15,
        "potential_evaporation": [1.25, nan, nan, nan],
        "wind_speed": [0, 0, nan, nan],
        "shortwave_down": [250, 250, 250, nan],
        "longwave_down": 418.77,  # balances the surface's own emission
        "specific_humidity": 0.007,
    }
    given_, calm_penman, makkink, oudin = weather_of(forcing).steps["demand"][0]
    equilibrium = 0.1447 / (0.1447 + 0.0674) * 250 * 0.0864 / 2.45
    assert given_ == 1.25
    assert calm_penman == pytest.approx(0.77 * equilibrium, rel=2e-3)
    assert makkink == pytest.approx(0.65 * equilibrium, rel=2e-3)
    assert oudin == pytest.approx(10.9 / 2.45 * 25 / 100, rel=0.02)  # 10.9 MJ/m² at 45°N in early January


def test_snow_melts_fastest_in_each_hemisphere_s_summer():
    solstices = np.array(["2001-06-21", "2001-12-21"], "datetime64[D]")
    assert melt_season(solstices, np.array(45)) == pytest.approx([1, 0], abs=1e-3)
    assert melt_season(solstices, np.array(-45)) == pytest.approx([0, 1], abs=1e-3)


def test_every_soil_class_gives_sound_parameters_that_fill_two_metres():
    p = parameter_sets({"soil_class": list(SOIL_CLASSES)})
    assert not parameter_faults(p).any()
    assert ((p["lzpk"] <= p["lzsk"]) & (p["lzsk"] <= p["uzk"])).all()
    capacity = sum(p[name] for name in ("uztwm", "uzfwm", "lztwm", "lzfsm", "lzfpm"))
    np.testing.assert_allclose(capacity, 2000 * (p["porosity"] - p["wilting_point"]))


def test_a_given_value_beats_the_class_and_a_missing_one_does_not():
    p = parameter_sets({"soil_class": 12, "porosity": [0.5, np.nan], "uztwm": [np.nan, 33], "albedo": 0.2})
    assert p["porosity"].tolist() == [[0.5, 0.457]]
    assert p["uztwm"][0, 1] == 33
    assert np.isnan(expand_classes({"vegetation_class": [np.nan, 4]})["rsmin"]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"soil_class": 14}, "soil_class 14 is not a land class"),
        ({"uztwm": 0}, "uztwm must be"),
        ({"porosity": 0.3}, "field_capacity must be below porosity"),
        ({"pctim": 0.6, "adimp": 0.5}, "less than 1"),
    ],
)
def test_impossible_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        simulate(weather_of(synthetic_forcing(5)), parameter_sets(parameters))


def test_skipped_days_are_refused_rather_than_joined():
    time = np.array(["2001-01-01", "2001-01-02", "2001-01-09"], "datetime64[D]")
    with pytest.raises(ValueError, match="mark gaps with NaN"):
        prepare_weather(synthetic_forcing(3), time, step_hours=24, latitude=45)
