"""Would the drought map change between two versions, and is the new one the better map?"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

from ..warehouse.project import Project
from ..warehouse.reader import Snapshot
from .drought_series import SEASONS

_NOT_OBSERVED = (
    " No observations of this variable are stored, so this counts every station as if it had them."
)


class DroughtComparison(NamedTuple):
    changes: pl.DataFrame
    """Rows of `drought_changes`."""
    verdicts: pl.DataFrame
    """Rows of `drought_comparisons`."""
    maps: pl.DataFrame
    """Rows of `map_summaries`, if a run has mapped this pair."""

    @property
    def is_worse(self) -> bool:
        return "worse" in self.verdicts["verdict"]


def compare_drought(snapshot: Snapshot, project: Project, old: str, new: str) -> DroughtComparison:
    """The comparison that a run has stored, or else one worked out. Without `[drought]` it has only maps."""
    query = "select * exclude (run_id, result_id) from {} where baseline = ? and model = ? order by target"
    changes, verdicts, maps = (
        snapshot.sql(query.format(table), [old, new])
        for table in ("drought_changes", "drought_comparisons", "map_summaries")
    )
    if project.drought is None:
        changes, verdicts = changes.clear(), verdicts.clear()
    elif changes.is_empty():
        from .drought_skill import work_out_comparison  # numba and scipy would slow every other comparison

        worked_out = work_out_comparison(snapshot, project, old, new)
        changes, verdicts = worked_out[0].select(changes.columns), worked_out[1].select(verdicts.columns)
    season = pl.when(dimension="season").then(pl.col("part").cast(pl.Enum(SEASONS), strict=False))
    changes = changes.sort("target", "dimension", season, "part")
    return DroughtComparison(changes, verdicts.sort("target", "reference"), maps)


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
        return "No station lies on the grid, so the stations see none of the change."
    caveat = "" if summary["do_stations_observe"] else _NOT_OBSERVED
    return (
        f"{summary['unseen_share']:.0%} of the change lies in cells that are neither near a station nor like "
        f"one, so no verdict covers it. {summary['far_share']:.0%} lies more than {summary['near_km']:g} km "
        f"from a station, and {summary['unlike_share']:.0%} in cells that are like no station's cell.{caveat}"
    )
