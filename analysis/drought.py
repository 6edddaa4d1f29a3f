"""Would the drought map change between two versions, and is the new one the better map?"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from ..warehouse.project import Project
from ..warehouse.reader import Snapshot
from ..warehouse.tables.drought import DROUGHT_CHANGES, DROUGHT_COMPARISONS

REFERENCE_NAMES = {"observed": "the observed percentiles", "monitor": "the Drought Monitor"}
SEASONS = ("winter", "spring", "summer", "autumn")


class DroughtComparison(NamedTuple):
    changes: pl.DataFrame
    """Rows of `drought_changes`."""
    verdicts: pl.DataFrame
    """Rows of `drought_comparisons`."""


def compare_drought(snapshot: Snapshot, project: Project, old: str, new: str) -> DroughtComparison:
    """The comparison that a run has stored, or else one worked out. It is empty without `[drought]`."""
    tables = (DROUGHT_CHANGES, DROUGHT_COMPARISONS)
    if project.drought is None:
        return DroughtComparison(*(table.conform() for table in tables))
    query = "from {} where baseline = ? and model = ?"
    stored = DroughtComparison(*(snapshot.sql(query.format(table.name), [old, new]) for table in tables))
    if len(stored.changes):
        return stored
    from .drought_skill import work_out_comparison  # numba and scipy would slow every other comparison

    return work_out_comparison(snapshot, project, old, new)


def change_sentence(changes: pl.DataFrame) -> str:
    """How often the category differs, from one target's rows of `drought_changes`."""
    whole = changes.filter(dimension="all").row(0, named=True)
    if not whole["n"]:
        return "The two versions share too short a record for drought categories."
    if not whole["differs_share"]:
        return f"The drought category is the same on all {whole['n']:,} station-days."
    season = changes.filter(dimension="season").sort("differs_share", "part").row(-1, named=True)
    return (
        f"The drought category differs on {whole['differs_share']:.1%} of {whole['n']:,} station-days: "
        f"{whole['model']} is drier on {whole['drier_share']:.1%} and wetter on {whole['wetter_share']:.1%}. "
        f"It differs most often in {season['part']} ({season['differs_share']:.1%})."
    )


def unseen_sentence(summary: Mapping[str, Any]) -> str:
    """What the stations cannot see, from a row of `map_summaries`."""
    if not summary["n_changed_cells"]:
        return "The two versions are the same in every cell."
    if not summary["n_stations"]:
        return "No station on the grid observes this variable, so the stations see none of the change."
    return (
        f"{summary['unseen_share']:.0%} of the change lies in cells that are neither near a station nor like "
        f"one, so no verdict covers it. {summary['far_share']:.0%} lies more than {summary['near_km']:g} km "
        f"from a station, and {summary['unlike_share']:.0%} in cells that are like no station's cell."
    )
