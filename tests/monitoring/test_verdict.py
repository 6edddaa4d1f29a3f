from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monitoring.synthetic import score_pair, verdicts, wandering
from scipy import stats

from landaudit.lib.monitoring.verdict import METRICS, holm, judge, measure

DAYS = np.arange(np.datetime64("2020-01-01"), np.datetime64("2022-01-01"))


def world(n_sites, seed=0):
    """Observations, and a maker of versions whose errors are of a given size."""
    rng = np.random.default_rng(seed)
    observed = 100 + 30 * wandering(rng, (n_sites, len(DAYS)), 0.8)
    return observed, lambda error: observed + rng.normal(0, error, observed.shape)


def paired(observed, old, new):
    site, day = np.nonzero(np.isfinite(observed))
    return score_pair(site, DAYS[day], observed.ravel(), old.ravel(), new.ravel(), 5)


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
        np.sqrt(5 * np.var(without_each)),
        rel=0.05,  # daily noise hardly lingers
    )


@pytest.mark.parametrize("n_sites", [1, 8])
def test_verdicts_follow_the_planted_change_in_both_directions(n_sites):
    observed, version = world(n_sites)
    old = version(15)
    for new, forward, backward in (
        (version(25), "worse", "better"),
        (version(8) + 12, "mixed", "mixed"),
        (old + 0.5, "no detectable change", "no detectable change"),  # certain, but within the margin
        (np.full_like(old, 100), "worse", "better"),
    ):
        pair = paired(observed, old, new)
        assert verdicts([pair], [5]) == [forward]
        assert verdicts([replace(pair, old=pair.new, new=pair.old)], [5]) == [backward]


@pytest.mark.parametrize("factor", [-1, 0.01, 0.5, 1.5, 10])
def test_a_wrong_sign_or_scale_is_worse_even_with_more_information(factor):
    observed, version = world(6)
    pair = paired(observed, version(20), factor * version(5))
    assert measure(pair).change.low[0] > 0
    assert verdicts([pair], [5]) == ["worse"]
    assert verdicts([replace(pair, old=pair.new, new=pair.old)], [5]) == ["better"]


def test_the_smallest_detectable_change_is_where_a_change_begins_to_count():
    observed, version = world(8)
    changes, margins = measure(paired(observed, version(15), version(15))), [np.zeros(5)]
    (tests,) = judge([changes], margins, 0.05)
    assert not tests.outcome.any()
    for factor, outcome in ((0.99, 0), (1.01, 1)):
        value = np.r_[factor * tests.smallest_detectable[0], changes.change.value[1:]]
        moved = changes._replace(change=changes.change._replace(value=value))
        assert judge([moved], margins, 0.05)[0].outcome[0] == outcome


def test_targets_are_corrected_together():
    observed, version = world(8)
    changes = measure(paired(observed, version(15), version(25)))
    alone, together = (judge([changes] * n, [np.zeros(5)] * n, 0.05)[0].p_value.min() for n in (1, 3))
    assert together == pytest.approx(3 * alone)
