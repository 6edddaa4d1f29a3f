"""What a version of the built-in model depends on, and which of its output must be made again."""

from datetime import datetime
from typing import Any

import polars as pl

from ..warehouse.basins import basin_areas
from ..warehouse.pairing import DAY
from ..warehouse.parameters import parameters_version
from ..warehouse.project import Project
from ..warehouse.reader import Snapshot
from ..warehouse.results import METHODS, DataVersions, fingerprint
from ..warehouse.time_series import as_delivered
from ..warehouse.variables import WEATHER


def model_provenance(snapshot: Snapshot, project: Project, name: str) -> dict[str, Any]:
    """All that a version of the built-in model depends on."""
    model = project.models[name]
    places = snapshot.sql(
        "select site, latitude, longitude, elevation_m, utc_offset_hours from sites order by site"
    )
    return {
        "forcing": model.forcing,
        "forcing_version": max(DataVersions(snapshot).of([model.forcing or ""], WEATHER).values(), default=0),
        "parameters": parameters_version(snapshot, model.parameters),
        "places": fingerprint([places.rows(), basin_areas(snapshot)]),
        "step_seconds": min(project.benchmark.step_seconds, DAY)
        if model.step is None
        else model.step_seconds,
        "method": METHODS["simulate"],
    }


def forcing_changes(snapshot: Snapshot, forcing: str, after_run: int) -> dict[str, datetime]:
    query = """select site, min(first) from changes where dataset = ? and variable in ? and run_id > ?
        group by site"""
    return dict(snapshot.sql(query, [forcing, list(WEATHER), after_run]).iter_rows())


def withdrawing_edges(spans: pl.DataFrame, changed_from: dict[str, datetime]) -> pl.DataFrame:
    """Empty values at the ends of the stored output, so that what the model no longer gives is withdrawn."""
    ends = [
        (site, time)
        for site, first, last in spans.iter_rows()
        for time in (max(first, changed_from.get(site, first)), last)
        if time >= changed_from.get(site, first)
    ]
    rows = pl.DataFrame(ends, {"site": pl.String, "time": pl.Datetime("us", "UTC")}, orient="row")
    return as_delivered(rows, variable="streamflow", interval_seconds=0)
