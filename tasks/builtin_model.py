"""Run the built-in model on stored forcing and parameters."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime

import numpy as np
import polars as pl

from ..lib.physics.classes import expand_classes
from ..lib.physics.land_model import OUTPUTS, Weather, parameter_sets, prepare_weather, simulate
from ..lib.physics.parameters import PARAMETERS, parameter_faults
from ..lib.physics.routing import routing_for_area
from ..warehouse.basins import basin_areas
from ..warehouse.errors import InputError, listed
from ..warehouse.pairing import Steps, as_times, read_steps
from ..warehouse.parameters import read_parameters
from ..warehouse.project.models import Model
from ..warehouse.reader import Snapshot
from ..warehouse.time_series import as_delivered
from ..warehouse.variables import WEATHER
from .runtime import task

_DECIMALS = 7  # far below any sensor's precision, and it halves the stored size
_NEEDED = ("precipitation", "air_temperature")

SiteParameters = Mapping[str, float]


def runnable_sites(snapshot: Snapshot, model: Model) -> tuple[dict[str, SiteParameters], list[str]]:
    """The checked parameters of each site where the model can run, and notes on the other sites."""
    query = "select distinct site, variable from changes where dataset = ? and variable in ? order by all"
    held = snapshot.sql(query, [model.forcing, list(_NEEDED)])
    if lacking := [name for name in _NEEDED if name not in held["variable"]]:
        raise InputError(f"the built-in model needs {' and '.join(lacking)}, which {model.forcing!r} lacks")
    n_held = Counter(held["site"])
    sites = list(n_held)
    placed = set(snapshot.sql("select site from sites where latitude is not null")["site"])
    parameters = _site_parameters(snapshot, model.parameters) if model.parameters else {s: {} for s in sites}
    wants = {
        " or ".join(_NEEDED): [site for site in sites if n_held[site] < len(_NEEDED)],
        "latitude": [site for site in sites if site not in placed],
        f"parameters in {model.parameters!r}": [site for site in sites if site not in parameters],
    }
    left_out = {site for its in wants.values() for site in its}
    notes = [
        f"not run at {len(its)} sites without {want}: {listed(its)}" for want, its in wants.items() if its
    ]
    if len(left_out) == len(sites):
        raise InputError("; ".join(notes))
    areas = basin_areas(snapshot)
    return {site: _routed(parameters[site], areas.get(site)) for site in sites if site not in left_out}, notes


def _routed(given: SiteParameters, area_km2: float | None) -> SiteParameters:
    """A basin whose parameters say nothing of routing gets that of its area."""
    if area_km2 is None or np.isfinite(given.get("route_scale", np.nan)):
        return given
    usual = routing_for_area(area_km2)
    shape = given["route_shape"] if np.isfinite(given.get("route_shape", np.nan)) else usual["route_shape"]
    return {**given, "route_shape": shape, "route_scale": usual["route_scale"] * usual["route_shape"] / shape}


def read_weather(
    snapshot: Snapshot, forcing: str, step_seconds: int, sites: Collection[str]
) -> dict[str, tuple[Steps, Weather]]:
    """Each site's forcing on its grid of steps, and as the model reads it."""
    query = "from sites where site in ?::text[]"
    places = {row["site"]: row for row in snapshot.sql(query, [list(sites)]).iter_rows(named=True)}
    prepared = {}
    for site, steps in read_steps(snapshot, forcing, WEATHER, step_seconds, sites=sites).items():
        nothing = dict.fromkeys(_NEEDED, np.full(len(steps), np.nan))  # where every value is flagged
        weather = prepare_weather(
            {**nothing, **steps.values},
            steps.end_seconds.astype("datetime64[s]"),
            step_hours=step_seconds // 3600,
            latitude=places[site]["latitude"],
            longitude=places[site]["longitude"] or 0,
            elevation_m=places[site]["elevation_m"] or 0,
        )
        prepared[site] = steps, weather
    return prepared


@task
def simulate_sites(
    snapshot: Snapshot,
    forcing: str,
    step_seconds: int,
    parameters: Mapping[str, SiteParameters],
    changed_from: Mapping[str, datetime],
) -> list[pl.DataFrame]:
    """Rows of `series` for the sites in `parameters`, less those that `changed_from` cannot have altered."""
    frames = []
    for site, (steps, weather) in read_weather(snapshot, forcing, step_seconds, parameters).items():
        run = simulate(weather, parameter_sets(parameters[site]))
        start = 0
        if site in changed_from:
            start = int(np.searchsorted(steps.end_seconds, changed_from[site].timestamp())) - 1
            # The first year is also the spin-up, so until it is whole a change reaches back to the beginning.
            second_year = weather.first[0] + weather.steps_per_year
            start = start if weather.steps["is_trusted"][0, second_year : max(start, 0)].any() else 0
        times = as_times(steps.end_seconds[start:]).to_frame()
        for variable in OUTPUTS:
            values = pl.Series(run[variable][0, 0, start:].round(_DECIMALS))
            frames.append(
                as_delivered(times, site=site, variable=variable, interval_seconds=step_seconds, value=values)
            )
    return frames


def _site_parameters(snapshot: Snapshot, dataset: str) -> dict[str, SiteParameters]:
    usable = {*PARAMETERS, "soil_class", "vegetation_class"}
    by_site: dict[str, SiteParameters] = {}
    for site, columns in read_parameters(snapshot, dataset).items():
        where = f"parameters {dataset!r}, site {site}"
        own = {name: values for name, values in columns.items() if name in usable}
        if monthly := [name for name, values in own.items() if len(values) > 1]:
            raise InputError(f"{where}: the built-in model takes one value of {monthly[0]}, not one a month")
        if not any(np.isfinite(values[0]) for values in own.values()):
            continue
        try:
            given = expand_classes({name: values[0] for name, values in own.items()})
        except ValueError as error:
            raise InputError(f"{where}: {error}") from None
        if fault := parameter_faults(parameter_sets(given)).item():
            raise InputError(f"{where}: {fault}")
        by_site[site] = {name: float(value) for name, value in given.items()}
    if not by_site:
        raise InputError(
            f"parameters {dataset!r} hold nothing that the built-in model uses, such as soil_class, "
            "vegetation_class, porosity or uztwm"
        )
    return by_site
