"""A few sites of one series. Tasks read thousands of such slices, and SQL would spell out each row's site."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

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
    groups = [
        pl.DataFrame(group)
        for file in snapshot.partitions(SERIES).get((dataset, variable), ())
        for group in row_groups(snapshot.root, SERIES, file, sites, (first, ALWAYS[1]), _COLUMNS)
    ]
    if not groups:
        return {}
    microseconds = pl.col("time").to_physical()
    rows = (
        pl.concat(groups, how="vertical_relaxed")
        .lazy()
        .filter(pl.col("sensor", "flag").is_null(), pl.col("value").is_not_nan(), microseconds >= first)
        .filter(sites is None or pl.col("site").is_in(list(sites)))
        .select("site", microseconds // 10**6, "interval_seconds", "value")
        .collect()
    )
    by_site = rows.partition_by("site", as_dict=True, include_key=False)
    return {site: Values(*(c.to_numpy() for c in its.sort("time"))) for (site,), its in by_site.items()}
