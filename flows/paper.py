"""The `paper` stage: the in-sample recipe of Nearing et al. (2016), where `[benchmark] methods` lists it.

A result stands while its data has only grown a little. When it is made again, each regression is looked up
by a hash of its training data, and trained only if that is new.
"""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from ..tasks.benchmark.drift import Drift
from ..tasks.benchmark.subjects import Subjects
from ..tasks.paper import METHOD_VERSION
from ..warehouse.errors import InputError
from ..warehouse.results import Result, StoredResult, current_results
from ..warehouse.tables.paper import LAG_RELEVANCE, PAPER_REGRESSIONS
from ..warehouse.views import quote
from .run import Run

if TYPE_CHECKING:
    from ..lib.benchmark.paper import Fit
    from ..tasks.paper.regressions import Job

STAGE = "paper"
LAG_STAGE = "paper-lags"


def paper(run: Run) -> None:
    writer = run.warehouse
    if "paper" not in run.project.benchmark.methods:
        # The regressions stay, since they are costly and the method may be asked for again.
        for stage in (STAGE, LAG_STAGE):
            writer.publish(stage, [], keep=())
        return
    subjects = Subjects(writer, run.project)
    studies, stored = subjects.by_study(), current_results(writer, STAGE)
    results: list[Result] = []
    lags: list[Result] = []
    for (target, forcing), models in studies.items():
        if due := [m for m in models if _is_due(run, subjects, m, target, stored.get((m, target)))]:
            its_results, its_lags = _update(run, subjects, target, forcing, due)
            results += its_results
            lags.append(its_lags)
    writer.publish(STAGE, results, keep=subjects.pairs)
    writer.publish(LAG_STAGE, lags, keep=studies)
    if results:
        current = [*current_results(writer, STAGE).values(), *current_results(writer, LAG_STAGE).values()]
        used = {key for result in current for key in result.provenance["regressions"]}
        writer.replace(PAPER_REGRESSIONS, where=f"key not in ({', '.join(map(quote, ['', *used]))})")


def _settings(subjects: Subjects, model: str, target: str) -> dict[str, Any]:
    own = {"method_version": METHOD_VERSION, "tolerance": subjects.project.benchmark.paper_tolerance}
    return {k: v for k, v in subjects.settings(model, target).items() if k != "reference_period"} | own


def _is_due(run: Run, subjects: Subjects, model: str, target: str, result: StoredResult | None) -> bool:
    if result is None or result.provenance["settings"] != _settings(subjects, model, target):
        return True
    if result.provenance["data"] == subjects.data(model, target):
        return False
    series = [*subjects.study_series(target, run.project.models[model].forcing), (model, target)]
    return Drift.since(run.warehouse, series, result.run_id).calls_for_training(run.retrain)


def _update(
    run: Run, subjects: Subjects, target: str, forcing: str, models: list[str]
) -> tuple[list[Result], Result]:
    """The results of `models`, and the lag analysis of their study."""
    from ..tasks.benchmark.study import Study  # numba and scipy would slow a run that has nothing to do
    from ..tasks.paper.regressions import Plan
    from ..tasks.paper.summary import summarise, summarise_lags

    study = Study.open(run.warehouse, run.project, target, forcing)
    plan = Plan(study.read(study.sites), run.project.benchmark)
    sections = {model: run.project.models[model] for model in models}
    pooled: dict[str, Job] = {}
    for model in [model for model in models if not sections[model].assimilates]:
        try:
            if job := plan.across_sites(sections[model].parameters):
                pooled[model] = job
        except InputError as error:
            run.fail(f"paper: {error}")
            del sections[model]
    is_split = not all(section.assimilates for section in sections.values())
    shared, rain = [plan.at_sites(), plan.controls()] if is_split else [{}, {}], plan.rain_alone()
    # The pooled regressions take longest, so they start first.
    fits = _fits(run, [job for jobs in (pooled, *shared, rain) for job in jobs.values()], target)

    def fitted(jobs: Mapping[str, "Job"]) -> dict[str, "Fit"]:
        return {name: fits[job.key] for name, job in jobs.items()}

    results = []
    for model, section in sections.items():
        at_sites, controls = [{}, {}] if section.assimilates else shared
        rows = summarise(plan, model, section, fitted(at_sites), fitted(controls), fitted(pooled).get(model))
        used = [*at_sites.values(), *controls.values(), *([pooled[model]] if model in pooled else [])]
        provenance = {
            "settings": _settings(subjects, model, target),
            "data": subjects.data(model, target),
            "regressions": [job.key for job in used],
        }
        results.append(Result((model, target), provenance, rows))
    lag_rows = {LAG_RELEVANCE: summarise_lags(plan, forcing, fitted(rain))}
    return results, Result((target, forcing), {"regressions": [job.key for job in rain.values()]}, lag_rows)


def _fits(run: Run, jobs: Collection["Job"], target: str) -> dict[str, "Fit"]:
    """Each job's regression by key, trained and stored if it is new."""
    from ..tasks.paper.regressions import as_rows, load, train

    fits = load(run.warehouse, [job.key for job in jobs])
    new = {job.key: job for job in jobs if job.key not in fits}
    done = run.map(train, [(job,) for job in new.values()], f"The paper's regressions for {target}")
    trained = dict(zip(new, done, strict=True))
    run.warehouse.append(PAPER_REGRESSIONS, as_rows(trained, run.warehouse.run_id))
    run.regressions_trained += len(trained)
    return fits | trained
