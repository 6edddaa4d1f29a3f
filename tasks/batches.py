"""Divide the stations into batches whose stored series fit in memory."""

from collections.abc import Iterable

from ..warehouse.reader import Snapshot

VALUES_PER_BATCH = 4_000_000


def site_batches(
    snapshot: Snapshot, sites: Iterable[str], datasets: Iterable[str], variables: Iterable[str]
) -> list[list[str]]:
    """`sites` in their order, in batches that hold about `VALUES_PER_BATCH` values of those series."""
    query = """select site, sum(n)::bigint from sensors where dataset in ?::text[] and variable in ?::text[]
        and flag is null and sensor is null group by site"""
    sizes = dict(snapshot.sql(query, [list(datasets), list(variables)]).iter_rows())
    batches: list[list[str]] = []
    held = 0
    for site in sites:
        held += sizes.get(site, 0)
        if not batches or held > VALUES_PER_BATCH:
            batches.append([])
            held = sizes.get(site, 0)
        batches[-1].append(site)
    return batches
