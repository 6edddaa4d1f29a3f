"""What the held-out regressions see: the weather now, and its past in a few smooth numbers.

Long lists of daily lags would let a regression recognise the date. Every input uses the past alone, so
a new day leaves the earlier rows as they were.
"""

from collections.abc import Mapping

import numba
import numpy as np

from .climatology import in_season, waves
from .station import DAY, YEAR, Station

MEMORY_DAYS = 730
"""Weather older than this no longer moves an input noticeably."""

_HALF_LIVES_DAYS = (0.125, 0.5, 2.0, 6.0, 20.0, 75.0)
_MEMORY_HALF_LIVES_DAYS = (0.125, 0.5, 6.0)
_RESTART_AFTER_DAYS = 20
_BUCKETS_MM = (10.0, 30.0, 90.0, 250.0)
_TYPICAL_MM_A_DAY = 2.0
_MELT_MM_A_DEGREE_DAY = (1.5, 4.0)
_SNOW_SHIFTS_KELVIN = (-4.0, -2.0, 2.0, 4.0)
"""Snow turns on the freezing point, and a mountain station can be this much warmer than its forcing."""


def forcing_inputs(station: Station, rows: np.ndarray) -> np.ndarray:
    """The calendar and the weather at the ascending steps `rows`; NaN where a station lacks a variable."""
    clock = _clock(station.local_seconds[rows], station.step_seconds)
    return np.hstack([clock, *_weather(station, station.weather, rows)], dtype=np.float32)


def transferable_inputs(
    station: Station, parameters: Mapping[str, np.ndarray], rows: np.ndarray
) -> tuple[np.ndarray, int]:
    """Weather and parameters for a regression across stations, and how many leading columns vary in time.

    The calendar means something else at every station, and pressure names a station by its height, so
    both stay out.
    """
    varying = _weather(station, _without_pressure(station.weather), rows)
    constant = []
    for values in parameters.values():
        if len(values) > 1:
            varying.append(in_season(values, station.local_seconds[rows])[:, None])
        else:
            constant.append(np.broadcast_to(values, (len(rows), 1)))
    inputs = np.hstack([*varying, *constant], dtype=np.float32)
    return inputs, inputs.shape[1] - len(constant)


