"""Which rows are held out together."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from .station import DAY, Station, months

FEWEST_SITES = 5
"""With fewer independent sites, nothing can be learnt about an unseen one, and time is folded."""

MARGIN_DAYS = 10
_MOST_TIME_FOLDS = 7  # odd, so that a season's blocks in successive years fall in different folds
_MOST_SITE_FOLDS = 10
_CELL_DEGREES = 0.125


def period_months(month: np.ndarray, fewest_years: int) -> int:
    """12 where `fewest_years` calendar years hold at least three of these months each, else 2."""
    months_a_year = np.unique(np.unique(month) // 12, return_counts=True)[1]
    return 12 if (months_a_year >= 3).sum() >= fewest_years else 2


@dataclass(frozen=True, eq=False)
class TimeFolds:
    """Calendar years where a record has three, else two-month blocks of the calendar."""

    months_each: int
    periods: np.ndarray

    @classmethod
    def covering(cls, local_seconds: np.ndarray) -> "TimeFolds":
        month = months(local_seconds)
        months_each = period_months(month, fewest_years=3)
        return cls(months_each, np.unique(month // months_each))

    def __len__(self) -> int:
        return min(len(self.periods), _MOST_TIME_FOLDS)

    def of(self, local_seconds: np.ndarray) -> np.ndarray:
        """Each row's fold. Later rows join the last period, whose regression is the farthest from them."""
        rank = np.searchsorted(self.periods, months(local_seconds) // self.months_each)
        return np.minimum(rank, len(self.periods) - 1) % _MOST_TIME_FOLDS

    def training_masks(self, local_seconds: np.ndarray) -> list[np.ndarray]:
        """For each fold, the rows that lie outside it and its margin."""
        near = np.array([self.of(local_seconds + side * MARGIN_DAYS * DAY) for side in (-1, 0, 1)])
        return [(near != fold).all(0) for fold in range(len(self))]


@dataclass(frozen=True, eq=False)
class Grouping:
    """Which rows a histogram leaves out together: a station's or, where stations are few, a period's."""

    group_of: dict[str, int]
    time_folds: TimeFolds | None

    @classmethod
    def fit(cls, groups: Mapping[str, str], local_seconds: np.ndarray) -> "Grouping":
        numbers = {group: number for number, group in enumerate(sorted(set(groups.values())))}
        time_folds = TimeFolds.covering(local_seconds) if len(numbers) < FEWEST_SITES else None
        return cls({site: numbers[group] for site, group in groups.items()}, time_folds)

    @property
    def holds_out_sites(self) -> bool:
        return self.time_folds is None

    @property
    def can_hold_out(self) -> bool:
        return self.time_folds is None or len(self.time_folds) > 1

    def of(self, site: str, local_seconds: np.ndarray) -> np.ndarray:
        group = self.group_of[site] if self.time_folds is None else self.time_folds.of(local_seconds)
        return np.broadcast_to(group, len(local_seconds)).astype(np.int32)


def sketch(station: Station) -> Station:
    """About a step a day, at every hour in turn: enough to tell whether two stations share their forcing."""
    stride = DAY // station.step_seconds + 1 if station.step_seconds < DAY else 1
    rows = np.flatnonzero(station.local_seconds // station.step_seconds % stride == 0)
    return replace(station.at(rows), step_seconds=stride * station.step_seconds)


def site_groups(stations: Sequence[Station], places: Mapping[str, tuple[float, float]]) -> dict[str, str]:
    """Each station's group, named after its first member. A group shares an NLDAS cell or its forcing."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to load, and `compare` needs only the periods

    joined = DisjointSet([station.name for station in stations])
    for one, other in combinations(stations, 2):
        here, there = places[one.name], places[other.name]
        if abs(here[0] - there[0]) > 2 or abs(here[1] - there[1]) > 2:
            continue
        same_cell = all(a // _CELL_DEGREES == b // _CELL_DEGREES for a, b in zip(here, there, strict=True))
        if same_cell or _same_weather(one, other):
            joined.merge(one.name, other.name)
    return {station.name: min(joined.subset(station.name)) for station in stations}


def site_folds(groups: Mapping[str, str]) -> dict[str, int]:
    """Each site's fold. Past a few groups it is a hash, so that a new station moves no other."""
    names = sorted(set(groups.values()))
    if len(names) <= 1.5 * _MOST_SITE_FOLDS:
        return {site: names.index(group) for site, group in groups.items()}
    return {site: zlib.crc32(group.encode()) % _MOST_SITE_FOLDS for site, group in groups.items()}


def levelled(target: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A fold's training target, moved to the mean that all folds share.

    A fold's own mean is low just where a wet station is left out, and histograms, being blind to sign,
    would take that for information: at ten towers it made pure noise worth 0.2 nats.
    """
    return target[rows] - target[rows].mean() + target.mean()


def _same_weather(one: Station, other: Station) -> bool:
    if not (len(one.observed) and len(other.observed)):
        return False
    lag = round((other.local_seconds[0] - one.local_seconds[0]) / one.step_seconds)
    compared = 0
    for name, values in one.weather.items():
        ours, theirs = values[max(lag, 0) :], other.weather[name][max(-lag, 0) :]
        length = min(len(ours), len(theirs))
        difference = ours[:length] - theirs[:length]
        if (np.abs(difference) > 0).any():
            return False
        compared += np.isfinite(difference).sum()
    return bool(compared)
