"""Which versions are benchmarked on which targets, and what their numbers depend on."""

from typing import Any

from ...analysis.targets import target_bins
from ...lib.physics.evaporation import HUMIDITY
from ...warehouse import Snapshot
from ...warehouse.errors import listed
from ...warehouse.pairing import observation_sources, stored_as
from ...warehouse.parameters import parameters_version
from ...warehouse.project import Project
from ...warehouse.results import DataVersions, fingerprint
from ...warehouse.variables import WEATHER, default_targets


def weather_variables(versions: DataVersions, forcing: str | None) -> list[str]:
    """Stations give humidity in up to three forms, of which one is enough."""
    names = [name for name in WEATHER if name in versions.variables(forcing or "")]
    spare = [name for name in HUMIDITY if name in names][1:]
    return [name for name in names if name not in spare]


class Subjects:
    """The `(model, target)` pairs that have both output and observations."""

    def __init__(self, snapshot: Snapshot, project: Project) -> None:
        self.project, self.versions = project, DataVersions(snapshot)
        self._asked = list(project.benchmark.targets or default_targets())
        self.targets = [target for target in self._asked if self.versions.of(project.observations, [target])]
        self.outputs = {
            (model, target): output
            for target in self.targets
            for model in project.models
            if (output := stored_as(snapshot, model, target)) in self.versions.variables(model)
        }
        """For each pair, the version's variable: the target itself, or what stands in for it."""
        self.pairs = list(self.outputs)
        scored = {target for _, target in self.pairs}
        self._bins = {target: target_bins(snapshot, project, target) for target in scored}
        self.parameters = {name: parameters_version(snapshot, name) for name in project.parameters}
        places = snapshot.sql("select site, latitude, longitude, utc_offset_hours from sites order by site")
        self._sites = {
            target: fingerprint([places.rows(), observation_sources(snapshot, project, target)])
            for target in scored
        }

    def by_study(self) -> dict[tuple[str, str], list[str]]:
        """The versions that share each target and forcing, and so share regressions. No forcing is ""."""
        studies: dict[tuple[str, str], list[str]] = {}
        for model, target in self.pairs:
            studies.setdefault((target, self.project.benchmark_forcing(model)), []).append(model)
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
            **self.study_settings(target, self.project.benchmark_forcing(model)),
            "bins": self._bins[target],
            "output": self.outputs[model, target],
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
        of, forcing = self.versions.of, self.project.benchmark_forcing(model)
        own = of([model], [self.outputs[model, target]])
        return of(self.project.observations, [target]) | own | of([forcing], WEATHER)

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

    def notes(self) -> list[str]:
        """The variables that only one side has, and those that stand in for another."""
        observed = {
            name for dataset in self.project.observations for name in self.versions.variables(dataset)
        }
        remarks: dict[str, list[str]] = {}
        for model in self.project.models:
            if not (used := {t: output for (name, t), output in self.outputs.items() if name == model}):
                continue
            has = set(self.versions.variables(model)).difference(used.values())
            said = [
                f"{name} is set against the observed {t}, as it is, without routing"
                for t, name in used.items()
                if name != t
            ]
            if lacking := [target for target in self.targets if target not in used]:
                said.append(f"not scored, because only the observations have it: {', '.join(lacking)}")
            if unobserved := [target for target in self._asked if target in has - observed]:
                said.append(f"not scored, because no observations have it: {', '.join(unobserved)}")
            for remark in said:
                remarks.setdefault(remark, []).append(model)
        return [f"{listed(models)}: {remark}." for remark, models in remarks.items()]

    def lack_of_overlap(self, snapshot: Snapshot, model: str, target: str) -> str:
        """The message for a version that meets no observation, with what each dataset covers."""
        section, forcing = self.project.models[model], self.project.benchmark_forcing(model)
        series = [[model, self.outputs[model, target]], *map(list, self.study_series(target, forcing))]
        spans = snapshot.sql(
            """select format('{} covers {} to {} at {} of the sites', dataset, min(first)::date,
            max(last)::date, count(distinct site)) from coverage
            where list_contains(?, [dataset, variable]) group by dataset order by dataset""",
            [series],
        )
        needed = f"version {model!r}" + (", an observation and forcing" if forcing else " and an observation")
        return (
            f"{section.path or model}: no overlap. No complete {self.project.benchmark.step} step of "
            f"{target} has {needed} at the same site "
            f"({'; '.join(spans.to_series())})."
        )
