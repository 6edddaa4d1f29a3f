"""The order of the tasks that split one target and forcing."""

from collections.abc import Mapping
from typing import Any

from ..lib.benchmark.memory import StationMemory
from ..lib.benchmark.predictors import Control, VersionRegressions
from ..lib.benchmark.sequences import OBSERVED, Sequences
from ..tasks.benchmark import planning, regressions
from ..tasks.benchmark.regressions import Candidate, Draw, Job, StationTraining
from ..tasks.benchmark.shared_fits import SharedFits, can_bound_parameters, new_training, pooled_keys
from ..tasks.benchmark.stored import content_key
from ..tasks.benchmark.study import Study
from ..tasks.benchmark.subjects import Subjects
from ..tasks.benchmark.survey import Survey
from ..warehouse.results import Provenance, Result
from .run import Run
from .scoring import few_at_a_time, load_fits, score, store_fits, survey_study


def split_study(
    run: Run,
    subjects: Subjects,
    target: str,
    forcing: str,
    scored: Mapping[str, Provenance],
    training: dict[str, Any] | None,
) -> tuple[dict[str, Any], list[Result]]:
    """The record of the shared regressions, and the results of the `scored` versions that lacked a split."""
    study = Study.open(run.warehouse, run.project, target, forcing)
    fits = load_fits(run, [its["training"]["key"] for its in scored.values()])
    models = [
        m
        for m, its in scored.items()
        if (own := fits.get(its["training"]["key"])) and own.grouping.can_hold_out
    ]
    if all(planning.has_split(scored[model], training) for model in models):
        return training or {}, []
    survey = survey_study(run, study, models)
    fits |= load_fits(run, planning.shared_keys(training) if training else [])
    if (
        not training
        or survey.stations.keys() - training["sites"].keys()
        or set(planning.shared_keys(training)) - fits.keys()
    ):
        training = planning.training_provenance(subjects, target, forcing) | new_training(
            survey, run.warehouse.run_id
        )
    provenances = {}
    for model in (model for model in models if not planning.has_split(scored[model], training)):
        parameters = scored[model]["settings"]["parameters"]
        if parameters and can_bound_parameters(
            survey, model, study.parameters(run.project.models[model].parameters)
        ):
            training["pooled"].setdefault(parameters, pooled_keys(survey, parameters))
        else:
            parameters = None
        shared = [training["sites"], training["memory"], training["pooled"].get(parameters)]
        key = content_key(scored[model]["training"]["key"], survey.version_key(model), shared)
        provenances[model] = {
            **scored[model],
            "split": {"key": key, "regressions_run": training["run"], "parameters": parameters},
        }
    wanted = [*planning.shared_keys(training), *(its["split"]["key"] for its in provenances.values())]
    fits |= load_fits(run, set(wanted) - fits.keys())
    for some in few_at_a_time(provenances):
        if any(planning.keys_needed(provenances[model], training) - fits.keys() for model in some):
            new = _train(run, survey, {model: provenances[model] for model in some}, training, fits)
            store_fits(run, new)
            run.regressions_trained += len(new)
            fits |= new
    return training, score(run, survey, provenances, fits, training)


def _train(
    run: Run,
    survey: Survey,
    provenances: Mapping[str, Provenance],
    training: Provenance,
    fits: Mapping[str, Any],
) -> dict[str, Any]:
    """Whichever shared regressions and splits of these versions are missing from `fits`, by key."""
    study, settings, target = survey.study, run.project.benchmark, survey.study.target
    splits = {model: its["split"] for model, its in provenances.items() if its["split"]["key"] not in fits}
    names = {
        its["split"]["parameters"]: run.project.models[model].parameters for model, its in provenances.items()
    }
    tables = {its: study.parameters(name) for its, name in names.items() if its}
    missing = [its for its in tables if set(training["pooled"][its]) - fits.keys()]
    draws = {its: Draw(tables[its], len(survey.stations)) for its in missing}
    own = {
        m: its["parameters"] and Draw(tables[its["parameters"]], len(survey.outputs[m]))
        for m, its in splits.items()
    }
    untrained = {site for site in survey.stations if training["sites"][site] not in fits}

    done = StationTraining()
    calls = [
        (
            study,
            sites,
            len(survey.stations),
            untrained.intersection(sites),
            _at(draws, sites),
            _at(own, sites),
        )
        for sites in study.batches(survey.stations, run.slots)
    ]
    for part in run.map(regressions.train_at_sites, calls, f"Station regressions for {target}"):
        done.add(part)
    new: dict[Any, Any] = {training["sites"][site]: fit for site, fit in done.regressions.items()}

    sequences = Sequences.join(done.sequences)
    jobs: dict[Any, Job] = {training["memory"]: Job(StationMemory.fit, (sequences, OBSERVED))}
    for its in missing:
        jobs |= zip(
            training["pooled"][its],
            regressions.shared_jobs(done, sequences, survey.groups, tables[its], its),
            strict=True,
        )
    for model, split in splits.items():
        its_jobs = regressions.version_jobs(
            done, sequences, survey.groups, tables.get(split["parameters"]), model
        )
        jobs |= {(model, name): job for name, job in its_jobs.items()}
    jobs = {key: job for key, job in jobs.items() if key not in fits}
    effort = [(job, settings.seed, settings.device) for job in jobs.values()]
    new |= zip(
        jobs,
        run.map(
            regressions.fit_across_sites, effort, f"Regressions across stations for {target}", are_uneven=True
        ),
        strict=True,
    )

    candidates = {
        model: Candidate(
            VersionRegressions(done.calibrations[model], new.pop((model, "correction"), None)),
            Control(new.pop((model, "at station")), new.pop((model, "pooled"), None)),
            survey.fraction(model, regressions.LEVEL_ROWS),
        )
        for model in splits
    }
    shared = SharedFits.gather(
        study, training, {**fits, **new}, {model: its["parameters"] for model, its in splits.items()}
    )
    rows: dict[str, dict[str, Any]] = {model: {} for model in splits}
    batches = [
        (study, shared.at(sites), candidates) for sites in study.batches(survey.sites_of(splits), run.slots)
    ]
    for part in run.map(regressions.tabulate_predictions, batches, f"Predicting {target}"):
        for model, its_rows in part.items():
            rows[model] |= its_rows
    finals = [
        (study, fits[provenances[m]["training"]["key"]], candidates[m].regressions, rows[m]) for m in splits
    ]
    fitted = run.map(regressions.fit_split, finals, f"Splitting {target}")
    return new | dict(zip((split["key"] for split in splits.values()), fitted, strict=True))


def _at(draws: Mapping[str, Draw | None], sites: list[str]) -> dict[str, Draw | None]:
    return {name: draw and draw.at(sites) for name, draw in draws.items()}
