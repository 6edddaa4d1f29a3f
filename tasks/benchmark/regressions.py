"""Tasks for the regressions that never see a model, and the keys that they are stored under."""

from collections.abc import Mapping

import numpy as np

from ...lib.benchmark.folds import site_folds
from ...lib.benchmark.inputs import forcing_inputs, transferable_inputs
from ...lib.benchmark.per_site import SiteRegression
from ...lib.benchmark.pooled import Parameters, PooledRegression, Sample
from ...lib.benchmark.station import Station
from ...warehouse.project.benchmark import Benchmark
from ..runtime import task
from .stored import content_key
from .study import Study
from .subjects import METHOD_VERSION

Predictions = dict[str, np.ndarray]


def site_key(station: Station, settings: Benchmark) -> str:
    used = slice(station.usable[-1] + 1)
    described = [
        METHOD_VERSION,
        settings.seed,
        settings.step,
        int(station.local_seconds[0]),
        *station.weather,
    ]
    return content_key(
        described, station.observed[used], *(values[used] for values in station.weather.values())
    )


def pooled_key(study: Study, parameters_version: str, settings: Benchmark) -> str:
    return content_key([site_key(s, settings) for s in study.stations], study.groups, parameters_version)


@task(name="per-station regression")
def predict_at_site(
    station: Station, fit: SiteRegression | None, settings: Benchmark
) -> tuple[SiteRegression, Predictions]:
    """Train a station's regression unless it is given, and predict with it."""
    fit = fit or SiteRegression.fit(station, settings.seed, settings.device)
    return fit, fit.predict(station, forcing_inputs(station, station.usable))


@task(name="pooled regression")
def predict_across_sites(
    study: Study, parameters: Mapping[str, Parameters], fit: PooledRegression | None, settings: Benchmark
) -> tuple[PooledRegression, dict[str, Predictions]]:
    """Train a parameter set's regression unless it is given, and predict at every station."""
    if fit is None:
        sample = Sample.draw(study.stations, parameters, settings.seed)
        fit = PooledRegression.fit(sample, site_folds(study.groups), settings.seed, settings.device)
    return fit, {
        station.name: fit.predict(
            station.name, transferable_inputs(station, parameters[station.name], station.usable)[0]
        )
        for station in study.stations
    }
