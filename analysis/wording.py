"""Put a verdict's numbers into words."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from ..warehouse.variables import VARIABLES

METRIC_LABELS = {
    "information": "information",
    "anomaly_information": "anomaly information",
    "absolute_bias": "absolute bias",
    "ubrmse": "unbiased RMSE",
    "anomaly_correlation": "anomaly correlation",
    "rmse": "RMSE",
    "unusable_output": "unusable output",
    "impossible_output": "impossible output",
}
GAP_METRICS = ("unusable_output", "impossible_output")

NAT = (
    "A nat is the unit of information: one nat (1.44 bits) narrows the range of likely observed values "
    "by a factor of 2.7, and 0.1 nats narrows it by about 10%."
)

RANKING_NOTE = (
    "First is best. In brackets are the places that the data cannot rule out. The versions are compared on "
    "the months that all have, at {stations}."
)

_ADVICE = {
    "better": "You can adopt {new}, unless another target speaks against it.",
    "worse": "Keep {old}. To find the fault, start at the stations that lose most.",
    "mixed": "Decide whether the gain matters more to you than the loss. Until then, keep {old}.",
    "no detectable change": (
        "Either version will do, as far as these observations can tell. More stations would tell more."
    ),
    "too little data": "Run both versions over a longer common period, or at more stations.",
}


def advice_on(
    verdict: str, old: str, new: str, has_gaps: bool, is_implausible: bool, doubts: Sequence[str]
) -> str:
    """What to do next. `doubts` are the metrics whose own intervals show a loss."""
    if has_gaps:
        return (
            f"Keep {old}. Find why {new} gives no usable value at those steps, and deliver its output again."
        )
    if is_implausible:
        return f"Keep {old}. Check the unit and the sign of the output of {new}."
    if doubts and verdict == "no detectable change":
        return (
            f"Be careful with {new}: it looks worse in {listed([METRIC_LABELS[name] for name in doubts])}, "
            "though among so many tests that may be chance. Test it at more stations or years."
        )
    return _ADVICE[verdict].format(old=old, new=new)


def ranks_by_version(ranking: pl.DataFrame) -> dict[str, dict[str, str]]:
    """From one target's rows of `ranking`: by version and metric, "2 (1 to 3)". In order of RMSE."""
    ranks: dict[str, dict[str, str]] = {
        model: {} for model in ranking.filter(metric="rmse").sort("rank", "model")["model"]
    }
    for metric in METRIC_LABELS if ranks else ():
        for model, rank, best, worst in ranking.filter(metric=metric)[
            "model", "rank", "rank_best", "rank_worst"
        ].rows():
            ranks[model][metric] = (
                f"{rank} ({min(best, rank)} to {max(worst, rank)})" if best < worst else str(rank)
            )
    return ranks


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def unit_of(metric: str, target: str) -> str:
    if metric.endswith("information"):
        return "nats"
    if metric in GAP_METRICS:
        return "of the steps"
    return "" if metric == "anomaly_correlation" or target not in VARIABLES else VARIABLES[target].unit


def reason_from(metrics: Sequence[dict[str, Any]], target: str) -> str:
    """From rows of `comparison_metrics`: the changes that count, or else the smallest that would have."""

    def amount(row: dict[str, Any], column: str, sign: str = "") -> str:
        number = f"{row[column]:{sign}.0f}" if abs(row[column]) >= 100 else f"{row[column]:{sign}.2g}"
        return f"{METRIC_LABELS[row['metric']]} {number} {unit_of(row['metric'], target)}".rstrip()

    sentences = []
    for outcome, opening in (("loss", "Worse"), ("gain", "Better")):
        if counted := [amount(row, "change", "+") for row in metrics if row["outcome"] == outcome]:
            sentences.append(f"{opening}: {', '.join(counted)}.")
    passed = [
        row for row in metrics if not row["outcome"] and abs(row["change"]) > row["smallest_detectable"]
    ]
    if excused := [
        amount(row, "change", "+") for row in passed if row["metric"] in ("absolute_bias", "ubrmse")
    ]:
        sentences.append(f"Not counted, since the RMSE moves the other way: {', '.join(excused)}.")
    smallest = ", ".join(amount(row, "smallest_detectable") for row in metrics)
    return " ".join(sentences) or f"No change counts. The smallest that could have been seen: {smallest}."
