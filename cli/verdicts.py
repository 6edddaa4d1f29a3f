"""Print verdicts and open alerts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from ..analysis.wording import METRIC_LABELS, unit_of
from ..warehouse import Snapshot
from .terminal import say, show_table

if TYPE_CHECKING:
    from ..analysis.comparison import Comparison

Row = Mapping[str, Any]

_STYLES = {"better": "bold green", "worse": "bold red", "mixed": "bold yellow"}
_SITES_AT_EACH_END = 3
_MOST_ALERTS = 20


def show_verdicts(snapshot: Snapshot) -> None:
    """Each version against the baseline, then the alerts that are open."""
    rows = snapshot.sql("from comparisons order by model, target").to_dicts()
    if rows:
        cells = [
            [
                *(row[name] for name in ("model", "target", "verdict", "cause")),
                *(_estimate(row, name) for name in ("change_nats", "anomaly_change_nats")),
            ]
            for row in rows
        ]
        title = f"Verdicts against {rows[0]['baseline']}; changes in nats [95% interval]"
        show_table(
            ["model", "target", "verdict", "cause", "information", "anomaly information"], cells, title
        )
        for row in rows:
            say(f"{row['model']}, {row['target']}: {row['reason']}")
        for model, note in dict.fromkeys((row["model"], row["cause_note"]) for row in rows):
            if any(row["model"] == model and row["cause"] in ("several", "not separable") for row in rows):
                say(f"Cause for {model}: {note}")
        say("`landaudit compare OLD NEW` shows where the versions differ.\n")
    alerts = snapshot.sql("select kind, message from alerts where cleared is null order by alert_id").rows()
    if alerts:
        say("Open alerts", "bold")
        for kind, message in alerts[:_MOST_ALERTS]:
            say(f"{kind}: {message}", "yellow")
        if more := len(alerts[_MOST_ALERTS:]):
            say(f"{more} more are in the `alerts` view.")
        say()


def show_comparison(comparison: "Comparison") -> None:
    for row in comparison.verdicts.to_dicts():
        target = row["target"]
        say(f"{target}: {row['verdict']}", _STYLES.get(row["verdict"], "bold"))
        say(row["reason"])
        say(
            f"{row['n']:,} shared steps at {row['n_sites']} station{'s' * (row['n_sites'] != 1)}. Dropped: "
            f"{row['n_dropped_baseline']:,} that only {row['baseline']} has, "
            f"{row['n_dropped_model']:,} that only {row['model']} has."
        )
        if row["is_identical"] or not row["n"]:
            say()
            continue
        say(f"Cause: {row['cause']}. {row['cause_note']}")
        for step in comparison.steps.filter(target=target).to_dicts():
            way = f"{step['cause']}, {step['from_model']} to {step['to_model']}"
            say(f"  {way}: {step['verdict']}, {_estimate(step, 'change_nats')} nats")
        offered = {"the forcing": "forcing_change_nats", "forcing and parameters": "parameter_change_nats"}
        for inputs, name in offered.items():
            if row[name] is not None:
                say(f"Change in the information offered by {inputs}: {_estimate(row, name)} nats")
        say()
        _show_metrics(comparison.metrics.filter(target=target), row)
        _show_parts(comparison.parts.filter(target=target))


def _show_metrics(metrics: pl.DataFrame, pair: Row) -> None:
    cells = [
        [
            METRIC_LABELS[row["metric"]],
            unit_of(row["metric"], row["target"]),
            *(_number(row[name]) for name in ("baseline_value", "model_value")),
            _estimate(row, "change"),
            None if row["p_value"] is None else f"{row['p_value']:.2g}",
            _number(row["smallest_detectable"]),
            row["outcome"],
        ]
        for row in metrics.to_dicts()
    ]
    headings = [
        "",
        "",
        pair["baseline"],
        pair["model"],
        "change [95%]",
        "p (Holm)",
        "detectable",
        "counts as",
    ]
    show_table(headings, cells)


def _show_parts(parts: pl.DataFrame) -> None:
    if parts.is_empty():
        return
    sites = parts.filter(dimension="site").sort("anomaly_change_nats", nulls_last=True).to_dicts()
    title = "Where: changes [95%, each by itself]"
    if len(sites) > 2 * _SITES_AT_EACH_END:
        lost = sum((row["anomaly_change_nats"] or 0) < 0 for row in sites)
        title += f". Anomaly information fell at {lost} of {len(sites)} stations; these are the two ends"
        sites = sites[:_SITES_AT_EACH_END] + sites[-_SITES_AT_EACH_END:]
    cells = [
        [
            row["dimension"].replace("_", " "),
            row["part"],
            row["n"],
            *(_estimate(row, name) for name in ("change_nats", "anomaly_change_nats", "rmse_change")),
        ]
        for row in (*sites, *parts.filter(pl.col("dimension") != "site").to_dicts())
    ]
    show_table(["by", "", "steps", "information", "anomaly information", "RMSE"], cells, title)


def _number(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}z.{1 if abs(value) >= 10 else 3}f}"


def _estimate(row: Row, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return _number(row[name], "+") + ("" if low is None else f" [{_number(low)}, {_number(high)}]")
