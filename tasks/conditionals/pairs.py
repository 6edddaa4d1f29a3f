"""Gather a dataset's pairs with the stations, in an order that is random but stays put as pairs arrive."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple
from zlib import crc32

import numpy as np

from ...lib.mixtures.regions import Pairs
from ...warehouse.pairing import DAY, Steps, read_steps
from ...warehouse.project import Project
from ...warehouse.reader import Snapshot
from .overpasses import Record, at_overpasses, read_records
from .sebs import run_towers
from .vegetation import Vegetation


class SitePairs(NamedTuple):
    seconds: np.ndarray
    observed: np.ndarray
    simulated: np.ndarray


def model_pairs(
    snapshot: Snapshot, project: Project, dataset: str, target: str, observed: Mapping[str, Steps]
) -> Pairs:
    """Pairs at the benchmark's step."""
    step = project.benchmark.step_seconds
    by_site = {
        site: SitePairs(steps.end_seconds - step // 2, observed[site].on(steps, target), steps.values[target])
        for site, steps in read_steps(snapshot, dataset, [target], step).items()
        if site in observed
    }
    return _pooled(snapshot, project, dataset, by_site)


def satellite_pairs(
    snapshot: Snapshot, project: Project, dataset: str, target: str, *, is_surrogate: bool = False
) -> Pairs:
    """Pairs at the satellite's own times."""
    records: dict[str, Record]
    if is_surrogate:
        section, seed = project.satellite[dataset], project.benchmark.seed
        runs = run_towers(snapshot, project, dataset)[0]
        records = {site: run.surrogate(site, section, seed) for site, run in runs.items()}
    else:
        records = read_records(snapshot, [dataset], target)
    stations = read_records(snapshot, list(project.observations), target)
    tolerance = 60 * project.conditionals.overpass_minutes
    by_site = {
        site: SitePairs(record.middles, at_overpasses(stations[site], record, tolerance), record.values)
        for site, record in records.items()
        if site in stations
    }
    return _pooled(snapshot, project, dataset, by_site)


def checksum(pairs: Pairs) -> str:
    digest = hashlib.sha256()
    for values in (pairs.observed, pairs.simulated, pairs.site, pairs.day, pairs.vegetation_fraction):
        digest.update(values.tobytes())
    return digest.hexdigest()[:20]


def _pooled(snapshot: Snapshot, project: Project, dataset: str, by_site: Mapping[str, SitePairs]) -> Pairs:
    vegetation = Vegetation(snapshot, project, [dataset, *project.observations, *project.forcing])
    sites = snapshot.sql("select site, land_cover, coalesce(utc_offset_hours, longitude / 15, 0) from sites")
    names: list[str] = []
    covers, parts = [], []
    for site, cover, offset in sites.sort("site").iter_rows():
        if site not in by_site:
            continue
        seconds, observed, simulated = by_site[site]
        simulated = simulated.reshape(len(seconds), -1)
        known = np.isfinite(observed + simulated.sum(axis=1))
        if known.any():
            seconds = seconds[known]
            day = ((seconds + round(offset * 3600)) // DAY).astype("datetime64[D]")
            place = _scrambled(seconds, crc32(site.encode()) + project.benchmark.seed)
            index = np.full(len(seconds), len(names))
            parts.append((place, observed[known], simulated[known], index, day, vegetation.at(site, seconds)))
            names.append(site)
            covers.append(cover)
    if not parts:
        nothing = np.empty(0)
        return Pairs(nothing, nothing[:, None], nothing, nothing, nothing, [], [])
    place, observed, simulated, index, day, fraction = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(place)
    return Pairs(observed[order], simulated[order], index[order], day[order], fraction[order], names, covers)


def _scrambled(seconds: np.ndarray, salt: int) -> np.ndarray:
    """SplitMix64's finaliser. Versions then sample the same times, so chance does not look like drift."""
    bits = seconds.astype(np.uint64) + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
