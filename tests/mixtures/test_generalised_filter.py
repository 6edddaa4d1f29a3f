import numpy as np
import pytest

from landaudit.lib.mixtures.filter import (
    analysis_density,
    generalised_update,
    kalman_update,
    observe_linearly,
)
from landaudit.lib.mixtures.mixture import Mixture
from landaudit.lib.physics import land_model

MEAN, COVARIANCE = np.array([1.0, -1.0]), np.array([[2, 0.8], [0.8, 1]])
OPERATOR, NOISE = np.array([[1, 0.5]]), 0.7
GAIN = COVARIANCE @ OPERATOR.T / (OPERATOR @ COVARIANCE @ OPERATOR.T + NOISE)
KALMAN_MEAN = MEAN + GAIN @ (3 - OPERATOR @ MEAN)
KALMAN_COVARIANCE = (np.eye(2) - GAIN @ OPERATOR) @ COVARIANCE


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_an_exact_observation_gives_the_kalman_update():
    found = observe_linearly(Mixture.of(1, MEAN, COVARIANCE), OPERATOR, NOISE).given(3)
    np.testing.assert_allclose(found.mean, KALMAN_MEAN)
    np.testing.assert_allclose(found.covariance, KALMAN_COVARIANCE)


def test_a_normal_observation_density_widens_the_analysis(rng):
    joint = observe_linearly(Mixture.of(1, 0, 1), 1, 1)
    found = analysis_density(joint, Mixture.of(1, 2, 0.5), 50_000, rng)
    assert (found.mean.item(), found.covariance.item()) == pytest.approx((1, 0.625), abs=0.015)


def test_observing_the_forecast_changes_nothing(rng):
    joint = observe_linearly(Mixture.of([0.3, 0.7], [-3, 2], [0.5, 1]), 1, 0.5)
    found = analysis_density(joint, joint.marginal([1]), 20_000, rng)
    np.testing.assert_allclose(np.sort(found.weights), [0.3, 0.7], atol=0.02)
    np.testing.assert_allclose(np.sort(found.means.ravel()), [-3, 2], atol=0.05)


@pytest.mark.parametrize("spread", [1e-12, 0.5, None])
def test_ensembles_reach_the_kalman_result(rng, spread):
    states = rng.multivariate_normal(MEAN, COVARIANCE, 30_000)
    predicted = states @ OPERATOR[0]
    if spread is None:
        found = kalman_update(states, predicted, 3, NOISE, rng)
    else:
        noisy = predicted + rng.normal(0, NOISE**0.5, len(states))
        found = generalised_update(states, noisy, Mixture.of(1, 3, spread), rng)
    np.testing.assert_allclose(found.mean(axis=0), KALMAN_MEAN, atol=0.02)
    np.testing.assert_allclose(np.cov(found.T), KALMAN_COVARIANCE + (spread or 0) * GAIN @ GAIN.T, atol=0.02)


def test_both_roots_of_an_observed_square_survive(rng):
    states = rng.normal(0, 2, (2000, 1))
    found = generalised_update(
        states, states**2 + rng.normal(0, 0.3, states.shape), Mixture.of(1, 4, 0.01), rng
    )
    assert np.median(np.abs(found)) == pytest.approx(2, abs=0.2)
    assert 0.3 < np.mean(found > 0) < 0.7


def test_what_the_members_agree_on_is_kept(rng):
    states = np.column_stack([rng.normal(size=100), np.zeros(100)])
    assert (generalised_update(states, states[:, 0], Mixture.of(1, 1, 0.1), rng)[:, 1] == 0).all()
    assert (generalised_update(states, np.zeros(100), Mixture.of(1, 1, 0.1), rng) == states).all()
    with pytest.raises(ValueError, match="NaN"):
        generalised_update(states, np.full(100, np.nan), Mixture.of(1, 1, 0.1), rng)


def test_latent_heat_corrects_a_wrong_start_of_the_built_in_model(rng):
    forcing = {"precipitation": np.zeros((1, 10)), "air_temperature": 295, "potential_evaporation": 5}
    days = np.datetime64("2020-06-01") + np.arange(10)
    weather = land_model.prepare_weather(forcing, days, step_hours=24, latitude=40)
    parameters = land_model.parameter_sets({"pxadj": np.ones((201, 1))})
    states = land_model.spin_up(weather, parameters)
    states[:, 0, [0, 2]] *= np.append(1.6, rng.uniform(0.2, 1.8, 200))[:, None]  # member 0 is the truth
    first_error = abs(states[1:, 0, 2].mean() - states[0, 0, 2])
    for day in range(10):
        states, outputs = land_model.advance(states, weather, parameters, day)
        flux = outputs["latent_heat"][:, 0]
        sensed = Mixture.of(1, flux[0] + rng.normal(0, 3), 9)
        states[1:, 0, :3] = generalised_update(states[1:, 0, :3], flux[1:], sensed, rng)
    assert abs(states[1:, 0, 2].mean() - states[0, 0, 2]) < first_error / 4
