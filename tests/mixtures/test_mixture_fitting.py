import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import check_estimator

from landaudit.lib import GaussianMixtureMML
from landaudit.lib.mixtures.fitting import message_length


def three_bars(size, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(size, 2)) * np.sqrt([2, 0.2]) + np.outer(rng.integers(-1, 2, size), [0, 2])


def curved_pairs(size, seed=0):
    rng = np.random.default_rng(seed)
    sensed = rng.gamma(3, 60, size)
    return np.column_stack([300 * np.tanh(sensed / 250) + rng.normal(0, 10 + 0.15 * sensed), sensed])


def reference_points(real_data, name):
    return pl.read_csv(real_data / f"reference/mixtures/{name}.csv").select(pl.col(pl.Float64)).to_numpy()


@pytest.mark.parametrize("start", range(3))
@pytest.mark.parametrize("name", ["enzyme", "acidity", "iris", "three_bars"])
def test_matches_the_authors_program_from_the_same_start(real_data, name, start):
    theirs = json.loads((real_data / "reference/mixtures/figueiredo_jain_fits.json").read_text())[name][start]
    ours = GaussianMixtureMML(
        means_init=theirs["initial_means"],
        variance_init=theirs["initial_variance"],
        reg_covar=theirs["regularize"],
        tol=theirs["tolerance"],
        stopping="relative",
    ).fit(reference_points(real_data, name))
    assert ours.n_components_ == theirs["k"]
    assert ours.message_length_ == pytest.approx(theirs["cost"], abs=1e-10)
    assert ours.log_likelihood_ == pytest.approx(theirs["log_likelihood"], abs=1e-10)
    for part in ("weights", "means", "covariances"):
        np.testing.assert_allclose(getattr(ours, part + "_"), theirs[part], atol=1e-9)


@pytest.mark.parametrize(("name", "count"), [("enzyme", 4), ("acidity", 3), ("iris", 3), ("three_bars", 3)])
def test_defaults_choose_the_published_counts(real_data, name, count):
    assert GaussianMixtureMML().fit(reference_points(real_data, name)).n_components_ == count


def test_the_published_cost_is_lower_by_a_fixed_amount_a_component():
    costs = [message_length(np.array([0.3, 0.7]), -50, 200, 5, cost) for cost in ("software", "published")]
    assert costs[0] - costs[1] == pytest.approx(2 * 6 * 0.7425, abs=1e-3)


@pytest.mark.parametrize(("size", "kind"), [(900, "full"), (900, "diag"), (30_000, "full")])
def test_recovers_three_bars(size, kind):
    fit = GaussianMixtureMML(covariance_type=kind).fit(three_bars(size))
    order = fit.means_[:, 1].argsort()
    np.testing.assert_allclose(fit.means_[order], [[0, -2], [0, 0], [0, 2]], atol=0.2)
    np.testing.assert_allclose(fit.covariances_, [np.diag([2, 0.2])] * 3, atol=0.35)
    assert (fit.covariances_[:, 0, 1] == 0).all() == (kind == "diag")


def test_small_normal_samples_get_one_component():
    samples = np.random.default_rng(0).normal(size=(10, 100, 2))
    assert [GaussianMixtureMML().fit(points).n_components_ for points in samples] == [1] * 10


def test_clusters_in_ten_dimensions():
    points = np.random.default_rng(0).normal(size=(3, 100, 10)) + 8 * np.arange(3)[:, None, None]
    labels = GaussianMixtureMML().fit_predict(points.reshape(-1, 10)).reshape(3, 100)
    assert sorted(labels[:, 0]) == [0, 1, 2] and (labels == labels[:, :1]).all()


def test_scores_as_well_as_the_best_of_scikit_learn_by_bic():
    points, unseen = curved_pairs(1000), curved_pairs(10_000, seed=1)
    fits = [GaussianMixture(k, random_state=0).fit(points) for k in range(1, 9)]
    peer = min(fits, key=lambda fit: fit.bic(points))
    assert GaussianMixtureMML().fit(points).score(unseen) > peer.score(unseen) - 0.02


def test_weights_stop_replicates_from_multiplying_components():
    pairs = curved_pairs(200).round()
    replicated = np.repeat(pairs, 10, axis=0)
    replicated[:, 1] += np.random.default_rng(0).normal(0, 15, len(replicated))
    assert GaussianMixtureMML(n_init=1).fit(replicated).n_components_ > 12
    weighted = GaussianMixtureMML().fit(replicated, sample_weight=np.full(len(replicated), 0.1))
    assert 2 <= weighted.n_components_ <= 6
    assert weighted.l2_correlation(GaussianMixtureMML().fit(pairs)) > 0.9


@given(st.floats(-6, 6), st.floats(-1e3, 1e3), st.integers(0, 99))
def test_units_and_order_do_not_matter(power, shift, seed):
    points, scale = three_bars(200, seed), 10.0**power
    moved = np.random.default_rng(seed).permutation((points + shift) * [scale, 1])
    first, second = GaussianMixtureMML().fit(points), GaussianMixtureMML().fit(moved)
    np.testing.assert_allclose(second.weights_, first.weights_, atol=1e-6)
    assert second.score(moved) == pytest.approx(first.score(points) - np.log(scale), abs=1e-6)


def test_the_likelihood_is_exact_with_a_far_outlier():
    points = np.vstack([three_bars(3000), [[0, 900]]])
    fit = GaussianMixtureMML(n_init=1).fit(points)
    parts = zip(fit.weights_, fit.means_, fit.covariances_, strict=True)
    terms = [np.log(weight) + multivariate_normal(mean, cov).logpdf(points) for weight, mean, cov in parts]
    assert fit.log_likelihood_ == pytest.approx(np.logaddexp.reduce(terms).sum(), rel=1e-9)


@pytest.mark.parametrize("size", [3, 10, 300])
def test_collinear_points_give_the_line(size):
    sensed = np.linspace(0, 10, size)
    found = GaussianMixtureMML().fit(np.column_stack([2 * sensed + 1, sensed])).conditional([2.5, 7])
    np.testing.assert_allclose(found.mean, [6, 15], atol=0.01)
    assert ((found.std > 0) & (found.std < 0.05)).all()


@pytest.mark.parametrize(
    ("points", "settings", "weights", "message"),
    [
        ([[1, 2], [3, 5]], {}, None, "too few points"),
        ([[1, 2], [3, 2], [4, 2]], {}, None, "column 1 is constant"),
        ([[1, 2], [3, np.nan], [4, 3]], {}, None, "NaN"),
        ([[1, 1], [2, 2], [3, 3], [4, 4]], {"reg_covar": 0}, None, "collinear"),
        (three_bars(4), {}, [1, 1, -1, 9], "not negative"),
        (three_bars(4), {}, [0.25] * 4, "sum of the weights"),
        (three_bars(9), {"cost": "bic"}, None, "cost must be one of"),
        (three_bars(9), {"max_components": 0}, None, "at least 1"),
    ],
)
def test_unusable_input_is_named(points, settings, weights, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixtureMML(**settings).fit(points, sample_weight=weights)


def test_warns_when_the_sweeps_run_out():
    with pytest.warns(ConvergenceWarning):
        GaussianMixtureMML(max_iter=1).fit(curved_pairs(500))


def test_is_a_scikit_learn_estimator():
    results = check_estimator(GaussianMixtureMML(), on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.long
def test_three_bars_over_many_seeds():
    counts = [GaussianMixtureMML(random_state=s).fit(three_bars(900, s)).n_components_ for s in range(200)]
    assert counts.count(3) >= 190
