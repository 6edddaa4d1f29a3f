"""The `benchmark` stage: bring every version's held-out scores up to date, training as little as will do.

Versions that share a target and a forcing share regressions. These are kept while the data has only grown a
little; new steps are then scored forward. Otherwise each is looked up by a hash of its training data, and
trained only if that is new.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ..tasks.benchmark.drift import Drift
from ..tasks.benchmark.subjects import Subjects
from ..warehouse.errors import InputError
from ..warehouse.results import Result, StoredResult, current_results
from ..warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS, REGRESSIONS
from ..warehouse.views import quote
from ..warehouse.writer import matching
from .run import Run

STAGE = "benchmark"
TRAINING_STAGE = "training"


@dataclass(frozen=True)
class Plan:
    """What one target and forcing need."""

    target: str
    forcing: str
    training: dict[str, Any] | None
    """The record of the shared regressions, if they are to be kept."""
    to_assess: list[str]
    to_extend: dict[str, dict[str, Any]]
    """Versions whose histograms are kept too, with the record of those."""
    since: datetime | None
    """The earliest step that the extended versions must score again."""

    @classmethod
    def from_scratch(cls, target: str, forcing: str, models: list[str]) -> "Plan":
        return cls(target, forcing, None, models, {}, None)


def benchmark(run: Run) -> None:
    writer = run.warehouse
    subjects = Subjects(writer, run.project)
    for fault in subjects.faults():
        run.fail(fault)
    studies = subjects.by_study() if "held-out" in run.project.benchmark.methods else {}
    wanted = {(model, target) for (target, _), models in studies.items() for model in models}
    trainings, stored = current_results(writer, TRAINING_STAGE), current_results(writer, STAGE)
    new_trainings: list[Result] = []
    results: list[Result] = []
    for (target, forcing), models in studies.items():
        its_results = {model: stored.get((model, target)) for model in models}
        plan = _plan(run, subjects, target, forcing, trainings.get((target, forcing)), its_results)
        if not plan.to_assess and not plan.to_extend:
            continue
        try:
            with writer.all_or_nothing():
                from .benchmark_update import Update  # numba and scipy would slow a run with nothing to do

                update = Update(run, subjects, plan, models)
                results += update.score()
            new_trainings.append(Result((target, forcing), update.training, {}))
            due = [*update.plan.to_assess, *update.plan.to_extend]
        except InputError as error:
            run.fail(str(error))
            due = models
        # A version that can no longer be scored must not keep numbers from data that has gone.
        wanted -= {(model, target) for model in due} - {result.subject for result in results}
    writer.publish(TRAINING_STAGE, new_trainings, keep=studies)
    writer.publish(STAGE, results, keep=wanted)
    for model, target in stored.keys() - wanted:
        for table in (PAIRS, MONTHLY_SCORES):
            writer.replace(table, where=matching(model=model, target=target))
    if run.regressions_trained:
        _drop_unused_regressions(run)


def _plan(
    run: Run,
    subjects: Subjects,
    target: str,
    forcing: str,
    trained: StoredResult | None,
    results: dict[str, StoredResult | None],
) -> Plan:
    def has_moved_on(series: list[tuple[str, str]], run_id: int) -> bool:
        return Drift.since(run.warehouse, series, run_id).calls_for_training(run.retrain)

    series = subjects.study_series(target, forcing)
    training = trained.provenance if trained else {}
    if training.get("settings") != subjects.study_settings(target, forcing) or has_moved_on(
        series, training["run"]
    ):
        return Plan.from_scratch(target, forcing, list(results))
    to_assess, to_extend, firsts = [], {}, []
    for model, result in results.items():
        if (
            result is None
            or result.provenance["settings"] != subjects.settings(model, target)
            or (own := result.provenance["training"])["regressions_run"] != training["run"]
            or has_moved_on([(model, target)], own["run"])
        ):
            to_assess.append(model)
        elif result.provenance["data"] != subjects.data(model, target):
            to_extend[model] = own
            firsts.append(Drift.since(run.warehouse, [*series, (model, target)], result.run_id).first)
    return Plan(target, forcing, training, to_assess, to_extend, min(filter(None, firsts), default=None))


def _drop_unused_regressions(run: Run) -> None:
    used = [result.provenance["training"]["key"] for result in current_results(run.warehouse, STAGE).values()]
    for result in current_results(run.warehouse, TRAINING_STAGE).values():
        used += [*result.provenance["sites"].values(), *result.provenance["pooled"].values()]
    run.warehouse.replace(REGRESSIONS, where=f"key not in ({', '.join(map(quote, ['', *used]))})")
