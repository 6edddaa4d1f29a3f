from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monitoring.synthetic import score_pair, verdicts, wandering
from scipy import stats

from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.monitoring.verdict import METRICS, gross_error, holm, judge, measure

DAYS = np.arange(np.datetime64("2020-01-01"), np.datetime64("2022-01-01"))


def world(n_sites, seed=0):
    """Observations, and a maker of versions whose errors are of a given size."""
    rng = np.random.default_rng(seed)
    observed = 100 + 30 * wandering(rng, (n_sites, len(DAYS)), 0.8)
    return observed, lambda error: observed + rng.normal(0, error, observed.shape)


def paired(observed, old, new):
    site, day = np.nonzero(np.isfinite(observed))
    return score_pair(site, DAYS[day], observed.ravel(), old.ravel(), new.ravel(), Bins(5))


def test_holm_matches_a_case_worked_by_hand():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005, 0.6])) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=15))
def test_holm_lies_between_no_correction_and_bonferroni(values):
    p = np.array(values)
    assert (p <= holm(p)).all()
    assert (holm(p) <= np.minimum(p * len(p), 1)).all()


def test_station_metrics_give_the_paired_t_test():
    observed, version = world(8)
    old, new = version(10), version(10.3) + np.linspace(-1, 4, 8)[:, None]
    changes = measure(paired(observed, old, new))
    expected = {
        "absolute_bias": [np.abs((y - observed).mean(1)) for y in (new, old)],
        "ubrmse": [(y - observed).std(1) for y in (new, old)],
        "rmse": [np.sqrt(((y - observed) ** 2).mean(1)) for y in (new, old)],
    }
    for metric, sides in expected.items():
        found = [part[METRICS.index(metric)] for part in changes.change[:3]]
        assert found == pytest.approx(
            [np.subtract(*sides).mean(), *stats.ttest_rel(*sides).confidence_interval()]
        )


def test_below_five_stations_periods_are_left_out_in_turn():
    observed, version = world(2)
    old, new = version(10), version(12)
    changes, block = measure(paired(observed, old, new)), DAYS.astype("datetime64[M]").astype(int) % 12 // 2
    without_each = [
        ((new - observed)[:, block != b].std(1) - (old - observed)[:, block != b].std(1)).mean()
        for b in set(block)
    ]
    assert changes.n_units == 6
    assert changes.change.standard_error[METRICS.index("ubrmse")] == pytest.approx(
        np.sqrt(2 * 5 * np.var(without_each))  # neighbouring periods are coupled
    )


@pytest.mark.parametrize("n_sites", [1, 8])
def test_verdicts_follow_the_planted_change_in_both_directions(n_sites):
    observed, version = world(n_sites)
    old = version(15)
    for new, forward, backward in (
        (version(25), "worse", "better"),
        (version(9) + 12, "mixed", "mixed"),
        (old + 0.5, "no detectable change", "no detectable change"),  # certain, but within the margin
        (np.full_like(old, 100), "worse", "better"),
    ):
        pair = paired(observed, old, new)
        assert verdicts([pair], [Bins(5)]) == [forward]
        assert verdicts([replace(pair, old=pair.new, new=pair.old)], [Bins(5)]) == [backward]


def both_ways(pair, bin_width=5):
    return verdicts([pair], [Bins(bin_width)]) + verdicts(
        [replace(pair, old=pair.new, new=pair.old)], [Bins(bin_width)]
    )


@pytest.mark.parametrize("factor", [-1, 0.01, 0.5, 2, 10])
def test_a_wrong_sign_or_scale_is_named_and_never_overrides_the_tests(factor):
    observed, version = world(8)
    old = version(20)
    assert both_ways(paired(observed, old, factor * old)) == ["worse", "better"]
    sharper = paired(observed, old, factor * version(5))
    assert gross_error(sharper)[0] == "new"
    assert both_ways(sharper) == ["mixed", "mixed"]


def test_a_fair_version_with_a_low_bias_has_no_wrong_scale_beside_one_that_runs_high():
    """As with stock CLM5: 23% low, and r = 0.78. The other is 1.45 times as large, with a smaller error."""
    observed, version = world(8)
    stock, calibrated = 0.77 * version(24), 1.13 * version(15)
    assert np.corrcoef(stock.ravel(), observed.ravel())[0, 1] == pytest.approx(0.78, abs=0.02)
    assert gross_error(paired(observed, stock, calibrated)) is None
    # The lower one is the sharper here, which the tests must be left to say.
    assert both_ways(paired(observed, 0.77 * version(3), calibrated)) == ["mixed", "mixed"]


def test_noise_around_each_stations_mean_is_worse_although_it_has_no_bias():
    observed, version = world(8)
    noise = observed.mean(1, keepdims=True) + np.random.default_rng(1).normal(0, 30, observed.shape)
    pair = paired(observed, version(15) + 12, noise)
    assert measure(pair).change.high[METRICS.index("absolute_bias")] < -10
    assert both_ways(pair) == ["worse", "better"]


def test_the_largest_basins_do_not_decide_alone():
    """Errors halve in five large basins, and double in 25 that are a hundred times smaller."""
    observed, version = world(30)
    size = np.where(np.arange(30) < 5, 0.1, 0.001)[:, None]
    old, new = version(10), version(np.where(size > 0.01, 5, 20))
    site, day = np.nonzero(np.isfinite(observed))
    changes = measure(
        score_pair(site, DAYS[day], *((size * y).ravel() for y in (observed, old, new)), Bins(0.1))
    )
    assert (size * (new - observed)).std(1).mean() < (size * (old - observed)).std(1).mean()
    (tests,) = judge([changes], [changes.margins(0.01, 0.2, Bins(0.1), 0.01)], 0.05)
    assert tests.outcome[METRICS.index("rmse")] == tests.outcome[METRICS.index("ubrmse")] == -1


def test_the_smallest_detectable_change_is_where_a_change_begins_to_count():
    observed, version = world(8)
    changes, margins = measure(paired(observed, version(15), version(15))), [np.zeros(len(METRICS))]
    (tests,) = judge([changes], margins, 0.05)
    assert not tests.outcome.any()
    for factor, outcome in ((0.99, 0), (1.01, 1)):
        value = np.r_[factor * tests.smallest_detectable[0], changes.change.value[1:]]
        moved = changes._replace(change=changes.change._replace(value=value))
        assert judge([moved], margins, 0.05)[0].outcome[0] == outcome


def test_targets_are_corrected_together():
    observed, version = world(8)
    changes = measure(paired(observed, version(15), version(25)))
    alone, together = (
        judge([changes] * n, [np.zeros(len(METRICS))] * n, 0.05)[0].p_value.min() for n in (1, 3)
    )
    assert together == pytest.approx(3 * alone)
