"""The `conditionals` stage: what a station would have measured, given a satellite's or a model's value."""

from collections.abc import Mapping

from ..tasks.conditionals import planning
from ..tasks.conditionals.sebs import control_series
from ..warehouse.errors import InputError
from ..warehouse.pairing import read_observations
from ..warehouse.results import Result, Subject, current_results, outdated
from ..warehouse.series import store_series
from ..warehouse.tables.conditionals import CONDITIONAL_SIMILARITIES
from .run import Run

SEBS_STAGE, FIT_STAGE, DRIFT_STAGE = "sebs", "conditionals", "conditional-drift"


def conditionals(run: Run) -> None:
    _run_sebs(run)
    wanted = planning.provenances(run.warehouse, run.project)
    due = _due(run, wanted)
    run.warehouse.publish(FIT_STAGE, _refit(run, wanted, due) if due else [], keep=wanted)
    _compare_versions(run)


def _run_sebs(run: Run) -> None:
    wanted = planning.sebs_provenances(run.warehouse, run.project)
    due = outdated(run.warehouse, SEBS_STAGE, wanted)
    calls = [(run.warehouse, run.project, name) for (name,) in due]
    for (name,), (rows, notes) in zip(due, list(run.map(control_series, calls, "Running SEBS")), strict=True):
        for note in notes:
            run.say(note)
        if rows["value"].is_null().all():
            run.fail(f"conditionals: SEBS can run at no site, so {name} has no values.")
            del wanted[(name,)]
        if not rows.is_empty():
            store_series(run.warehouse, name, rows, "sebs")
    results = [Result(subject, wanted[subject], {}) for subject in due if subject in wanted]
    run.warehouse.publish(SEBS_STAGE, results, keep=wanted)


def _due(run: Run, wanted: planning.Provenances) -> dict[Subject, str | None]:
    """The subjects to pair again, each with the checksum of pairs that would need no new fit."""
    stored = current_results(run.warehouse, FIT_STAGE)
    due: dict[Subject, str | None] = {}
    for subject, provenance in wanted.items():
        held = stored.get(subject)
        if held is None or held.provenance["settings"] != provenance["settings"]:
            due[subject] = None
        elif held.provenance["data"] != provenance["data"] and (
            run.retrain or planning.has_moved(run.warehouse, run.project, subject, held)
        ):
            # A large result is stored again even so, or its pairs would be read on every later run.
            due[subject] = held.provenance["pairs"] if held.provenance["n"] < planning.LARGE else None
    return due


def _refit(run: Run, wanted: planning.Provenances, due: Mapping[Subject, str | None]) -> list[Result]:
    from ..tasks.conditionals.fitting import Refit, refit  # loads numba

    results = []
    for target in sorted({target for _, target in due}):
        jobs = [
            Refit(subject, wanted[subject], held) for subject, held in due.items() if subject[1] == target
        ]
        observed = {}
        if any(job.subject[0] in run.project.models for job in jobs):
            try:
                observed = read_observations(run.warehouse, run.project, target)
            except InputError as error:
                run.fail(f"conditionals: {error}")
                jobs = [job for job in jobs if job.subject[0] not in run.project.models]
        calls = [(run.warehouse, run.project, job, observed) for job in jobs]
        for outcome in run.map(refit, calls, f"Fitting conditionals of {target}"):
            if isinstance(outcome, InputError):
                run.fail(f"conditionals: {outcome}")
            elif outcome:
                results.append(outcome)
                if obstacle := outcome.provenance.get("obstacle"):
                    run.say(f"{outcome.subject[0]} has no conditional of {target}: {obstacle}.")
    return results


def _compare_versions(run: Run) -> None:
    fits = current_results(run.warehouse, FIT_STAGE)
    wanted: planning.Provenances = {
        (dataset, other, target): {"fits": [fits[name, target].provenance for name in (dataset, other)]}
        for dataset, other, target in planning.rivals(run.project, fits)
    }
    results = []
    if due := outdated(run.warehouse, DRIFT_STAGE, wanted):
        from ..tasks.conditionals.stored import compare

        mixtures = run.warehouse.sql("from mixtures")
        for subject in due:
            first, second = (mixtures.filter(dataset=name, target=subject[2]) for name in subject[:2])
            rows = {CONDITIONAL_SIMILARITIES: compare(first, second, "version")}
            results.append(Result(subject, wanted[subject], rows))
    run.warehouse.publish(DRIFT_STAGE, results, keep=wanted)
