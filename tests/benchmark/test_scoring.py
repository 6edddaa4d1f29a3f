import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mutual_info_score

from landaudit.lib import information
from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.intervals import independent_units, jackknife
from landaudit.lib.benchmark.scoring import Histograms
from landaudit.lib.benchmark.skill import implausibility, skill_scores
from landaudit.lib.benchmark.split import split
from landaudit.lib.benchmark.stacking import Stack


def gaussian_pairs(correlation, n, seed=0):
    return np.random.default_rng(seed).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n).T


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9, -0.9])
@pytest.mark.parametrize("bin_width", [0.1, 1e-4])
def test_gaussian_pairs_give_their_known_information(correlation, bin_width):
    found = information(*gaussian_pairs(correlation, 200_000), bin_width=bin_width)
    known = -0.5 * np.log(1 - correlation**2)
    assert 0.98 * known - 0.002 < found < known + 0.003  # a lower bound, and a close one


def test_a_small_independent_sample_fools_only_the_plug_in():
    z, y = gaussian_pairs(0, 720)
    plug_in = information(z, y, bin_width=0.05, method="paper")
    assert plug_in == pytest.approx(mutual_info_score(np.floor(z / 0.05), np.floor(y / 0.05)), abs=1e-2)
    assert plug_in > 1.5
    assert abs(information(z, y, bin_width=0.05)) < 0.01


def test_a_name_tag_earns_nothing():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(60), 500)
    z, tag = rng.normal(size=60)[site] + rng.normal(0, 0.3, len(site)), rng.normal(size=60)[site]
    assert information(z, tag, bin_width=0.1, groups=site.astype(str)) < 0.03


@given(st.floats(0.01, 100), st.floats(-100, 100))
def test_information_is_blind_to_the_models_scale(scale, shift):
    z, y = gaussian_pairs(0.7, 500)
    assert information(z, scale * y + shift, bin_width=0.2) == pytest.approx(information(z, y, bin_width=0.2))


@given(st.integers(0, 1000), st.integers(2, 300))
def test_scores_are_finite_even_far_outside_what_was_counted(seed, n):
    z, y = gaussian_pairs(0.8, n, seed)
    histograms = Histograms.fit(z, y, np.arange(n) % 5, Bins(0.1))
    assert np.isfinite(histograms.score(100 * z, -100 * y, np.arange(n))).all()


def test_missing_pairs_are_left_out_and_nonsense_is_refused():
    z, y = gaussian_pairs(0.7, 500)
    assert information([*z, np.nan, 1], [*y, 1, np.nan], bin_width=0.2) == information(z, y, bin_width=0.2)
    assert information(z, np.ones(500), bin_width=0.2) == pytest.approx(0, abs=0.01)
    for arguments, cause in [((z, y[1:]), "one length"), (([np.nan], [1]), "at least 2")]:
        with pytest.raises(ValueError, match=cause):
            information(*arguments, bin_width=0.2)
    with pytest.raises(ValueError, match="bin_width"):
        information(z, y, bin_width=0)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_reading_on_an_edge_falls_in_the_bin_above(kind):
    readings = (np.arange(100) / 100).astype(kind).astype(float)
    assert Bins(0.01).numbers(readings).tolist() == list(range(100))


def test_stacking_weighs_a_group_without_its_own_rows():
    group = np.repeat(np.arange(10), 100)
    nats = {"steady": np.full(1000, 0.5), "lucky": np.where(group == 3, 9.0, -2.0)}
    assert Stack.fit(nats, group).score(nats, group)[group == 3] == pytest.approx(0.5)


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.random.default_rng(0).normal(size=7)
    found = jackknife(lambda totals: totals[:, 0] / totals[:, 1], np.column_stack([values, np.ones(7)]))
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(("n_sites", "n_years", "expected"), [(5, 1, 5), (4, 1, 6), (1, 3, 18), (2, 6, 6)])
def test_units_are_stations_or_else_periods(n_sites, n_years, expected):
    site, month = np.divmod(np.arange(n_sites * n_years * 12), n_years * 12)
    assert len(set(independent_units(site, month))) == expected


def test_the_split_of_a_worked_example():
    nats = {"entropy_nats": 4.0, "forcing_nats": 3.0, "parameter_nats": 1.5, "model_nats": 0.75}
    assert list(split(nats).values()) == pytest.approx([3 / 4, 1 / 2, 1 / 2, 4 / 13, 6 / 13, 3 / 13])
    unbounded = split(nats | {"parameter_nats": np.nan})
    assert list(unbounded.values()) == pytest.approx(
        [3 / 4, np.nan, 1 / 4, 4 / 13, np.nan, 9 / 13], nan_ok=True
    )


def moments(z, y):
    products = {"observed{}": z, "simulated{}": y, "observed{}_squared": z * z, "simulated{}_squared": y * y}
    products["cross{}"] = z * y
    return {
        name.format(kind): np.array([v.mean()]) for name, v in products.items() for kind in ("", "_anomaly")
    }


def test_skill_from_moments_equals_skill_from_rows():
    z, y = gaussian_pairs(0.6, 300) * [[1], [2]] + [[5], [7]]
    r = stats.pearsonr(z, y).statistic
    kge = 1 - np.linalg.norm([r - 1, y.std() / z.std() - 1, y.mean() / z.mean() - 1])
    expected = [np.mean(y - z), np.sqrt(np.mean((y - z) ** 2)), np.std(y - z), r, r, kge]
    expected += [1 - np.mean((y - z) ** 2) / z.var(), y.std() / z.std()]
    names = ("bias", "rmse", "ubrmse", "correlation", "anomaly_correlation", "kge", "nse", "std_ratio")
    scores = skill_scores(moments(z, y))
    assert np.ravel([scores[name] for name in names]) == pytest.approx(expected)


@pytest.mark.parametrize(("factor", "cause"), [(-1, "sign"), (10, "scale"), (0.1, "scale"), (0, "constant")])
def test_a_wrong_sign_or_scale_is_named(factor, cause):
    z, y = gaussian_pairs(0.6, 300) + 3
    assert implausibility(moments(z, y), np.ones(1)) is None
    assert cause in implausibility(moments(z, factor * y), np.ones(1))
