"""Divide the stations into batches whose stored series fit in memory."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from ..warehouse.reader import Snapshot

VALUES_PER_BATCH = 4_000_000

_SIZES = """select site, sum(n * least(1, (epoch(last) - $since + 1) / (epoch(last) - epoch(first) + 1)))
from sensors where dataset in $datasets::text[] and variable in $variables::text[]
and flag is null and sensor is null and epoch(last) >= $since group by site"""


def site_batches(
    snapshot: Snapshot,
    sites: Iterable[str],
    datasets: Iterable[str],
    variables: Iterable[str],
    *,
    since: datetime | None = None,
    slots: int = 1,
) -> list[list[str]]:
    """`sites` in their order, in even batches of up to about `VALUES_PER_BATCH` values of those series.

    Their number is a multiple of `slots`, so that tasks side by side end together.
    """
    if not (sites := list(sites)):
        return []
    start = (since or datetime.min.replace(tzinfo=UTC)).timestamp()
    bindings = {"datasets": list(datasets), "variables": list(variables), "since": start}
    stored = dict(snapshot.sql(_SIZES, bindings).iter_rows())
    sizes = np.array([round(stored.get(site, 0)) + 1 for site in sites])
    count = math.ceil(sizes.sum() / VALUES_PER_BATCH / slots) * slots
    batches: dict[int, list[str]] = {}
    for site, middle in zip(sites, np.cumsum(sizes) - sizes / 2, strict=True):
        batches.setdefault(int(middle / sizes.sum() * count), []).append(site)
    return list(batches.values())
