"""Forcing made ready for the built-in model: potential evaporation, melt season, and the rule for gaps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from . import evaporation
from .snow17 import melt_season

FORCING = (
    "precipitation",
    "air_temperature",
    "air_temperature_range",
    "potential_evaporation",
    "shortwave_down",
    "longwave_down",
    *evaporation.HUMIDITY,
    "wind_speed",
    "pressure",
)
LONGEST_RECOVERY_DAYS = 30
WEATHER_RECORD = np.dtype(
    [(name, float) for name in ("precipitation", "temperature", "demand", "pressure", "season")]
    + [("is_trusted", bool)],
    align=True,
)


@dataclass(frozen=True)
class Weather:
    steps: np.ndarray  # (sites, steps) of WEATHER_RECORD: mm, °C, mm, hPa, 0 to 1
    first: np.ndarray  # each site's first step with known forcing
    stop: np.ndarray  # one past its last
    step_hours: int

    @property
    def steps_per_year(self) -> int:
        return 365 * 24 // self.step_hours

    def until(self, stop: int) -> "Weather":
        """The steps before `stop`."""
        ends = np.minimum(self.first, stop), np.minimum(self.stop, stop)
        return Weather(self.steps[:, :stop].copy(), *ends, self.step_hours)


def prepare_weather(
    forcing: Mapping[str, ArrayLike],
    time: ArrayLike,
    *,
    step_hours: int,
    latitude: ArrayLike,
    longitude: ArrayLike = 0.0,
    elevation_m: ArrayLike = 0.0,
) -> Weather:
    """Turn forcing under the registry's names and units, shaped (sites, steps), into the model's input.

    `time` is the end of each step in UTC, one row for all sites or one each, and has no holes: what is
    missing is NaN. Precipitation and air temperature are needed. Each step's potential evaporation is the
    first that its forcing allows of: the one given, FAO-56, Makkink and Oudin.

    A gap is never dry weather. The stores are carried across it on the site's mean for that calendar month
    (and time of day, except for precipitation), taken from the record so far or from its first year. The
    output is withheld during the gap, and then for as long as precipitation was missing, up to 30 days.
    """
    if step_hours not in (1, 2, 3, 4, 6, 8, 12, 24):
        raise ValueError(
            f"the built-in model needs a step of whole hours that divides a day, not {step_hours}"
        )
    lacking = [name for name in ("precipitation", "air_temperature") if name not in forcing]
    if lacking:
        raise ValueError(f"the built-in model needs {' and '.join(lacking)} in its forcing")
    shape = np.atleast_2d(forcing["precipitation"]).shape
    given = {name: np.broadcast_to(np.asarray(forcing.get(name, np.nan), float), shape) for name in FORCING}
    end = np.atleast_2d(np.asarray(time, "datetime64[s]"))
    if end.shape[1] != shape[1] or (np.diff(end) != np.timedelta64(step_hours, "h")).any():
        raise ValueError(f"time must have one entry a step, {step_hours} h apart; mark gaps with NaN")

    latitude, longitude, elevation = (
        np.reshape(np.asarray(values, float), (-1, 1)) for values in (latitude, longitude, elevation_m)
    )
    middle = end - np.timedelta64(step_hours * 1800, "s")
    day_of_year = (middle - middle.astype("datetime64[Y]")) // np.timedelta64(1, "D") + 1
    hour = (middle - middle.astype("datetime64[D]")) / np.timedelta64(1, "h")
    temperature = given["air_temperature"] - 273.15
    standard = evaporation.standard_pressure(np.nan_to_num(elevation))  # sea level where it is unknown
    pressure = np.where(np.isnan(given["pressure"]), standard, given["pressure"] / 1000)
    demand = _demand(given, temperature, pressure, step_hours)
    if (np.isnan(demand) & ~np.isnan(temperature)).any():
        sun = evaporation.top_of_atmosphere(day_of_year, hour + longitude / 15, latitude, step_hours)
        demand = np.where(np.isnan(demand), evaporation.oudin(temperature, sun, step_hours), demand)

    steps = np.empty(shape, WEATHER_RECORD)
    steps["precipitation"] = np.maximum(given["precipitation"], 0)
    steps["temperature"] = temperature
    steps["demand"] = np.maximum(demand, 0)
    steps["pressure"] = 10 * pressure
    steps["season"] = melt_season(middle, latitude)
    month = np.broadcast_to(middle.astype("datetime64[M]").astype(int) % 12, shape)
    return _bridge_gaps(steps, month, np.broadcast_to(hour.astype(int), shape), step_hours)


def _demand(
    given: Mapping[str, np.ndarray], temperature: np.ndarray, pressure: np.ndarray, hours: int
) -> np.ndarray:
    saturation = evaporation.saturation_pressure(temperature)
    if hours == 24:
        half = np.nan_to_num(given["air_temperature_range"]) / 2
        extremes = evaporation.saturation_pressure(np.stack([temperature - half, temperature + half]))
        saturation = extremes.mean(axis=0)
    humidity = evaporation.humidity_of(given, 1000 * pressure)
    deficit = np.maximum(saturation - evaporation.vapour_pressure(humidity, pressure), 0)
    net = evaporation.grass_net_radiation(given["shortwave_down"], given["longwave_down"], temperature)
    wind_2m = 0.748 * given["wind_speed"]  # from 10 m
    demand = given["potential_evaporation"]
    for simpler in (
        evaporation.penman_monteith(temperature, deficit, wind_2m, net, pressure, hours),
        evaporation.makkink(temperature, given["shortwave_down"], pressure, hours),
    ):
        demand = np.where(np.isnan(demand), simpler, demand)
    return demand


def _bridge_gaps(steps: np.ndarray, month: np.ndarray, hour: np.ndarray, step_hours: int) -> Weather:
    is_known = np.isfinite(steps["precipitation"] + steps["temperature"] + steps["demand"])
    has_any = is_known.any(axis=1)
    first = np.where(has_any, is_known.argmax(axis=1), 0)
    stop = np.where(has_any, is_known.shape[1] - is_known[:, ::-1].argmax(axis=1), 0)
    steps["is_trusted"] = is_known
    weather = Weather(steps, first, stop, step_hours)
    for site in np.flatnonzero(is_known.sum(axis=1) < stop - first):
        span = site, slice(first[site], stop[site])
        record = steps[span]
        longest = LONGEST_RECOVERY_DAYS * 24 // step_hours
        record["is_trusted"] &= ~_is_recovering(~np.isfinite(record["precipitation"]), longest)
        _fill_with_means(record["precipitation"], month[span].copy(), weather.steps_per_year)
        for name in ("temperature", "demand"):
            _fill_with_means(record[name], month[span] * 24 + hour[span], weather.steps_per_year)
    return weather


@njit(cache=True)
def _is_recovering(is_missing: np.ndarray, longest: int) -> np.ndarray:
    recovering = np.zeros_like(is_missing)
    owed = 0
    for step in range(len(is_missing)):
        recovering[step] = owed > 0
        owed = min(owed + 1, longest) if is_missing[step] else max(owed - 1, 0)
    return recovering


@njit(cache=True)
def _fill_with_means(values: np.ndarray, cells: np.ndarray, first_year: int) -> None:
    """Means look no further ahead than the first year, so that new days never change old output."""
    totals, counts = np.zeros(12 * 24), np.zeros(12 * 24)
    seen = 0
    for step in range(len(values)):
        while seen < min(max(step + 1, first_year), len(values)):
            if np.isfinite(values[seen]):
                totals[cells[seen]] += values[seen]
                counts[cells[seen]] += 1
            seen += 1
        if not np.isfinite(values[step]):
            cell = cells[step]
            values[step] = totals[cell] / counts[cell] if counts[cell] else totals.sum() / counts.sum()
