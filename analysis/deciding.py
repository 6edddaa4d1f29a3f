"""Which test decides a verdict, and so by which score its stations are ranked."""

from typing import Any

import polars as pl

from .wording import GAP_METRICS

PART_COLUMNS = {"model_nats": "change_nats", "anomaly_nats": "anomaly_change_nats", "rmse": "rmse_change"}
"""The scores that can be broken down, and the column of `comparison_parts` that has the change in each."""

STATIONS_NAMED = 6

_NEAREST_SCORES = {
    "information": "model_nats",
    "anomaly_information": "anomaly_nats",
    "absolute_bias": "rmse",
    "ubrmse": "rmse",
    "anomaly_correlation": "anomaly_nats",
    "rmse": "rmse",
}


def deciding_test(tests: pl.DataFrame) -> dict[str, Any] | None:
    """The first that counts of a verdict's `comparison_metrics`; a loss comes before a gain."""
    counted, order = tests.drop_nulls("outcome").to_dicts(), [*GAP_METRICS, *_NEAREST_SCORES]
    return min(counted, key=lambda row: (row["outcome"] == "gain", order.index(row["metric"])), default=None)


def deciding_score(tests: pl.DataFrame) -> str:
    """The one of `PART_COLUMNS` that is nearest to the deciding test."""
    test = deciding_test(tests.filter(~pl.col("metric").is_in(GAP_METRICS)))
    return _NEAREST_SCORES[test["metric"] if test else "information"]


def worst_first(stations: pl.DataFrame, score: str) -> pl.DataFrame:
    """Stations' rows of `comparison_parts`, from the one that loses most to the one that gains most."""
    return stations.drop_nulls(PART_COLUMNS[score]).sort(
        PART_COLUMNS[score], "part", descending=[score == "rmse", False]
    )
