"""`run = "sebs"`: hourly latent heat from a tower's own radiation and weather."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

from ...lib.physics import sebs as physics
from ...lib.physics.evaporation import humidity_of, standard_pressure
from ...warehouse.errors import UsageError, suggest
from ...warehouse.pairing import DAY, Steps, as_times, read_steps
from ...warehouse.project import Project
from ...warehouse.project.conditionals import Satellite
from ...warehouse.reader import Snapshot
from ..batches import site_batches
from ..runtime import task
from .overpasses import HOUR, TimeSeries, read_time_series
from .vegetation import VEGETATION, Vegetation, fixed_fractions

INPUTS = (
    *("air_temperature", "specific_humidity", "wind_speed", "pressure", "surface_temperature"),
    *("relative_humidity", "vapour_pressure_deficit"),
    *("net_radiation", "shortwave_down", "shortwave_up", "longwave_down", "longwave_up"),
)

_REMEDIES = {
    "surface_temperature": "longwave_up and longwave_down, or surface_temperature",
    "net_radiation": "net_radiation, or shortwave_down, shortwave_up and longwave_down",
    "pressure": "pressure, or elevation_m in the sites table",
    "leaf_area_index": "leaf_area_index in the sites table, or vegetation_fraction",
    "vegetation_fraction": "leaf_area_index in the sites table, or vegetation_fraction",
    "canopy_height": "canopy_height_m in the sites table",
    "measurement_height": "measurement_height_m in the sites table",
}


Failures = dict[str, list[str]]
"""The sites where SEBS cannot run, by cause."""


@dataclass(frozen=True)
class TowerRun:
    """The daytime hours with unstable or neutral air for which SEBS has an answer."""

    ends: np.ndarray
    conditions: physics.Conditions
    latent_heat: np.ndarray

    def surrogate(self, site: str, section: Satellite, seed: int) -> TimeSeries:
        """Latent heat as (hour, draw), with a satellite's error in the surface temperature."""
        draws = physics.surrogate_latent_heat(
            self.conditions,
            emissivity=section.emissivity,
            error_k=section.temperature_error_k,
            draws=section.draws,
            rng=np.random.default_rng([seed, crc32(site.encode())]),
        )
        return TimeSeries(self.ends, np.full(len(self.ends), HOUR), draws)


def input_datasets(project: Project, name: str) -> list[str]:
    measured = [*project.observations, *project.forcing]
    chosen = project.satellite[name].inputs or measured
    for dataset in chosen:
        if dataset not in measured:
            raise UsageError(
                f"satellite.{name}.inputs: no observations or forcing are named {dataset!r}; "
                f"{suggest(dataset, measured)}"
            )
    return list(chosen)


def tower_batches(snapshot: Snapshot, project: Project, name: str, sites: list[str]) -> list[list[str]]:
    return site_batches(snapshot, sites, input_datasets(project, name), INPUTS)


@task(name="sebs")
def control_series(
    snapshot: Snapshot, project: Project, name: str, sites: list[str]
) -> tuple[pl.DataFrame, Failures]:
    """Rows for `store_series`."""
    runs, failures = _run_towers(snapshot, project, name, sites)
    # Empty values just outside what is stored withdraw the hours that this run no longer gives.
    frames = [
        snapshot.sql(
            """select site, 'latent_heat' as variable, null::double as value,
            unnest([min(first) - interval 1 second, max(last) + interval 1 second]) as time
            from sensors where dataset = ? and site in ? group by site""",
            [name, sites],
        )
    ]
    for site, run in runs.items():
        outputs = {"latent_heat": run.latent_heat, VEGETATION: run.conditions.vegetation_fraction}
        frames += [
            pl.DataFrame({"site": site, "variable": variable, "value": values, "time": as_times(run.ends)})
            for variable, values in outputs.items()
        ]
    return pl.concat(frames).with_columns(interval_seconds=HOUR), failures


def surrogate_records(
    snapshot: Snapshot, project: Project, name: str, sites: list[str]
) -> dict[str, TimeSeries]:
    return {
        site: run.surrogate(site, project.satellite[name], project.benchmark.seed)
        for batch in tower_batches(snapshot, project, name, sites)
        for site, run in _run_towers(snapshot, project, name, batch)[0].items()
    }


