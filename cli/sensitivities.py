"""Print which parameters are worth calibrating."""

from typing import Any

from ..analysis.screening import ABOUT_GROUPS, SELECTED_BY_TARGET, WITHOUT_AN_EMULATOR, outcome
from ..warehouse import Snapshot
from .terminal import grouped, say, show_table

_FEWEST_SHOWN, _MOST_SHOWN = 10, 40


def show_sensitivities(snapshot: Snapshot) -> None:
    """One line for each experiment and target."""
    if rows := snapshot.sql(SELECTED_BY_TARGET).rows():
        show_table(["experiment", "target", "most important first"], rows, "Parameters worth calibrating")
        if any("+" in selected for *_, selected in rows):
            say(ABOUT_GROUPS + "\n")
    query = """select reason, concat_ws(' ', experiment, target) from sensitivity_experiments
        where status <> 'complete' order by experiment, target"""
    absent: dict[str, str] = grouped(snapshot.sql(query).rows())
    for reason, names in absent.items():
        say(f"No sensitivities for {names}: {reason}.\n")


def show_experiment(snapshot: Snapshot, name: str) -> None:
    about = snapshot.sql("from sensitivity_experiments where experiment = ? order by target", [name])
    query = "from sensitivity_selection where experiment = ? order by rank, parameter"
    selection = snapshot.sql(query, [name])
    for row in about.iter_rows(named=True):
        title = f"{name}, {row['target']}" + (" (the emulator's sensitivity)" * (row["kind"] == "emulator"))
        if row["status"] == "complete":
            _show_target(title, row, selection.filter(target=row["target"]).to_dicts())
        else:
            say(f"{title}: {row['status']}, since {row['reason']}\n")
    if selection["parameter"].str.contains("+", literal=True).any():
        say(ABOUT_GROUPS)
    if "withheld" in about["status"]:
        say(f"{WITHOUT_AN_EMULATOR} The dashboard's Sensitivity page shows how.")


def _show_target(title: str, about: dict[str, Any], ranked: list[dict[str, Any]]) -> None:
    shown = [
        row
        for place, row in enumerate(ranked)
        if place < _FEWEST_SHOWN or row["is_selected"] or row["is_selected_by_calibration"]
    ][:_MOST_SHOWN]
    gauged = {"by calibration": "is_selected_by_calibration", "at gauges": "is_selected_at_gauges"}
    gauged = gauged if about["n_gauged"] else {}
    rows = [
        [
            *(row["rank"], row["parameter"], row["importance"] and round(row["importance"], 3)),
            *(outcome(row), row["n_locations_selected"]),
            *({True: "yes", False: "no"}.get(row[column]) for column in gauged.values()),
        ]
        for row in shown
    ]
    rule = f": top {about['top_percent']}%" if about["top_percent"] < 100 else ""
    show_table(["rank", "parameter", "importance", "outcome", "at locations", *gauged], rows, title + rule)
    say(
        f"{len(shown)} of {len(ranked)} shown. {about['n_runs']} runs, {about['n_failed_runs']} failed; "
        f"{about['n_locations']} locations, {about['n_gauged']} gauged."
        + (f" Note: {about['reason']}." if about["reason"] else "")
        + "\n"
    )
