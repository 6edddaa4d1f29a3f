"""Print verdicts."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from ..analysis.deciding import PART_COLUMNS, deciding_score, worst_first
from ..analysis.wording import METRIC_LABELS, NAT, count, unit_of
from ..warehouse import Snapshot
from .terminal import grouped, say, show_table

if TYPE_CHECKING:
    from ..analysis.comparison import Comparison

Row = Mapping[str, Any]

_STYLES = {"better": "bold green", "worse": "bold red", "mixed": "bold yellow"}
_CHANGES = {"change_nats": "information", "anomaly_change_nats": "anomaly information", "rmse_change": "RMSE"}


def exit_code(verdicts: Collection[str]) -> int:
    if "worse" in verdicts or "mixed" in verdicts:
        return 3
    return 4 if "too little data" in verdicts or not verdicts else 0


def show_verdicts(snapshot: Snapshot) -> None:
    """Each version against the baseline."""
    if len(verdicts := snapshot.sql("from comparisons order by model, target")):
        show_judged(verdicts)
        say(f"`landaudit compare OLD NEW` shows where the versions differ. {NAT}\n")


def show_judged(verdicts: pl.DataFrame) -> None:
    """Rows of `comparisons` that share their baseline."""
    if not (rows := verdicts.to_dicts()):
        return
    names = ["model", "target", "verdict", *["cause"] * any(row["cause"] for row in rows)]
    cells = [
        [
            *(row[name] for name in names),
            *(_estimate(row, name) for name in ("change_nats", "anomaly_change_nats")),
        ]
        for row in rows
    ]
    title = f"Verdicts against {rows[0]['baseline']}; changes in nats [95% interval]"
    show_table([*names, "information", "anomaly information"], cells, title)
    for row in rows:
        told = filter(None, (row[name] for name in ("reason", "coverage_note", "advice")))
        say(f"{row['model']}, {row['target']}: {' '.join(told)}")
    unclear = [row for row in rows if row["cause"] in ("several", "not separable")]
    for note, models in grouped((row["cause_note"], row["model"]) for row in unclear).items():
        say(f"Cause for {models}: {note}")


def show_comparison(comparison: "Comparison", sites: pl.DataFrame, n_stations: int) -> None:
    """`sites` gives the stations' places. `n_stations` of those that lose most and gain most are listed."""
    for row in comparison.verdicts.to_dicts():
        target = row["target"]
        say(f"{target}: {row['verdict']}", _STYLES.get(row["verdict"], "bold"))
        say(row["reason"])
        if row["n"]:
            say(
                row["coverage_note"]
                or f"Judged on {count(row['n'], 'step')} at {count(row['n_sites'], 'station')}."
            )
        say(f"Next: {row['advice']}")
        if row["is_identical"] or not row["n"]:
            say()
            continue
        if row["cause"]:
            say(f"Cause: {row['cause']}. {row['cause_note']}")
        for step in comparison.steps.filter(target=target).to_dicts():
            way = f"{step['cause']}, {step['from_model']} to {step['to_model']}"
            say(f"  {way}: {step['verdict']}, {_estimate(step, 'change_nats')} nats")
        offered = {"the forcing": "forcing_change_nats", "forcing and parameters": "parameter_change_nats"}
        for inputs, name in offered.items():
            if row[name]:
                say(f"Change in the information offered by {inputs}: {_estimate(row, name)} nats")
        say()
        metrics = comparison.metrics.filter(target=target)
        _show_metrics(metrics, row)
        if len(parts := comparison.parts.filter(target=target)):
            _show_stations(parts.filter(dimension="site"), sites, n_stations, deciding_score(metrics))
            _show_parts(parts.filter(pl.col("dimension") != "site"))
    if len(comparison.verdicts):
        say(f"{NAT}\n")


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
    headings = [pair["baseline"], pair["model"], "change [95%]", "p (Holm)", "detectable", "counts as"]
    show_table(["", "", *headings], cells)


def _show_stations(parts: pl.DataFrame, sites: pl.DataFrame, n_stations: int, score: str) -> None:
    rows = worst_first(parts.join(sites, left_on="part", right_on="site", how="left"), score).to_dicts()
    # Information moves even where the output did not, so the RMSE does the counting.
    risen = (parts["rmse_change"] > 0).sum()
    label = _CHANGES[PART_COLUMNS[score]]
    title = f"The RMSE rose at {risen} of {len(parts)} stations. The worst by {label} come first"
    if len(rows) > 2 * n_stations:
        title += "; these are the two ends (--stations N lists more)"
        rows = rows[:n_stations] + rows[-n_stations:]
    cells = [[row["part"], row["latitude"], row["longitude"], *_changes(row)] for row in rows]
    show_table(["site", "latitude", "longitude", "steps", *_CHANGES.values()], cells, title)


def _show_parts(parts: pl.DataFrame) -> None:
    cells = [[row["dimension"].replace("_", " "), row["part"], *_changes(row)] for row in parts.to_dicts()]
    show_table(["by", "", "steps", *_CHANGES.values()], cells, "Where else: changes [95%, each by itself]")


def _changes(row: Row) -> list[Any]:
    return [row["n"], *(_estimate(row, name) for name in _CHANGES)]


def _number(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}z.{1 if abs(value) >= 10 else 3}f}"


def _estimate(row: Row, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return _number(row[name], "+") + ("" if low is None else f" [{_number(low)}, {_number(high)}]")
