import numpy as np
import pytest

from landaudit.lib.mixtures.calibration import calibrate
from landaudit.lib.mixtures.drift import yearly_drift
from landaudit.lib.mixtures.regions import Regionalisation
from landaudit.lib.mixtures.sampling import Pairs
from landaudit.tasks.conditionals.overpasses import TimeSeries, at_overpasses


def study(covers, sizes, truth, days=730):
    """Synthetic pairs: observed is `truth(sensed, site, day)` plus noise of 10."""
    rng = np.random.default_rng(0)
    site = rng.permutation(np.repeat(np.arange(len(covers)), sizes))
    sensed, day = rng.normal(200, 50, site.size), rng.integers(0, days, site.size)
    observed = truth(sensed, site, day) + rng.normal(0, 10, site.size)
    names, dates = [f"s{i}" for i in range(len(covers))], np.datetime64("2021-01-01") + day
    bands, ones = np.digitize(rng.random(site.size), [0.3, 0.6]), np.ones(site.size)
    return Regionalisation(Pairs(observed, sensed[:, None], site, dates, bands, ones, names, covers), 1)


def overall(found):
    return {row.fit: row for row in calibrate(found) if row.region == "all"}


def test_classes_keep_their_own_curve_and_a_small_one_borrows():
    covers = ["GRA"] * 15 + ["ENF"] * 15 + ["WET"]
    found = study(covers, [100] * 30 + [5], lambda sensed, site, day: sensed * np.where(site < 15, 0.5, 1))
    fits = found.fit(found.regions)
    for name, expected in {"GRA": 100, "GRA/0.3-0.6": 100, "ENF": 200, "s20": 200}.items():
        assert fits[name].mixture.conditional([200]).quantiles([0.5]).item() == pytest.approx(expected, abs=8)
    assert (fits["WET"].own_share, fits["WET"].borrowed_from) == (0, "all")
    assert fits["s30"].mixture is fits["all"].mixture
    scores = overall(found)
    assert scores["by class"].crps < 0.6 * scores["mixture"].crps


def test_scores_of_a_linear_gaussian_truth_are_the_known_ones():
    scores = overall(study([None] * 10, [400] * 10, lambda sensed, site, day: sensed))
    for row in scores.values():
        assert row.held_out == "sites" and row.n == 4000
        assert row.crps == pytest.approx(10 / np.sqrt(np.pi), rel=0.04)
        assert row.log_score == pytest.approx(-np.log(10 * np.sqrt(2 * np.pi * np.e)), abs=0.04)
        assert (row.coverage_50, row.coverage_90) == pytest.approx((0.5, 0.9), abs=0.03)
        np.testing.assert_allclose(row.rank_histogram, 0.1, atol=0.02)


def test_offsets_between_sites_are_not_leaked_and_are_covered():
    offsets = np.random.default_rng(1).normal(0, 100, 20)
    found = study([None] * 20, [300] * 20, lambda sensed, site, day: sensed + offsets[site])
    unseen = overall(found)["mixture"]
    assert unseen.crps > 0.9 * offsets.std() / np.sqrt(np.pi)
    assert unseen.coverage_90 > 0.85


def test_one_site_is_scored_on_days():
    assert overall(study(["GRA"], [300], lambda sensed, site, day: sensed))["mixture"].held_out == "days"


def test_a_stuck_sensor_borrows():
    found = study(["GRA"] * 3, [100] * 3, lambda sensed, site, day: sensed)
    found.pairs.observed[found.pairs.site == 0] = 7
    assert found.fit(found.regions)["s0"].own_share == 0


def test_drift_shows_a_changed_year_but_not_a_new_site():
    found = study(
        [None] * 2, [3000] * 2, lambda sensed, site, day: sensed + 60 * (day >= 730) + 90 * site, 1095
    )
    found.pairs.day[(found.pairs.site == 1) & (found.pairs.day < np.datetime64("2022"))] += 365
    (second, first, steady), (third, _, changed) = yearly_drift(found)
    assert (first, second, third) == (2021, 2022, 2023)
    assert steady > 0.95 and changed < 0.6


def record(minutes, length, values=None):
    values = np.arange(len(minutes)) if values is None else values
    return TimeSeries(60 * np.array(minutes), np.full(len(minutes), 60 * length), np.array(values, float))


@pytest.mark.parametrize(
    ("station", "satellite", "expected"),
    [
        (record([30, 60, 90], 30), record([10, 30, 31, 115, 125], 0), [0, 0, 1, 2, np.nan]),
        (record([100, 5000], 0), record([80, 100, 140, 4990], 0), [0, 0, np.nan, 1]),
        (record([30, 60, 90], 30), record([60, 120], 60), [0.5, np.nan]),
        (record(range(60, 1800, 60), 60), record([1440, 2880], 1440), [11.5, np.nan]),
        (record([1440], 1440), record([700], 0), [np.nan]),
        (record([700, 2140], 0), record([1440], 1440), [np.nan]),
    ],
    ids=[
        "half-hours",
        "instants",
        "hourly product",
        "daily product",
        "daily station",
        "overpasses for a day",
    ],
)
def test_overpass_pairing(station, satellite, expected):
    np.testing.assert_allclose(at_overpasses(station, satellite, tolerance=1800), expected)
