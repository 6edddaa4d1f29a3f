"""One target and one forcing dataset in the warehouse, read a few stations at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from ...analysis.targets import target_bins
from ...lib.benchmark.bins import Bins
from ...lib.benchmark.folds import site_groups
from ...lib.benchmark.inputs import MEMORY_DAYS
from ...lib.benchmark.parameter_columns import as_regression_inputs
from ...lib.benchmark.pooled import Parameters
from ...lib.benchmark.station import Station
from ...warehouse import Snapshot
from ...warehouse.pairing import Steps, observation_sources, read_observations, read_steps
from ...warehouse.parameters import read_parameters
from ...warehouse.project import Project
from ...warehouse.results import DataVersions
from ...warehouse.variables import VARIABLES
from ..batches import site_batches
from .subjects import weather_variables


@dataclass(frozen=True, eq=False)
class Study:
    """Names the data and holds none, so a task on any machine can be handed it and read its own slice."""

    snapshot: Snapshot
    project: Project
    target: str
    forcing: str
    """Empty for the versions that name none."""
    variables: list[str]
    sources: dict[str, list[str]]
    """The sites that each dataset of observations supplies."""
    bins: Bins
    since: datetime | None = None
    """Earlier observations are left out."""

    @classmethod
    def open(cls, snapshot: Snapshot, project: Project, target: str, forcing: str) -> "Study":
        variables = weather_variables(DataVersions(snapshot), forcing)
        sources = observation_sources(snapshot, project, target)
        return cls(
            snapshot, project, target, forcing, variables, sources, target_bins(snapshot, project, target)
        )

    @property
    def sites(self) -> list[str]:
        """Those with observations. Some may have no forcing at the same time."""
        return sorted(site for sites in self.sources.values() for site in sites)

    @property
    def step_seconds(self) -> int:
        return self.project.benchmark.step_seconds

    @property
    def kind(self) -> str:
        return VARIABLES[self.target].kind or ""

    def batches(self, sites: Collection[str] | None = None, slots: int = 1) -> list[list[str]]:
        """`sites`, or all, in groups that are small enough to be read together."""
        chosen, since = self.sites if sites is None else sites, self._weather_since(MEMORY_DAYS)
        datasets, variables = [self.forcing, *self.sources], [*self.variables, self.target]
        return site_batches(self.snapshot, chosen, datasets, variables, since=since, slots=slots)

    def read(self, sites: Collection[str], memory_days: int = MEMORY_DAYS) -> "Slice":
        """Those of `sites` that have a step with both an observation and forcing."""
        snapshot, target, step = self.snapshot, self.target, self.step_seconds
        observed = read_observations(snapshot, self.sources, target, step, sites, self.since)
        since = self._weather_since(memory_days)
        grids = dict(sorted(observed.items()))
        if self.forcing:
            grids = read_steps(
                snapshot, self.forcing, self.variables, step, sites=observed, since=since, dtype=np.float32
            )
        stations = []
        for site, grid in grids.items():
            weather = {name: grid.on(grid, name) for name in self.variables}
            station = Station(
                site,
                step,
                grid.local_seconds,
                weather,
                observed[site].on(grid, target),
                self.kind,
                self.bins,
            )
            if len(station.usable):
                stations.append(station)
        return Slice(self, stations, grids)

    def slices(self) -> Iterator["Slice"]:
        """The whole study, a batch at a time."""
        return map(self.read, self.batches())

    def groups(self, stations: list[Station]) -> dict[str, str]:
        """The stations that are held out together. Their sketches will do."""
        rows = self.snapshot.sql("select site, latitude, longitude from sites").iter_rows()
        return site_groups(stations, {site: (latitude, longitude) for site, latitude, longitude in rows})

    def parameters(self, dataset: str | None) -> dict[str, Parameters]:
        """A parameter set at every site, as the regressions take it; NaN where it has none."""
        known = read_parameters(self.snapshot, dataset) if dataset else {}
        unknown = {name: values * np.nan for name, values in next(iter(known.values()), {}).items()}
        return as_regression_inputs({site: known.get(site, unknown) for site in self.sites})

    def _weather_since(self, memory_days: int) -> datetime | None:
        return self.since and self.since - timedelta(days=memory_days)


@dataclass(frozen=True, eq=False)
class Slice:
    """Some of a study's stations, in memory."""

    study: Study
    stations: list[Station]
    grids: dict[str, Steps]
    is_evened: bool = False

    def simulated(self, model: str) -> dict[str, np.ndarray]:
        """A version's output on each station's steps, where any of it meets an observation."""
        study, target = self.study, self.study.target
        output = read_steps(
            study.snapshot, model, [target], study.step_seconds, sites=self.grids, since=study.since
        )
        laid = ((s, output[s.name].on(self.grids[s.name], target)) for s in self.stations if s.name in output)
        scale = study.bins.evened if self.is_evened else np.asarray
        return {station.name: scale(y) for station, y in laid if len(station.paired_with(y))}

    def paired(self, model: str) -> list[tuple[Station, np.ndarray]]:
        """The stations that a version has, each with its output."""
        simulated = self.simulated(model)
        return [(station, simulated[station.name]) for station in self.stations if station.name in simulated]

    def evened(self) -> "Slice":
        """With the target on the scale on which its bins have one width, where the regressions work.

        On that scale a skewed variable's errors are of one size, so that floods do not decide every fit.
        """
        stations = [replace(s, observed=self.study.bins.evened(s.observed)) for s in self.stations]
        return replace(self, stations=stations, is_evened=True)
