"""A few sites of one series, straight from the row groups that hold them.

Tasks read thousands of such slices. SQL takes three times as long, since it spells out every row's site.
"""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .reader import Snapshot
from .series_files import ALWAYS, row_groups
from .tables.inputs import SERIES

_COLUMNS = ["site", "sensor", "flag", "time", "interval_seconds", "value"]


class Values(NamedTuple):
    ends: np.ndarray
    """Seconds since 1970."""
    intervals: np.ndarray
    values: np.ndarray


def read_usable(
    snapshot: Snapshot, dataset: str, variable: str, sites: Collection[str] | None, since: datetime | None
) -> dict[str, Values]:
    """The unflagged values of each site's own series (not of single sensors), in order of time."""
    first = round(since.timestamp() * 10**6) if since else ALWAYS[0]
    pieces: dict[str, list[Values]] = {}
    for file in snapshot.partitions(SERIES).get((dataset, variable), ()):
        groups = row_groups(snapshot.root, SERIES, file, sites, (first, ALWAYS[1]), _COLUMNS)
        for batch in (batch for group in groups for batch in group.to_batches()):
            for site, piece in _by_site(batch, sites, first):
                pieces.setdefault(site, []).append(piece)
    return {site: _joined(its) for site, its in pieces.items()}


def _by_site(
    batch: pa.RecordBatch, wanted: Collection[str] | None, first: int
) -> Iterator[tuple[str, Values]]:
    codes, names = batch["site"].indices.to_numpy(), batch["site"].dictionary.to_pylist()
    microseconds = batch["time"].view(pa.int64()).to_numpy()
    intervals, values = (batch[name].to_numpy(zero_copy_only=False) for name in ("interval_seconds", "value"))
    is_usable = ~np.isnan(values) & (microseconds >= first)
    for name in ("sensor", "flag"):
        if batch[name].null_count < len(batch):
            is_usable &= batch[name].is_null().to_numpy(zero_copy_only=False)
    # Only files that compaction has merged hold a site in more than one stretch.
    order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
    bounds = np.searchsorted(codes, np.arange(len(names) + 1, dtype=codes.dtype), sorter=order)
    for site, start, stop in zip(names, bounds[:-1], bounds[1:], strict=True):
        rows = slice(start, stop) if order is None else order[start:stop]
        if (wanted is None or site in wanted) and (is_kept := is_usable[rows]).any():
            kept = slice(None) if is_kept.all() else is_kept
            yield site, Values(microseconds[rows][kept] // 10**6, intervals[rows][kept], values[rows][kept])


def _joined(pieces: list[Values]) -> Values:
    pieces.sort(key=lambda piece: piece.ends[0])
    joined = Values(*map(np.concatenate, zip(*pieces, strict=True)))
    if (joined.ends[1:] >= joined.ends[:-1]).all():
        return joined
    order = np.argsort(joined.ends, kind="stable")
    return Values(*(column[order] for column in joined))
