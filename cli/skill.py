"""Print the usual skill scores beside the information, and the ranking of many versions."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ..analysis.wording import METRIC_LABELS, RANKING_NOTE, count, ranks_by_version, unit_of
from ..dashboard.words import decimals_for
from ..warehouse import Snapshot
from .terminal import say, show_table

_MEDIANS = {"bias": "bias", "rmse": "RMSE", "correlation": "correlation", "kge": "KGE", "nse": "NSE"}
MEDIAN_SKILL = f"""select target, model, {", ".join(f"median({name}) as {name}" for name in _MEDIANS)}
    from skill group by all"""
_SUMMARY = f"""select target, model, n_sites, model_nats, {", ".join(_MEDIANS)} from ({MEDIAN_SKILL})
    join efficiencies using (target, model) where method = 'held-out' order by target, model"""


def show_stored_skill(snapshot: Snapshot) -> None:
    show_skill(snapshot.sql(_SUMMARY))
    show_ranking(snapshot.sql("from ranking order by target, model"))


def show_skill(summary: pl.DataFrame) -> None:
    """From a row for each target and version."""
    cells = [
        [
            *(row[name] for name in ("target", "model", "n_sites")),
            *(rounded(row, name) for name in ("model_nats", *_MEDIANS)),
            unit_of("rmse", row["target"]),
        ]
        for row in summary.to_dicts()
    ]
    if cells:
        headings = ["target", "model", "sites", "nats", *_MEDIANS.values(), "unit"]
        show_table(headings, cells, "Skill: information over all stations, and the median station's scores")


def rounded(row: Mapping[str, Any], name: str) -> str:
    """Errors are in the target's unit, so they get three figures and not three decimals."""
    if row[name] is None:
        return "-"
    return f"{row[name]:z.{decimals_for(row[name]) if name in ('bias', 'rmse') else 3}f}"


def show_ranking(ranking: pl.DataFrame) -> None:
    """Two versions need no ranking beside their verdict."""
    for (target,), rows in ranking.partition_by("target", as_dict=True).items():
        if rows["model"].n_unique() <= 2:
            continue
        if ranks := ranks_by_version(rows):
            headings = ["model", *(METRIC_LABELS[metric] for metric in next(iter(ranks.values())))]
            show_table(
                headings, [[model, *its.values()] for model, its in ranks.items()], f"Ranking for {target}"
            )
            say(RANKING_NOTE.format(stations=count(int(rows["n_sites"].drop_nulls()[0]), "station")))
        for note in rows["note"].drop_nulls().unique(maintain_order=True):
            say(note)
        say()
