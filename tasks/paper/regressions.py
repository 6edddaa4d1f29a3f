"""The regressions that a study needs, each under a hash of all that it depends on."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...lib.benchmark import paper
from ...lib.benchmark.paper import Effort, Fit, Record
from ...lib.benchmark.paper_lags import fit_rain_alone
from ...lib.benchmark.pooled import Parameters
from ...lib.benchmark.station import Station
from ...lib.physics.classes import expand_classes
from ...warehouse.errors import InputError
from ...warehouse.results import METHODS
from ...warehouse.variables import VARIABLES
from ..benchmark.stored import content_key
from ..benchmark.study import Study
from ..runtime import task
from . import stored

_CONTROL_SITES = 3


def record_of(study: Study, station: Station) -> Record | None:
    return Record.choose(station, VARIABLES[study.target].paper_record_hours, study.project.benchmark.seed)


def read_records(study: Study, sites: Collection[str]) -> Iterator[Record]:
    """The records of those `sites` that have one, read a batch at a time."""
    for batch in study.batches(sorted(sites)):
        yield from filter(None, (record_of(study, station) for station in study.read(batch).stations))


@task(name="records of the paper")
def survey(study: Study, sites: list[str]) -> dict[str, str | None]:
    """For each station with an observation and forcing, a hash of its record; None if that is too short."""

    def digest(r: Record) -> str:
        layout = [study.step_seconds, int(r.local_seconds[0]), r.has_rain]
        return content_key(layout, r.rows, r.observed, r.forcing)

    records = {station.name: record_of(study, station) for station in study.read(sites).stations}
    return {site: digest(record) if record else None for site, record in records.items()}


@dataclass(frozen=True, eq=False)
class Job:
    """A regression that may be stored already. It names its stations, and holds none of their data."""

    keys: dict[str, str]
    """Under which its fit to each station's record is stored."""
    function: Callable[..., Iterable[tuple[str, Fit]]]
    arguments: tuple[Any, ...]


@task(name="regression of the paper")
def train(study: Study, job: Job) -> bool:
    """Leave the job's fits waiting to be stored. False if an interrupted run has already done so."""
    root, settings = study.snapshot.root, study.project.benchmark
    if all(stored.is_waiting(root, key) for key in job.keys.values()):
        return False
    effort = Effort(settings.paper_tolerance, settings.seed, settings.device)
    for site, fit in job.function(study, effort, *job.arguments):
        stored.leave_waiting(root, job.keys[site], fit)
    return True


def _at_site(study: Study, effort: Effort, site: str) -> Iterator[tuple[str, Fit]]:
    yield site, paper.fit_at_site(next(read_records(study, [site])), effort)


def _rain_alone(study: Study, effort: Effort, site: str) -> Iterator[tuple[str, Fit]]:
    yield site, fit_rain_alone(next(read_records(study, [site])), effort)


def _control(study: Study, effort: Effort, site: str, donor: str) -> Iterator[tuple[str, Fit]]:
    records = {record.station.name: record for record in read_records(study, {site, donor})}
    yield site, paper.fit_on_meaningless_input(records[site], records[donor], effort)


def _across_sites(
    study: Study, effort: Effort, parameters: Mapping[str, Parameters]
) -> Iterator[tuple[str, Fit]]:
    return paper.fit_across_sites(lambda: read_records(study, parameters), parameters, effort)


@dataclass(frozen=True)
class Keys:
    """A version's stored fits, by station. One that assimilates has none, and gets no split."""

    at_sites: Mapping[str, str]
    controls: Mapping[str, str]
    pooled: Mapping[str, str]


class Regressions:
    """The stations of a study whose record is long enough, and the regressions on them."""

    def __init__(self, study: Study, surveyed: Mapping[str, str | None]) -> None:
        self.study, self.n_stations = study, len(surveyed)
        self._hashes = {site: digest for site, digest in sorted(surveyed.items()) if digest}
        self.sites = list(self._hashes)

    def of_versions(self, models: Iterable[str]) -> tuple[list[Job], dict[str, Keys], list[str]]:
        """The jobs that these versions need, each version's keys, and why any version has none."""
        at_sites, controls = self.at_sites(), self.controls()
        jobs, keys, faults = [], {}, []
        for model in models:
            section = self.study.project.models[model]
            if section.assimilates:
                keys[model] = Keys({}, {}, {})
                continue
            try:
                pooled = self.across_sites(section.parameters)
            except InputError as error:
                faults.append(str(error))
            else:
                keys[model] = Keys(*map(keys_by_site, (at_sites, controls, pooled)))
                jobs += at_sites + controls + pooled
        return jobs, keys, faults

    def at_sites(self) -> list[Job]:
        return [self._at_first(_at_site, site) for site in self.sites]

    def controls(self) -> list[Job]:
        """A few stations, each with the weather of the station half-way round the list."""
        sites, count = self.sites, min(_CONTROL_SITES, len(self.sites))
        numbers = (k * len(sites) // count for k in range(count))
        return [
            self._at_first(_control, sites[n], sites[(n + len(sites) // 2) % len(sites)]) for n in numbers
        ]

    def rain_alone(self) -> list[Job]:
        return [self._at_first(_rain_alone, s) for s in self.sites if paper.RAIN in self.study.variables]

    def across_sites(self, dataset: str | None) -> list[Job]:
        """No job where there is one station only, or the parameter set has nothing at these stations."""
        everywhere = self.study.parameters(dataset)
        parameters = {site: everywhere[site] for site in self.sites}
        values = [values for its in parameters.values() for values in its.values()]
        if len(parameters) < 2 or not any(np.isfinite(each).any() for each in values):
            return []
        for site, its in parameters.items():
            try:
                parameters[site] = expand_classes(its)
            except ValueError as error:
                raise InputError(f"parameters {dataset!r}, site {site}: {error}") from None
        content = (part for its in parameters.values() for pair in its.items() for part in pair)
        key = self._key(_across_sites, self.sites, *content)
        return [Job({site: f"{key}-{n}" for n, site in enumerate(self.sites)}, _across_sites, (parameters,))]

    def _at_first(self, function: Callable[..., Any], *sites: str) -> Job:
        """A job that reads `sites`, and fits the record of the first."""
        return Job({sites[0]: self._key(function, sites)}, function, sites)

    def _key(self, function: Callable[..., Any], sites: Iterable[str], *content: Any) -> str:
        benchmark = self.study.project.benchmark
        settings = [METHODS["paper"], function.__name__, benchmark.paper_tolerance, benchmark.seed]
        return content_key(settings, [self._hashes[site] for site in sites], *content)


def keys_by_site(jobs: Iterable[Job]) -> dict[str, str]:
    return {site: key for job in jobs for site, key in job.keys.items()}
