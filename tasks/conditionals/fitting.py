"""The task that brings one dataset's conditionals for one target up to date."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ...lib.mixtures.regions import Regionalisation
from ...lib.mixtures.sampling import Pairs
from ...warehouse.errors import InputError
from ...warehouse.project import Project
from ...warehouse.reader import Snapshot
from ...warehouse.results import Result, Subject
from ...warehouse.schema import Table
from ...warehouse.tables.conditionals import CONDITIONAL_SIMILARITIES, MIXTURES, SURROGATE_SUFFIX
from ...warehouse.variables import CONDITIONED
from ..runtime import task
from .pairs import checksum, read_pairs
from .rows import fit_rows
from .stored import compare


@dataclass(frozen=True)
class Refit:
    subject: Subject
    provenance: Mapping[str, Any]
    held_checksum: str | None
    """Of the pairs behind the stored result, if equal pairs would give an equal result."""


@task(name="conditional")
def refit(snapshot: Snapshot, project: Project, job: Refit) -> Result | InputError | None:
    """None if the pairs are as they were. Bad input is handed back, so that other datasets go on."""
    dataset, target = job.subject
    try:
        pairs = read_pairs(snapshot, project, dataset, target)
    except InputError as error:
        return error
    if (digest := checksum(pairs)) == job.held_checksum:
        return None
    provenance = {**job.provenance, "pairs": digest, "n": pairs.count()}
    study = _study(project, pairs, target)
    if obstacle := study.obstacle(np.arange(len(pairs.observed))):
        if dataset in project.satellite and not len(pairs.observed):
            minutes = project.conditionals.overpass_minutes
            obstacle += f". An overpass needs a station's hourly or finer value within {minutes:g} minutes"
        return Result(job.subject, provenance | {"obstacle": obstacle}, {})
    rows = fit_rows(study, dataset, target)
    if dataset in project.satellite and project.satellite[dataset].run:
        noisy = _study(project, read_pairs(snapshot, project, dataset, target, is_surrogate=True), target)
        if not noisy.obstacle(np.arange(len(noisy.pairs.observed))):
            rows = _with_surrogate(rows, fit_rows(noisy, dataset + SURROGATE_SUFFIX, target))
    return Result(job.subject, provenance, rows)


def _study(project: Project, pairs: Pairs, target: str) -> Regionalisation:
    settings = project.conditionals
    return Regionalisation(pairs, CONDITIONED[target] / 2, settings.vegetation_edges, settings.min_pairs)


def _with_surrogate(
    control: Mapping[Table, pl.DataFrame], surrogate: Mapping[Table, pl.DataFrame]
) -> dict[Table, pl.DataFrame]:
    parts = {table: [rows, surrogate[table]] for table, rows in control.items()}
    parts[CONDITIONAL_SIMILARITIES].append(compare(control[MIXTURES], surrogate[MIXTURES], "surrogate"))
    return {table: pl.concat(frames) for table, frames in parts.items()}
