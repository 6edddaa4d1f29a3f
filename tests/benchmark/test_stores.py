"""The stores that are fitted beside the networks, against a land model that is written apart from them."""

from dataclasses import replace

import numpy as np
import pytest
from benchmark.worlds import TARGETS, Faults, make_world
from hypothesis import given
from hypothesis import strategies as st

from landaudit.analysis.targets import declared_bins
from landaudit.lib.benchmark.sequences import OBSERVED, Sequences
from landaudit.lib.benchmark.station import DAY
from landaudit.lib.benchmark.store_fit import Stores, calibrate
from landaudit.lib.benchmark.stores import KINDS, SPREADS, run_stores
from landaudit.warehouse.variables import VARIABLES

SOIL, _, FLOW, SNOW = TARGETS


def sample_of(world, target, values, unit=1):
    bins, kind = declared_bins(target, DAY).times(unit), VARIABLES[target].kind
    stations = [
        replace(station, observed=bins.evened(z * unit), kind=kind, bins=bins)
        for station, z in zip(world.stations, values, strict=True)
    ]
    return Sequences.join([Sequences.whole(station) for station in stations])


def predicted(sample, settings):
    z = sample.targets[OBSERVED]
    return Stores({"0": settings}).blended(z * 0, sample, sample.site, np.zeros(z.shape, int))


def unexplained(world, target, settings, windows, unit=1):
    truth = sample_of(world, target, world.ladder[0], unit)
    z = truth.targets[OBSERVED][windows]
    return np.nanmean((predicted(truth, settings)[windows] - z) ** 2) / np.nanvar(z)


@pytest.mark.parametrize(("target", "unit"), [(SOIL, 1), (FLOW, 1), (SNOW, 1), (SNOW, 0.004)])
def test_they_follow_the_true_model_in_a_year_that_they_have_not_seen(target, unit):
    world = make_world(0, target, Faults(), n_sites=12)
    sample = sample_of(world, target, [s.observed for s in world.stations], unit)
    is_late = sample.step_seconds.max((1, 2)) > sample.step_seconds.max() - 365 * DAY
    settings = calibrate(sample, np.where(is_late[:, None, None], np.nan, sample.targets[OBSERVED]))
    assert unexplained(world, target, settings, is_late, unit) < 0.03


def test_they_find_a_melting_point_that_is_far_from_the_usual_one():
    """The stores can give this snow pack exactly, so their error must be well under a bin's width."""
    world = make_world(0, SNOW, Faults(left_out=0.6))
    sample, truth = (
        sample_of(world, SNOW, z) for z in ([s.observed for s in world.stations], world.ladder[0])
    )
    errors = predicted(truth, calibrate(sample, sample.targets[OBSERVED])) - truth.targets[OBSERVED]
    assert np.nanmean(errors**2) < truth.bins.width**2 / 3


@pytest.mark.parametrize("n_copies", [0, 8])
def test_an_unseen_station_is_known_by_its_parameters_and_by_nothing_else(n_copies):
    world = make_world(0, SOIL, Faults(), n_years=2)
    sample = sample_of(world, SOIL, [s.observed for s in world.stations])
    constants = np.array([np.concatenate([*its.values()]) for its in world.parameters.values()])
    constants = np.tile((constants - constants.mean(0)) / constants.std(0), 1 + n_copies)
    is_unseen = sample.site % 5 == 0
    taught = np.where(is_unseen[:, None, None], np.nan, sample.targets[OBSERVED])
    blind = calibrate(sample, taught)
    np.testing.assert_allclose(blind[0], blind[5])
    knowing = unexplained(world, SOIL, calibrate(sample, taught, constants), is_unseen)
    assert knowing < 0.2 * unexplained(world, SOIL, blind, is_unseen)


@pytest.mark.parametrize("target", [SOIL, FLOW, SNOW])
@pytest.mark.parametrize("value", [0, 0.3, np.nan])
def test_a_target_that_never_varies_or_is_missing_gives_finite_settings(target, value):
    world = make_world(0, target, Faults(), n_sites=3, n_years=1)
    sample = sample_of(world, target, world.ladder[0])
    assert np.isfinite(calibrate(sample, sample.targets[OBSERVED] * 0 + value)).all()


@given(st.integers(0, 1000), st.sampled_from(KINDS))
def test_no_store_holds_or_gives_more_than_fell(seed, kind):
    rng = np.random.default_rng(seed)
    fall, celsius = rng.gamma(0.3, 10, 200), rng.normal(0, 8, 200)
    weather = np.stack([fall, celsius, np.zeros(200), rng.uniform(0, 5, 200)], -1, dtype=np.float32)
    out = run_stores(weather[None], np.zeros((1, len(SPREADS), 1)), kind, 200).ravel()
    most = {"snow": fall.cumsum(), "soil": 1, "flow": fall.cumsum() + 40}[kind]  # the soil starts with 40 mm
    assert (out >= 0).all() and ((out.cumsum() if kind == "flow" else out) <= most + 1e-3).all()
