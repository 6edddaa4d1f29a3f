import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landaudit.lib.mixtures import sampling
from landaudit.lib.mixtures.calibration import linear_gaussian
from landaudit.lib.mixtures.regions import Regionalisation
from landaudit.lib.mixtures.sampling import Station, sample_pairs

EDGES = (0.3, 0.6)


def stations(sizes, seed=0):
    """Synthetic hours, of which one in fifty has dense vegetation."""
    rng = np.random.default_rng(seed)
    for number, size in enumerate(sizes):
        sensed = rng.normal(200, 50, size)
        observed, cover = sensed + rng.normal(40 * number, 10, size), 0.1 + 0.8 * (rng.random(size) < 0.02)
        yield Station(f"s{number}", "GRA", 0, 3600 * np.arange(size), observed, sensed[:, None], cover)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 60_000), min_size=1, max_size=5))
def test_a_sample_keeps_each_station_s_count_and_range(sizes):
    pairs = sample_pairs(stations(sizes), EDGES)
    for number, station in enumerate(stations(sizes)):
        rows = np.flatnonzero(pairs.site == number)
        assert pairs.count(rows) == len(station.observed)
        assert pairs.count(rows[pairs.band[rows] == 2]) == np.sum(station.vegetation_fraction > 0.6)
        assert np.ptp(pairs.observed[rows]) == np.ptp(station.observed)
        assert np.ptp(pairs.simulated[rows]) == np.ptp(station.simulated)


def test_a_sample_gives_the_fits_of_the_whole(monkeypatch):
    sizes = [400_000, 100_000, 3000, 40]
    sample = Regionalisation(sample_pairs(stations(sizes), EDGES), 1)
    monkeypatch.setattr(sampling, "_OF_ALL_SITES", 10**9)
    whole = Regionalisation(sample_pairs(stations(sizes), EDGES), 1)
    assert len(sample.pairs.observed) < 105_000 < len(whole.pairs.observed) == sum(sizes)
    fits, expected = sample.fit(sample.regions), whole.fit(whole.regions)
    assert list(fits) == list(expected)
    for name, fit in fits.items():
        np.testing.assert_allclose(fit.mixture.weights, expected[name].mixture.weights, rtol=1e-6)
        np.testing.assert_allclose(fit.mixture.means, expected[name].mixture.means, rtol=1e-6)
    line = linear_gaussian(sample.pairs, fits["all"].rows)
    assert line.covariances[0] == pytest.approx(np.cov(whole.pairs.points(expected["all"].rows).T), rel=0.02)
