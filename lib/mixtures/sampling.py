"""A sample of a network's pairs that holds all that the fits would draw from the whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np

from .classes import groups, vegetation_bands

_DAY = 86_400
_PER_SITE_AND_BAND = 1250  # a site's fit takes 750, also when a third of the days are held out
_OF_ALL_SITES = 100_000


@dataclass(frozen=True, eq=False)
class Pairs:
    """Finite pairs in random order, so that the first few of any region are a fair sample of it.

    `simulated` is (pair, draw): the draws of a surrogate run share one pair's weight.
    """

    observed: np.ndarray
    simulated: np.ndarray
    site: np.ndarray  # index into `site_names` and `land_covers`
    day: np.ndarray  # datetime64[D], local
    band: np.ndarray  # of vegetation fraction, or −1
    stands_for: np.ndarray  # how many of the network's pairs; 1 if all were kept
    site_names: Sequence[str]
    land_covers: Sequence[str | None]

    def points(self, rows: np.ndarray) -> np.ndarray:
        draws = self.simulated.shape[1]
        return np.column_stack([np.repeat(self.observed[rows], draws), self.simulated[rows].ravel()])

    def count(self, rows: np.ndarray | slice = slice(None)) -> int:
        """How many of the network's pairs these stand for."""
        return round(self.stands_for[rows].sum())


class Station(NamedTuple):
    """One site's pairs, with NaN where a side is missing. `simulated` is (pair, draw)."""

    name: str
    land_cover: str | None
    utc_offset_seconds: int
    seconds: np.ndarray
    observed: np.ndarray
    simulated: np.ndarray
    vegetation_fraction: np.ndarray


class _Part(NamedTuple):
    lot: np.ndarray
    observed: np.ndarray
    simulated: np.ndarray
    local_seconds: np.ndarray
    band: np.ndarray
    stands_for: np.ndarray

    def take(self, rows: np.ndarray) -> "_Part":
        return _Part(*(column[rows] for column in self))


def sample_pairs(stations: Iterable[Station], vegetation_edges: Sequence[float], seed: int = 0) -> Pairs:
    """Each pair draws a lot, and the lowest lots are kept: of all sites, and of each site and band.

    Only one station is held whole at a time.
    """
    names, covers, parts, total = [], [], [], 0
    for station in stations:
        known = np.isfinite(station.observed + station.simulated.sum(axis=1))
        if not known.any():
            continue
        seconds = station.seconds[known]
        whole = _Part(
            _lots(seconds, crc32(station.name.encode()) + seed),
            station.observed[known],
            station.simulated[known],
            seconds + station.utc_offset_seconds,
            vegetation_bands(station.vegetation_fraction[known], vegetation_edges).astype(np.int8),
            np.ones(len(seconds)),
        )
        total += len(seconds)
        parts.append(_thinned(whole, _OF_ALL_SITES / total))
        names.append(station.name)
        covers.append(station.land_cover)
    if not parts:
        nothing = np.empty(0)
        return Pairs(nothing, nothing[:, None], nothing, nothing, nothing, nothing, [], [])
    parts = [_thinned(part, _OF_ALL_SITES / total) for part in parts]
    site = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part.lot) for part in parts])
    pooled = _Part(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(pooled.lot)
    _, observed, simulated, local_seconds, band, stands_for = pooled.take(order)
    day = (local_seconds // _DAY).astype("datetime64[D]")
    return Pairs(observed, simulated, site[order], day, band, stands_for, names, covers)


def _thinned(part: _Part, share: float) -> _Part:
    """Lots up to `share` and the lowest of each band. Its extremes stay too, and stand for themselves."""
    stands_for = np.zeros(len(part.lot))
    for _, rows in groups(part.band):
        lots = part.lot[rows]
        enough = min(_PER_SITE_AND_BAND, rows.size - 1)
        drawn = rows[lots <= max(share, np.partition(lots, enough)[enough])]
        if drawn.size == rows.size:
            stands_for[rows] = part.stands_for[rows]
            continue
        sides = part.observed[rows], part.simulated[rows].min(axis=1), part.simulated[rows].max(axis=1)
        extremes = np.unique(rows[[find(side) for side in sides for find in (np.argmin, np.argmax)]])
        drawn = np.setdiff1d(drawn, extremes, assume_unique=True)
        stands_for[drawn] = (part.stands_for[rows].sum() - extremes.size) / drawn.size
        stands_for[extremes] = 1
    return part._replace(stands_for=stands_for).take(np.flatnonzero(stands_for))


def _lots(seconds: np.ndarray, salt: int) -> np.ndarray:
    """Uniform numbers by SplitMix64's finaliser.

    A pair keeps its lot as others arrive, and versions sample the same times, so chance is not seen as drift.
    """
    bits = seconds.astype(np.uint64) + np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits ^ (bits >> np.uint64(31))) / 2**64
