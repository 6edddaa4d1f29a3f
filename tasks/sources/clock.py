"""Offsets from UTC, and the length of a value's interval."""

import numpy as np
import polars as pl

from ...warehouse.errors import InputError

DAY = 86_400
ZONE_HOURS = {
    **{"UTC": 0, "GMT": 0, "AST": -4, "EST": -5, "CST": -6, "MST": -7, "PST": -8},
    **{"AKST": -9, "YST": -9, "HST": -10, "HAST": -10, "SST": -11, "GST": 10, "CHST": 10},
}
"""Standard times as agencies of the United States abbreviate them. Elsewhere the letters mean other zones."""
_FURTHEST_FROM_SUN_HOURS = 4


def to_utc(local: pl.Series, offset_hours: float | pl.Series) -> pl.Series:
    """Times without a zone, on a clock that is `offset_hours` ahead of UTC, as the `time` column."""
    shift = offset_hours * 3.6e9
    shift = shift.round().cast(pl.Int64) if isinstance(shift, pl.Series) else round(shift)
    return (local.cast(pl.Datetime("us")).cast(pl.Int64) - shift).cast(pl.Datetime("us", "UTC")).alias("time")


def check_offset(site: str, hours: float | None, longitude: float | None) -> None:
    """Refuse an offset that no clock at that longitude keeps. 0 passes anywhere: some loggers run on UTC."""
    if not hours:
        return
    if not -12 <= hours <= 14:
        raise InputError(f"site {site!r} has the UTC offset {hours:g}; it must be from -12 to 14 hours")
    if longitude is not None and abs((hours - longitude / 15 + 12) % 24 - 12) > _FURTHEST_FROM_SUN_HOURS:
        raise InputError(
            f"site {site!r} has the UTC offset {hours:g}, but its longitude {longitude:g} suggests about "
            f"{round(longitude / 15)}. Both are negative west of Greenwich"
        )


def usual_interval(seconds: np.ndarray) -> int | None:
    """The step of a site's times: the commonest gap between neighbours.

    0 if the times are irregular, as overpasses are. None if there are too few to tell.
    """
    gaps = np.diff(seconds)
    if not (gaps > 0).all():
        gaps = np.diff(np.unique(seconds))
    if not len(gaps):
        return None
    lengths, counts = np.unique(gaps, return_counts=True)
    step = int(lengths[counts.argmax()])
    is_regular = DAY % step == 0 and 2 * counts.max() >= len(gaps)
    return step if is_regular else 0
