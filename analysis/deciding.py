"""Which test decides a verdict, and so by which score its stations are ranked."""

from typing import Any

import polars as pl

PART_COLUMNS = {"model_nats": "change_nats", "anomaly_nats": "anomaly_change_nats", "rmse": "rmse_change"}
"""The scores that can be broken down, and the column of `comparison_parts` that has the change in each."""

_NEAREST_SCORES = {
    "information": "model_nats",
    "anomaly_information": "anomaly_nats",
    "absolute_bias": "rmse",
    "ubrmse": "rmse",
    "anomaly_correlation": "anomaly_nats",
}


def deciding_test(tests: pl.DataFrame) -> dict[str, Any] | None:
    """The first that counts of a verdict's `comparison_metrics`; a loss comes before a gain."""
    counted, order = tests.drop_nulls("outcome").to_dicts(), list(_NEAREST_SCORES)
    return min(counted, key=lambda row: (row["outcome"] == "gain", order.index(row["metric"])), default=None)


def deciding_score(tests: pl.DataFrame) -> str:
    """The one of `PART_COLUMNS` that is nearest to the deciding test."""
    test = deciding_test(tests)
    return _NEAREST_SCORES[test["metric"] if test else "information"]
