"""Store a delivery of series: replace by the rule, write only what differs, and record the changes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import polars as pl

from .tables.inputs import CHANGES, SENSORS, SERIES
from .views import quote
from .writer import Writer, matching

DERIVED = "derived"

_LABEL = pl.Categorical()
_TYPES: dict[str, pl.DataType] = {
    "site": _LABEL,
    "variable": _LABEL,
    "sensor": _LABEL,
    "depth_m": pl.Float64(),
    "time": pl.Datetime("us", "UTC"),
    "interval_seconds": pl.Int32(),
    "value": pl.Float64(),
    "flag": _LABEL,
    "source": _LABEL,
}
KEY = ["site", "variable", "sensor", "time"]
_CONTENT = ["depth_m", "interval_seconds", "value", "flag"]
_SUMMARY_KEY = ["site", "variable", "sensor", "depth_m", "is_derived", "flag"]


def as_delivered(rows: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """`rows` and `columns` (series or constants) in the types that ingest works in, with absent ones null."""

    def column(name: str, kind: pl.DataType) -> pl.Expr:
        if name in rows.columns and name not in columns:
            return pl.col(name).cast(kind)
        given = columns.get(name)
        return (pl.lit(given.cast(kind)) if isinstance(given, pl.Series) else pl.lit(given, kind)).alias(name)

    return rows.with_columns(column(name, kind) for name, kind in _TYPES.items()).select(list(_TYPES))


def read_rows(writer: Writer, dataset: str, spans: pl.DataFrame, variables: Collection[str]) -> pl.DataFrame:
    """Stored rows of `variables` within `spans`, which has one `site, first, last` for each site."""
    if spans.is_empty() or not variables:
        return as_delivered(pl.DataFrame(schema=_TYPES))
    query = f"""select series.* exclude (dataset) from series join spans using (site)
        where dataset = $dataset and variable in ({", ".join(map(quote, variables))})
        and time between $first and $last and time between spans.first and spans.last"""
    bindings = {"dataset": dataset, "first": spans["first"].min(), "last": spans["last"].max()}
    with writer.connect(query) as connection:
        connection.register("spans", spans.cast({"site": pl.String}).to_arrow())
        return as_delivered(connection.sql(query, params=bindings).pl())


def store_series(writer: Writer, dataset: str, rows: pl.DataFrame, source: str | None = None) -> pl.DataFrame:
    """Store a delivery, and return the rows that this added to `changes`.

    `rows` has `site, variable, time, interval_seconds, value` and optionally `sensor, depth_m, flag`, with no
    two rows of one source for the same site, variable, sensor and time. `source` names where they came from,
    such as "sac-sma"; leave it out if `rows` has such a column, and put later deliveries last.

    A value replaces any that is stored for its series and time. Between a source's first and last time at
    each site, whatever else that source delivered earlier is withdrawn. A null or NaN value is not stored,
    but counts towards that span. Nothing is written where nothing differs.
    """
    rows = as_delivered(rows, **({"source": source} if source else {}))
    covered = rows.group_by("source", "site").agg(first=pl.col("time").min(), last=pl.col("time").max())
    new = rows.filter(pl.col("value").is_not_nan())
    if covered["site"].is_duplicated().any():
        new = new.unique(KEY, keep="last", maintain_order=True)
    spans = covered.group_by("site").agg(pl.col("first").min(), pl.col("last").max())
    held = writer.sql("select * exclude (dataset) from sensors where dataset = ?", [dataset])
    old = read_rows(writer, dataset, spans, set(held["variable"]))
    inside = pl.col("time").is_between("first", "last")
    staying = old.join(covered, on=["source", "site"], how="left").filter(~inside.fill_null(False))
    merged = pl.concat([staying[old.columns].join(new, on=KEY, how="anti", nulls_equal=True), new])
    if old.is_empty():
        gone, fresh = old, merged
    else:
        gone = old.join(merged, on=KEY + _CONTENT, how="anti", nulls_equal=True)
        fresh = merged.join(old, on=KEY + _CONTENT, how="anti", nulls_equal=True)
    if gone.is_empty() and fresh.is_empty():
        return CHANGES.conform()
    label = pl.lit(dataset).alias("dataset")
    if gone.is_empty():
        writer.append(SERIES, fresh.with_columns(label))
    else:
        variables, first, last = list(gone["variable"].unique()), gone["time"].min(), gone["time"].max()
        box = gone.select("site").unique().with_columns(first=first, last=last)
        kept = read_rows(writer, dataset, box, variables).join(gone, on=KEY, how="anti", nulls_equal=True)
        is_in = (
            pl.col("variable").is_in(variables)
            & pl.col("site").is_in(list(box["site"]))
            & pl.col("time").is_between(first, last)
        )
        where = f"""{matching(dataset=dataset)} and variable in ({", ".join(map(quote, variables))})
            and site in ({", ".join(map(quote, box["site"]))}) and time >= '{first.isoformat()}' and time <= '{last.isoformat()}'"""
        writer.replace(SERIES, pl.concat([kept, fresh.filter(is_in)]).with_columns(label), where)
        writer.append(SERIES, fresh.filter(~is_in).with_columns(label))
    added = fresh.join(gone, on=KEY, how="anti", nulls_equal=True) if len(gone) else fresh
    changes = (
        pl.concat(
            [
                added.select("site", "variable", "time", is_new=True),
                gone.select("site", "variable", "time", is_new=False),
            ]
        )
        .group_by("site", "variable")
        .agg(
            first=pl.col("time").min(),
            last=pl.col("time").max(),
            n_added=pl.col("is_new").sum(),
            n_revised=(~pl.col("is_new")).sum(),
        )
        .with_columns(label, run_id=writer.run_id)
    )
    writer.append(CHANGES, changes)
    summary = writer.sql(
        """select dataset, site, variable, sensor, depth_m, source = 'derived' as is_derived, flag, min(time) as first,
        max(time) as last, count(*) as n, sum(interval_seconds)::bigint as seconds from series where dataset = ? group by all""",
        [dataset],
    )
    writer.replace(SENSORS, summary, matching(dataset=dataset))
    return CHANGES.conform(changes)
