"""The steps that the `benchmark` and `split` stages share: survey, fetch and store fits, and score.

No step holds all stations' series. Each task reads a batch of stations.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

import duckdb
import polars as pl

from ..tasks.benchmark import stored
from ..tasks.benchmark.shared_fits import SharedFits
from ..tasks.benchmark.study import Study
from ..tasks.benchmark.summary import summarise
from ..tasks.benchmark.survey import Survey, survey_sites
from ..tasks.benchmark.versions import Scorer, score_versions
from ..warehouse.results import Provenance, Result
from ..warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS, REGRESSIONS
from ..warehouse.writer import matching
from .run import Run

_RECENT = timedelta(days=75)
_VERSIONS_AT_ONCE = 8


def few_at_a_time(models: Iterable[str]) -> Iterator[list[str]]:
    """Versions that are worked on together share the reading, but a task's memory grows with their number."""
    models = list(models)
    return (models[start : start + _VERSIONS_AT_ONCE] for start in range(0, len(models), _VERSIONS_AT_ONCE))


def survey_study(run: Run, study: Study, models: Sequence[str]) -> Survey:
    survey = Survey(study)
    calls = [(study, sites, models) for sites in study.batches(slots=run.slots)]
    for part in run.map(survey_sites, calls, f"Reading {study.target}"):
        survey.add(part)
    return survey


def load_fits(run: Run, keys: Iterable[str]) -> dict[str, Any]:
    """Those of `keys` that are stored and whole. Only a file that is shown to be damaged is given up."""
    keys = set(keys)
    try:
        return stored.load(run.warehouse, keys)
    except (duckdb.Error, OSError):
        if not (damaged := stored.damaged_files(run.warehouse)):
            raise
    run.say("Some stored regressions are damaged, and will be trained again.")
    run.warehouse.add_files(REGRESSIONS, [], instead_of=damaged)
    return stored.load(run.warehouse, keys)


def store_fits(run: Run, fits: Mapping[str, Any]) -> None:
    run.warehouse.append(REGRESSIONS, stored.as_rows(fits, run.warehouse.run_id))


def score(
    run: Run,
    survey: Survey,
    provenances: Mapping[str, Provenance],
    fits: Mapping[str, Any],
    training: Provenance | None = None,
    first_month: date = date.min,
) -> list[Result]:
    """Score these versions from `first_month` on, by the fits that they name, and return their results."""
    writer, study, results = run.warehouse, survey.study, []
    last = max((outline.last_seconds for outline in survey.stations.values()), default=0)
    months = first_month, date(1970, 1, 1) + timedelta(seconds=last) - _RECENT
    for models in few_at_a_time(provenances):
        scorers = {model: Scorer.named_in(provenances[model], fits) for model in models}
        parameters = {m: provenances[m]["split"]["parameters"] for m in models if provenances[m]["split"]}
        shared = SharedFits.gather(study, training, fits, parameters) if training and parameters else None
        batches = study.batches(survey.sites_of(models), run.slots)
        calls = [(study, sites, scorers, shared and shared.at(sites), *months) for sites in batches]
        scored = list(run.map(score_versions, calls, f"Scoring {study.target}"))
        versions = " or ".join(f"({matching(model=model, target=study.target)})" for model in models)
        for table in (PAIRS, MONTHLY_SCORES):
            writer.replace(table, where=f"({versions}) and month >= '{first_month}'")
        writer.add_files(PAIRS, [file for files, _ in scored for file in files])
        writer.append(MONTHLY_SCORES, pl.concat([MONTHLY_SCORES.conform(), *(means for _, means in scored)]))
        for model in models:
            monthly = writer.sql("from monthly_scores where model = ? and target = ?", [model, study.target])
            rows = (
                summarise(monthly, run.project.models[model], scorers[model], run.project.benchmark.step)
                if len(monthly)
                else {}
            )
            results.append(Result((model, study.target), provenances[model], rows))
    return results
