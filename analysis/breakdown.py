"""Where two versions differ: by station, land cover, season, wet and dry steps, and extremes."""

import numpy as np
import polars as pl

from ..lib.benchmark.intervals import jackknife
from ..lib.monitoring.verdict import comparison_units, is_by_season, sum_by
from .shared_steps import SharedSteps, month_numbers, site_numbers

_DIMENSIONS = ("site", "land_cover", "season", "weather", "extremes")
_SEASONS = ("winter", "spring", "summer", "autumn")
PART_ORDER = (*_SEASONS, "wet", "dry", "lowest tenth", "middle", "highest tenth")
_MEANS = ("nats", "anomaly_nats", "old_error", "new_error")
_CHANGES = ("change_nats", "anomaly_change_nats", "rmse_change")

_BY_CONDITION = """with shared as materialized (
    select site, month, is_wet, old_observed as z, new_model_nats - old_model_nats as nats,
        new_anomaly_nats - old_anomaly_nats as anomaly_nats,
        old_simulated - z as old_error, new_simulated - z as new_error from ({0})),
limits as (select site, quantile_cont(z, [0.1, 0.9]) as tenths from shared group by site)
select site, month, case when is_wet then 'wet' when not is_wet then 'dry' end as weather,
    case when z < tenths[1] then 'lowest tenth' when z > tenths[2] then 'highest tenth' else 'middle' end
        as extremes,
    count(*) as n, avg(nats) as nats, avg(anomaly_nats) as anomaly_nats,
    avg(old_error * old_error) as old_error, avg(new_error * new_error) as new_error
from shared join limits using (site) group by all order by all"""


def break_down(shared: SharedSteps, sites: pl.DataFrame) -> pl.DataFrame:
    """Rows of `comparison_parts`, without the names of the versions and target."""
    by_block = shared.blocks.join(sites, on="site", how="left", maintain_order="left").select(
        "site",
        "month",
        "n",
        "land_cover",
        season=_season(),
        nats=pl.col("new_model_nats") - pl.col("old_model_nats"),
        anomaly_nats=pl.col("new_anomaly_nats") - pl.col("old_anomaly_nats"),
        old_error=squared_error("old"),
        new_error=squared_error("new"),
    )
    by_condition = shared.over_sample(_BY_CONDITION)
    rows = []
    for dimension in _DIMENSIONS:
        blocks = (by_block if dimension in by_block.columns else by_condition).drop_nulls(dimension)
        parts = {str(part): its for (part,), its in blocks.partition_by(dimension, as_dict=True).items()}
        for part in sorted(
            parts, key=lambda name: (PART_ORDER.index(name) if name in PART_ORDER else -1, name)
        ):
            rows.append({"dimension": dimension, "part": part, **_changes(parts[part])})
    return pl.DataFrame(rows)


def _season() -> pl.Expr:
    southern = pl.col("latitude").fill_null(0) < 0
    quarter = (pl.col("month").dt.month() // 3 + 2 * southern.cast(pl.Int8)) % 4
    return quarter.replace_strict(dict(enumerate(_SEASONS)), return_dtype=pl.String)


def squared_error(side: str) -> pl.Expr:
    """The mean squared error in each of `SharedSteps.blocks`, of the `old` or the `new` version."""
    squares = pl.col(f"{side}_observed_squared") + pl.col(f"{side}_simulated_squared")
    return (squares - 2 * pl.col(f"{side}_cross")).clip(0)


def _changes(blocks: pl.DataFrame) -> dict[str, float]:
    def statistic(totals: np.ndarray) -> np.ndarray:
        nats, anomaly_nats, old_error, new_error = totals[:, 1:].T / totals[:, 0]
        return np.column_stack([nats, anomaly_nats, np.sqrt(new_error) - np.sqrt(old_error)])

    site, n = site_numbers(blocks["site"]), blocks["n"].to_numpy()
    sums = np.column_stack([n, *(n * blocks[name].to_numpy() for name in _MEANS)])
    month = month_numbers(blocks["month"])
    is_coupled = [True, True, is_by_season(site, month)]
    estimate = jackknife(statistic, sum_by(comparison_units(site, month), sums), is_coupled=is_coupled)
    row: dict[str, float] = {"n": int(n.sum()), "n_sites": int(site.max()) + 1}
    for name, value, low, high, _ in zip(_CHANGES, *estimate, strict=True):
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row
