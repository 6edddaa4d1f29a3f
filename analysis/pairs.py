"""Rows of `pairs` and `monthly_scores` from scored steps, for a run and for `evaluate` alike."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from ..lib.benchmark.assessment import Columns
from ..lib.benchmark.station import months
from ..warehouse.pairing import as_times
from ..warehouse.tables.benchmark import PAIRS, SCORES

_NATS_STEP = 2**-10  # a row's score needs no more digits, and the rest would not compress


def as_pairs(scored: Mapping[str, Columns], model: str, target: str) -> pl.DataFrame:
    """From each station's columns of `pairs`, with `time` in seconds, and `local_seconds` for the month."""
    parts = list(scored.values())
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns["month"] = months(columns.pop("local_seconds")).astype("datetime64[M]").astype("datetime64[D]")
    station = np.repeat(np.arange(len(parts), dtype=np.uint32), [len(part["time"]) for part in parts])
    pairs = pl.DataFrame(columns, nan_to_null=True).with_columns(
        (pl.col("^.*_nats$") / _NATS_STEP).round() * _NATS_STEP,
        model=pl.lit(model),
        target=pl.lit(target),
        site=pl.Series(list(scored)).gather(station),
        time=as_times(columns["time"]),
    )
    return PAIRS.conform(pairs).with_columns(pl.col("is_forward").fill_null(False))


def by_month(pairs: pl.DataFrame) -> pl.DataFrame:
    """Rows of `monthly_scores`."""
    means = {name: pl.col(name).cast(pl.Float64) for name in SCORES}
    for kind in ("", "_anomaly"):
        z, y = (pl.col(f"{side}{kind}").cast(pl.Float64) for side in ("observed", "simulated"))
        means |= {f"observed{kind}": z, f"simulated{kind}": y, f"cross{kind}": z * y}
        means |= {f"observed{kind}_squared": z * z, f"simulated{kind}_squared": y * y}
    blocks = pairs.lazy().group_by("model", "target", "site", "month", "is_forward", maintain_order=True)
    averaged = blocks.agg(n=pl.len(), **{name: value.mean() for name, value in means.items()})
    # This engine sums in a fixed order, so that a rerun gives the same digits.
    return averaged.collect(engine="in-memory")
