"""Read what one target and one forcing dataset need from the warehouse."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from ...lib.benchmark.folds import site_groups
from ...lib.benchmark.inputs import MEMORY_DAYS
from ...lib.benchmark.pooled import Parameters
from ...lib.benchmark.station import Station
from ...warehouse import Snapshot
from ...warehouse.pairing import Steps, read_observations, read_steps
from ...warehouse.parameters import read_parameters
from ...warehouse.project import Project
from ...warehouse.results import DataVersions
from .subjects import weather_variables


@dataclass(frozen=True, eq=False)
class Study:
    """The stations that have both observations of a target and forcing."""

    snapshot: Snapshot
    target: str
    stations: list[Station]
    grids: dict[str, Steps]
    since: datetime | None

    @classmethod
    def read(
        cls, snapshot: Snapshot, project: Project, target: str, forcing: str, since: datetime | None = None
    ) -> "Study":
        """With `since`, only the later observations, and the weather that their inputs remember."""
        step = project.benchmark.step_seconds
        observed = read_observations(snapshot, project, target, since=since)
        variables = weather_variables(DataVersions(snapshot), forcing)
        remembered = since and since - timedelta(days=MEMORY_DAYS)
        grids = read_steps(
            snapshot, forcing, variables, step, sites=observed, since=remembered, dtype=np.float32
        )
        stations = []
        for site, grid in grids.items():
            weather = {name: grid.on(grid, name) for name in variables}
            station = Station(site, step, grid.local_seconds, weather, observed[site].on(grid, target))
            if len(station.usable):
                stations.append(station)
        return cls(snapshot, target, stations, grids, since)

    @cached_property
    def groups(self) -> dict[str, str]:
        rows = self.snapshot.sql("select site, latitude, longitude from sites").iter_rows()
        return site_groups(self.stations, {site: (latitude, longitude) for site, latitude, longitude in rows})

    def simulated(self, model: str) -> dict[str, np.ndarray]:
        """A version's output on each station's steps, where any of it meets an observation."""
        if not self.stations:
            return {}
        step = self.stations[0].step_seconds
        output = read_steps(self.snapshot, model, [self.target], step, sites=self.grids, since=self.since)
        laid = (
            (s, output[s.name].on(self.grids[s.name], self.target)) for s in self.stations if s.name in output
        )
        return {station.name: y for station, y in laid if np.isfinite(y[station.usable]).any()}

    def parameters(self, dataset: str | None) -> dict[str, Parameters]:
        """A parameter set at every station, NaN where it has none."""
        known = read_parameters(self.snapshot, dataset) if dataset else {}
        unknown = {name: values * np.nan for name, values in next(iter(known.values()), {}).items()}
        return {station.name: known.get(station.name, unknown) for station in self.stations}
