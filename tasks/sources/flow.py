"""A river's discharge as a depth of water over its basin."""

import json
import re

from ...warehouse.errors import InputError
from .base import Context

_CUBIC_FOOT = 0.3048**3
_CUBIC_METRES_PER_SECOND = {
    **dict.fromkeys(("m3/s", "m3s-1", "m3/sec", "cms", "cumecs"), 1.0),
    **dict.fromkeys(("ft3/s", "ft3s-1", "ft3/sec", "cfs"), _CUBIC_FOOT),
    **dict.fromkeys(("l/s", "ls-1"), 0.001),
}


def discharge_scale(unit: str) -> float | None:
    """One `unit` in m³/s, or None if it is no unit of discharge."""
    return _CUBIC_METRES_PER_SECOND.get(re.sub(r"[\s^*]", "", unit.lower().replace("³", "3")))


def mm_per_cubic_metre(context: Context, site: str, area_km2: float | None = None) -> float:
    """The depth that one cubic metre gives. `area_km2` serves if the project knows no area."""
    details = context.details.get(site, {})
    given = details.get("area_km2")
    if given is None:
        given = json.loads(details.get("attributes") or "{}").get("area_km2")
    if (given := area_km2 if given is None else given) is None:
        raise InputError(
            f"discharge is stored in mm over the basin, and the basin area of site {site[:60]!r} is unknown. "
            "Give `area_km2` in the [sites] table, or put the provider's site metadata beside the file"
        )
    if not 0 < (area := float(given)) < 1e7:
        raise InputError(f"site {site[:60]!r} has the basin area {area:g} km², which is not possible")
    return 1e-3 / area
