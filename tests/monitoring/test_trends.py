from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monitoring.synthetic import JANUARY_2010, steady_panel, until
from scipy import stats

from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.skill import MOMENTS
from landaudit.lib.monitoring.adjustment import adjust
from landaudit.lib.monitoring.loss import _resampled_error, find_loss
from landaudit.lib.monitoring.trends import WATCHED, MonthlyMeans, strongest_loss, yearly_efficiencies


def panel(seed=0, **options):
    return steady_panel(np.random.default_rng(seed), **options)


def lowered(steady, start, size=0.4, stop=None, sites=slice(None)):
    values = steady.values.copy()
    values[sites, start:stop] -= size
    return replace(steady, values=values)


def loss(series, **options):
    return find_loss(series, 0.03, 3, **options)


def test_a_monthly_interval_is_students_over_stations():
    series = panel(n_sites=7)
    mean = series.mean()
    assert (mean.low[3], mean.high[3]) == pytest.approx(
        stats.ttest_1samp(series.values[:, 3], 0).confidence_interval()
    )
    assert np.isnan(panel(n_sites=1).mean().low).all()


def test_stations_coming_and_going_and_seasons_do_not_move_the_adjusted_series():
    series = panel(noise=0, shared=0)
    ranked = np.argsort(series.values.mean(1))
    series.weights[ranked[:7], :30] = 0  # the poorest join
    series.weights[ranked[-7:], 45:] = 0  # and the best leave
    raw = series.mean().value
    assert raw[:24].mean() - raw[-24:].mean() > 0.3
    assert np.ptp(adjust(series).value) < 0.03
    assert loss(series) is None


@given(st.integers(0, 1000))
def test_a_stations_own_level_changes_nothing_but_the_overall_mean(seed):
    rng, series = np.random.default_rng(seed), panel(seed, n_sites=6, n_months=30)
    series.weights[1:] *= rng.random((5, 30)) < 0.7
    moved = replace(series, values=series.values + rng.normal(0, 3, (6, 1)))
    assert np.ptp(adjust(moved).value - adjust(series).value) < 1e-4


def test_a_late_seasonal_fault_leaves_the_earlier_months_alone():
    series = panel(noise=0, shared=0)
    fault = 0.5 + 0.3 * np.cos(2 * np.pi * np.arange(22) / 12)
    adjusted = adjust(lowered(series, 50, fault)).value
    assert np.ptp(adjusted[:50]) < 1e-3
    assert adjusted[0] - adjusted[50:] == pytest.approx(fault, abs=1e-3)


def test_adjusted_intervals_cover_a_steady_level():
    covered = []
    for seed in range(10):
        value, low, high, _ = adjust(panel(seed, n_months=48, shared=0))
        covered.append((low < value.mean()) & (value.mean() < high))
    assert 0.92 < np.mean(covered) < 0.99


def test_a_short_record_is_not_adjusted():
    assert np.isnan(adjust(panel(n_months=12)).value).all()


