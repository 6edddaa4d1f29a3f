"""Print drought results and maps."""

import math
from collections.abc import Mapping
from typing import Any

from ..analysis.drought import DroughtComparison, change_sentence, unseen_sentence
from ..warehouse import Snapshot
from ..warehouse.variables import VARIABLES
from .terminal import say, show_table

Row = Mapping[str, Any]

_SCORES = {
    "rank_correlation": "rank correlation",
    "skill_score": "skill score",
    "detection": "D1+ detected",
    "false_alarm_ratio": "D1+ false alarms",
}
_STYLES = {"better": "bold green", "worse": "bold red"}


def show_drought(snapshot: Snapshot) -> None:
    """What a run has stored."""
    if rows := snapshot.sql("from drought_skill order by target, reference, model").to_dicts():
        keys = ["model", "target", "reference"]
        cells = [[*(row[key] for key in keys), *(_estimate(row, name) for name in _SCORES)] for row in rows]
        show_table([*keys, *_SCORES.values()], cells, "Drought skill [95% interval]")
    query = """select model, target, reference, verdict, skill_score_change, skill_score_change_low,
        skill_score_change_high, baseline from drought_comparisons order by all"""
    if rows := snapshot.sql(query).to_dicts():
        keys = ["model", "target", "reference", "verdict"]
        cells = [[*(row[key] for key in keys), _estimate(row, "skill_score_change")] for row in rows]
        show_table([*keys, "change in skill score"], cells, f"Drought against {rows[0]['baseline']}")
    for row in snapshot.sql("from map_summaries order by model, target").to_dicts():
        show_map(row)


def show_drought_comparison(comparison: DroughtComparison, n_stations: int) -> None:
    """For `compare`: each target's drought, and then the grid if a run has mapped this pair."""
    for (target,), changes in comparison.changes.partition_by("target", as_dict=True).items():
        say(f"Drought by {target}", "bold")
        say(change_sentence(changes))
        verdicts = comparison.verdicts.filter(target=target)
        for row in verdicts.to_dicts():
            say(f"{row['verdict'].capitalize()}. {row['reason']}", _STYLES.get(row["verdict"]))
        if verdicts.is_empty():
            say("Without observations or the Drought Monitor, it cannot be said which version is better.")
        for note in dict.fromkeys([*changes["note"].drop_nulls(), *verdicts["note"].drop_nulls()]):
            say(note)
        say()
        if changes["differs_share"].max():
            sites = changes.filter(dimension="site").sort("differs_share", "part", descending=[True, False])
            shares = ("differs_share", "drier_share", "wetter_share")
            cells = [
                [row["dimension"], row["part"], row["n"], *(f"{row[name]:.1%}" for name in shares)]
                for row in [
                    *changes.filter(dimension="season").to_dicts(),
                    *sites.head(n_stations).to_dicts(),
                ]
            ]
            title = "By season, and at the stations where it differs most"
            show_table(["by", "", "days", "category differs", "drier", "wetter"], cells, title)
    for row in comparison.maps.to_dicts():
        show_map(row)


def show_map(row: Row) -> None:
    """A row of `map_summaries`."""
    unit, differs = VARIABLES[row["target"]].unit, row["category_differs"]
    say(f"{row['target']} on the grid: {row['model']} against {row['baseline']}", "bold")
    say(
        f"From {row['first']} to {row['last']}, they differ in {row['n_changed_cells']:,} of "
        f"{row['n_cells']:,} cells. The mean difference is {row['mean_difference']:+z.3g} {unit}, and the "
        f"RMS difference {row['rms_difference']:.3g} {unit}."
    )
    if differs is not None and not math.isnan(differs):
        say(f"The drought category differs on {differs:.1%} of the days, averaged over the area.")
    say(unseen_sentence(row) + "\n")


def _estimate(row: Row, name: str) -> str | None:
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    if value is None:
        return None
    return f"{value:z.2f}" + ("" if low is None else f" [{low:z.2f}, {high:z.2f}]")
