"""The sites that are basins."""

from .reader import Snapshot

_AREAS = """select site, try_cast(attributes ->> 'area_km2' as double) as area from sites
    where area > 0 and area < 1e7 order by site"""


def basin_areas(snapshot: Snapshot) -> dict[str, float]:
    """In km², for each site that has an area, whether that was given or measured from its outline."""
    return dict(snapshot.sql(_AREAS).iter_rows())
