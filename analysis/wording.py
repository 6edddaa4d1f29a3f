"""Put a verdict's numbers into words."""

from collections.abc import Sequence
from typing import Any

from ..warehouse.variables import VARIABLES

METRIC_LABELS = {
    "information": "information",
    "anomaly_information": "anomaly information",
    "absolute_bias": "absolute bias",
    "ubrmse": "unbiased RMSE",
    "anomaly_correlation": "anomaly correlation",
}


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def unit_of(metric: str, target: str) -> str:
    if metric.endswith("information"):
        return "nats"
    return "" if metric == "anomaly_correlation" else VARIABLES[target].unit


def reason_from(metrics: Sequence[dict[str, Any]], target: str) -> str:
    """From rows of `comparison_metrics`: the changes that count, or else the smallest that would have."""

    def amount(row: dict[str, Any], column: str, sign: str = "") -> str:
        number = f"{row[column]:{sign}.0f}" if abs(row[column]) >= 100 else f"{row[column]:{sign}.2g}"
        return f"{METRIC_LABELS[row['metric']]} {number} {unit_of(row['metric'], target)}".rstrip()

    sentences = []
    for outcome, opening in (("loss", "Worse"), ("gain", "Better")):
        if counted := [amount(row, "change", "+") for row in metrics if row["outcome"] == outcome]:
            sentences.append(f"{opening}: {', '.join(counted)}.")
    smallest = ", ".join(amount(row, "smallest_detectable") for row in metrics)
    return " ".join(sentences) or f"No change counts. The smallest that could have been seen: {smallest}."
