"""Which versions are benchmarked on which targets, and what their numbers depend on."""

from typing import Any

from ...lib.physics.evaporation import HUMIDITY
from ...warehouse import Snapshot
from ...warehouse.pairing import observation_sources
from ...warehouse.parameters import parameters_version
from ...warehouse.project import Project
from ...warehouse.results import DataVersions, fingerprint
from ...warehouse.variables import TARGETS, WEATHER


def weather_variables(versions: DataVersions, forcing: str | None) -> list[str]:
    """Stations give humidity in up to three forms, of which one is enough."""
    names = [name for name in WEATHER if name in versions.variables(forcing or "")]
    spare = [name for name in HUMIDITY if name in names][1:]
    return [name for name in names if name not in spare]


class Subjects:
    """The `(model, target)` pairs that have both output and observations."""

    def __init__(self, snapshot: Snapshot, project: Project) -> None:
        self.project, self.versions = project, DataVersions(snapshot)
        self.targets = [
            target
            for target in project.benchmark.targets or TARGETS
            if self.versions.of(project.observations, [target])
        ]
        self.pairs = [
            (model, target)
            for target in self.targets
            for model in project.models
            if target in self.versions.variables(model)
        ]
        self.parameters = {name: parameters_version(snapshot, name) for name in project.parameters}
        places = snapshot.sql("select site, latitude, longitude, utc_offset_hours from sites order by site")
        self._sites = {
            target: fingerprint([places.rows(), observation_sources(snapshot, project, target)])
            for target in self.targets
        }

    def by_study(self) -> dict[tuple[str, str], list[str]]:
        """The versions that share each target and forcing, and so share regressions. No forcing is ""."""
        studies: dict[tuple[str, str], list[str]] = {}
        for model, target in self.pairs:
            studies.setdefault((target, self.project.models[model].forcing or ""), []).append(model)
        return studies

    def study_settings(self, target: str, forcing: str | None) -> dict[str, Any]:
        return {
            "step": self.project.benchmark.step,
            "seed": self.project.benchmark.seed,
            "observations": list(self.versions.of(self.project.observations, [target])),
            "forcing": forcing or None,
            "weather": weather_variables(self.versions, forcing),
            "sites": self._sites[target],
        }

    def settings(self, model: str, target: str) -> dict[str, Any]:
        section, period = self.project.models[model], self.project.benchmark.reference_period
        return {
            **self.study_settings(target, section.forcing),
            "parameters": self.parameters.get(section.parameters or ""),
            "assimilates": section.assimilates,
            "reference_period": period and [str(day) for day in period],
        }

    def study_series(self, target: str, forcing: str | None) -> list[tuple[str, str]]:
        """The `(dataset, variable)` pairs that a study reads."""
        settings = self.study_settings(target, forcing)
        observed = [(dataset, target) for dataset in settings["observations"]]
        return observed + [(forcing or "", name) for name in settings["weather"]]

    def data(self, model: str, target: str) -> dict[str, int]:
        """For each dataset behind a result, the last run that changed it."""
        of, forcing = self.versions.of, self.project.models[model].forcing
        return of([*self.project.observations, model], [target]) | of([forcing or ""], WEATHER)

    def faults(self) -> list[str]:
        """Versions and targets that were asked for and have nothing to be set against."""
        if not any(self.versions.variables(dataset) for dataset in self.project.observations):
            return []  # nothing has arrived yet, or ingest has said why
        wanted = self.project.benchmark.targets or ()
        faults = [f"[benchmark] targets: no observations have {t}." for t in wanted if t not in self.targets]
        scored = {model for model, _ in self.pairs}
        for model, section in self.project.models.items():
            if (has := self.versions.variables(model)) and model not in scored:
                faults.append(
                    f"{section.path or model}: version {model!r} has {', '.join(has)}, and none of the "
                    f"observed targets ({', '.join(self.targets) or 'there are none'})."
                )
        return faults if self.project.models else []

    def lack_of_overlap(self, snapshot: Snapshot, model: str, target: str) -> str:
        """The message for a version that meets no observation, with what each dataset covers."""
        section = self.project.models[model]
        series = [[model, target], *map(list, self.study_series(target, section.forcing))]
        spans = snapshot.sql(
            """select format('{} covers {} to {} at {} of the sites', dataset, min(first)::date,
            max(last)::date, count(distinct site)) from coverage
            where list_contains(?, [dataset, variable]) group by dataset order by dataset""",
            [series],
        )
        needed = f"version {model!r}" + (
            ", an observation and forcing" if section.forcing else " and an observation"
        )
        return (
            f"{section.path or model}: no overlap. No complete {self.project.benchmark.step} step of "
            f"{target} has {needed} at the same site "
            f"({'; '.join(spans.to_series())})."
        )
