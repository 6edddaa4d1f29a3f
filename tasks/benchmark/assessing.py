"""Tasks that fit a version's own histograms. They need no regression, so a verdict is quick."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...lib.benchmark.assessment import Assessment, Columns, fit_cycles, paired_columns
from ...lib.benchmark.station import spread
from ..runtime import task
from .study import Study

HISTOGRAM_ROWS = 1_000_000


class Excerpt(NamedTuple):
    """A version at one station."""

    cycles: np.ndarray
    table: Columns


@task(name="sample versions' steps")
def excerpt_versions(
    study: Study, sites: Sequence[str], fractions: Mapping[str, float]
) -> dict[str, dict[str, Excerpt]]:
    """By version and site, an even fraction of the paired steps."""
    some, seed = study.read(sites, memory_days=0), study.project.benchmark.seed
    excerpts: dict[str, dict[str, Excerpt]] = {model: {} for model in fractions}
    for model, fraction in fractions.items():
        for station, y in some.paired(model):
            cycles, rows = fit_cycles(station, y, seed), station.paired_with(y)
            rows = spread(rows, math.ceil(fraction * len(rows)), seed)
            excerpts[model][station.name] = Excerpt(cycles, paired_columns(station.at(rows), y[rows], cycles))
    return excerpts


@task(name="fit a version's histograms")
def assess_version(study: Study, excerpts: Mapping[str, Excerpt], groups: Mapping[str, str]) -> Assessment:
    cycles, tables = (
        dict(zip(excerpts, parts, strict=True)) for parts in zip(*excerpts.values(), strict=True)
    )
    return Assessment.fit(tables, cycles, groups, study.bins, study.project.benchmark.reference_period)
