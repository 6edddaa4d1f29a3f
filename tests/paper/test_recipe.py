"""The recipe's inputs and counting, on synthetic stations."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy, t
from sklearn.metrics import mutual_info_score

from landaudit.lib import SparseGP
from landaudit.lib.benchmark import paper
from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.paper import Effort, Process, Record
from landaudit.lib.benchmark.paper_lags import fit_rain_alone, lag_relevance, levels_off
from landaudit.lib.benchmark.paper_scores import Paired, Tally, disorder, plug_in_split
from landaudit.lib.benchmark.parameter_columns import as_regression_inputs, parameter_columns
from landaudit.lib.benchmark.station import DAY, YEAR, Station
from landaudit.lib.physics.classes import expand_classes
from landaudit.warehouse.variables import WEATHER


def station(n_steps, step=3600, seed=0, variables=WEATHER, name="a"):
    rng = np.random.default_rng(seed)
    weather = {variable: rng.random(n_steps).astype(np.float32) for variable in variables}
    if "precipitation" in weather:
        weather["precipitation"] *= rng.random(n_steps) < 0.3
    return Station(name, step, np.arange(n_steps) * step + step // 2, weather, rng.random(n_steps))


@pytest.fixture
def processes(monkeypatch):
    """What each Gaussian process would have been given. In its place, the last input is predicted."""
    calls = []

    def note(self, x, z, n_pseudo):
        calls.append({"x": x, "n_pseudo": n_pseudo})
        return Process(SimpleNamespace(predict=lambda rows, precision: rows[:, -1]), is_converged=True)

    monkeypatch.setattr(Effort, "optimise", note)
    return calls


def test_hourly_steps_have_240_inputs_when_wet_and_239_when_dry(processes):
    record = Record.choose(station(19_000), 17_520)
    fit = paper.fit_at_site(record, Effort(0.01))
    n_wet = (record.station.weather["precipitation"][record.rows] > 0).sum()
    assert [call["x"].shape for call in processes] == [(n_wet, 240), (17_520 - n_wet, 239)]
    assert [call["n_pseudo"] for call in processes] == [1000, 1000]
    np.testing.assert_array_equal(fit.fitted, record.inputs()[:, -1])  # each value went back to its own step


def test_radiation_is_shortwave_plus_longwave_and_rain_is_summed():
    record = Record.choose(station(5000), 4000)
    x, weather, now = record.inputs()[0], record.station.weather, record.rows[0]
    assert now == 15 + 25 * 24 - 1
    assert x[200] == pytest.approx(weather["shortwave_down"][now] + weather["longwave_down"][now])
    assert x[15] == pytest.approx(weather["precipitation"][now - 38 : now - 14].sum())
    assert x[55] == pytest.approx(weather["air_temperature"][now - 38 : now - 14].mean())


def test_a_daily_step_keeps_the_durations_and_uses_the_forcings_there_are(processes):
    daily = station(800, DAY, variables=["air_temperature", "shortwave_down", "air_temperature_range"])
    paper.fit_at_site(Record.choose(daily, 17_520), Effort(0.01))
    assert [call["x"].shape for call in processes] == [(730, 2 * 26)]


def test_a_station_with_too_few_complete_steps_is_left_out():
    assert len(Record.choose(station(755, DAY), 17_520).rows) == 730
    assert Record.choose(station(754, DAY), 17_520) is None
    holed = station(780, DAY)
    holed.weather["wind_speed"][400] = np.nan  # and so are the lags of 26 days
    assert Record.choose(holed, 17_520) is None
    assert Record.choose(station(800, DAY, variables=["potential_evaporation"]), 17_520) is None


@given(st.integers(400, 900), st.integers(1, 300))
def test_a_record_meets_every_season_and_stays_as_data_arrives(n_days, more):
    whole = station(n_days + more, DAY)
    weather = {name: values[:n_days] for name, values in whole.weather.items()}
    earlier = Station("a", DAY, whole.local_seconds[:n_days], weather, whole.observed[:n_days])
    rows = Record.choose(earlier, 4000).rows
    np.testing.assert_array_equal(rows, Record.choose(whole, 4000).rows)
    assert len(rows) == 167
    assert np.ptp(rows) > 355


def test_the_pooled_regression_trains_on_100_000_rows_with_the_class_properties(processes):
    variables = ["precipitation"]
    records = [Record.choose(station(18_200, seed=k, variables=variables, name=k), 17_520) for k in range(6)]
    classes = {k: expand_classes({"soil_class": [12], "vegetation_class": [10]}) for k in range(6)}
    fits = dict(paper.fit_across_sites(lambda: iter(records), classes, Effort(0.01)))
    assert sum(len(call["x"]) for call in processes) == 100_000
    assert {site: len(fit.fitted) for site, fit in fits.items()} == dict.fromkeys(range(6), 17_520)
    assert [call["n_pseudo"] for call in processes] == [2000, 2000]
    clay, grassland = [0.457, 0.416, 0.135, 11.55, 0.4677, 9.7394e-7], [35, 100, 36.35, 5000, 298]
    np.testing.assert_allclose(processes[0]["x"][0, 40:], clay + grassland, rtol=1e-6)


def test_a_parameter_missing_at_a_station_takes_the_mean_of_the_others(processes):
    records = [Record.choose(station(800, DAY, k, ["wind_speed"], name=k), 4000) for k in range(3)]
    parameters = {k: {"b": np.array([b])} for k, b in enumerate([2, np.nan, 7])}
    fits = dict(paper.fit_across_sites(lambda: iter(records), parameters, Effort(0.01)))
    assert [set(fit.fitted) for fit in fits.values()] == [{2}, {4.5}, {7}]


def test_months_and_quarters_are_interpolated_between_their_middles():
    quarters = {f"albedo_q{k}": np.array([value]) for k, value in enumerate([0.4, 0.2, 0.1, 0.3], 1)}
    times = np.array([0, 1.5, 3]) / 12 * YEAR
    parameters = as_regression_inputs({"site": {"lai": np.arange(12.0), **quarters}})
    names, values = parameter_columns([(parameters["site"], times)])
    assert names == ["albedo", "lai"]
    np.testing.assert_allclose(values.T, [[0.35, 0.4, 0.3], [5.5, 1, 2.5]], rtol=1e-6)


@pytest.mark.parametrize("is_alone", [False, True])
def test_meaningless_input_is_half_a_year_out_of_phase(processes, is_alone):
    record = Record.choose(station(800, DAY, variables=["air_temperature"]), 17_520)
    donor = record if is_alone else Record.choose(station(800, DAY, 1, ["air_temperature"]), 17_520)
    donor.station.weather["air_temperature"][:] = np.arange(800)
    paper.fit_on_meaningless_input(record, donor, Effort(0.01))
    days_off = (processes[0]["x"][:, 0] - record.rows) % 365
    assert np.abs(days_off - 182.5).max() < 1


def test_a_fit_is_the_public_estimators():
    x = np.random.default_rng(0).normal(size=(120, 3))
    z = np.sin(x[:, 0])
    fitted = Effort(0.05).optimise(x, z, 12).posterior.predict(x, np.float64)
    np.testing.assert_allclose(
        fitted, SparseGP(12, tolerance=0.05, device="cpu").fit(x, z).predict(x), atol=1e-6
    )
    assert np.std(fitted - z) < 0.05


@pytest.mark.parametrize(("n_stations", "n_units"), [(7, 7), (5, 5), (2, 6)])
def test_the_quantities_and_their_jackknife_agree_with_scikit_learn(n_stations, n_units):
    rng = np.random.default_rng(0)
    z = rng.uniform(0, 400, (n_stations, 365))
    noises = {"forcing": 2, "parameter": 10, "model": 30}
    predictions = {level: z + rng.normal(0, noise, z.shape) for level, noise in noises.items()}
    days = np.arange(365)
    stations = (Paired(z[k], {n: y[k] for n, y in predictions.items()}, days * DAY) for k in range(len(z)))
    row = plug_in_split(Tally.of(stations, DAY, Bins(5)).cells)

    two_months = days.astype("datetime64[D]").astype("datetime64[M]").astype(int) // 2
    unit = np.broadcast_to(np.arange(n_stations)[:, None] if n_stations >= 5 else two_months, z.shape)
    bins = np.floor(z / 5 + 1e-4)
    assert row["entropy_nats"] == pytest.approx(entropy(np.unique(bins, return_counts=True)[1]))
    for level, y in predictions.items():
        y_bins = np.floor(y / 5 + 1e-4)
        whole, *without = (mutual_info_score(bins[unit != u], y_bins[unit != u]) for u in range(-1, n_units))
        reach = t.ppf(0.975, n_units - 1) * np.sqrt((n_units - 1) * np.var(without))
        ends = [row[f"{level}_nats{end}"] for end in ("_low", "", "_high")]
        assert ends == pytest.approx([whole - reach, whole, whole + reach])
    assert row["forcing_share"] + row["parameter_share"] + row["structure_share"] == pytest.approx(1)
    assert disorder(row) == []


def test_constant_observations_have_no_shares():
    stations = (Paired(np.ones(99), {"model": np.arange(99.0) * k}, np.arange(99) * DAY) for k in range(6))
    row = plug_in_split(Tally.of(stations, DAY, Bins(5)).cells)
    assert (row["entropy_nats"], row["model_nats"]) == (0, 0)
    assert np.isnan(row["structure_share"])


def test_a_failed_ordering_is_named():
    nats = {"entropy_nats": 3, "forcing_nats": 1, "parameter_nats": 1.25, "model_nats": 0.5}
    assert disorder(nats) == ["I(z;u,θ) exceeds I(z;u) by 0.250 nats"]
    assert disorder(nats | {"parameter_nats": np.nan, "model_nats": 2}) == [
        "I(z;y) exceeds I(z;u) by 1.000 nats"
    ]


@given(st.integers(2, 100))
def test_the_knee_of_a_curve_is_found(knee):
    assert levels_off(np.exp(0.05 * np.maximum(knee - np.arange(120), 0))) == knee


def test_the_lag_analysis_finds_a_planted_memory_of_ten_days():
    scales = []
    for seed in range(3):
        daily = station(760, DAY, seed, ["precipitation"])
        daily.observed[:] = np.convolve(daily.weather["precipitation"], np.ones(11))[:760]
        scales.append(fit_rain_alone(Record.choose(daily, 17_520), Effort(0.1)).inverse_length_scales)
    curve = lag_relevance(np.array(scales), 24)
    is_remembered, median = curve["lag_hours"] <= 240, curve["inverse_length_scale"]
    assert median[is_remembered].min() > 2 * median[~is_remembered].max()
    assert 10 <= curve["lag_hours"][curve["is_before_cut"]].max() / 24 <= 20
