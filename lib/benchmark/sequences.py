"""Stations' weather in windows of consecutive days, as the regression with memory reads it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .bins import Bins
from .folds import period_months
from .inputs import evaporative_demand, memory_inputs
from .station import DAY, YEAR, Station, months, spread
from .stores import KINDS

OBSERVED = ""
"""The name of the observations among a sample's targets. No version can have it."""

_WARM_UP_DAYS = 80  # the stores among the inputs reach further back
_WINDOW_DAYS = 128
_STORES_WARM_UP_DAYS = 300
_SOLSTICE = 171 * DAY
_SAMPLE_WINDOWS = 2000
_FEWEST_WINDOWS_A_SITE = 6
_SAMPLED_STEPS_A_DAY = 2


@dataclass(frozen=True, eq=False)
class Sequences:
    """Windows lie at fixed dates, so a step is predicted alike however much of the record is read."""

    sites: list[str]
    fold_months: list[int]
    """For each site, the length of the periods that are held out."""
    site: np.ndarray
    """By window."""
    days: np.ndarray
    """By window, day and input. Below a daily step, a day is seen as it stood when it began."""
    day_seconds: np.ndarray
    steps: np.ndarray
    """By window, day after the warm-up, step and input."""
    step_seconds: np.ndarray
    n_calendar: int
    """The last so many inputs are the calendar."""
    targets: dict[str, np.ndarray]
    """By name, on `steps`; NaN where the station's step is not usable."""
    kind: str
    """Of the target, if `stores.py` can give it from this forcing. Otherwise it is empty."""
    bins: Bins
    daily_weather: np.ndarray
    """What those stores take, by window and day, from the last summer on."""

    @classmethod
    def whole(cls, station: Station) -> "Sequences":
        """Every usable step, once and in order."""
        per_day = _steps_a_day(station)
        windows = _usable_windows(station)
        within_day = np.broadcast_to(np.arange(per_day), (len(windows), _WINDOW_DAYS, per_day))
        return cls._of(station, windows, within_day, {})

    @classmethod
    def sample(
        cls, station: Station, n_sites: int, seed: int, simulated: Mapping[str, np.ndarray]
    ) -> "Sequences":
        """One station's part of a sample of `n_sites`. Its steps do not depend on `simulated`."""
        per_day = _steps_a_day(station)
        taken = min(per_day, _SAMPLED_STEPS_A_DAY)
        windows = np.repeat(_usable_windows(station), math.ceil(per_day / taken))
        windows = spread(windows, max(_SAMPLE_WINDOWS // taken // n_sites, _FEWEST_WINDOWS_A_SITE), seed)
        first = np.random.default_rng(seed).integers(per_day, size=(len(windows), _WINDOW_DAYS, 1))
        return cls._of(station, windows, (first + np.arange(taken) * per_day // taken) % per_day, simulated)

    @classmethod
    def join(cls, parts: Sequence["Sequences"]) -> "Sequences":
        """The sample of which these are the stations' parts. A version is NaN at a station that it lacks."""
        names = dict.fromkeys(name for part in parts for name in part.targets)
        return cls(
            [part.sites[0] for part in parts],
            [part.fold_months[0] for part in parts],
            np.repeat(np.arange(len(parts)), [len(part.site) for part in parts]),
            np.concatenate([part.days for part in parts]),
            np.concatenate([part.day_seconds for part in parts]),
            np.concatenate([part.steps for part in parts]),
            np.concatenate([part.step_seconds for part in parts]),
            parts[0].n_calendar,
            {
                name: np.concatenate([p.targets.get(name, p.targets[OBSERVED] * np.nan) for p in parts])
                for name in names
            },
            parts[0].kind,
            parts[0].bins,
            np.concatenate([part.daily_weather for part in parts]),
        )

    @classmethod
    def _of(
        cls, station: Station, windows: np.ndarray, within_day: np.ndarray, others: Mapping[str, np.ndarray]
    ) -> "Sequences":
        per_day, first, length = _steps_a_day(station), _first_step(station), len(station.observed)
        starts = (windows[:, None] * _WINDOW_DAYS + np.arange(-_WARM_UP_DAYS, _WINDOW_DAYS)) * per_day - first
        days, steps = starts - (per_day > 1), starts[:, _WARM_UP_DAYS:, None] + within_day
        days, steps = (np.where((rows >= 0) & (rows < length), rows, length) for rows in (days, steps))
        is_needed = np.zeros(length + 1, bool)  # the spare row stands for all steps outside the record
        is_needed[days], is_needed[steps], is_needed[length] = True, True, True
        x, n_calendar = memory_inputs(station, np.flatnonzero(is_needed[:length]))
        x, place = np.vstack([x, np.full_like(x[:1], np.nan)]), np.cumsum(is_needed) - 1
        seconds, is_usable = np.append(station.local_seconds, 0), np.zeros(length + 1, bool)
        is_usable[station.usable] = True
        targets = {
            name: np.where(is_usable, np.append(values, np.nan), np.nan)[steps].astype(np.float32)
            for name, values in {OBSERVED: station.observed, **others}.items()
        }
        has_stores = station.kind in KINDS and {"precipitation", "air_temperature"} <= station.weather.keys()
        return cls(
            [station.name],
            [period_months(months(station.local_seconds[station.usable[::per_day]]), fewest_years=3)],
            np.zeros(len(windows), int),
            x[place[days]],
            seconds[days],
            x[place[steps]],
            seconds[steps],
            n_calendar,
            targets,
            station.kind if has_stores else "",
            station.bins,
            _daily_weather(station, windows) if has_stores else np.empty((len(windows), 0, 4), np.float32),
        )


def _daily_weather(station: Station, windows: np.ndarray) -> np.ndarray:
    """Below a daily step, each day is given the weather of the day before."""
    per_day = _steps_a_day(station)
    days = windows[:, None] * _WINDOW_DAYS + np.arange(-_STORES_WARM_UP_DAYS, _WINDOW_DAYS) - (per_day > 1)
    rows = days[..., None] * per_day + np.arange(per_day) - _first_step(station)
    rows[(rows < 0) | (rows >= len(station.observed))] = -1
    weather = station.weather
    series = (
        weather["precipitation"],
        weather["air_temperature"],
        evaporative_demand(weather, len(station.observed)),
    )
    fall, kelvin, demand = (np.append(values, np.nan)[rows].mean(2) for values in series)
    summer = np.cos(2 * np.pi * (days * DAY - _SOLSTICE) / YEAR)
    return np.stack(
        [np.maximum(fall, 0) * per_day, kelvin - 273.15, summer, demand], axis=-1, dtype=np.float32
    )


def _steps_a_day(station: Station) -> int:
    """A step that is longer than a day takes a day's place."""
    return max(DAY // station.step_seconds, 1)


def _first_step(station: Station) -> int:
    return int(station.local_seconds[0] // station.step_seconds)


def _usable_windows(station: Station) -> np.ndarray:
    return np.unique((station.usable + _first_step(station)) // (_WINDOW_DAYS * _steps_a_day(station)))
