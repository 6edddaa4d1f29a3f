"""The `benchmark` stage: bring every version's own scores up to date. It trains no regression.

While the data has only grown a little, a version keeps its fits, and its new steps are scored by them.
Otherwise its histograms are fitted again, and the stage `split` adds the rest later.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any

from ..tasks.benchmark import planning
from ..tasks.benchmark.planning import BENCHMARK, VersionsDue
from ..tasks.benchmark.subjects import Subjects
from ..warehouse.errors import InputError
from ..warehouse.results import METHODS, Provenance, Result, Subject, current_results
from ..warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS
from ..warehouse.writer import matching
from .run import Run

if TYPE_CHECKING:
    from ..tasks.benchmark.study import Study

Faults = dict[tuple[str, str], str]
"""Why a version cannot be scored on a target."""

_CLOCK_MARGIN = timedelta(days=2)  # covers any station's offset from UTC, and a whole daily step


def benchmark(run: Run) -> None:
    writer, subjects = run.warehouse, Subjects(run.warehouse, run.project)
    for fault in subjects.faults():
        run.fail(fault)
    studies = subjects.by_study() if "held-out" in run.project.benchmark.methods else {}
    wanted = {(model, target) for (target, _), models in studies.items() for model in models}
    stored, results = current_results(writer, BENCHMARK), []
    faults: Faults = {}
    for (target, forcing), models in studies.items():
        training = planning.usable_training(writer, subjects, target, forcing, run.retrain)
        its_results = {model: stored.get((model, target)) for model in models}
        due = planning.versions_due(writer, subjects, target, its_results, training, run.retrain)
        if not due.to_assess and not due.to_extend:
            continue
        from ..tasks.benchmark.study import Study  # numba and scipy would slow a run with nothing to do

        try:
            with writer.all_or_nothing():
                study = Study.open(writer, run.project, target, forcing)
                extended, unserved = _extend(run, subjects, study, due, training, faults)
                results += extended + _assess(run, subjects, study, [*due.to_assess, *unserved], faults)
            changed = [*due.to_assess, *due.to_extend]
        except InputError as error:
            faults |= {(model, target): str(error) for model in models}
            changed = models
        # A version that can no longer be scored must not keep numbers from data that has gone.
        wanted -= {(model, target) for model in changed} - {result.subject for result in results}
    _report(run, faults, stored.keys(), {model for model, _ in wanted})
    for note in subjects.notes() if results else ():
        run.say(note)
    writer.publish(BENCHMARK, results, keep=wanted)
    for model, target in stored.keys() - wanted:
        for table in (PAIRS, MONTHLY_SCORES):
            writer.replace(table, where=matching(model=model, target=target))


def _report(run: Run, faults: Faults, stored: Collection[Subject], scored: Collection[str]) -> None:
    """A target that nobody named, and that never had scores, is no failure of a version that has others."""
    remarks: dict[str, None] = {}
    for (model, target), fault in faults.items():
        if run.project.benchmark.targets or (model, target) in stored or model not in scored:
            run.fail(fault)
        else:
            remarks[f"{target} is not scored. {fault}"] = None
    for remark in remarks:
        run.say(remark)


def _extend(
    run: Run,
    subjects: Subjects,
    study: "Study",
    due: VersionsDue,
    training: Provenance | None,
    faults: Faults,
) -> tuple[list[Result], list[str]]:
    """Score new and revised steps. Also returns the versions whose fits are damaged or lack a station."""
    from .scoring import load_fits, score, survey_study

    if not due.to_extend:
        return [], []
    # Whole months are scored again, since monthly sums are stored.
    month = (due.since - _CLOCK_MARGIN).date().replace(day=1) if due.since else date.min
    since = due.since and datetime.combine(month, time(), UTC) - _CLOCK_MARGIN
    survey = survey_study(run, replace(study, since=since), list(due.to_extend))
    faults |= {(model, study.target): fault for model, fault in survey.faults.items()}
    needed = {
        model: planning.keys_needed(its, training)
        for model, its in due.to_extend.items()
        if model not in survey.faults
    }
    fits = load_fits(run, set().union(*needed.values()))
    served = {
        model: due.to_extend[model] | planning.scores_provenance(subjects, model, study.target)
        for model, keys in needed.items()
        if keys <= fits.keys()
        and survey.outputs.get(model, {}).keys() <= planning.sites_served(due.to_extend[model], training)
    }
    return score(run, survey, served, fits, training, month), [
        model for model in needed if model not in served
    ]


def _assess(run: Run, subjects: Subjects, study: "Study", models: list[str], faults: Faults) -> list[Result]:
    """Fit these versions' histograms, and score all their steps."""
    from ..tasks.benchmark.assessing import HISTOGRAM_ROWS, assess_version, excerpt_versions
    from ..tasks.benchmark.stored import content_key
    from .scoring import few_at_a_time, load_fits, score, store_fits, survey_study

    if not models:
        return []
    survey, provenances, keys = survey_study(run, study, models), {}, {}
    for model in sorted(models):
        if fault := survey.fault(model, subjects):
            faults[model, study.target] = fault
            continue
        keys[model] = content_key(
            METHODS["benchmark"],
            survey.version_key(model),
            repr(study.bins),
            run.project.benchmark.reference_period,
        )
        last = {site: survey.stations[site].last_seconds for site in survey.outputs[model]}
        own = {"key": keys[model], "run": run.warehouse.run_id, "last_seconds": last}
        provenances[model] = planning.scores_provenance(subjects, model, study.target) | {
            "training": own,
            "split": None,
        }
    fits, new = load_fits(run, keys.values()), dict[str, Any]()
    for some in few_at_a_time(model for model, key in keys.items() if key not in fits):
        fractions = {model: survey.fraction(model, HISTOGRAM_ROWS) for model in some}
        calls = [(study, sites, fractions) for sites in study.batches(survey.sites_of(some), run.slots)]
        excerpts: dict[str, dict[str, Any]] = {model: {} for model in some}
        for part in run.map(excerpt_versions, calls, f"Sampling {study.target}"):
            for model, its in part.items():
                excerpts[model] |= its
        fitted = run.map(
            assess_version,
            [(study, excerpts[m], survey.groups) for m in some],
            f"Histograms for {study.target}",
        )
        new |= dict(zip((keys[model] for model in some), fitted, strict=True))
    store_fits(run, new)
    return score(run, survey, provenances, fits | new)
