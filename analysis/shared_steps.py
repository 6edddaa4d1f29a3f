"""Two versions' stored scores, on the station-steps that both have."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import duckdb
import numpy as np
import polars as pl
from propcache import cached_property

from ..lib.benchmark.bins import Bins
from ..lib.benchmark.intervals import independent_units
from ..lib.benchmark.skill import MOMENTS
from ..lib.benchmark.station import DAY
from ..lib.monitoring.rescoring import anomalies, row_information
from ..lib.monitoring.verdict import Paired

SIDES = ("old", "new")
INPUT_SCORES = ("site_regression_nats", "pooled_regression_nats")
"""What the inputs offer, by the regressions that never see the model."""

_FITTED = ("model_nats", "anomaly_nats", *INPUT_SCORES, *(name for name in MOMENTS if "anomaly" in name))
_MEANS = tuple(dict.fromkeys((*_FITTED, *MOMENTS, "reference_nats", "reference_anomaly_nats", "is_forward")))
_PRODUCTS = {
    name: (one + kind, other + kind)
    for kind in ("", "_anomaly")
    for name, one, other in (
        (f"observed{kind}_squared", "observed", "observed"),
        (f"simulated{kind}_squared", "simulated", "simulated"),
        (f"cross{kind}", "observed", "simulated"),
    )
}
_ROW_COLUMNS = (*(name for name in _MEANS if name not in _PRODUCTS), "site_prediction", "pooled_prediction")

MOST_UNEVEN = 0.02
_SAMPLE_ROWS = 500_000
_RESCORED_PER_SITE = 2000  # enough for a seasonal and daily cycle, and some for every month
_JOINED_AT_ONCE = 1_000_000

_JOINED = f"""select site, time, a.month, a.is_wet,
    {", ".join(f"a.{name} as old_{name}, b.{name} as new_{name}" for name in _ROW_COLUMNS)}
    from (from pairs where model = $old and target = $target and {{0}}) a
    join (from pairs where model = $new and target = $target and {{0}}) b using (site, time)"""
_MONTHLY = f"""select site, month, sum(n)::bigint as n,
    {", ".join(f'sum(n * "{name}"::double) / sum(n) as "{name}"' for name in _MEANS)}
    from monthly_scores where model = ? and target = ? group by site, month"""
_WITHIN = "site in $sites and month in $months"
_DAYS = f"""select count(distinct floor((epoch(time) - 1 + 3600 * coalesce(utc_offset_hours, 0)) / 86400))
    from ({_JOINED.format(_WITHIN)}) join sites using (site)"""


def month_numbers(months: pl.Series) -> np.ndarray:
    """Months since January 1970."""
    return months.to_numpy().astype("datetime64[M]").astype(np.int64)


def site_numbers(sites: pl.Series) -> np.ndarray:
    return sites.rank("dense").to_numpy().astype(np.intp) - 1


def block_means_of(connection: duckdb.DuckDBPyConnection, model: str, target: str) -> pl.DataFrame:
    """A version's means by station and month."""
    return connection.sql(_MONTHLY, params=[model, target]).pl()