def test_the_closed_form_error_matches_resampling_years():
    rng = np.random.default_rng(0)
    history = np.convolve(rng.normal(size=605), np.ones(6), "valid")
    history -= history.mean()
    contrast = np.r_[np.full(48, 1 / 48), np.full(8, -1 / 8)]
    years = np.lib.stride_tricks.sliding_window_view(history, 12)
    drawn = years[rng.integers(len(years), size=(20_000, 6))].reshape(-1, 72)
    sizes = [drawn[:, phase : phase + 56] @ contrast for phase in range(12)]
    assert _resampled_error(history, contrast) == pytest.approx(np.std(sizes), rel=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_a_fall_is_found_with_its_month_once_it_has_lasted(seed):
    faulty = lowered(panel(seed), 50)
    assert loss(panel(seed)) is None
    assert loss(until(faulty, 52)) is None
    for n_months in (53, 72):
        found = loss(until(faulty, n_months))
        assert found.onset == JANUARY_2010 + 50
        assert found.low < found.size == pytest.approx(0.4, abs=0.1)


def test_what_is_no_lasting_loss_of_the_model_raises_none():
    steady = panel()
    assert loss(lowered(steady, 50, size=-0.4)) is None
    assert loss(lowered(steady, 50, size=8, sites=0)) is None
    assert loss(lowered(steady, 69, size=2, stop=70)) is None
    assert loss(lowered(panel(noise=0, shared=0), 50, size=0.02)) is None


def test_a_loss_clears_on_repair_and_a_second_is_dated_by_itself():
    repaired = lowered(panel(n_months=120), 30, stop=40)
    assert loss(until(repaired, 40), is_open=True)
    assert loss(until(repaired, 43), is_open=True) is None
    assert loss(lowered(repaired, 100, size=0.8)).onset == JANUARY_2010 + 100


def test_a_fault_that_spares_winter_is_found_in_winter_and_clears_by_summer():
    summers = 0.9 * (np.sin(np.pi * np.arange(42, 84) / 12) ** 2 > 0.4)
    repaired = lowered(panel(n_months=98), 42, summers, stop=84)
    assert abs(loss(until(repaired, 86)).onset - (JANUARY_2010 + 42)) <= 2
    assert loss(until(repaired, 90), is_open=True) is None
    assert loss(repaired) is None


def test_a_month_that_is_waiting_for_data_neither_raises_nor_clears():
    faulty = lowered(panel(), 60)
    faulty.weights[:, -2:], faulty.values[:, -2:] = 0.1, 5
    assert loss(faulty).onset == JANUARY_2010 + 60
    steady = panel()
    steady.weights[2:, -3:], steady.values[:, -3:] = 0, -5
    assert loss(steady) is None


def record(series, **means):
    site, month = np.nonzero(series.weights)
    values = {"reference_nats": series.values, **means}
    blocks = dict.fromkeys((*MOMENTS, "reference_anomaly_nats", "is_forward"), np.zeros(len(site)))
    blocks |= {name: np.broadcast_to(its, series.values.shape)[site, month] for name, its in values.items()}
    return MonthlyMeans(site, series.months[month], np.full(len(site), 30.0), blocks)


def test_a_baseline_that_improves_is_no_loss_for_the_others():
    steady, margins = panel(), dict.fromkeys(WATCHED, 0.03)
    assert strongest_loss(record(steady), record(lowered(steady, 50, -0.4)), Bins(1), margins, 3) is None
    score, found = strongest_loss(record(lowered(steady, 50)), record(steady), Bins(1), margins, 3)
    assert (score, found.onset) == ("reference_nats", JANUARY_2010 + 50)


def test_anomalies_scored_forward_are_not_set_against_the_others():
    steady, margins = panel(), dict.fromkeys(WATCHED, 0.03)
    lower = lowered(steady, 66).values
    assert strongest_loss(record(steady, reference_anomaly_nats=lower), None, Bins(1), margins, 3)
    forward = record(steady, reference_anomaly_nats=lower, is_forward=np.arange(72) >= 66)
    assert strongest_loss(forward, None, Bins(1), margins, 3) is None


def test_yearly_efficiencies_are_ratios_of_sums_or_absent():
    series = panel(n_months=24)
    forcing, vague = 1 + series.values, series.values - series.values[:, 12:].mean() + 0.01
    levels = record(
        series, entropy_nats=4.0, forcing_nats=forcing, parameter_nats=vague, model_nats=vague / 2
    )
    last = JANUARY_2010 + 23

    def forward_after(month):
        return replace(levels, means={**levels.means, "is_forward": levels.month > month})

    ratios = yearly_efficiencies(levels, last)
    assert ratios["forcing_efficiency"] == pytest.approx(forcing[:, 12:].mean() / 4)
    assert ratios["parameter_efficiency"] == pytest.approx(0.01 / forcing[:, 12:].mean())
    assert "structure_efficiency" not in ratios
    assert yearly_efficiencies(levels, JANUARY_2010 + 10) == {}
    assert yearly_efficiencies(forward_after(last - 2), last) == {}
    crossfitted = yearly_efficiencies(forward_after(last - 1), last)
    assert crossfitted["forcing_efficiency"] == pytest.approx(forcing[:, 12:23].mean() / 4)
