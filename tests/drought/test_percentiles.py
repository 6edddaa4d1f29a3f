from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landaudit.lib.drought.percentiles import UNKNOWN, Ranking, rank, rank_together


def dates(first, last):
    return np.arange(np.datetime64(f"{first}-01-01"), np.datetime64(f"{last + 1}-01-01"))


def by_the_book(values, days, day, window, first, last):
    """LVT's rule, one date at a time."""

    def number(day):
        return date(2001, day.month, min(day.day, 28) if day.month == 2 else day.day).toordinal()

    sample = [
        value
        for value, other in zip(values, days.tolist(), strict=True)
        if first <= other <= last
        and (other.month, other.day) != (2, 29)
        and not np.isnan(value)
        and min((number(other) - number(day)) % 365, (number(day) - number(other)) % 365) <= window // 2
    ]
    below = sum(other < values[days.tolist().index(day)] for other in sample)
    return 100 * min(len(sample), 1 + below) / (len(sample) + 1)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([15, 31, 61]))
def test_percentiles_follow_the_rule_across_gaps_year_ends_and_leap_days(seed, window):
    rng, days, period = np.random.default_rng(seed), dates(2000, 2008), (date(2001, 3, 5), date(2006, 12, 31))
    values = np.where(rng.random(len(days)) < 0.1, np.nan, rng.normal(size=len(days)))
    tried = [date(2003, 1, 1), date(2004, 2, 29), date(2008, 12, 31)]
    places = np.searchsorted(days, np.array(tried, "datetime64[D]"))
    values[places] = rng.normal(size=3) * 2
    found = rank(values[None], days, Ranking(period, window)).percentile[0]
    assert found[places] == pytest.approx([by_the_book(values, days, day, window, *period) for day in tried])
    assert (np.isnan(found) == np.isnan(values)).all()


def test_thresholds_are_inclusive():
    days = dates(1901, 1999)  # 99 values for each date, so the nth driest year is the nth percentile
    year = days.astype("datetime64[Y]").astype(float)
    category = rank(year[None], days, Ranking(window_days=1)).category[0][
        days.astype("datetime64[Y]") == days
    ]
    assert category.tolist() == [4] * 2 + [3] * 3 + [2] * 5 + [1] * 10 + [0] * 10 + [-1] * 69


@pytest.mark.parametrize(("n_years", "window"), [(40, 5), (28, 5), (10, 15), (5, 29), (3, 31)])
def test_the_default_window_suits_the_record(n_years, window):
    days = dates(1980, 1979 + n_years)
    values = np.random.default_rng(0).random((1, len(days)))
    values[0, ::97] = np.nan
    assert rank(values, days, Ranking()).window_days == [window]


@pytest.mark.parametrize(
    ("n_years", "window", "has_percentiles", "has_categories"),
    [
        (1, 91, False, False),
        (2, 31, True, False),
        (9, 5, False, False),
        (10, 5, True, True),
        (3, 31, True, True),
    ],
)
def test_a_short_record_gives_no_category(n_years, window, has_percentiles, has_categories):
    days = dates(2001, 2000 + n_years)
    ranked = rank(np.random.default_rng(0).random((1, len(days))), days, Ranking(window_days=window))
    assert (np.isfinite(ranked.percentile) == has_percentiles).all()
    assert ((ranked.category != UNKNOWN) == has_categories).all()


def test_a_usual_zero_is_no_drought_and_a_rare_one_is():
    days = dates(2001, 2010)
    month, year = days.astype("datetime64[M]").astype(int) % 12, days.astype("datetime64[Y]").astype(int)
    snow = np.where((month > 3) | (year == 35), 0, np.random.default_rng(0).uniform(1, 99, len(days)))
    percentile, category, _ = (its[0] for its in rank(snow[None], days, Ranking()))
    assert (category[month == 7] == -1).all()
    assert (percentile[month == 7] == 50).all()
    assert (category[(month == 1) & (year == 35)] == 2).all()  # one winter in ten has no snow


def test_compared_series_use_the_same_years():
    days = dates(2001, 2010)
    values = np.random.default_rng(0).random(len(days)) + np.linspace(0, 5, len(days))
    shorter = np.where(days < np.datetime64("2006-01-01"), np.nan, values)
    one, other = rank_together(np.array([values, shorter]), days, Ranking()).percentile
    np.testing.assert_array_equal(one, other)
    assert np.isfinite(one).sum() == np.isfinite(shorter).sum()
