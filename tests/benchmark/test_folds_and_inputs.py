from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landaudit.lib.benchmark.folds import TimeFolds, site_folds, site_groups, sketch
from landaudit.lib.benchmark.inputs import forcing_inputs, transferable_inputs
from landaudit.lib.benchmark.per_site import SiteRegression
from landaudit.lib.benchmark.scaling import Ranks
from landaudit.lib.benchmark.station import DAY, Station

START = int(np.datetime64("2010-01-01T12", "s").astype(int))


def station(n_days, seed=0, name="a", **weather):
    rng = np.random.default_rng(seed)
    weather = weather or {
        "precipitation": rng.gamma(0.3, 8, n_days),
        "air_temperature": rng.normal(285, 5, n_days),
    }
    return Station(name, DAY, START + DAY * np.arange(n_days), weather, rng.random(n_days))


def test_averages_match_pandas_across_short_gaps():
    values = np.random.default_rng(0).normal(size=200)
    values[50:55] = np.nan
    rows = np.flatnonzero(np.isfinite(values))
    averages = forcing_inputs(station(200, air_temperature=values), rows)[:, 4:]
    expected = np.column_stack([pd.Series(values).ewm(halflife=life).mean() for life in (2, 6, 20, 75)])
    assert averages == pytest.approx(expected[rows], abs=1e-6)


def test_averages_restart_after_a_long_gap():
    values = np.r_[np.full(100, 250.0), np.full(60, np.nan), 300.0]
    assert forcing_inputs(station(161, air_temperature=values), np.array([160]))[0, 2:] == pytest.approx(300)


@given(st.integers(1, 99))
def test_later_weather_never_changes_earlier_inputs(n_days):
    whole = station(100)
    part = station(n_days, **{name: values[:n_days] for name, values in whole.weather.items()})
    rows = np.arange(n_days)
    np.testing.assert_array_equal(forcing_inputs(part, rows), forcing_inputs(whole, rows))


def test_a_monthly_parameter_peaks_in_the_middle_of_its_month():
    parameters = {"b": np.array([4.0]), "lai": np.eye(12)[6]}
    inputs, n_varying = transferable_inputs(station(365), parameters, np.arange(365))
    assert abs(inputs[:, n_varying - 1].argmax() - 196) <= 2  # 16 July
    assert inputs[:, n_varying:].tolist() == [[4.0]] * 365


@given(st.integers(100, 4500), st.integers(0, 365))
def test_training_rows_keep_ten_days_from_their_fold(n_days, start):
    seconds = START + DAY * (start + np.arange(n_days))
    folds = TimeFolds.covering(seconds)
    for fold, mask in enumerate(folds.training_masks(seconds)):
        is_near = np.convolve(folds.of(seconds) == fold, np.ones(21), "same") > 0
        assert not (mask & is_near).any()


@pytest.mark.parametrize(("n_days", "months"), [(365, 2), (735, 2), (1095, 12)])
def test_folds_are_years_from_three_years_on(n_days, months):
    assert TimeFolds.covering(START + DAY * np.arange(n_days)).months_each == months


def test_a_year_is_predicted_without_its_own_observations():
    honest = station(1096)
    in_2011 = slice(365, 730)
    tampered = replace(honest, observed=honest.observed.copy())
    tampered.observed[in_2011] += 5
    x = forcing_inputs(honest, honest.usable)
    first, second = (SiteRegression.fit(s).predict(s, x) for s in (honest, tampered))
    for name in first:
        assert second[name][in_2011] == pytest.approx(first[name][in_2011], abs=1e-4)
        assert second[name][:365].mean() > first[name][:365].mean() + 1


def test_stations_with_one_cell_or_one_weather_share_a_group():
    stations = [station(50, seed, name) for name, seed in zip("abcd", [0, 1, 1, 2], strict=True)]
    places = {"a": (40.01, -90.01), "b": (40.1, -90.1), "c": (40.3, -90.3), "d": (40.2, -90.2)}
    assert site_groups(stations, places) == {"a": "a", "b": "a", "c": "a", "d": "d"}


def test_sketches_of_hourly_records_that_start_apart_still_show_a_shared_forcing():
    seconds, wind = START + 1800 + 3600 * np.arange(500), np.random.default_rng(0).random((2, 500))
    whole, other = (Station(n, 3600, seconds, {"wind_speed": w}, w) for n, w in zip("ac", wind, strict=True))
    late, brief = (replace(whole.at(rows), name=n) for n, rows in (("b", np.arange(7, 500)), ("d", [1])))
    places = {name: (40 + k / 4, -90) for k, name in enumerate("abcd")}
    sketches = [sketch(each) for each in (whole, late, other, brief)]
    assert site_groups(sketches, places).items() >= {"a": "a", "b": "a", "c": "c"}.items()


def test_a_new_station_moves_no_other_to_another_fold():
    groups = {f"s{number}": f"s{number}" for number in range(40)}
    assert site_folds(groups).items() <= site_folds(groups | {"new": "new"}).items()


def test_partial_ranks_leave_a_long_tail_room_and_can_be_undone():
    flows = np.random.default_rng(0).lognormal(0, 1.5, 20_000)
    ranks, (flood, peak) = Ranks.of(flows, 0.5), np.quantile(flows, [0.99, 1])
    assert ranks(peak) - ranks(flood) > 0.1  # plain ranks give that hundredth of the rows 0.01
    np.testing.assert_allclose(ranks.inverse(ranks(flows)), flows, rtol=1e-5)
