"""The regressions of Nearing et al. (2016), which are trained and scored on the same record."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from propcache import cached_property

from ..regression.posterior import Posterior
from .lags import lag_matrix
from .parameter_columns import parameter_columns
from .pooled import Parameters
from .scaling import Bounds
from .station import DAY, YEAR, Station, spread

SITE_PSEUDO_INPUTS = 1000
POOLED_PSEUDO_INPUTS = 2000
POOLED_ROWS = 100_000
RAIN = "precipitation"

_FORCINGS = (
    (RAIN,),
    ("air_temperature",),
    ("specific_humidity",),
    ("wind_speed",),
    ("pressure",),
    ("shortwave_down", "longwave_down"),
)


def record_steps(hours: int, step_seconds: int) -> int:
    return -(-hours * 3600 // step_seconds)


@dataclass(frozen=True, eq=False)
class Record:
    """The steps of one station that the recipe trains on and scores."""

    station: Station
    rows: np.ndarray

    @classmethod
    def choose(cls, station: Station, hours: int, seed: int = 0) -> "Record | None":
        """The earliest steps with an observation and every lag; None if they make less than `hours`.

        Being the earliest, they stay the same as data arrives. Where they would miss a season, they are
        spread over the first year.
        """
        count = record_steps(hours, station.step_seconds)
        forcing = _forcing(station)
        if not forcing.size:
            return None
        # A sum is unknown where any term is, so one column tells for all the forcings.
        lags = lag_matrix(forcing.sum(1, keepdims=True), station.step_seconds // 3600, [True])
        complete = np.flatnonzero(np.isfinite(lags).all(1) & np.isfinite(station.observed))
        if len(complete) < count:
            return None
        first_year = complete[complete < complete[0] + 365 * DAY // station.step_seconds]
        if count < len(first_year) < len(complete):
            return cls(station, spread(first_year, count, seed))
        return cls(station, complete[:count])

    @property
    def observed(self) -> np.ndarray:
        return self.station.observed[self.rows]

    @property
    def local_seconds(self) -> np.ndarray:
        return self.station.local_seconds[self.rows]

    @property
    def has_rain(self) -> bool:
        """Whether the first input is the current step's precipitation."""
        return RAIN in self.station.weather

    @cached_property
    def forcing(self) -> np.ndarray:
        """Steps × forcings, as far as the last row."""
        return _forcing(self.station)[: self.rows[-1] + 1]

    def inputs(self) -> np.ndarray:
        is_summed = [self.has_rain] + [False] * (self.forcing.shape[1] - 1)
        return lag_matrix(self.forcing, self.station.step_seconds // 3600, is_summed, rows=self.rows)


@dataclass(frozen=True, eq=False)
class Fit:
    """What is kept of a regression at a station. It never meets new rows, so its fitted values will do."""

    fitted: np.ndarray
    n_processes: int
    n_unconverged: int
    inverse_length_scales: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Of the lag analysis, per standard deviation of each input."""


class Process(NamedTuple):
    posterior: Posterior
    is_converged: bool


@dataclass(frozen=True)
class Effort:
    tolerance: float
    seed: int = 0
    device: str = "cpu"

    def optimise(self, x: np.ndarray, z: np.ndarray, n_pseudo: int) -> Process:
        """One process, with all its pseudo-inputs optimised."""
        import torch  # reusing a stored fit needs none

        from ..regression.converge import converge
        from ..regression.problem import Problem

        problem = Problem.standardise(x, z, self.device)
        # The same fit as `SparseGP`'s, which only warns where it has not converged.
        seed = np.random.RandomState(self.seed).randint(2**31 - 1)
        with torch.no_grad():
            optimum = converge(problem, n_pseudo, self.tolerance, seed)
            return Process(problem.posterior(optimum.parameters, optimum.solution), optimum.is_converged)


def fit_at_site(record: Record, effort: Effort) -> Fit:
    """The regression behind I(z;u)."""
    x = record.inputs()
    return _WetAndDry(x, record.observed, record.has_rain, SITE_PSEUDO_INPUTS, effort).fit_to(x)


def fit_on_meaningless_input(record: Record, donor: Record, effort: Effort) -> Fit:
    """The same regression on the inputs of `donor`, begun half a year out of phase."""
    # Starting well inside the donor's record keeps a lone station, which is its own donor, from its own days.
    starts = np.arange(len(donor.rows) // 8, len(donor.rows) - len(donor.rows) // 8)
    phase = (donor.local_seconds[starts] - record.local_seconds[0]) % YEAR
    x = np.roll(donor.inputs(), -starts[np.abs(phase - YEAR / 2).argmin()], axis=0)
    return _WetAndDry(x, record.observed, donor.has_rain, SITE_PSEUDO_INPUTS, effort).fit_to(x)


def fit_across_sites(
    read: Callable[[], Iterable[Record]], parameters: Mapping[str, Parameters], effort: Effort
) -> Iterator[tuple[str, Fit]]:
    """The regression behind I(z;u,θ), as its fit to each station of `parameters`.

    Hundreds of hourly records would not fit in memory together, so `read` gives them in turn, twice.
    """
    parameters = _completed(parameters)

    def inputs(record: Record) -> np.ndarray:
        _, theta = parameter_columns([(parameters[record.station.name], record.local_seconds)])
        return np.hstack([record.inputs(), theta])

    generator, x, z = np.random.default_rng(effort.seed), [], []
    shares = np.diff(np.arange(len(parameters) + 1) * POOLED_ROWS // len(parameters))
    for record, share in zip(read(), shares, strict=True):
        is_training = generator.permutation(len(record.rows)) < share
        x.append(inputs(record)[is_training])
        z.append(record.observed[is_training])
    regression = _WetAndDry(np.vstack(x), np.concatenate(z), record.has_rain, POOLED_PSEUDO_INPUTS, effort)
    for record in read():
        yield record.station.name, regression.fit_to(inputs(record))


def _completed(parameters: Mapping[str, Parameters]) -> dict[str, Parameters]:
    """A value that is missing at a station takes the mean of the others."""
    names = list(next(iter(parameters.values())))
    tables = (np.array([its[name] for its in parameters.values()]) for name in names)
    by_site = zip(*(Bounds.of(table)(table) for table in tables), strict=True)
    return {site: dict(zip(names, its, strict=True)) for site, its in zip(parameters, by_site, strict=True)}


def _forcing(station: Station) -> np.ndarray:
    """Those of the six forcings that there are. Radiation is shortwave plus longwave, or the one there is."""
    parts = ([station.weather[name] for name in names if name in station.weather] for names in _FORCINGS)
    return np.array([np.sum(values, axis=0) for values in parts if values]).T


class _WetAndDry:
    """One process trained on the wet steps, and one on the dry."""

    def __init__(self, x: np.ndarray, z: np.ndarray, has_rain: bool, n_pseudo: int, effort: Effort) -> None:
        self._has_rain = has_rain
        firsts = self._first_inputs(x)
        self._processes = {
            k: effort.optimise(x[firsts == k, k:], z[firsts == k], n_pseudo) for k in np.unique(firsts)
        }

    def _first_inputs(self, x: np.ndarray) -> np.ndarray:
        """Dry steps drop the current rain."""
        return ((x[:, 0] <= 0) & self._has_rain).astype(int)

    def fit_to(self, x: np.ndarray) -> Fit:
        firsts, fitted = self._first_inputs(x), np.full(len(x), np.nan)
        for k, process in self._processes.items():
            fitted[firsts == k] = process.posterior.predict(x[firsts == k, k:], np.float64)
        return Fit(fitted, len(self._processes), sum(not p.is_converged for p in self._processes.values()))
