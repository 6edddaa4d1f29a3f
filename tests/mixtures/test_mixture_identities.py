import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm

from landaudit.lib.mixtures.mixture import Mixture, inner_product, l2_correlation
from landaudit.lib.mixtures.pixels import summarise

P = Mixture.of([0.4, 0.6], [[0, 0], [3, 2]], [[[1, 0.5], [0.5, 1]], [[2, -0.6], [-0.6, 1]]])
Q = Mixture.of([1], [[1.5, 1]], [[[3, 1], [1, 2]]])


def random_mixture(seed, dimensions=2):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 6)
    roots = rng.normal(size=(count, dimensions, dimensions)) * rng.lognormal(0, 1, (count, 1, 1))
    means = rng.normal(0, 4, (count, dimensions))
    return Mixture.of(rng.dirichlet(np.ones(count)), means, roots @ roots.mT + 0.01 * np.eye(dimensions))


mixtures = st.integers(0, 10_000).map(random_mixture)


def test_values_confirmed_by_quadrature():
    assert inner_product(P, Q) == pytest.approx(0.0321705, abs=1e-7)
    assert l2_correlation(P, Q) == pytest.approx(0.859337, abs=1e-6)
    found = P.conditional([1, 0.5])
    np.testing.assert_allclose(found.mean, [2.36, 1.547922], atol=1e-6)
    np.testing.assert_allclose(found.std**2, [3.5904, 4.119293], atol=1e-6)
    np.testing.assert_allclose(found.weights[:, 1], [0.644405, 0.355595], atol=1e-6)
    assert found.entropy()[0] == pytest.approx(1.998748, abs=1e-6)


@given(st.integers(0, 10_000))
def test_joint_is_marginal_times_conditional_in_four_dimensions(seed):
    joint, point = random_mixture(seed, 4), np.random.default_rng(seed).normal(size=4)
    parts = zip(joint.weights, joint.means, joint.covariances, strict=True)
    expected = np.logaddexp.reduce([np.log(w) + multivariate_normal(m, c).logpdf(point) for w, m, c in parts])
    known, free = [3, 0], [1, 2]
    product = joint.marginal(known).log_density(point[known]) + joint.given(point[known], known).log_density(
        point[free]
    )
    np.testing.assert_allclose([joint.log_density(point)[0], product[0]], expected, rtol=1e-8)


@given(mixtures, st.floats(1e-6, 1 - 1e-6))
def test_quantiles_invert_the_distribution(joint, level):
    found = joint.conditional([-1e3, -3, 0, 2, 40])
    scores = (found.quantiles([level])[0] - found.means[..., 0]) / np.sqrt(found.covariances[:, 0])
    np.testing.assert_allclose((found.weights * norm.cdf(scores)).sum(axis=0), level, atol=1e-8)


@given(mixtures)
def test_entropy_matches_a_fine_grid(joint):
    single = joint.given(0.5)
    reach = 9 * np.sqrt(single.covariances.max())
    grid, width = np.linspace(single.means.min() - reach, single.means.max() + reach, 100_000, retstep=True)
    logs = single.log_density(grid)
    assert single.entropy() == pytest.approx(-(np.exp(logs) * logs).sum() * width, abs=1e-4)


def test_entropy_in_two_dimensions():
    assert Q.entropy() == pytest.approx(multivariate_normal(cov=Q.covariances[0]).entropy())
    axis, width = np.linspace(-9, 12, 300, retstep=True)
    logs = P.log_density(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2))
    assert P.entropy() == pytest.approx(-(np.exp(logs) * logs).sum() * width**2, abs=0.005)


def test_crps_is_the_integral_that_defines_it():
    found = P.conditional([1.0])
    below = quad(lambda y: found.cdf(y)[0] ** 2, -20, 1.7)[0]
    above = quad(lambda y: (1 - found.cdf(y)[0]) ** 2, 1.7, 30)[0]
    assert found.crps([1.7])[0] == pytest.approx(below + above, abs=1e-8)


@given(mixtures, mixtures)
def test_l2_correlation_is_a_symmetric_cosine(first, second):
    assert 0 <= l2_correlation(first, second) <= 1
    assert l2_correlation(first, second) == pytest.approx(l2_correlation(second, first))
    assert l2_correlation(first, first.blend(first, 0.3)) == pytest.approx(1)


def test_draws_have_the_right_moments():
    rng = np.random.default_rng(0)
    draws = P.sample(100_000, rng)[0]
    np.testing.assert_allclose(draws.mean(axis=0), [1.8, 1.2], atol=0.02)
    np.testing.assert_allclose(np.cov(draws.T), [[3.76, 1.28], [1.28, 1.96]], atol=0.05)
    draws = P.conditional(np.ones(100_000)).sample(rng)
    assert (draws.mean(), draws.var()) == pytest.approx((2.36, 3.5904), abs=0.04)


def test_many_pixels_get_what_each_would_alone():
    values = np.random.default_rng(0).normal(1, 3, 20_000)
    alone = P.conditional(values[::997])
    expected = [alone.mean, alone.std, *alone.quantiles([0.1, 0.5])]
    np.testing.assert_allclose(summarise(P, values, [0.1, 0.5])[:, ::997], expected, atol=1e-6)


def test_a_missing_value_gives_a_missing_answer():
    found = P.conditional([np.nan, 1])
    for values in (found.mean, found.std, found.quantiles([0.5])[0], found.entropy()):
        assert np.isnan(values).tolist() == [True, False]


def test_drawing_a_stored_mixture_loads_no_compiler():
    code = (
        "import sys, landaudit.lib.mixtures.mixture; sys.exit(bool({'numba', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
