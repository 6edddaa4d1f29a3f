"""The `simulate` stage: keep each version with `run = "sac-sma"` in step with its forcing and parameters."""

from datetime import datetime
from typing import Any

import polars as pl

from ..tasks.batches import site_batches
from ..tasks.runtime import CORES
from ..tasks.simulation_plan import forcing_changes, model_provenance, withdrawing_edges
from ..warehouse.errors import InputError
from ..warehouse.results import (
    Result,
    StoredResult,
    Subject,
    current_results,
)
from ..warehouse.series import store_series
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
    wanted: dict[Subject, Any] = {(name,): model_provenance(warehouse, run.project, name) for name in names}
    for (name,) in run.outdated(STAGE, wanted):
        provenance, before = wanted[name,], stored.get((name,))
        try:
            with warehouse.all_or_nothing():
                _simulate_version(run, name, provenance, before)
            results.append(Result((name,), provenance, {}))
        except InputError as error:
            run.fail(f"models.{name}: {error}")
    warehouse.publish(STAGE, results, keep=wanted)


def _simulate_version(run: Run, name: str, provenance: dict[str, Any], before: StoredResult | None) -> None:
    from ..tasks.builtin_model import runnable_sites, simulate_sites

    warehouse, model, step = run.warehouse, run.project.models[name], provenance["step_seconds"]
    forcing = provenance["forcing"]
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
        changed_from = forcing_changes(warehouse, forcing, before.provenance["forcing_version"])
        sites = [site for site in sites if site in changed_from]

    batches = site_batches(warehouse, sites, [forcing], WEATHER, slots=CORES)
    calls = [
        (warehouse, forcing, step, {s: parameters[s] for s in batch if s in parameters}, changed_from)
        for batch in batches
    ]
    # The output is whole series, which only this process may store, so a cluster would just pass it around.
    outputs = run.map(simulate_sites, calls, f"Running {name}", local=True)
    pending: list[pl.DataFrame] = []
    for frames, batch in zip(outputs, batches, strict=True):
        pending += [*frames, withdrawing_edges(spans.filter(pl.col("site").is_in(batch)), changed_from)]
        if (size := sum(map(len, pending))) >= _ROWS_PER_COMMIT or (size and batch is batches[-1]):
            store_series(warehouse, name, pl.concat(pending), _SOURCE)
            pending = []
