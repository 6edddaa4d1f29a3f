"""A sample of a study's steps, on which many cheap predictors can be held out and compared."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from propcache import cached_property

from .bins import Bins
from .folds import FEWEST_SITES, TimeFolds, site_folds
from .inputs import histories, transferable_inputs
from .intervals import Estimate, independent_units, jackknife
from .scoring import Histograms
from .station import Station, months, spread

_FEWEST_TRAINING_ROWS = 30

Fold = tuple[np.ndarray, np.ndarray]
"""Masks of the rows to train on and the rows to predict."""


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A station at a few of its steps, with the inputs there that need the whole record."""

    station: Station
    transferable: np.ndarray
    histories: dict[str, np.ndarray]
    """Each variable's own inputs."""

    @classmethod
    def of(cls, station: Station, rows: np.ndarray) -> "Excerpt":
        return cls(station.at(rows), transferable_inputs(station, {}, rows)[0], histories(station, rows))


def sampled_rows(station: Station, size: int, n_usable: int, seed: int = 0) -> np.ndarray:
    """A station's part of about `size` of a study's `n_usable` steps.

    Stations weigh by their records, as in the benchmark, but none gets few.
    """
    return spread(station.usable, max(round(size / n_usable * len(station.usable)), size // 200), seed)


@dataclass(frozen=True, eq=False)
class Panel:
    excerpts: Sequence[Excerpt]
    groups: Mapping[str, str]
    bins: Bins

    @property
    def stations(self) -> list[Station]:
        return [excerpt.station for excerpt in self.excerpts]

    def gather(self, values_of: Callable[[Station], np.ndarray]) -> np.ndarray:
        """`values_of(station)` for all stations, one after another."""
        return np.concatenate([values_of(station) for station in self.stations])

    @cached_property
    def observed(self) -> np.ndarray:
        return self.gather(lambda station: station.observed)

    @cached_property
    def local_seconds(self) -> np.ndarray:
        return self.gather(lambda station: station.local_seconds)

    @cached_property
    def transferable(self) -> np.ndarray:
        return np.concatenate([excerpt.transferable for excerpt in self.excerpts])

    @cached_property
    def site(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.stations)), [len(station.observed) for station in self.stations])

    @property
    def holds_out_sites(self) -> bool:
        return len(set(self.groups.values())) >= FEWEST_SITES

    @cached_property
    def fold(self) -> np.ndarray:
        """Each row's fold, counted from 0: of whole stations, or of time where they are few."""
        if not self.holds_out_sites:
            return TimeFolds.covering(self.local_seconds).of(self.local_seconds)
        folds = site_folds(self.groups)
        return np.unique([folds[s.name] for s in self.stations], return_inverse=True)[1][self.site]

    def pooled_folds(self) -> Iterator[Fold]:
        if not self.holds_out_sites:
            return time_folds(self.local_seconds)
        return ((self.fold != k, self.fold == k) for k in range(self.fold.max() + 1))

    def score(self, predicted: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The information in `predicted`, for each of `rows`, by histograms that never saw the row's fold."""
        z, fold = self.observed[rows], self.fold[rows]
        return Histograms.fit(z, predicted, fold, self.bins).score(z, predicted, fold)

    def estimate(
        self,
        statistic: Callable[..., np.ndarray],
        *columns: np.ndarray,
        rows: np.ndarray | slice = slice(None),
    ) -> Estimate:
        """`statistic` of the means of `columns`, which belong to `rows`, with its jackknife interval."""
        unit = self._unit if isinstance(rows, slice) else self._units(rows)
        sums = np.column_stack([np.bincount(unit), *(np.bincount(unit, column) for column in columns)])
        return jackknife(lambda totals: statistic(*(totals[:, 1:].T / totals[:, 0])), sums, is_coupled=True)

    @cached_property
    def _unit(self) -> np.ndarray:
        return self._units(slice(None))

    def _units(self, rows: np.ndarray | slice) -> np.ndarray:
        return independent_units(self.site[rows], months(self.local_seconds[rows]))


def time_folds(local_seconds: np.ndarray) -> Iterator[Fold]:
    """The benchmark's folds of time, less those that leave too little to train on."""
    folds = TimeFolds.covering(local_seconds)
    fold = folds.of(local_seconds)
    for k, training in enumerate(folds.training_masks(local_seconds)):
        if training.sum() >= _FEWEST_TRAINING_ROWS:
            yield training, fold == k
