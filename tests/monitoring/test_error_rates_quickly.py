"""A few seconds' worth of the trials in `test_error_rates.py`, on other seeds."""

import numpy as np
import pytest
from monitoring.synthetic import equal_twins, steady_panel, twin_pairs, until, verdicts
from scipy.stats import binom

from landaudit.lib.monitoring.loss import find_loss
from landaudit.lib.monitoring.verdict import measure
from landaudit.lib.twin import VERSIONS, generate


def assert_rate_is_at_most_5_percent(is_wrong):
    """Fails for a count that a true rate of 5% passes in one trial of twenty."""
    assert sum(is_wrong) <= binom.ppf(0.95, len(is_wrong), 0.05)


@pytest.mark.parametrize("n_sites", [1, 10])
def test_equal_versions_seldom_get_a_verdict_and_their_intervals_hold_zero(n_sites):
    trials = list(equal_twins(range(2000, 2003), n_sites, 2))
    assert_rate_is_at_most_5_percent([set(verdicts(*trial)) != {"no detectable change"} for trial in trials])
    changes = [measure(paired).change for pairs, _ in trials for paired in pairs]
    for misses in np.transpose([(change.low > 0) | (change.high < 0) for change in changes]):
        assert_rate_is_at_most_5_percent(misses)


def test_every_planted_difference_is_found():
    twin = generate(2000, 30, 3)
    for name, version in VERSIONS.items():
        if version.expected:
            found = verdicts(*twin_pairs(twin, twin.simulated["baseline"], twin.simulated[name]))
            assert found == [version.expected[0]] * 2, name


def test_steady_series_seldom_raise_a_loss():
    panels = (steady_panel(np.random.default_rng(seed), 8) for seed in range(2000, 2020))
    assert_rate_is_at_most_5_percent(
        [any(find_loss(until(p, n), 0.03, 3) for n in range(15, 73, 3)) for p in panels]
    )
