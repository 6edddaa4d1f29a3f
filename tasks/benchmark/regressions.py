"""Tasks that train for the split: at each station, on samples drawn from all, and on their predictions."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...lib.benchmark.assessment import Assessment, Columns, stacked
from ...lib.benchmark.evidence import Evidence
from ...lib.benchmark.folds import site_folds
from ...lib.benchmark.levels import Levels
from ...lib.benchmark.memory import PooledMemory, StationMemory
from ...lib.benchmark.neighbours import stretches
from ...lib.benchmark.per_site import Calibration, SiteRegression
from ...lib.benchmark.pooled import Correction, Parameters, PooledRegression, Sample
from ...lib.benchmark.predictors import Control, VersionRegressions, VersionSplit
from ...lib.benchmark.sequences import OBSERVED, Sequences
from ..runtime import task
from .shared_fits import SharedFits
from .study import Study

LEVEL_ROWS = 300_000


@dataclass(frozen=True)
class Draw:
    """How a sample for a regression across stations is to be drawn."""

    parameters: Mapping[str, Parameters]
    n_sites: int

    def at(self, sites: Collection[str]) -> "Draw":
        return Draw({site: self.parameters[site] for site in sites}, self.n_sites)


@dataclass(eq=False)
class StationTraining:
    """What has been fitted at some stations, and their part of each sample."""

    regressions: dict[str, SiteRegression] = field(default_factory=dict)
    calibrations: dict[str, dict[str, Calibration]] = field(default_factory=dict)
    """By version and site."""
    sequences: list[Sequences] = field(default_factory=list)
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    """By parameter set."""
    model_samples: dict[str, list[Sample]] = field(default_factory=dict)

    def add(self, other: "StationTraining") -> None:
        self.regressions |= other.regressions
        self.sequences += other.sequences
        for ours, theirs in ((self.samples, other.samples), (self.model_samples, other.model_samples)):
            for name, parts in theirs.items():
                ours.setdefault(name, []).extend(parts)
        for model, calibrations in other.calibrations.items():
            self.calibrations.setdefault(model, {}).update(calibrations)


@task(name="per-station regressions")
def train_at_sites(
    study: Study,
    sites: Sequence[str],
    n_sites: int,
    untrained: Collection[str],
    parameter_sets: Mapping[str, Draw],
    models: Mapping[str, Draw | None],
) -> StationTraining:
    """Train at the `untrained` sites, and draw the samples. A version without parameters gets no sample."""
    some, settings, done = study.read(sites).evened(), study.project.benchmark, StationTraining()
    seed, outputs = settings.seed, {model: some.simulated(model) for model in models}
    for station in some.stations:
        site = station.name
        simulated = {model: its[site] for model, its in outputs.items() if site in its}
        done.sequences.append(Sequences.sample(station, n_sites, seed, simulated))
        if site in untrained:
            done.regressions[site] = SiteRegression.fit(station, seed, settings.device)
        for name, each in parameter_sets.items():
            done.samples.setdefault(name, []).append(
                Sample.of(station, each.parameters[site], each.n_sites, seed)
            )
        for model, y in simulated.items():
            done.calibrations.setdefault(model, {})[site] = Calibration.fit(station, y, seed)
            if draw := models[model]:
                sample = Sample.of(station, draw.parameters[site], draw.n_sites, seed, y)
                done.model_samples.setdefault(model, []).append(sample)
    return done


class Job(NamedTuple):
    """One fit across stations."""

    fit: Callable[..., Any]
    arguments: tuple[Any, ...]


def shared_jobs(
    done: StationTraining,
    sequences: Sequences,
    groups: Mapping[str, str],
    parameters: Mapping[str, Parameters],
    name: str,
) -> tuple[Job, Job]:
    """The processes and the network of the parameter set `name`."""
    folds = site_folds(groups)
    return (
        Job(PooledRegression.fit, (Sample.join(done.samples[name]), folds)),
        Job(PooledMemory.fit, (sequences, parameters, folds, OBSERVED)),
    )


def version_jobs(
    done: StationTraining,
    sequences: Sequences,
    groups: Mapping[str, str],
    parameters: Mapping[str, Parameters] | None,
    model: str,
) -> dict[str, Job]:
    """A version's control at the stations and, with parameters, its pooled control and correction."""
    jobs = {"at station": Job(StationMemory.fit_one_fold, (sequences, model))}
    if parameters:
        own_folds = site_folds({site: groups[site] for site in done.calibrations[model]})
        jobs["pooled"] = Job(PooledMemory.fit, (sequences, parameters, site_folds(groups), model))
        jobs["correction"] = Job(Correction.fit, (Sample.join(done.model_samples[model]), own_folds))
    return jobs


@task(name="fit across stations")
def fit_across_sites(job: Job, seed: int, device: str) -> Any:
    return job.fit(*job.arguments, seed=seed, device=device)


class Candidate(NamedTuple):
    """A version whose regressions are trained, and whose levels are not yet."""

    regressions: VersionRegressions
    control: Control
    fraction: float


@task(name="predict versions' steps")
def tabulate_predictions(
    study: Study, shared: SharedFits, candidates: Mapping[str, Candidate]
) -> dict[str, dict[str, Columns]]:
    """By version and site, an even fraction of the paired steps with every held-out prediction."""
    some, seed = study.read(shared.at_site).evened(), study.project.benchmark.seed
    outputs = {model: some.simulated(model) for model in candidates}
    tables: dict[str, dict[str, Columns]] = {model: {} for model in candidates}
    for station in some.stations:
        # Only versions with the same steps share predictions, whose last digit depends on the rows around.
        by_steps: dict[bytes, list[str]] = {}
        for model in (model for model, its in outputs.items() if station.name in its):
            rows, fraction = station.usable, candidates[model].fraction
            if fraction < 1:
                rows = stretches(station.paired_with(outputs[model][station.name]), fraction, seed)
            by_steps.setdefault(rows.tobytes(), []).append(model)
        for steps, models in by_steps.items():
            part = station.observed_only(np.frombuffer(steps, np.intp))
            predictions = shared.predictions(part)
            for model in models:
                (own, control, _), y, pooled = (
                    candidates[model],
                    outputs[model][station.name],
                    shared.pooled[model],
                )
                rows = part.paired_with(y)
                tables[model][station.name] = {
                    **{
                        "local_seconds": part.local_seconds[rows],
                        "observed": part.observed[rows],
                        "simulated": y[rows],
                    },
                    **predictions.beside(y, own, pooled),
                    **predictions.emulated(y, control, pooled),
                }
    return tables


@task(name="fit a version's split")
def fit_split(
    study: Study, assessment: Assessment, own: VersionRegressions, tables: Mapping[str, Columns]
) -> VersionSplit:
    grouping, histograms = assessment.grouping, assessment.histograms["model_nats"].on_even_scale()
    evidence = Evidence.measure(
        tables,
        grouping,
        histograms.bins,
        study.step_seconds,
        study.project.benchmark.seed,
        remembers_a_season=study.kind == "snow",
    )
    return VersionSplit(own, Levels.fit(stacked(tables, grouping), histograms), evidence)
