from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landaudit.lib.physics import sebs as physics
from landaudit.lib.physics.sebs_surface_layer import Roughness, psi_heat, psi_momentum, roughness, turbulence

WORKED = physics.Conditions(
    surface_temperature=306,
    air_temperature=300,
    specific_humidity=0.622 * 1800 / (97000 - 0.378 * 1800),
    pressure=97000,
    wind_speed=3,
    net_radiation=500,
    vegetation_fraction=0.6,
    leaf_area_index=2,
    canopy_height=0.5,
    measurement_height=3,
)


def lengths_of(conditions):
    unused = ("surface_temperature", "specific_humidity", "net_radiation")
    return roughness(
        **{name: np.asarray(v, float) for name, v in vars(conditions).items() if name not in unused}
    )


def test_worked_example():
    assert physics.radiometric_temperature(480, 380, 0.98) == pytest.approx(303.651, abs=1e-3)
    lengths, found = lengths_of(WORKED), physics.sebs(WORKED)
    assert lengths[:2] == pytest.approx((0.37503, 0.03572), abs=1e-5)
    assert np.log(lengths.momentum / lengths.heat) == pytest.approx(4.7152, abs=1e-4)
    assert found.friction_velocity == pytest.approx(0.29591, abs=1e-5)
    assert (3 - lengths.displacement) / found.zeta == pytest.approx(-23.848, abs=2e-3)
    fluxes = (found.sensible_heat, found.wet_sensible_heat, found.latent_heat)
    assert fluxes == pytest.approx((96.147, 6.177, 325.853), abs=2e-3)


def test_stability_functions_match_the_authors_program(real_data):
    zeta, momentum, heat = pl.read_csv(real_data / "reference/sebs/stability_functions.csv").to_numpy().T
    np.testing.assert_allclose(psi_momentum(zeta), momentum, atol=1e-7)
    np.testing.assert_allclose(psi_heat(zeta), heat, atol=1e-7)


def test_tower_hours_match_the_authors_program(real_data):
    rows = pl.read_csv(real_data / "reference/sebs/reference_run.csv", infer_schema_length=None)
    theirs = {column.name: column.to_numpy() for column in rows}
    names = ("LST_K", "Tref_K", "qaref", "Pref", "Uref", "Rn", "fc", "LAI", "hc", "Zref")
    conditions = physics.Conditions(*(theirs[name] for name in names))
    np.testing.assert_allclose(lengths_of(conditions)[:2], [theirs["d0"], theirs["z0m"]], rtol=1e-5)
    np.testing.assert_allclose(physics.sebs(conditions).ground_heat, theirs["G0"], rtol=1e-6)

    humidity, to_potential = theirs["qaref"], (101325 / theirs["Pref"]) ** 0.286
    density = (theirs["Pref"] - 0.378 * theirs["Earef"]) / (287.04 * theirs["Tref_K"])
    found = turbulence(
        Roughness(theirs["d0"], theirs["z0m"], theirs["z0h"]),
        measurement_height=theirs["Zref"],
        wind_speed=theirs["Uref"],
        temperature_difference=(theirs["LST_K"] - theirs["Tref_K"]) * to_potential,
        virtual_temperature=theirs["Tref_K"] * to_potential * (1 + 0.61 * humidity),
        heat_capacity=density * (1005 * (1 - humidity) + 1846 * humidity),
    )
    assert len(rows) == 444
    np.testing.assert_allclose(found.sensible_heat, theirs["H_unbounded"], atol=0.035)
    np.testing.assert_allclose(found.friction_velocity, theirs["ustar"], atol=1e-3)


@given(st.floats(0, 30), st.floats(0.5, 20), st.floats(1, 900), st.floats(0, 1), st.floats(0, 7))
def test_energy_balances_and_a_hotter_surface_evaporates_less(warmer, wind, radiation, cover, leaves):
    found = physics.sebs(
        replace(
            WORKED,
            surface_temperature=300 + warmer + np.array([0, 1]),
            wind_speed=wind,
            net_radiation=radiation,
            vegetation_fraction=cover,
            leaf_area_index=leaves,
        )
    )
    np.testing.assert_allclose(found.latent_heat + found.sensible_heat + found.ground_heat, radiation)
    assert (found.latent_heat >= 0).all() and (found.sensible_heat >= found.wet_sensible_heat).all()
    assert (
        found.sensible_heat[1] >= found.sensible_heat[0]
        or found.sensible_heat[0] == found.wet_sensible_heat[0]
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("net_radiation", -20),
        ("wind_speed", 0.1),
        ("measurement_height", 0.3),
        ("air_temperature", np.nan),
        ("vegetation_fraction", 60),
    ],
)
def test_missing_where_it_does_not_apply(name, value):
    found = physics.sebs(replace(WORKED, **{name: [value, getattr(WORKED, name)]}))
    assert np.isnan(found).tolist() == [[True, False]] * len(found)


def test_only_daytime_without_stable_air_is_compared():
    found = physics.sebs(replace(WORKED, surface_temperature=[306, 306, 300, 292]))
    assert physics.is_comparable(found, [8.5, 12, 12, 12]).tolist() == [False, True, True, False]


def test_the_surrogate_error_reaches_both_radiation_and_sensible_heat():
    rng = np.random.default_rng(0)
    draws = physics.surrogate_latent_heat(WORKED, emissivity=0.98, error_k=0.1, draws=20_000, rng=rng)
    sensible = physics.sebs(replace(WORKED, surface_temperature=[305.9, 306.1])).sensible_heat
    emitted = 4 * 0.98 * 5.67e-8 * 306**3 * (1 - 0.156)  # per kelvin, less what goes into the ground
    assert draws.std() == pytest.approx(0.1 * (np.diff(sensible)[0] / 0.2 + emitted), rel=0.02)
