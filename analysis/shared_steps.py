"""Two versions' stored scores, on the station-steps that both have."""

from dataclasses import dataclass, field
from functools import cached_property

import duckdb
import numpy as np
import polars as pl

from ..lib.benchmark.intervals import independent_units
from ..lib.benchmark.skill import MOMENTS
from ..lib.benchmark.station import DAY
from ..lib.monitoring.rescoring import anomalies, row_information
from ..lib.monitoring.verdict import Paired
from ..warehouse.variables import BIN_WIDTHS

SIDES = ("old", "new")
INPUT_SCORES = ("site_regression_nats", "pooled_regression_nats")
_SCORES = ("model_nats", "anomaly_nats", "reference_nats", "reference_anomaly_nats", *INPUT_SCORES)
_MEANS = (*_SCORES, *MOMENTS, "is_forward")

_SAME_RECORD = 0.95
"""With less of either version's steps shared, both are scored again on those alone."""

_ROW_VALUES = {name: f"{{0}}{name}::double" for name in _MEANS} | {
    name: f"{{0}}{one}{kind}::double * {{0}}{other}{kind}"
    for kind in ("", "_anomaly")
    for name, one, other in (
        (f"observed{kind}_squared", "observed", "observed"),
        (f"simulated{kind}_squared", "simulated", "simulated"),
        (f"cross{kind}", "observed", "simulated"),
    )
}
_ROW_COLUMNS = (
    *(name for name in _MEANS if "squared" not in name and "cross" not in name),
    *("site_prediction", "pooled_prediction"),
)
_JOINED = f"""select site, time, a.month, a.is_wet,
    {", ".join(f"a.{name} as old_{name}, b.{name} as new_{name}" for name in _ROW_COLUMNS)}
    from (from pairs where model = $old and target = $target and {{0}}) a
    join (from pairs where model = $new and target = $target and {{0}}) b using (site, time)"""
_ROW_MEANS = f"""select site, month, count(*) as n,
    {", ".join(f"avg({v.format(f'{s}_')}) as {s}_{name}" for s in SIDES for name, v in _ROW_VALUES.items())}
    from ({{0}}) group by site, month"""
_MONTHLY = f"""select site, month, sum(n)::bigint as n,
    {", ".join(f'sum(n * "{name}"::double) / sum(n) as "{name}"' for name in _MEANS)}
    from monthly_scores where model = ? and target = ? group by site, month"""
_DAYS = """select count(distinct floor((epoch(time) - 1 + 3600 * coalesce(utc_offset_hours, 0)) / 86400))
    from ({0}) join sites using (site)"""


def month_numbers(months: pl.Series) -> np.ndarray:
    """Months since January 1970."""
    return months.to_numpy().astype("datetime64[M]").astype(np.int64)


def site_numbers(sites: pl.Series) -> np.ndarray:
    return sites.rank("dense").to_numpy().astype(np.intp) - 1