class SharedSteps:
    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        old: str,
        new: str,
        target: str,
        step_seconds: int,
        bins: Bins,
    ) -> None:
        """`connection` has the views `pairs`, `monthly_scores` and `sites`."""
        self.old, self.new, self.target = old, new, target
        self._connection, self._step_seconds, self._bins = connection, step_seconds, bins
        self._names: dict[str, Any] = {"old": old, "new": new, "target": target}
        monthly = {side: block_means_of(connection, self._names[side], target) for side in SIDES}
        self.stored = self._pair_up(monthly).sort("site", "month")
        """By station and month, `n` and each version's means, as `old_…` and `new_…`."""
        self.n, self.n_sites = int(self.stored["n"].sum()), self.stored["site"].n_unique()
        self.n_dropped = {side: int(its["n"].sum()) - self.n for side, its in monthly.items()}
        self.sites_of = {self._names[side]: set(its["site"]) for side, its in monthly.items()}
        self._has_dropped_sites = any(len(sites) > self.n_sites for sites in self.sites_of.values())

    @cached_property
    def is_identical(self) -> bool:
        return self.n > 0 and self._all_agree("simulated", "simulated_squared", "cross")

    @cached_property
    def is_rescored(self) -> bool:
        """Whether the two versions' histograms and seasonal cycles were fitted to different records."""
        if not self.n or self._has_dropped_sites:
            return self.n > 0
        forward = self.stored.select(pl.col("n").dot(pl.max_horizontal("^.*_is_forward$"))).item()
        is_uneven = max(self.n_dropped.values()) + forward > MOST_UNEVEN * self.n
        return is_uneven and not self._all_agree("observed_anomaly_squared", tolerance=1e-5)

    @cached_property
    def blocks(self) -> pl.DataFrame:
        """Like `stored`, with scores that can be set against each other."""
        blocks = self.stored
        if self.is_rescored:
            rescored = self.over_sample(_block_means(_FITTED)).drop("n")
            blocks = blocks.update(rescored, on=["site", "month"], include_nulls=True).sort("site", "month")
        if self.is_identical:
            own = (name for name in _MEANS if name not in (*INPUT_SCORES, "is_forward"))
            return blocks.with_columns(pl.col(f"old_{name}").alias(f"new_{name}") for name in own)
        return blocks

    @cached_property
    def paired(self) -> Paired:
        blocks = self.blocks
        old, new = ({name: blocks[f"{side}_{name}"].to_numpy() for name in _MEANS} for side in SIDES)
        days = blocks["n"].to_numpy() * (self._step_seconds / DAY)
        return Paired(site_numbers(blocks["site"]), month_numbers(blocks["month"]), days, old, new)

    def has_days(self, wanted: int) -> bool:
        """Whether so many calendar days have a shared step."""
        fullest = int(self.stored.group_by("month").agg(pl.max("n"))["n"].sum())
        if fullest * self._step_seconds >= wanted * DAY:
            return True
        return self._query(_DAYS, self._names | _extent(self.stored)).item() >= wanted

    def over_sample(self, query: str) -> pl.DataFrame:
        """Run a query in which `{0}` stands for the shared steps, or a fixed sample of very many."""
        if self.is_rescored:
            self._connection.register("rescored", self._rescored.to_arrow())
            return self._query(query.format("from rescored"), None)
        return self._query(query.format(self._sample(_SAMPLE_ROWS)), self._names)

    def _sample(self, most_rows: int) -> str:
        one_in = 1 + self.n // most_rows
        return _JOINED.format(f"hash(time) % {one_in} = 0" if one_in > 1 else "true")

    def _pair_up(self, monthly: dict[str, pl.DataFrame]) -> pl.DataFrame:
        keys = ["site", "month"]
        old, new = (monthly[side].select(*keys, pl.exclude(keys).name.prefix(f"{side}_")) for side in SIDES)
        both = old.join(new, on=keys)
        # The same count and the same sums of observations mean the same steps, without reading them.
        is_same = pl.all_horizontal(map(_agrees, ("n", "observed", "observed_squared")))
        blocks, uneven = both.filter(is_same).rename({"old_n": "n"}).drop("new_n"), both.filter(~is_same)
        if uneven.is_empty():
            return blocks
        query = _block_means(_MEANS).format(_JOINED.format(_WITHIN))
        reached = both.filter(pl.col(key).is_in(uneven[key].implode()) for key in keys)
        sizes = reached.group_by("site").agg(n=pl.max_horizontal("old_n", "new_n").sum()).sort("site")
        batches = uneven.join(sizes.select("site", batch=pl.col("n").cum_sum() // _JOINED_AT_ONCE), on="site")
        joined = [self._query(query, self._names | _extent(its)) for its in batches.partition_by("batch")]
        return pl.concat([blocks, pl.concat(joined).join(uneven, on=keys, how="semi").select(blocks.columns)])

    @cached_property
    def _rescored(self) -> pl.DataFrame:
        needed = "site, time, month, is_wet, old_observed, columns('_(simulated|.*_prediction)$')"
        sample = self._sample(max(_SAMPLE_ROWS, _RESCORED_PER_SITE * self.n_sites))
        rows = self._query(f"select {needed} from ({sample}) order by site, time", self._names)
        site, bins = site_numbers(rows["site"]), self._bins
        unit = independent_units(site, month_numbers(rows["month"]))
        series = {name: rows[name].to_numpy() for name in ("old_observed", "old_simulated", "new_simulated")}
        departures = anomalies(series, site, rows["time"].dt.epoch("s").to_numpy(), self._step_seconds)
        z, z_anomaly = series["old_observed"], departures["old_observed"]
        columns: dict[str, np.ndarray] = {}
        for side in SIDES:
            y_anomaly = departures[f"{side}_simulated"]
            columns |= {f"{side}_observed_anomaly": z_anomaly, f"{side}_simulated_anomaly": y_anomaly}
            columns[f"{side}_anomaly_nats"] = row_information(z_anomaly, y_anomaly, unit, bins)
            columns[f"{side}_model_nats"] = row_information(z, series[f"{side}_simulated"], unit, bins)
        for score in INPUT_SCORES:
            old, new = (rows[f"{side}_{score.replace('regression_nats', 'prediction')}"] for side in SIDES)
            columns[f"old_{score}"] = nats = row_information(z, old.to_numpy(), unit, bins)
            columns[f"new_{score}"] = (
                nats if old.equals(new) else row_information(z, new.to_numpy(), unit, bins)
            )
        return rows.hstack(pl.DataFrame(columns, nan_to_null=True))

    def _all_agree(self, *names: str, tolerance: float = 1e-11) -> bool:
        return self.stored.select(pl.all_horizontal(_agrees(name, tolerance) for name in names).all()).item()

    def _query(self, text: str, parameters: object) -> pl.DataFrame:
        return self._connection.sql(text, params=parameters).pl()


def _block_means(names: Iterable[str]) -> str:
    """A query for both versions' means by station and month, over the rows `{0}`."""
    means = []
    for name, side in product(names, SIDES):
        value = " * ".join(f"{side}_{factor}::double" for factor in _PRODUCTS.get(name, [name]))
        means.append(f"avg({value}) as {side}_{name}")
    return f"select site, month, count(*) as n, {', '.join(means)} from ({{0}}) group by site, month"


def _extent(blocks: pl.DataFrame) -> dict[str, Any]:
    """What `_WITHIN` needs to reach all of `blocks`."""
    return {"sites": blocks["site"].unique().to_list(), "months": blocks["month"].unique().to_list()}


def _agrees(name: str, tolerance: float = 1e-11) -> pl.Expr:
    return pl.col(f"old_{name}").cast(pl.Float64).is_close(pl.col(f"new_{name}"), rel_tol=tolerance)
