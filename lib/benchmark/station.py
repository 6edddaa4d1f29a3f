"""A station's record, as the benchmark sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from propcache import cached_property

from .bins import Bins

DAY = 86_400
YEAR = 365.2425 * DAY
_WHOLE_NUMBERS = Bins(1)


@dataclass(frozen=True, eq=False)
class Station:
    """Forcing and one target on a regular grid of steps, NaN where missing."""

    name: str
    step_seconds: int
    local_seconds: np.ndarray
    """The middle of each step on the station's standard clock, in seconds since 1970."""
    weather: Mapping[str, np.ndarray]
    """By registry name. Every station of a study has the same keys."""
    observed: np.ndarray
    kind: str = ""
    """What the target is, such as "snow" or "flow"."""
    bins: Bins = _WHOLE_NUMBERS
    """The target's."""

    @cached_property
    def usable(self) -> np.ndarray:
        """The steps that have an observation and, if there is a forcing, some of it."""
        has_weather = np.any([np.isfinite(values) for values in self.weather.values()] or [True], axis=0)
        return np.flatnonzero(np.isfinite(self.observed) & has_weather)

    def paired_with(self, simulated: np.ndarray) -> np.ndarray:
        """The usable steps at which a model has output."""
        return self.usable[np.isfinite(simulated[self.usable])]

    def observed_only(self, rows: np.ndarray) -> "Station":
        """The same weather, without the other steps' observations."""
        observed = np.full_like(self.observed, np.nan)
        observed[rows] = self.observed[rows]
        return replace(self, observed=observed)

    def at(self, rows: np.ndarray) -> "Station":
        """Only these steps. What remembers the weather must be worked out before."""
        weather = {name: values[rows] for name, values in self.weather.items()}
        return replace(
            self, local_seconds=self.local_seconds[rows], weather=weather, observed=self.observed[rows]
        )


def months(local_seconds: np.ndarray) -> np.ndarray:
    """Calendar months, counted from January 1970."""
    days = (local_seconds // DAY).astype(np.int64)
    first, last = (days.min(), days.max()) if days.size else (0, 0)
    # The calendar is slow to apply, and hourly steps would repeat each day.
    by_day = np.arange(first, last + 1).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return by_day[days - first]


def within(period: tuple[date, date], local_seconds: np.ndarray) -> np.ndarray:
    first, last = np.array(period, "datetime64[s]").astype(np.int64)
    return (local_seconds >= first) & (local_seconds < last + DAY)


def spread(rows: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """At most `count` of `rows`, in order: one at random from each stretch, so no hour of day is favoured."""
    if len(rows) <= count:
        return rows
    bounds = np.arange(count + 1) * len(rows) // count
    return rows[np.random.default_rng(seed).integers(bounds[:-1], bounds[1:])]