def memory_inputs(station: Station, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """The weather, stores of snow and the calendar; and how many of the last columns the calendar has.

    Slow averages stay out: a network would use them to recognise the year.
    """
    weather = _without_pressure(station.weather)
    blocks = _weather(station, weather, rows, _MEMORY_HALF_LIVES_DAYS)
    if {"precipitation", "air_temperature"} <= weather.keys():
        fall, kelvin, days = weather["precipitation"], weather["air_temperature"], station.step_seconds / DAY
        blocks.append(np.sqrt(_snow(fall, kelvin, days, rows)))
        for shift in _SNOW_SHIFTS_KELVIN if station.kind == "snow" else ():
            blocks.append(np.sqrt(_snow(fall, kelvin + shift, days, rows)[:, ::2]))
    clock = _clock(station.local_seconds[rows], station.step_seconds)
    return np.hstack([*blocks, clock], dtype=np.float32), clock.shape[1]


def histories(station: Station, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Each variable's inputs made apart, so that rain's buckets bring no temperature or sunshine along."""
    return {
        name: np.hstack(_weather(station, {name: values}, rows), dtype=np.float32)
        for name, values in station.weather.items()
    }


def _without_pressure(weather: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    return {name: values for name, values in weather.items() if name != "pressure"} or weather


def _weather(
    station: Station,
    weather: Mapping[str, np.ndarray],
    rows: np.ndarray,
    half_lives: tuple[float, ...] = _HALF_LIVES_DAYS,
) -> list[np.ndarray]:
    """For each variable its current and previous value and its exponential averages; then the buckets."""
    days = station.step_seconds / DAY
    decays = np.array([0.5 ** (days / life) for life in half_lives if life >= 2 * days] or [0.5])
    blocks = []
    for name, values in weather.items():
        if name == "precipitation":
            # Starting from a typical amount keeps a first shower from passing for the season's mean.
            amounts = _history(values, decays, _RESTART_AFTER_DAYS / days, _TYPICAL_MM_A_DAY * days, rows)
            blocks.append(np.sqrt(np.maximum(amounts / days, 0)))
            blocks.append(_buckets(values, evaporative_demand(weather, len(values)) * days, days, rows))
        else:
            blocks.append(_history(values, decays, _RESTART_AFTER_DAYS / days, np.nan, rows))
    return blocks


def _clock(local_seconds: np.ndarray, step_seconds: int) -> np.ndarray:
    periods = (YEAR,) if step_seconds >= DAY else (YEAR, DAY)
    return np.column_stack([wave for period in periods for wave in waves(local_seconds, period, 1)])


def evaporative_demand(weather: Mapping[str, np.ndarray], length: int) -> np.ndarray:
    """A rough evaporative demand in mm a day, after Hargreaves, from whatever the forcing has."""
    unknown = np.full(length, np.nan, np.float32)
    sunshine = np.nan_to_num(weather.get("shortwave_down", unknown), nan=170.0)
    celsius = np.nan_to_num(weather.get("air_temperature", unknown) - 273.15, nan=12.0)
    return 0.0135 * np.maximum(celsius + 17.8, 0) * np.maximum(sunshine, 0) * DAY / 2.45e6


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _history(
    values: np.ndarray, decays: np.ndarray, longest_gap: float, start: float, rows: np.ndarray
) -> np.ndarray:
    count = len(decays)
    out = np.full((len(rows), 2 + count), np.nan, np.float32)
    totals, weights = np.zeros(count), np.zeros(count)
    gap, row, previous = np.inf, 0, np.nan
    for step in range(rows[-1] + 1 if len(rows) else 0):
        current = float(values[step])
        if np.isnan(current):
            gap += 1
            current = totals[0] / weights[0]
        else:
            if gap > longest_gap:
                previous = current
                for k in range(count):
                    weights[k], totals[k] = (0.0, 0.0) if np.isnan(start) else (1.0, start)
            elif gap > 0:
                for k in range(count):
                    totals[k] *= decays[k] ** gap
                    weights[k] *= decays[k] ** gap
            gap = 0
            for k in range(count):
                totals[k] += (1 - decays[k]) * (current - totals[k])
                weights[k] += (1 - decays[k]) * (1 - weights[k])
        if rows[row] == step:
            if gap <= longest_gap:
                out[row, 0], out[row, 1] = current, previous
                for k in range(count):
                    out[row, 2 + k] = totals[k] / weights[k]
            row += 1
        previous = current
    return out


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _buckets(rain: np.ndarray, demand: np.ndarray, step_days: float, rows: np.ndarray) -> np.ndarray:
    """Fullness of buckets that rain fills and demand empties. Unlike averages, they saturate."""
    out = np.empty((len(rows), len(_BUCKETS_MM)), np.float32)
    fullness = np.full(len(_BUCKETS_MM), 0.6)
    row = 0
    for step, amount in enumerate(rain):
        for k, capacity in enumerate(_BUCKETS_MM):
            if np.isnan(amount):  # unknown rain is not drought: forget slowly
                fullness[k] += (0.6 - fullness[k]) * step_days / 30
            else:
                loss = demand[step] + 0.02 * capacity * step_days * fullness[k] ** 4
                fullness[k] = min(1.0, (fullness[k] + amount / capacity) / (1 + loss / capacity))
        if row < len(rows) and rows[row] == step:
            for k in range(len(fullness)):
                out[row, k] = fullness[k]
            row += 1
    return out


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _snow(fall: np.ndarray, kelvin: np.ndarray, step_days: float, rows: np.ndarray) -> np.ndarray:
    """For a slow and a fast degree-day store: the snow that lies, and the water that reaches the soil."""
    out = np.zeros((len(rows), 2 * len(_MELT_MM_A_DEGREE_DAY)), np.float32)
    for k, melt_rate in enumerate(_MELT_MM_A_DEGREE_DAY):
        lying, row = 0.0, 0
        for step, amount in enumerate(fall):
            celsius, water = kelvin[step] - 273.15, np.nan
            if not np.isnan(celsius + amount):
                amount, frozen = max(amount, 0.0), min(max((3 - celsius) / 4, 0.0), 1.0)
                lying += frozen * amount
                melt = min(lying, melt_rate * max(celsius, 0.0) * step_days)
                lying, water = lying - melt, (melt + (1 - frozen) * amount) / step_days
            if row < len(rows) and rows[row] == step:
                out[row, 2 * k], out[row, 2 * k + 1] = lying, water
                row += 1
    return out
