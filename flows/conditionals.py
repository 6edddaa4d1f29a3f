"""The `conditionals` stage: what a station would have measured, given a satellite's or a model's value."""

from collections import defaultdict
from functools import partial

from ..tasks.conditionals import planning
from ..tasks.conditionals.sebs import Failures, control_series, tower_batches
from ..warehouse.errors import InputError, listed
from ..warehouse.results import Result, Subject, current_results
from ..warehouse.series import store_series
from ..warehouse.tables.conditionals import CONDITIONAL_SIMILARITIES
from .run import Run

SEBS_STAGE, FIT_STAGE, DRIFT_STAGE = "sebs", "conditionals", "conditional-drift"


def conditionals(run: Run) -> None:
    _run_sebs(run)
    wanted = planning.provenances(run.warehouse, run.project)
    due = run.outdated(FIT_STAGE, wanted, partial(planning.fit_stands, run.warehouse, run.project))
    run.warehouse.publish(FIT_STAGE, _refit(run, wanted, due) if due else [], keep=wanted)
    _compare_versions(run)


def _run_sebs(run: Run) -> None:
    wanted = planning.sebs_provenances(run.warehouse, run.project)
    results = []
    for (name,) in run.outdated(SEBS_STAGE, wanted):
        if _store_sebs(run, name):
            results.append(Result((name,), wanted[(name,)], {}))
        else:
            run.fail(f"conditionals: SEBS can run at no site, so {name} has no values.")
            del wanted[(name,)]
    run.warehouse.publish(SEBS_STAGE, results, keep=wanted)


def _store_sebs(run: Run, name: str) -> bool:
    """Whether SEBS gave any value."""
    sites = run.warehouse.sql("select site from sites order by site")["site"].to_list()
    batches = tower_batches(run.warehouse, run.project, name, sites)
    calls = [(run.warehouse, run.project, name, batch) for batch in batches]
    left_out: Failures = defaultdict(list)
    has_values = False
    for rows, failures in run.map(control_series, calls, "Running SEBS", local=True):  # gives whole series
        for cause, its in failures.items():
            left_out[cause] += its
        has_values |= rows["value"].is_not_null().any()
        if not rows.is_empty():
            store_series(run.warehouse, name, rows, "sebs")
    for cause, its in left_out.items():
        run.say(f"{name}: SEBS cannot run at {listed(its)}: {cause}.")
    return has_values


def _refit(run: Run, wanted: planning.Provenances, due: list[Subject]) -> list[Result]:
    from ..tasks.conditionals.fitting import Refit, refit  # loads numba

    stored = current_results(run.warehouse, FIT_STAGE)
    jobs = [Refit(s, wanted[s], planning.unchanged_checksum(stored.get(s), wanted[s])) for s in due]
    calls = [(run.warehouse, run.project, job) for job in jobs]
    results = []
    for outcome in run.map(refit, calls, "Fitting conditionals"):
        if isinstance(outcome, InputError):
            run.fail(f"conditionals: {outcome}")
        elif outcome:
            results.append(outcome)
            if obstacle := outcome.provenance.get("obstacle"):
                dataset, target = outcome.subject
                run.say(f"{dataset} has no conditional of {target}: {obstacle}.")
    return results


def _compare_versions(run: Run) -> None:
    fits = current_results(run.warehouse, FIT_STAGE)
    wanted: planning.Provenances = {
        (dataset, other, target): {"fits": [fits[name, target].provenance for name in (dataset, other)]}
        for dataset, other, target in planning.rivals(run.project, fits)
    }
    results = []
    if due := run.outdated(DRIFT_STAGE, wanted):
        from ..tasks.conditionals.stored import compare

        mixtures = run.warehouse.sql("from mixtures")
        for subject in due:
            first, second = (mixtures.filter(dataset=name, target=subject[2]) for name in subject[:2])
            rows = {CONDITIONAL_SIMILARITIES: compare(first, second, "version")}
            results.append(Result(subject, wanted[subject], rows))
    run.warehouse.publish(DRIFT_STAGE, results, keep=wanted)
