"""Flag values that were dated in the future when they arrived.

The present time plays no part, so a delivery keeps its flags however much later it is read again.
"""

from datetime import datetime, timedelta

import polars as pl

CLOCK_SLACK = timedelta(days=2)
"""Today's daily value ends at midnight, which in some time zones is tomorrow."""

_LONGEST_GAP = timedelta(days=62)


def flag_future(rows: pl.DataFrame, arrived: datetime, role: str) -> pl.DataFrame:
    """`rows` are `as_delivered`. An interval that had begun, such as the present month, is not flagged."""
    limit = arrived + CLOCK_SLACK
    if not (rows["time"] > limit).any():
        return rows
    start = pl.col("time") - pl.duration(seconds=pl.col("interval_seconds").fill_null(0))
    is_future = start > limit
    if role in ("forcing", "models"):
        # Forecasts and projections run on into the future. A mistyped date leaps there.
        leap = start.filter(is_future).min() - pl.col("time").filter(~is_future).max()
        is_future &= (leap > _LONGEST_GAP).fill_null(False)
    flag = pl.when(is_future).then(pl.lit("future")).otherwise(pl.col("flag").cast(pl.String))
    return rows.with_columns(flag=flag.cast(rows.schema["flag"]))
