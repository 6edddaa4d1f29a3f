"""Synthetic worlds in which the true split is known, at a daily or an hourly step.

The land model here shares no code and no equation with the demo's, on which the method was developed.
"""

from dataclasses import dataclass

import numba
import numpy as np
from scipy.signal import lfilter

from landaudit.lib import information
from landaudit.lib.benchmark.station import DAY, Station

TARGETS = ("soil_moisture_10cm", "latent_heat", "streamflow", "snow_water_equivalent")
_START = np.datetime64("2015-10-01", "s").astype(int)


@dataclass(frozen=True)
class Faults:
    """The size of each fault; 0 is none."""

    forcing: float = 0
    parameters: float = 0
    structure: float = 0
    sensor: str = "good"
    left_out: float = 0
    """A fault of structure the other way round: the truth has the delay and the other rules."""


@dataclass(frozen=True)
class World:
    stations: list
    parameters: dict
    ladder: list
    """The true model on true inputs; then with the given forcing, parameters and structure in turn."""

    @property
    def simulated(self):
        return {station.name: y for station, y in zip(self.stations, self.ladder[-1], strict=True)}

    def true_losses(self, bins):
        """In nats, what the forcing, the parameters and the structure each lose."""
        z = bins.evened(np.concatenate([station.observed for station in self.stations]))
        groups = np.repeat(np.arange(len(self.stations)), self.ladder[0].shape[1])
        nats = [information(z, y.ravel(), bin_width=bins.width, groups=groups) for y in self.ladder]
        return dict(zip(("forcing", "parameter", "structure"), -np.diff(nats), strict=True))


def make_world(seed, target, faults, step_hours=24, n_sites=40, n_years=4):
    rng, per_day = np.random.default_rng(seed), 24 // step_hours
    days = np.arange((n_years + 1) * 365 * per_day) / per_day  # the first year spins up
    weather = _weather(rng, days, n_sites, per_day, is_cold=target == "snow_water_equivalent")
    given = _with_wrong_storms(rng, weather, per_day, faults.forcing)
    truth = _parameters(rng, n_sites)
    # A wrong table has the right spread, and mixes each station's values with those of no station.
    other, mix = _parameters(rng, n_sites), faults.parameters
    table = {
        name: np.clip(
            v.mean() + np.sqrt(1 - mix**2) * (v - v.mean()) + mix * (other[name] - v.mean()), v.min(), v.max()
        )
        for name, v in truth.items()
    }

    def run(weather, parameters, fault):
        used = (parameters[name] for name in ("porosity", "residual", "b", "cover", "melt_rate", "recession"))
        outputs = _land(*weather.values(), *used, 1 / per_day, float(fault))
        return outputs[TARGETS.index(target), :, 365 * per_day :]

    ladder = [
        run(weather, truth, faults.left_out),
        run(given, truth, faults.left_out),
        run(given, table, faults.left_out),
        run(given, table, faults.structure),
    ]
    observed = _measured(rng, ladder[0], target, faults.sensor)
    seconds = _START + np.round((days[365 * per_day :] + 0.5 / per_day) * DAY).astype(np.int64)
    stations = [
        Station(
            f"S{i:02}", DAY // per_day, seconds, {name: v[i, 365 * per_day :] for name, v in given.items()}, z
        )
        for i, z in enumerate(observed)
    ]
    parameters = {s.name: {name: v[i : i + 1] for name, v in table.items()} for i, s in enumerate(stations)}
    return World(stations, parameters, ladder)