def _run_towers(
    snapshot: Snapshot, project: Project, name: str, sites: list[str]
) -> tuple[dict[str, TowerRun], Failures]:
    section, datasets = project.satellite[name], input_datasets(project, name)
    measured = read_time_series(snapshot, datasets, VEGETATION, sites)
    vegetation = Vegetation(measured, fixed_fractions(snapshot, project))
    weather = _read_hours(snapshot, datasets, sites)
    runs, failures = {}, defaultdict(list)
    for details in snapshot.sql("from sites where site in ? order by site", [sites]).iter_rows(named=True):
        site = details["site"]
        if site not in weather:
            failures["it needs weather and radiation at steps of an hour or less"].append(site)
            continue
        hours = weather[site]
        middles = hours.end_seconds - HOUR // 2
        given = _conditions(hours, details, vegetation.at(site, middles), section.emissivity)
        lacking = {_REMEDIES.get(key, key): None for key, values in given.items() if np.isnan(values).all()}
        if lacking:
            failures[f"it needs {'; '.join(lacking)}"].append(site)
            continue
        offset = details["utc_offset_hours"]
        if offset is None:
            offset = round((details["longitude"] or 0) / 15)
        fluxes = physics.sebs(physics.Conditions(**given))
        kept = physics.is_comparable(fluxes, (middles + offset * HOUR) % DAY / HOUR, section.hours)
        if not kept.any():
            cause = "no daytime hour has every input, unstable air and sensors above the canopy"
            failures[cause].append(site)
            continue
        conditions = physics.Conditions(**{key: values[kept] for key, values in given.items()})
        runs[site] = TowerRun(hours.end_seconds[kept], conditions, fluxes.latent_heat[kept])
    return runs, failures


def _read_hours(snapshot: Snapshot, datasets: list[str], sites: list[str]) -> dict[str, Steps]:
    """Each site's inputs by the hour, each variable from the first dataset that has it finely enough."""
    sources = snapshot.sql(
        """select dataset, variable, list(site) as sites from (
            select site, variable, arg_min(dataset, list_position($datasets::text[], dataset)) as dataset
            from sensors where dataset in $datasets::text[] and variable in $variables and site in $sites
            and flag is null and sensor is null and seconds <= n * $hour group by all) group by all""",
        {"datasets": datasets, "variables": list(INPUTS), "sites": sites, "hour": HOUR},
    )
    parts: dict[str, dict[str, Steps]] = defaultdict(dict)
    for dataset, variable, supplied in sources.iter_rows():
        for site, steps in read_steps(snapshot, dataset, [variable], HOUR, sites=supplied).items():
            parts[site][variable] = steps
    hours = {}
    for site, found in parts.items():
        grid = found.get("air_temperature") or found[min(found)]
        values = {variable: found.get(variable, grid).on(grid, variable) for variable in INPUTS}
        hours[site] = Steps(grid.first, HOUR, grid.utc_offset_seconds, values)
    return hours


def _conditions(
    hours: Steps, details: dict[str, Any], cover: np.ndarray, emissivity: float
) -> dict[str, np.ndarray]:
    def fixed(column: str) -> np.ndarray:
        return np.full(len(hours), np.nan if details[column] is None else details[column])

    measured = hours.values
    from_longwave = physics.radiometric_temperature(
        measured["longwave_up"], measured["longwave_down"], emissivity
    )
    surface = _first_known(from_longwave, measured["surface_temperature"])
    net_shortwave = measured["shortwave_down"] - measured["shortwave_up"]
    from_parts = physics.net_radiation(net_shortwave, measured["longwave_down"], surface, emissivity)
    return {
        **{name: measured[name] for name in ("air_temperature", "wind_speed")},
        "specific_humidity": humidity_of(measured, 1000 * standard_pressure(fixed("elevation_m"))),
        "surface_temperature": surface,
        "net_radiation": _first_known(from_parts, measured["net_radiation"]),
        "pressure": _first_known(measured["pressure"], 1000 * standard_pressure(fixed("elevation_m"))),
        "vegetation_fraction": _first_known(cover, physics.cover_from_leaf_area(fixed("leaf_area_index"))),
        "leaf_area_index": _first_known(fixed("leaf_area_index"), physics.leaf_area_from_cover(cover)),
        "canopy_height": fixed("canopy_height_m"),
        "measurement_height": fixed("measurement_height_m"),
    }


def _first_known(preferred: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(preferred), otherwise, preferred)
