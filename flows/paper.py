"""The `paper` stage: the in-sample recipe of Nearing et al. (2016), where `[benchmark] methods` lists it.

A result stands while its data has only grown a little. When it is made again, each regression is looked up
by a hash of its training data, and trained only if that is new.
"""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from ..tasks.benchmark.subjects import Subjects
from ..tasks.paper.provenance import provenance_of, result_stands
from ..tasks.paper.stored import WAITING, stored_keys, waiting_rows
from ..warehouse.results import Provenance, Result, Subject, current_results
from ..warehouse.tables.paper import LAG_RELEVANCE, PAPER_REGRESSIONS
from ..warehouse.views import quote
from .run import Run

if TYPE_CHECKING:
    from ..tasks.benchmark.study import Study
    from ..tasks.paper.regressions import Job

STAGE = "paper"
LAG_STAGE = "paper-lags"
_FITS_PER_FILE = 64


def paper(run: Run) -> None:
    writer = run.warehouse
    if "paper" not in run.project.benchmark.methods:
        # The regressions stay, since they are costly and the method may be asked for again.
        for stage in (STAGE, LAG_STAGE):
            writer.publish(stage, [], keep=())
        return
    subjects = Subjects(writer, run.project)
    studies = {study: models for study, models in subjects.by_study().items() if study[1]}
    pairs = [(model, target) for (target, _), models in studies.items() for model in models]
    version_before = writer.versions.get(PAPER_REGRESSIONS.name)
    wanted: dict[Subject, Provenance] = {pair: provenance_of(subjects, *pair) for pair in pairs}
    outdated = run.outdated(STAGE, wanted, partial(result_stands, writer, subjects))
    results: list[Result] = []
    lags: list[Result] = []
    for (target, forcing), models in studies.items():
        if due := [m for m in models if (m, target) in outdated]:
            its_results, its_lags = _update(run, wanted, target, forcing, due)
            results += its_results
            lags.append(its_lags)
    writer.publish(STAGE, results, keep=pairs)
    writer.publish(LAG_STAGE, lags, keep=studies)
    if results:
        current = [*current_results(writer, STAGE).values(), *current_results(writer, LAG_STAGE).values()]
        used = {key for result in current for key in result.provenance["regressions"]}
        if unused := stored_keys(writer) - used:
            writer.replace(PAPER_REGRESSIONS, where=f"key in ({', '.join(map(quote, unused))})")
    # Fits that this run has added must wait on: it may yet be killed before it ends.
    if writer.versions.get(PAPER_REGRESSIONS.name) == version_before:
        writer.root.delete_folder(WAITING)


def _update(
    run: Run, wanted: Mapping[Subject, Provenance], target: str, forcing: str, models: list[str]
) -> tuple[list[Result], Result]:
    """The results of `models`, and the lag analysis of their study."""
    from ..tasks.benchmark.study import Study  # numba and scipy would slow a run that has nothing to do
    from ..tasks.paper.regressions import Regressions, keys_by_site, survey
    from ..tasks.paper.summary import summarise, summarise_lags

    study = Study.open(run.warehouse, run.project, target, forcing)
    calls = [(study, sites) for sites in study.batches(slots=run.slots)]
    regressions = Regressions(study, ChainMap(*run.map(survey, calls, f"The paper's records of {target}")))
    jobs, keys, faults = regressions.of_versions(models)
    for fault in faults:
        run.fail(f"paper: {fault}")
    rain = regressions.rain_alone()
    _store(run, study, jobs + rain)

    results = []
    summaries = run.map(
        summarise, [(regressions, *pair) for pair in keys.items()], f"The paper's split of {target}"
    )
    for (model, its), rows in zip(keys.items(), summaries, strict=True):
        used = [key for kind in vars(its).values() for key in kind.values()]
        results.append(Result((model, target), {**wanted[model, target], "regressions": used}, rows))
    lags = keys_by_site(rain)
    lag_rows = {LAG_RELEVANCE: summarise_lags(study, lags)}
    return results, Result((target, forcing), {"regressions": list(lags.values())}, lag_rows)


def _store(run: Run, study: "Study", jobs: Iterable["Job"]) -> None:
    """Train those regressions that `paper_regressions` lacks, and add them to it."""
    from ..tasks.paper.regressions import train

    writer, known = run.warehouse, stored_keys(run.warehouse)
    new = {keys: job for job in jobs if (keys := tuple(k for k in job.keys.values() if k not in known))}
    # The pooled regressions take longest, so they start first.
    calls = [(study, job) for job in sorted(new.values(), key=lambda job: -len(job.keys))]
    description = f"The paper's regressions for {study.target}"
    run.regressions_trained += sum(run.map(train, calls, description, are_uneven=True))
    keys_to_add = [key for keys in new for key in keys]
    for start in range(0, len(keys_to_add), _FITS_PER_FILE):
        rows = waiting_rows(writer.root, keys_to_add[start : start + _FITS_PER_FILE], writer.run_id)
        writer.append(PAPER_REGRESSIONS, rows)
