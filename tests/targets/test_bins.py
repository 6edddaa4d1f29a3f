"""Bins that widen, on skewed series whose information is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from landaudit.analysis.targets import declared_bins
from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.scoring import information

FLOW = declared_bins("streamflow", 86_400)


def true_information(correlation, dry_share):
    """Between y and z, where z is 0 if its normal score is below a threshold, and else a function of it."""
    threshold, spread = stats.norm.ppf(dry_share), np.sqrt(1 - correlation**2)

    def entropy(mean, deviation):
        z = stats.norm(mean, deviation)
        wet = np.linspace(max(threshold, -9), 9, 2000)
        dry = max(z.cdf(threshold), 1e-300)
        return -dry * np.log(dry) - integrate.trapezoid(z.pdf(wet) * z.logpdf(wet), wet)

    ys, weights = np.polynomial.hermite_e.hermegauss(30)
    return entropy(0, 1) - np.average([entropy(correlation * y, spread) for y in ys], weights=weights)


@pytest.mark.parametrize("dry_share", [0, 0.6])
@pytest.mark.parametrize("correlation", [0, 0.6, 0.9])
def test_skewed_flows_with_zeros_give_their_known_information(correlation, dry_share):
    z, y = (
        np.random.default_rng(1).multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 100_000).T
    )
    flow = np.where(z > stats.norm.ppf(dry_share), np.exp(1.5 * z), 0)
    found = information(flow, np.exp(y), bin_width=FLOW.width, bins_widen_from=FLOW.widen_from)
    assert found == pytest.approx(true_information(correlation, dry_share), abs=0.02)


@given(st.floats(-1e4, 1e4), st.sampled_from([FLOW, Bins(5, 50), Bins(0.01)]))
def test_a_value_lies_within_its_own_bin(value, bins):
    middle = bins.middles(bins.numbers(np.array(value)))
    assert abs(middle - value) <= 0.52 * bins.width_at(middle)


def test_the_bins_of_a_sum_grow_with_the_step():
    hourly = declared_bins("streamflow", 3600)
    assert (hourly.width, hourly.widen_from) == pytest.approx((0.01 / 24, 0.1 / 24))
    assert declared_bins("latent_heat", 3600) == Bins(5)


def test_bins_are_chosen_to_widen_only_for_skewed_values():
    values = np.random.default_rng(0).normal(size=(5, 2000))
    assert Bins.suited_to(280 + 5 * values) == Bins(0.5)
    assert 30 < len(np.unique(Bins.suited_to(np.exp(1.5 * values)).numbers(np.exp(1.5 * values)))) < 100
    assert Bins.suited_to([np.full(9, 3.0), np.full(9, np.nan)]) == Bins(1)
