"""The `simulate` stage: keep each version with `run = "sac-sma"` in step with its forcing and parameters."""

from datetime import datetime
from typing import Any

import polars as pl

from ..tasks.batches import site_batches
from ..tasks.runtime import CORES
from ..warehouse.errors import InputError
from ..warehouse.parameters import parameters_version
from ..warehouse.reader import Snapshot
from ..warehouse.results import METHODS, DataVersions, Result, StoredResult, current_results, fingerprint
from ..warehouse.series import store_series
from ..warehouse.time_series import as_delivered
from ..warehouse.variables import WEATHER
from .run import Run

STAGE = "simulate"
_SOURCE = "sac-sma"
_STEPS_SECONDS = (3600, 10_800, 86_400)
_ROWS_PER_COMMIT = 1_000_000


def simulate(run: Run) -> None:
    warehouse = run.warehouse
    names = [name for name, model in run.project.models.items() if model.run]
    stored, results = current_results(warehouse, STAGE), []
    for name in names:
        provenance, before = model_provenance(run, name), stored.get((name,))
        if before and not before.changes(provenance):
            continue
        try:
            with warehouse.all_or_nothing():
                _simulate_version(run, name, provenance, before)
            results.append(Result((name,), provenance, {}))
        except InputError as error:
            run.fail(f"models.{name}: {error}")
    warehouse.publish(STAGE, results, keep=[(name,) for name in names])


def model_provenance(run: Run, name: str) -> dict[str, Any]:
    """All that a version of the built-in model depends on."""
    model = run.project.models[name]
    places = run.warehouse.sql(
        "select site, latitude, longitude, elevation_m, utc_offset_hours from sites order by site"
    )
    return {
        "forcing": model.forcing,
        "forcing_version": DataVersions(run.warehouse).of([model.forcing], WEATHER).get(model.forcing, 0),
        "parameters": parameters_version(run.warehouse, model.parameters),
        "places": fingerprint(places.rows()),
        "step_seconds": run.project.benchmark.step_seconds if model.step is None else model.step_seconds,
        "method": METHODS["simulate"],
    }


def _simulate_version(run: Run, name: str, provenance: dict[str, Any], before: StoredResult | None) -> None:
    from ..tasks.builtin_model import runnable_sites, simulate_sites

    warehouse, model, step = run.warehouse, run.project.models[name], provenance["step_seconds"]
    if step not in _STEPS_SECONDS:
        raise InputError('the built-in model runs at a `step` of "1h", "3h" or "1d"')
    parameters, notes = runnable_sites(warehouse, model)
    for note in notes:
        run.say(f"models.{name}: {note}")
    spans = warehouse.sql(
        "select site, min(first) as first, max(last) as last from changes where dataset = ? group by site",
        [name],
    )
    changed_from: dict[str, datetime] = {}
    sites = sorted({*parameters, *spans["site"]})
    if before and set(before.changes(provenance)) == {"forcing_version"}:
        changed_from = _forcing_changes(warehouse, model.forcing, before.provenance["forcing_version"])
        sites = [site for site in sites if site in changed_from]

    batches = site_batches(warehouse, sites, [model.forcing], WEATHER, slots=CORES)
    calls = [
        (warehouse, model.forcing, step, {s: parameters[s] for s in batch if s in parameters}, changed_from)
        for batch in batches
    ]
    # The output is whole series, which only this process may store, so a cluster would just pass it around.
    outputs = run.map(simulate_sites, calls, f"Running {name}", local=True)
    pending: list[pl.DataFrame] = []
    for frames, batch in zip(outputs, batches, strict=True):
        pending += [*frames, _edges(spans.filter(pl.col("site").is_in(batch)), changed_from)]
        if (size := sum(map(len, pending))) >= _ROWS_PER_COMMIT or (size and batch is batches[-1]):
            store_series(warehouse, name, pl.concat(pending), _SOURCE)
            pending = []


def _forcing_changes(snapshot: Snapshot, forcing: str, after_run: int) -> dict[str, datetime]:
    query = """select site, min(first) from changes where dataset = ? and variable in ? and run_id > ?
        group by site"""
    return dict(snapshot.sql(query, [forcing, list(WEATHER), after_run]).iter_rows())


def _edges(spans: pl.DataFrame, changed_from: dict[str, datetime]) -> pl.DataFrame:
    """Empty values at the ends of the stored output, so that what the model no longer gives is withdrawn."""
    ends = [
        (site, time)
        for site, first, last in spans.iter_rows()
        for time in (max(first, changed_from.get(site, first)), last)
        if time >= changed_from.get(site, first)
    ]
    rows = pl.DataFrame(ends, {"site": pl.String, "time": pl.Datetime("us", "UTC")}, orient="row")
    return as_delivered(rows, variable="streamflow", interval_seconds=0)
