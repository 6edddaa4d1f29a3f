"""The `split` stage: train the regressions, and add the bounds and the five shares to each version's scores.

Versions that share a target and a forcing share regressions. Each is looked up by a hash of its training
data, and trained only if that is new.
"""

from ..tasks.benchmark import planning
from ..tasks.benchmark.planning import BENCHMARK, TRAINING
from ..tasks.benchmark.subjects import Subjects
from ..warehouse.errors import InputError
from ..warehouse.results import Result, current_results
from ..warehouse.tables.benchmark import REGRESSIONS
from ..warehouse.views import quote
from .run import Run


def split(run: Run) -> None:
    writer, subjects = run.warehouse, Subjects(run.warehouse, run.project)
    stored, studies = current_results(writer, BENCHMARK), subjects.by_study()
    trainings: list[Result] = []
    results: list[Result] = []
    for (target, forcing), models in studies.items():
        scored = {
            model: result.provenance
            for model in models
            if forcing and (result := stored.get((model, target)))
            if not result.changes(planning.scores_provenance(subjects, model, target))
        }
        training = (
            planning.usable_training(writer, subjects, target, forcing, run.retrain) if scored else None
        )
        if all(planning.has_split(provenance, training) for provenance in scored.values()):
            continue
        from .split_training import split_study  # numba and scipy would slow a run with nothing to do

        try:
            with writer.all_or_nothing():
                training, its_results = split_study(run, subjects, target, forcing, scored, training)
        except InputError as error:
            run.fail(str(error))
            continue
        trainings += [Result((target, forcing), training, {})] if its_results else []
        results += its_results
    writer.publish(TRAINING, trainings, keep=studies)
    writer.publish(BENCHMARK, results, keep=stored)
    if results:
        used = ", ".join(map(quote, ["", *planning.keys_in_use(writer)]))
        writer.replace(REGRESSIONS, where=f"key not in ({used})")
