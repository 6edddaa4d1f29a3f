"""Metrics against fGarch, Smith's likelihood, EGRET and answers worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from landaudit.lib.sensitivity import metrics
from landaudit.lib.sensitivity.emulator import fit_emulator, unseen_site_skill, weather_memory
from landaudit.lib.sensitivity.likelihood import LOWER, UPPER, log_likelihood, sep_density
from landaudit.lib.sensitivity.likelihood_search import maximise_likelihood
from landaudit.lib.sensitivity.scoring import calibration_scores, decision_scores
from landaudit.lib.sensitivity.water_quality import decimal_year, fit_concentration, nitrogen_scores

OBSERVED, SIMULATED = np.array([1, 2, 4, 3, 1.5]), np.array([1.2, 1.8, 3.5, 3.2, 1.4])


@pytest.fixture(scope="module")
def minam_river(real_data):
    days = pd.read_csv(real_data / "reference/camels-benchmark/13331500_05_model_output.txt.gz", sep=r"\s+")
    return days["OBS_RUN"].to_numpy()[:2191], days["MOD_RUN"].to_numpy()[:2191]


def test_calibration_metrics_match_the_worked_example():
    scores = calibration_scores(np.append(OBSERVED, np.nan), np.append(SIMULATED, 9)[None])
    expected = {"nse": 0.934483, "log_nse": 0.941012, "percent_bias": -3.478261}
    assert {name: values.item() for name, values in scores.items()} == pytest.approx(expected, abs=1e-6)
    assert log_likelihood(OBSERVED, SIMULATED, [0.5, 2, 0.1, 0.2, 0.6, 0.01]) == pytest.approx(
        -2.637057, abs=1e-6
    )


def test_one_zero_shifts_every_run_s_logarithms_alike():
    runs = np.stack([SIMULATED, [0, 1.8, 3.5, 3.2, 1.4]])
    o, s = np.log(OBSERVED + 0.023), np.log(runs + 0.023)
    np.testing.assert_allclose(metrics.log_nse(OBSERVED, runs), 1 - ((s - o) ** 2).mean(axis=1) / o.var())


def test_errors_are_summed_over_the_observed_classes():
    observed = np.append(np.arange(21.0), np.nan)  # percentiles 1 and 19, both inclusive
    scores = decision_scores(observed, np.nan_to_num(observed)[None] + [[1], [-2], [np.nan]])
    expected = {"sae_high": [2, 4, np.nan], "sae_low": [2, 4, np.nan], "sae_other": [17, 34, np.nan]}
    np.testing.assert_equal(scores, expected)


def test_an_ungauged_site_is_scored_against_the_median_of_its_sound_runs():
    runs = np.array([[1.0, 5], [2, 9], [6, 6], [100, np.nan]])
    scores = decision_scores(None, runs, np.array([[True, False], [False, True], [False, False]]))
    np.testing.assert_equal(scores["samd_high"], [1, 0, 4, np.nan])
    np.testing.assert_equal(scores["samd_low"], [1, 3, 0, np.nan])
    assert np.isnan(scores["samd_other"]).all()


@given(beta=st.floats(-0.5, 3), xi=st.floats(0.3, 3))
def test_the_density_has_mass_1_mean_0_and_variance_1(beta, xi):
    a = np.sinh(np.linspace(-6, 6, 200_001))
    moments = [integrate.trapezoid(a**power * sep_density(a, beta, xi), a) for power in range(3)]
    assert moments == pytest.approx([1, 0, 1], abs=1e-3)


def test_the_density_matches_fgarch(real_data):
    for row in pd.read_csv(real_data / "reference/sep/density_fgarch.csv").itertuples():
        assert sep_density(row.a, row.beta, row.xi) == pytest.approx(row.density, rel=1e-9, abs=1e-300)


def test_the_likelihood_matches_smith_s_with_and_without_gaps(real_data, minam_river):
    observed, simulated = minam_river
    for stride, *theta, expected in pd.read_csv(real_data / "reference/sep/loglik_smith.csv").to_numpy():
        thinned = np.where(np.arange(len(observed)) % stride == 0, observed, np.nan)
        assert log_likelihood(thinned, simulated, theta) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("starts", [10, pytest.param(200, marks=pytest.mark.long)])
@pytest.mark.parametrize("stride", [1, 7])
def test_the_maximum_is_no_lower_than_slsqp_s(minam_river, starts, stride):
    observed, simulated = minam_river
    observed = np.where(np.arange(len(observed)) % stride == 0, observed, np.nan)
    (height,), (theta,) = maximise_likelihood(observed, simulated[None])

    def loss(theta):
        return min(-log_likelihood(observed, simulated, theta), 1e30)

    points = stats.qmc.scale(stats.qmc.LatinHypercube(6, rng=0).random(starts), LOWER, UPPER)
    bounds = optimize.Bounds(LOWER, UPPER)
    assert (
        height >= -min(optimize.minimize(loss, x, method="SLSQP", bounds=bounds).fun for x in points) - 1e-3
    )
    assert height == pytest.approx(log_likelihood(observed, simulated, theta))
    assert ((theta >= LOWER) & (theta <= UPPER)).all()


def test_the_maximum_recovers_synthetic_normal_errors():
    rng = np.random.default_rng(0)
    simulated = 2 + np.sin(np.arange(4000) / 30)
    errors = np.zeros(4000)
    for t in range(1, 4000):
        errors[t] = 0.7 * errors[t - 1] + rng.normal(0, 0.05 + 0.1 * simulated[t])
    runs = np.stack([simulated, simulated * np.nan, simulated, simulated * 0, -simulated])
    heights, thetas = maximise_likelihood(simulated + errors, runs)
    assert thetas[0] == pytest.approx([0, 1, 0.05, 0.1, 0.7, 0], abs=0.06)
    assert np.isnan(heights[1])
    assert heights[0] == heights[2] > heights[3:].max() >= heights[3:].min() > -np.inf


def test_the_regression_matches_egret_s_choptank_surfaces(real_data):
    folder = real_data / "reference/wrtds-choptank"
    samples, surfaces = pd.read_csv(folder / "sample.csv.gz"), pd.read_csv(folder / "surfaces.csv.gz")
    (censored,) = samples.loc[samples["Uncen"] == 0, "DecYear"]
    model = fit_concentration(
        *samples[["DecYear", "Q", "ConcAve"]].to_numpy().T,
        half_widths=(10, 2, 0.5),
        fewest_samples=100,
        widen_at_ends=False,
        grid=(np.unique(surfaces["DecYear"]), np.unique(surfaces["LogQ"])),
    )
    # EGRET treats its one censored sample apart, so compare where that sample has no weight.
    away = surfaces[(np.abs(surfaces["DecYear"] - censored) > 10) & surfaces["LogQ"].between(0, 2.5)]
    mean, spread = model.predict(away["DecYear"].to_numpy(), np.exp(away["LogQ"].to_numpy()))
    assert len(away) > 500
    np.testing.assert_allclose(mean, away["yHat"], atol=1e-5)
    np.testing.assert_allclose(spread, away["SE"], atol=1e-5)


def test_nitrogen_metrics_come_from_simulated_flow():
    rng = np.random.default_rng(0)
    year = decimal_year(np.datetime64("2001-01-01") + np.arange(0, 1460, 7))
    flow = rng.lognormal(size=len(year))
    concentration = np.sqrt(flow) * np.exp(0.2 * np.sin(2 * np.pi * year))
    concentration[0] = 0  # has no logarithm, so the fit leaves it out
    model = fit_concentration(year, flow, concentration)
    concentration[0] = np.nan
    scores = nitrogen_scores(concentration, np.stack([flow, 4 * flow, 0 * flow]), year, model)
    assert scores["nitrogen_p50"][:2] == pytest.approx([0, np.nansum(concentration)], abs=1e-5)
    assert np.isfinite(scores["nitrogen_p95"][2])
    with pytest.raises(ValueError, match="needs 50 samples"):
        fit_concentration(year[:30], flow[:30], concentration[:30])


def test_the_emulator_learns_a_nonlinear_parameter_and_not_a_name_tag():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(60), 50)
    weather, parameters = rng.normal(size=(3000, 2)), rng.uniform(-1, 1, (60, 4))[site]
    inputs = np.column_stack([weather, parameters])
    output = weather[:, 0] * parameters[:, 0] + 2 * parameters[:, 1] ** 2
    assert unseen_site_skill(inputs, output, site) > 0.9
    assert unseen_site_skill(inputs, rng.normal(size=60)[site], site) < 0.1
    emulator = fit_emulator(inputs, output)
    crossed = emulator.cross(weather[:40], parameters[::75])
    np.testing.assert_allclose(
        np.diag(crossed), emulator.predict(np.hstack([weather[:40], parameters[::75]])), atol=1e-5
    )


def test_a_missing_day_does_not_dry_the_emulator_s_memory():
    memory = weather_memory({"precipitation": np.array([4, 4, np.nan, 4.0])})
    np.testing.assert_allclose(memory[3], 2)
    assert np.isnan(memory[2]).all()
