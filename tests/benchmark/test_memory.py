"""The regression with memory: what it learns, and what it cannot have seen."""

from dataclasses import replace

import numpy as np
import pytest
from benchmark.worlds import Faults, make_world

from landaudit.lib import information
from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.folds import site_folds
from landaudit.lib.benchmark.memory import PooledMemory, StationMemory
from landaudit.lib.benchmark.sequences import OBSERVED, Sequences
from landaudit.lib.benchmark.station import months


def sample_of(stations):
    return Sequences.join([Sequences.sample(station, len(stations), 0, {}) for station in stations])


def predicted(fit, station, *parameters):
    whole = Sequences.whole(station)
    return fit.predict(whole, *parameters)[np.isfinite(whole.targets[OBSERVED])]


@pytest.fixture(scope="module", params=[24, 1], ids=["daily", "hourly"])
def trained(request):
    world = make_world(0, "soil_moisture_10cm", Faults(), request.param, n_sites=6, n_years=3)
    world = replace(world, stations=[replace(s, kind="soil", bins=Bins(0.01)) for s in world.stations])
    return world, StationMemory.fit(sample_of(world.stations), folds=[1])


def held_out(station):
    return months(station.local_seconds) // 12 % 4 == 1


def test_it_follows_the_true_model_in_a_year_that_it_has_not_seen(trained):
    world, fit = trained
    for station, truth in zip(world.stations, world.ladder[0], strict=True):
        rows, prediction = held_out(station), predicted(fit, station)
        assert np.array_equal(np.isfinite(prediction), rows)
        assert np.mean((prediction - truth)[rows] ** 2) < 0.15 * truth[rows].var()


def test_later_days_leave_earlier_predictions_as_they_were(trained):
    world, fit = trained
    station = world.stations[0]
    end = np.flatnonzero(held_out(station))[-1001 if station.step_seconds == 3600 else -41]
    shorter = predicted(fit, station.at(np.arange(end)))
    np.testing.assert_allclose(shorter, predicted(fit, station)[:end], atol=1e-5)


def test_the_held_out_observations_do_not_reach_their_predictions():
    stations = make_world(0, "soil_moisture_10cm", Faults(), n_sites=6, n_years=3).stations
    # Shuffling keeps the distribution, which only sets the scale of the target.
    rng, shuffled = np.random.default_rng(0), []
    for station in stations:
        z, rows = station.observed.copy(), held_out(station)
        z[rows] = rng.permutation(z[rows])
        shuffled.append(replace(station, observed=z))
    ours, theirs = (StationMemory.fit(sample_of(its), folds=[1]) for its in (stations, shuffled))
    np.testing.assert_allclose(predicted(ours, stations[0]), predicted(theirs, stations[0]), atol=1e-3)


@pytest.mark.parametrize("kind", ["", "soil"])
def test_meaningless_weather_and_parameters_earn_nothing_at_unseen_stations(kind):
    world, rng = (
        make_world(0, "soil_moisture_10cm", Faults(), n_sites=30, n_years=2),
        np.random.default_rng(0),
    )
    usual = {"precipitation": 3, "air_temperature": 285}
    stations = [
        replace(s, weather={n: rng.normal(v, 1, 730) for n, v in usual.items()}, kind=kind, bins=Bins(0.01))
        for s in world.stations
    ]
    parameters = {s.name: {name: rng.normal(size=1) for name in "abcd"} for s in stations}
    fit = PooledMemory.fit(sample_of(stations), parameters, site_folds({s.name: s.name for s in stations}))
    z, guesses = (
        np.concatenate(x)
        for x in zip(*((s.observed, predicted(fit, s, parameters)) for s in stations), strict=True)
    )
    assert information(z, guesses, bin_width=0.01, groups=np.repeat(np.arange(30), 730)) < 0.05