@dataclass(eq=False)
class SharedSteps:
    connection: duckdb.DuckDBPyConnection
    """With the views `pairs`, `monthly_scores` and `sites`."""
    old: str
    new: str
    target: str
    step_seconds: int
    stored: pl.DataFrame = field(init=False)
    """By station and month, `n` and each version's means, as `old_…` and `new_…`."""
    n_dropped: dict[str, int] = field(init=False)

    def __post_init__(self) -> None:
        old, new = (self._query(_MONTHLY, [model, self.target]) for model in (self.old, self.new))
        both = _labelled(old, "old").join(_labelled(new, "new"), on=["site", "month"])
        # The same count and the same sums of observations: the same steps, without reading them.
        is_same = pl.all_horizontal(map(_agrees, ("n", "observed", "observed_squared")))
        blocks, uneven = both.filter(is_same).rename({"old_n": "n"}).drop("new_n"), both.filter(~is_same)
        if len(uneven):
            query = _ROW_MEANS.format(_JOINED.format("month between $first and $last and site in $sites"))
            where = {"first": uneven["month"].min(), "last": uneven["month"].max()}
            joined = self._query(query, self._names | where | {"sites": uneven["site"].unique().to_list()})
            joined = joined.join(uneven, on=["site", "month"], how="semi")
            blocks = pl.concat([blocks, joined.select(blocks.columns)])
        self.stored = blocks.sort("site", "month")
        self.n_dropped = {"old": int(old["n"].sum()) - self.n, "new": int(new["n"].sum()) - self.n}

    @property
    def n(self) -> int:
        return int(self.stored["n"].sum())

    @cached_property
    def is_identical(self) -> bool:
        moments = map(_agrees, ("simulated", "simulated_squared", "cross"))
        return self.n > 0 and self.stored.select(pl.all_horizontal(moments).all()).item()

    @property
    def is_rescored(self) -> bool:
        return 0 < self.n < _SAME_RECORD * (self.n + max(self.n_dropped.values()))

    @cached_property
    def blocks(self) -> pl.DataFrame:
        """Like `stored`, with scores that can be set against each other."""
        blocks = self.over_rows(_ROW_MEANS).sort("site", "month") if self.is_rescored else self.stored
        if self.is_identical:
            own = (name for name in _MEANS if name not in (*INPUT_SCORES, "is_forward"))
            return blocks.with_columns(pl.col(f"old_{name}").alias(f"new_{name}") for name in own)
        return blocks

    def paired(self, blocks: pl.DataFrame) -> Paired:
        old, new = ({name: blocks[f"{side}_{name}"].to_numpy() for name in _MEANS} for side in SIDES)
        days = blocks["n"].to_numpy() * (self.step_seconds / DAY)
        return Paired(site_numbers(blocks["site"]), month_numbers(blocks["month"]), days, old, new)

    def has_days(self, wanted: int) -> bool:
        """Whether so many calendar days have a shared step."""
        fullest = self.stored.group_by("month").agg(pl.max("n"))["n"].sum()
        return int(fullest) * self.step_seconds >= wanted * DAY or self.over_rows(_DAYS).item() >= wanted

    def over_rows(self, query: str, one_in: int = 1) -> pl.DataFrame:
        """Run a query in which `{0}` stands for the shared steps, or for a fixed sample of their times."""
        chosen = f"hash(time) % {one_in} = 0" if one_in > 1 else "true"
        if self.is_rescored:
            self.connection.register("rescored", self._rescored)
            return self._query(query.format(f"from rescored where {chosen}"), None)
        return self._query(query.format(_JOINED.format(chosen)), self._names)

    @cached_property
    def _rescored(self) -> object:
        needed = "columns('_(simulated|is_forward|.*_prediction)$')"
        query = f"select site, time, month, is_wet, old_observed, {needed} from ({_JOINED.format('true')})"
        rows = self._query(f"{query} order by site, time", self._names)
        site, width = site_numbers(rows["site"]), BIN_WIDTHS[self.target]
        unit = independent_units(site, month_numbers(rows["month"]))
        series = {name: rows[name].to_numpy() for name in ("old_observed", "old_simulated", "new_simulated")}
        departures = anomalies(series, site, rows["time"].dt.epoch("s").to_numpy(), self.step_seconds)
        z, z_anomaly = series["old_observed"], departures["old_observed"]
        columns = {"new_observed": z}
        for side in SIDES:
            y_anomaly = departures[f"{side}_simulated"]
            columns |= {f"{side}_observed_anomaly": z_anomaly, f"{side}_simulated_anomaly": y_anomaly}
            columns[f"{side}_anomaly_nats"] = row_information(z_anomaly, y_anomaly, unit, width)
            columns[f"{side}_model_nats"] = row_information(z, series[f"{side}_simulated"], unit, width)
        for score in INPUT_SCORES:
            old, new = (rows[f"{side}_{score.replace('regression_nats', 'prediction')}"] for side in SIDES)
            columns[f"old_{score}"] = nats = row_information(z, old.to_numpy(), unit, width)
            is_shared = old.equals(new)
            columns[f"new_{score}"] = nats if is_shared else row_information(z, new.to_numpy(), unit, width)
        unused = (f"{side}_{name}" for side in SIDES for name in _SCORES if name.startswith("reference"))
        rows = rows.hstack(pl.DataFrame(columns, nan_to_null=True))
        return rows.with_columns(pl.lit(None, pl.Float32).alias(name) for name in unused).to_arrow()

    @property
    def _names(self) -> dict[str, object]:
        return {"old": self.old, "new": self.new, "target": self.target}

    def _query(self, text: str, parameters: object) -> pl.DataFrame:
        return self.connection.sql(text, params=parameters).pl()


def _labelled(monthly: pl.DataFrame, side: str) -> pl.DataFrame:
    return monthly.select("site", "month", pl.exclude("site", "month").name.prefix(f"{side}_"))


def _agrees(name: str) -> pl.Expr:
    return pl.col(f"old_{name}").cast(pl.Float64).is_close(pl.col(f"new_{name}"), rel_tol=1e-11)
