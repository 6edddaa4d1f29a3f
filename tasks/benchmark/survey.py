"""A first look at a study: which stations and versions have what, and the hashes of their data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...lib.benchmark.folds import sketch
from ...lib.benchmark.station import Station, months, within
from ...warehouse.errors import InputError
from ..runtime import task
from .stored import content_key
from .study import Study
from .subjects import METHOD_VERSION


@dataclass(frozen=True, eq=False)
class Record:
    """A station's usable steps, in outline."""

    key: str
    n: int
    last_seconds: int
    sketch: Station


@dataclass(frozen=True, eq=False)
class Output:
    """A version's paired steps at a station, in outline."""

    key: str
    n: int
    month_seconds: np.ndarray
    """One step of each month."""
    meets_reference: bool


@dataclass(eq=False)
class Survey:
    study: Study
    records: dict[str, Record] = field(default_factory=dict)
    outputs: dict[str, dict[str, Output]] = field(default_factory=dict)
    """By version and site."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why a version could not be read."""

    def add(self, other: "Survey") -> None:
        self.records |= other.records
        self.faults = other.faults | self.faults
        for model, outputs in other.outputs.items():
            self.outputs.setdefault(model, {}).update(outputs)

    @cached_property
    def groups(self) -> dict[str, str]:
        return self.study.groups([record.sketch for record in self.records.values()])


@task(name="survey stations")
def survey_sites(study: Study, sites: Sequence[str], models: Sequence[str]) -> Survey:
    some, settings = study.read(sites, memory_days=0), study.project.benchmark
    survey = Survey(study)
    for station in some.stations:
        last = int(station.local_seconds[station.usable[-1]])
        survey.records[station.name] = Record(
            _key(station, study), len(station.usable), last, sketch(station)
        )
    for model in models:
        try:
            simulated = some.simulated(model)
        except InputError as error:
            survey.faults[model] = str(error)
            continue
        outputs = survey.outputs[model] = {}
        for station in (station for station in some.stations if station.name in simulated):
            y = simulated[station.name]
            seconds = station.local_seconds[station.paired_with(y)]
            outputs[station.name] = Output(
                content_key(y[station.usable]),
                len(seconds),
                seconds[np.diff(months(seconds), prepend=np.inf) != 0],
                not settings.reference_period or bool(within(settings.reference_period, seconds).any()),
            )
    return survey


def _key(station: Station, study: Study) -> str:
    settings, used = study.project.benchmark, slice(station.usable[-1] + 1)
    described = [METHOD_VERSION, settings.seed, settings.step, int(station.local_seconds[0])]
    weather = (values[used] for values in station.weather.values())
    return content_key([*described, *station.weather], station.observed[used], *weather)
