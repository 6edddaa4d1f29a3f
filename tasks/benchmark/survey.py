"""A first look at a study: which stations and versions have what, and the hashes of their data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...lib.benchmark.folds import sketch
from ...lib.benchmark.station import Station, within
from ...warehouse.errors import InputError
from ...warehouse.results import METHODS
from ..runtime import task
from .stored import content_key
from .study import Study
from .subjects import Subjects


@dataclass(frozen=True, eq=False)
class StationOutline:
    """A station's usable steps, in outline."""

    key: str
    n: int
    last_seconds: int
    sketch: Station


@dataclass(frozen=True, eq=False)
class OutputOutline:
    """A version's paired steps at a station, in outline."""

    key: str
    n: int
    meets_reference: bool


@dataclass(eq=False)
class Survey:
    study: Study
    stations: dict[str, StationOutline] = field(default_factory=dict)
    outputs: dict[str, dict[str, OutputOutline]] = field(default_factory=dict)
    """By version and site."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why a version could not be read."""

    def add(self, other: "Survey") -> None:
        self.stations |= other.stations
        self.faults = other.faults | self.faults
        for model, outputs in other.outputs.items():
            self.outputs.setdefault(model, {}).update(outputs)

    @cached_property
    def groups(self) -> dict[str, str]:
        return self.study.groups([record.sketch for record in self.stations.values()])

    def fault(self, model: str, subjects: Subjects) -> str | None:
        """Why a version cannot be assessed. The others still are."""
        if model in self.faults:
            return self.faults[model]
        if not (outputs := self.outputs.get(model)):
            return subjects.lack_of_overlap(self.study.snapshot, model, self.study.target)
        if not any(output.meets_reference for output in outputs.values()):
            return f"[benchmark] reference_period holds no step of {self.study.target} of version {model!r}."
        return None

    def sites_of(self, models: Iterable[str]) -> list[str]:
        """The stations that any of `models` has."""
        return sorted({site for model in models for site in self.outputs.get(model, {})})

    def fraction(self, model: str, n_rows: int) -> float:
        """The part of a version's steps that makes up `n_rows`."""
        return n_rows / sum(output.n for output in self.outputs[model].values())

    def version_key(self, model: str) -> str:
        """A hash of all the data that a version is scored on."""
        outputs = [(self.stations[site].key, output.key) for site, output in self.outputs[model].items()]
        return content_key(self.study.target, self.groups, outputs)


@task(name="survey stations")
def survey_sites(study: Study, sites: Sequence[str], models: Sequence[str]) -> Survey:
    some, settings = study.read(sites, memory_days=0), study.project.benchmark
    survey = Survey(study)
    for station in some.stations:
        last = int(station.local_seconds[station.usable[-1]])
        survey.stations[station.name] = StationOutline(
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
            outputs[station.name] = OutputOutline(
                content_key(y[station.usable]),
                len(seconds),
                not settings.reference_period or bool(within(settings.reference_period, seconds).any()),
            )
    return survey


def _key(station: Station, study: Study) -> str:
    settings, used = study.project.benchmark, slice(station.usable[-1] + 1)
    described = [METHODS["split"], settings.seed, settings.step, int(station.local_seconds[0])]
    weather = (values[used] for values in station.weather.values())
    return content_key([*described, *station.weather], station.observed[used], *weather)
