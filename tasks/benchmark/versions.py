"""The task that scores every step of some versions at some stations."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...analysis.pairs import as_pairs, by_month
from ...lib.benchmark.assessment import Assessment, Columns, paired_columns
from ...lib.benchmark.inputs import MEMORY_DAYS
from ...lib.benchmark.predictors import VersionSplit
from ...warehouse.files import StoredFile, write_files
from ...warehouse.results import Provenance
from ...warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS
from ..runtime import task
from .shared_fits import SharedFits
from .study import Study

_OF_INPUTS_ALONE = ("forcing_nats", "parameter_nats")
"""These use the version's output, which is no function of its inputs alone if it has seen observations."""


class Scorer(NamedTuple):
    """A version's own fits."""

    assessment: Assessment
    last_seconds: Mapping[str, int]
    """By site, the last step that there was to train on."""
    split: VersionSplit | None

    @classmethod
    def named_in(cls, provenance: Provenance, fits: Mapping[str, Any]) -> "Scorer":
        own, split = provenance["training"], provenance["split"]
        return cls(fits[own["key"]], own["last_seconds"], split and fits[split["key"]])


@task(name="score versions")
def score_versions(
    study: Study,
    sites: Sequence[str],
    scorers: Mapping[str, Scorer],
    shared: SharedFits | None,
    first_month: date,
    recent_month: date,
) -> tuple[list[StoredFile], pl.DataFrame]:
    """Write these stations' files of `pairs`, and return them with their rows of `monthly_scores`.

    Months from `recent_month` on get files of their own, which are all that a daily run then rewrites.
    """
    some, bins = study.read(sites, MEMORY_DAYS if shared else 0), study.bins
    outputs = {model: some.simulated(model) for model in scorers}
    scored: dict[str, dict[str, Columns]] = {}
    for station in some.stations:
        site, grid = station.name, some.grids[station.name]
        predictions = shared and shared.predictions(station)
        for model in (model for model, its in outputs.items() if site in its):
            (assessment, last_seconds, split), y = scorers[model], outputs[model][site]
            rows, last = paired_columns(station, y, assessment.cycles[site]), last_seconds[site]
            rows |= assessment.score(site, rows)
            if split and shared and predictions:
                even = {name: bins.evened(rows[name]) for name in ("observed", "simulated")}
                even |= predictions.beside(bins.evened(y), split.regressions, shared.pooled[model])
                found = split.levels.score(even, assessment.grouping.of(site, rows["local_seconds"]))
                rows |= {
                    name: its if name.endswith("_nats") else bins.restored(its) for name, its in found.items()
                }
                last = min(last, shared.at_site[site].last_seconds)
            if study.project.models[model].assimilates:
                rows = {name: values for name, values in rows.items() if name not in _OF_INPUTS_ALONE}
            steps = station.paired_with(y)
            scored.setdefault(model, {})[site] = rows | {
                "time": grid.end_seconds[steps],
                "is_forward": rows["local_seconds"] > last,
                "is_wet": np.sign(grid.on(grid, "precipitation")[steps].clip(0), dtype=np.float32),
            }
    files, monthly = [], [MONTHLY_SCORES.conform()]
    for model in list(scored):
        pairs = as_pairs(scored.pop(model), model, study.target).filter(pl.col("month") >= first_month)
        is_recent = pl.col("month") >= recent_month
        for part in (pairs.filter(~is_recent), pairs.filter(is_recent)):
            files += write_files(study.snapshot, PAIRS, part)
        monthly.append(MONTHLY_SCORES.conform(by_month(pairs)))
    return files, pl.concat(monthly)
