"""The batched fast fit, on synthetic data unless a test says otherwise."""

import dataclasses
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, save
from scipy.signal import lfilter
from sklearn.metrics.pairwise import rbf_kernel

from landaudit.lib.regression.fit import Recipe, fit_posteriors
from landaudit.lib.regression.posterior import Posterior


def truth(x):
    return np.sin(x[:, 0]) + x[:, 1]


def problem(n_rows, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(n_rows, 8))
    return x, truth(x) + 0.2 * generator.normal(size=n_rows)


NEW = problem(700, seed=99)[0]


def predictions(problems, seed=0):
    return [posterior.predict(NEW) for posterior in fit_posteriors(problems, Recipe(), seed)]


def test_recovers_a_function_to_less_than_the_noise():
    [predicted] = predictions([problem(2000)])
    assert np.std(predicted - truth(NEW)) < 0.1


def test_a_problem_is_fitted_alike_alone_and_among_others():
    problems = [problem(n_rows, seed) for seed, n_rows in enumerate([900, 30, 1500, 1])]
    for together, one in zip(predictions(problems), problems, strict=True):
        np.testing.assert_allclose(together, predictions([one])[0], atol=2e-3)


def test_threads_repeat_a_seed_exactly_and_leave_global_generators_alone():
    problems, state = [problem(600), problem(800, 1)], torch.get_rng_state()
    with ThreadPoolExecutor(3) as pool:
        first, second, other = pool.map(lambda seed: predictions(problems, seed), [5, 5, 6])
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_units_do_not_matter():
    x, y = problem(800)
    scale = 10.0 ** np.arange(-4, 4)
    [posterior] = fit_posteriors([(x * scale + 1e5, 1e-3 * y + 300)], Recipe(), 0)
    np.testing.assert_allclose(
        1e3 * (posterior.predict(NEW * scale + 1e5) - 300), predictions([(x, y)])[0], atol=5e-3
    )


def test_slow_inputs_do_not_learn_slow_noise_by_heart():
    def slow(generator, *shape):
        return lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], generator.normal(size=shape), axis=0)

    generators = [np.random.default_rng(seed) for seed in range(6)]
    problems = [(x := slow(g, 2000, 8), x[:, 0] + slow(g, 2000)) for g in generators]

    def error(recipe):
        return np.mean([np.var(p.predict(NEW) - NEW[:, 0]) for p in fit_posteriors(problems, recipe, 0)])

    assert error(Recipe()) < 0.7 * error(Recipe(autocorrelated=False))


def test_a_stored_posterior_predicts_the_same_row_by_row():
    [posterior] = fit_posteriors([problem(500)], Recipe(), 0)
    restored = Posterior(**load(save(dataclasses.asdict(posterior))))
    np.testing.assert_array_equal(restored.predict(NEW), posterior.predict(NEW))
    np.testing.assert_allclose(restored.predict(NEW[600:601]), posterior.predict(NEW)[600], atol=1e-4)
    assert restored.predict(NEW[:0]).shape == (0,)
    with pytest.raises(ValueError, match="8 inputs"):
        restored.predict(NEW[:, :1])


def test_a_missing_input_gives_a_missing_prediction_in_its_row_only():
    [posterior] = fit_posteriors([problem(200)], Recipe(), 0)
    rows = NEW[:3].copy()
    rows[1, 4] = np.nan
    assert np.isnan(posterior.predict(rows)).tolist() == [False, True, False]


def test_predicting_needs_no_torch():
    code = "import sys, landaudit.lib.regression.posterior; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ([[1.0], [np.nan]], [1.0, 2.0], "missing or infinite"),
        ([[1.0], [2.0]], [1.0, np.inf], "missing or infinite"),
        ([[1.0], [2.0]], [1.0], "a target for each"),
        (np.empty((0, 2)), [], "a target for each"),
    ],
)
def test_bad_problems_are_refused(x, y, cause):
    with pytest.raises(ValueError, match=cause):
        fit_posteriors([(np.array(x), np.array(y))], Recipe(), 0)


@given(
    st.integers(1, 1000), st.integers(1, 70), st.integers(1, 20), st.sampled_from([np.float32, np.float64])
)
def test_predictions_follow_the_formula_at_any_shape(n_rows, n_pseudo, n_inputs, precision):
    generator = np.random.default_rng(n_rows)
    x = generator.normal(size=(n_rows, 2 * n_inputs)).astype(np.float32)[:, ::2]
    x[0] = 1e4  # far from every pseudo-input
    mean, scales = generator.normal(size=n_inputs), generator.uniform(1, 9, n_inputs)
    points, weights = generator.normal(size=(n_pseudo, n_inputs)), generator.normal(size=n_pseudo)
    expected = 7 + rbf_kernel((x - mean) / scales, points, gamma=0.5) @ weights
    predicted = Posterior(mean, scales, points, weights, np.array([7.0])).predict(x, precision)
    np.testing.assert_allclose(predicted, expected, atol=1e-5 if precision is np.float32 else 1e-9, rtol=0)


def test_a_posterior_whose_arrays_disagree_is_refused():
    posterior = Posterior(np.zeros(2), np.ones(2), np.ones((3, 2)), np.ones(40), np.zeros(1))
    with pytest.raises(ValueError, match="do not fit together"):
        posterior.predict(np.ones((1, 2)))
