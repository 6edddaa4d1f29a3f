"""SparseGP on synthetic data."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.utils.estimator_checks import parametrize_with_checks

from landaudit.lib import SparseGP
from landaudit.lib.regression import converge
from landaudit.lib.regression.objective import JITTER

both_modes = pytest.mark.parametrize("tolerance", [None, 1e-2])


def sample(n_rows, seed=0, noise=0.1):
    generator = np.random.default_rng(seed)
    x = generator.uniform(-2, 2, size=(n_rows, 4))
    return x, 50 + 10 * (np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + noise * generator.normal(size=n_rows))


@parametrize_with_checks([SparseGP()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.long
@parametrize_with_checks([SparseGP(tolerance=1e-2)])
def test_scikit_learn_checks_when_converged(estimator, check):
    check(estimator)


@both_modes
def test_mean_variance_and_objective_are_those_of_the_dense_process(tolerance):
    (x, y), (new, _) = sample(150), sample(30, seed=1)
    model = SparseGP(20, tolerance=tolerance).fit(x, y)
    rows, z = torch.from_numpy((np.vstack([x, new]) - x.mean(0)) / x.std(0)), model.pseudo_inputs_
    with torch.no_grad():
        cross, own = model.kernel_(rows, z).to_dense().numpy(), model.kernel_(z).to_dense().numpy()
    signal = model.kernel_.outputscale.item()
    joint = cross @ np.linalg.solve(own + JITTER * signal * np.eye(20), cross.T)
    np.fill_diagonal(joint, signal + model.likelihood_.noise.item())
    gain = np.linalg.solve(joint[:150, :150], joint[:150, 150:]).T

    mean, std = model.predict(new, return_std=True)
    np.testing.assert_allclose(mean, y.mean() + gain @ (y - y.mean()), atol=0.02)
    np.testing.assert_allclose(
        std, y.std() * np.diag(joint[150:, 150:] - gain @ joint[:150, 150:]) ** 0.5, rtol=0.01
    )
    log_density = multivariate_normal(cov=joint[:150, :150]).logpdf((y - y.mean()) / y.std())
    assert model.objective_ == pytest.approx(-log_density / 150, abs=2e-3)


def test_with_fewer_rows_than_pseudo_inputs_it_is_near_the_exact_process():
    (x, y), (new, _) = sample(200), sample(100, seed=1)
    model = SparseGP().fit(x, y)
    assert len(model.pseudo_inputs_) == 200
    kernel = ConstantKernel(model.kernel_.outputscale.item()) * RBF(model.length_scales_ * x.std(0))
    exact = GaussianProcessRegressor(
        kernel + WhiteKernel(model.likelihood_.noise.item()), optimizer=None, normalize_y=True
    )
    np.testing.assert_allclose(model.predict(new), exact.fit(x, y).predict(new), atol=0.02 * y.std())


@both_modes
def test_intervals_cover_new_observations_and_idle_inputs_get_long_scales(tolerance):
    model = SparseGP(100, tolerance=tolerance).fit(*sample(2000))
    new, observed = sample(2000, seed=1)
    mean, std = model.predict(new, return_std=True)
    assert np.std(mean - observed) < 1.15  # the noise is 1
    assert 0.9 < np.mean(np.abs(mean - observed) < 1.96 * std) < 0.99
    assert model.length_scales_[2:].min() > 5 * model.length_scales_[0]


def test_a_tighter_tolerance_goes_further():
    fast, loose, tight = (SparseGP(15, tolerance=t).fit(*sample(400)) for t in (None, 1e-1, 1e-4))
    assert fast.objective_ > loose.objective_ > tight.objective_
    assert tight.n_iter_ > loose.n_iter_


def test_running_out_of_rounds_warns(monkeypatch):
    monkeypatch.setattr(converge, "MOST_ROUNDS", 1)
    with pytest.warns(ConvergenceWarning):
        SparseGP(5, tolerance=1e-9).fit(*sample(50))


@both_modes
def test_a_constant_column_is_ignored_even_if_it_changes_later(tolerance):
    (x, y), (new, observed) = sample(300), sample(100, seed=1)
    x[:, 3] = 0.1
    model = SparseGP(50, tolerance=tolerance).fit(x, y)
    assert model.score(new, observed) > 0.95
    assert model.length_scales_[3] == np.inf
    np.testing.assert_array_equal(model.predict(new, True), model.predict(new * [1, 1, 1, 1e6], True))


@both_modes
def test_duplicate_rows(tolerance):
    x, y = np.tile([[0.0], [1.0], [2.0]], (80, 1)), np.tile([1.0, 5.0, 2.0], 80)
    np.testing.assert_allclose(SparseGP(tolerance=tolerance).fit(x, y).predict(x[:3]), y[:3], atol=0.02)


@both_modes
@pytest.mark.parametrize(
    ("x", "y"), [(np.ones((1, 2)), [3.0]), (np.eye(5), [3.0] * 5), (np.ones((4, 2)), [2.0, 4.0, 2.0, 4.0])]
)
def test_with_nothing_to_learn_it_predicts_the_mean(tolerance, x, y):
    mean, std = SparseGP(tolerance=tolerance).fit(x, y).predict(x, return_std=True)
    np.testing.assert_allclose(mean, 3, atol=1e-3)
    assert np.isfinite(std).all()


@pytest.mark.parametrize("setting", [{"n_pseudo": 0}, {"tolerance": 0.0}, {"tolerance": np.nan}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        SparseGP(**setting).fit(*sample(10))


def test_very_many_copies_of_a_few_rows():
    generator = np.random.default_rng(0)
    which = generator.integers(5, size=100_000)
    points = generator.normal(size=(5, 3))
    model = SparseGP(100).fit(points[which], which)
    np.testing.assert_allclose(model.predict(points), np.arange(5), atol=0.01)
    assert np.abs(model.predict(points + 0.3) - np.arange(5)).max() < 4