def _weather(rng, days, n_sites, per_day, is_cold):
    def slow(timescale_days):
        memory = np.exp(-1 / (timescale_days * per_day))
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(n_sites, len(days))))

    summer, front = np.cos(2 * np.pi * (days - 290) / 365), slow(0.7)
    sun = np.pi * np.maximum(-np.cos(2 * np.pi * (days + 0.5 / per_day)), 0) if per_day > 1 else 1
    wetness, warmth = (
        rng.uniform(0.6, 1.5, (n_sites, 1)),
        rng.uniform(-3, 3, (n_sites, 1)) + (1 if is_cold else 14),
    )
    rain = np.maximum(front + 0.3 * slow(40) - 0.6, 0) * rng.exponential(16 * wetness, front.shape) / per_day
    clear = 1 / (1 + np.exp(front + 0.7 * slow(1) - 1))
    return {
        "precipitation": rain,
        "air_temperature": 273.15 + warmth + 10 * summer + 3 * slow(4) + 2 * (sun - 1),
        "shortwave_down": (200 + 100 * summer) * sun * (0.35 + 0.9 * clear),
    }


def _with_wrong_storms(rng, weather, per_day, fraction):
    """In this fraction of the weeks, the rain is that of another station."""
    rain = weather["precipitation"]
    is_wrong = np.repeat(
        rng.random((len(rain), rain.shape[1] // (7 * per_day) + 1)) < fraction, 7 * per_day, 1
    )
    return weather | {"precipitation": np.where(is_wrong[:, : rain.shape[1]], np.roll(rain, 1, axis=0), rain)}


def _parameters(rng, count):
    ranges = {
        "porosity": (0.36, 0.52),
        "residual": (0.03, 0.14),
        "b": (3, 6),
        "cover": (0.25, 0.95),
        "melt_rate": (1.5, 5),
        "recession": (0.15, 0.6),
        "idle": (0, 1),
    }
    return {name: rng.uniform(*ends, count) for name, ends in ranges.items()}


def _measured(rng, actual, target, sensor):
    typical = {"soil_moisture_10cm": 0.007, "latent_heat": 4, "streamflow": 0.04, "snow_water_equivalent": 2}[
        target
    ]
    spread = typical + (0 if target == "soil_moisture_10cm" else 0.07) * actual
    z = actual + rng.normal(0, spread) * (4 if sensor == "noisy" else 1)
    elapsed, each = np.linspace(0, 1, actual.shape[1]), (len(actual), 1)
    if sensor == "drifting":
        z += spread * (
            rng.normal(0, 3, each) * elapsed + rng.normal(0, 2 / np.sqrt(len(elapsed)), z.shape).cumsum(1)
        )
    if sensor == "replaced":
        z += spread * rng.normal(0, 3, each) * (elapsed > rng.uniform(0.2, 0.8, each))
    return z if target == "latent_heat" else np.maximum(z, 0)


@numba.njit
def _land(rain, kelvin, sunshine, porosity, residual, b, cover, melt_rate, recession, days, fault):
    """Snow, one layer with power-law drainage, and a linear store. The fault changes all three."""
    out = np.empty((4, *rain.shape))
    for i in range(len(rain)):
        snow, wet, store, held, capacity = 0.0, 0.5, 0.0, 0.0, 250 * (porosity[i] - residual[i])
        for t in range(rain.shape[1]):
            celsius = kelvin[i, t] - 273.15
            frozen = min(max((2 - 6 * fault - celsius) / 3, 0), 1)
            snow += frozen * rain[i, t]
            melt = min(snow, melt_rate[i] * max(celsius + 3 * fault, 0) * days)
            snow -= melt
            held += melt + (1 - frozen) * rain[i, t]
            water = held * days / (days + 5 * fault)
            held -= water
            demand = max(celsius + 10, 0) / 35 * sunshine[i, t] * 0.025 * days
            loss = min(demand * (0.25 + 0.75 * cover[i]) * wet ** (0.8 + 2 * fault), wet * capacity)
            spill = water * wet**3
            wet += (water - spill - loss) / capacity
            full = min(max(wet, 0), 1)
            drained = wet - full / (1 + 0.4 * days * full ** b[i])
            wet -= drained
            store += spill + drained * capacity
            flow = max(store, 0) * (1 - np.exp(-recession[i] * days))
            store -= flow
            out[0, i, t] = residual[i] + wet * (porosity[i] - residual[i])
            out[1, i, t], out[2, i, t], out[3, i, t] = loss / days * 28.4, flow / days, snow
    return out
