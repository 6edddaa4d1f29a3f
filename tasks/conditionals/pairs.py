"""Pair a dataset with the stations, a batch of them at a time."""

import hashlib
from collections.abc import Iterator, Mapping

import numpy as np

from ...lib.mixtures.sampling import Pairs, Station, sample_pairs
from ...warehouse.pairing import observation_sources, read_steps
from ...warehouse.project import Project
from ...warehouse.reader import Snapshot
from ..batches import site_batches
from .overpasses import TimeSeries, at_overpasses, read_time_series
from .sebs import surrogate_records
from .vegetation import VEGETATION, Vegetation, fixed_fractions

_PLACES = """select site, land_cover, round(3600 * coalesce(utc_offset_hours, longitude / 15, 0))::int
    from sites"""

_Paired = Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]
"""Each site, its times in seconds, and the observed and given values."""


def read_pairs(
    snapshot: Snapshot, project: Project, dataset: str, target: str, *, is_surrogate: bool = False
) -> Pairs:
    """A model's pairs at the benchmark's step, or a satellite's at its own times."""
    stations = _stations(snapshot, project, dataset, target, is_surrogate)
    return sample_pairs(stations, project.conditionals.vegetation_edges, project.benchmark.seed)


def checksum(pairs: Pairs) -> str:
    digest = hashlib.sha256()
    for values in (pairs.observed, pairs.simulated, pairs.site, pairs.day, pairs.band):
        digest.update(values.tobytes())
    return digest.hexdigest()[:20]


def _stations(
    snapshot: Snapshot, project: Project, dataset: str, target: str, is_surrogate: bool
) -> Iterator[Station]:
    places = {site: place for site, *place in snapshot.sql(_PLACES).iter_rows()}
    fixed, datasets = fixed_fractions(snapshot, project), [dataset, *project.observations, *project.forcing]
    for source, sites in observation_sources(snapshot, project, target).items():
        for batch in site_batches(snapshot, sites, datasets, [target, VEGETATION]):
            if dataset in project.models:
                paired = _at_steps(snapshot, source, dataset, target, project.benchmark.step_seconds, batch)
            else:
                given = (
                    surrogate_records(snapshot, project, dataset, batch)
                    if is_surrogate
                    else read_time_series(snapshot, [dataset], target, batch)
                )
                measured = read_time_series(snapshot, [source], target, batch)
                paired = _at_overpasses(measured, given, 60 * project.conditionals.overpass_minutes)
            vegetation = Vegetation(read_time_series(snapshot, datasets, VEGETATION, batch), fixed)
            for site, seconds, observed, values in paired:
                cover, offset = places[site]
                draws = values.reshape(len(seconds), -1)
                yield Station(site, cover, offset, seconds, observed, draws, vegetation.at(site, seconds))


def _at_steps(
    snapshot: Snapshot, source: str, model: str, target: str, step: int, sites: list[str]
) -> _Paired:
    observed = read_steps(snapshot, source, [target], step, sites=sites)
    for site, steps in read_steps(snapshot, model, [target], step, sites=sites).items():
        if site in observed:
            yield site, steps.end_seconds - step // 2, observed[site].on(steps, target), steps.values[target]


def _at_overpasses(
    measured: Mapping[str, TimeSeries], given: Mapping[str, TimeSeries], tolerance: float
) -> _Paired:
    for site in sorted(measured.keys() & given.keys()):
        record = given[site]
        yield site, record.middles, at_overpasses(measured[site], record, tolerance), record.values
