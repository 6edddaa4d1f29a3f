"""The regressions that a study needs, each under a hash of all that it depends on."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ...lib.benchmark import paper
from ...lib.benchmark.paper import Effort, Fit, Record
from ...lib.benchmark.paper_lags import fit_rain_alone
from ...lib.physics.classes import expand_classes
from ...warehouse import Snapshot
from ...warehouse.errors import InputError
from ...warehouse.project.benchmark import Benchmark
from ..benchmark.stored import content_key
from ..benchmark.study import Slice
from ..runtime import task
from . import METHOD_VERSION

_CONTROL_SITES = 3


@dataclass(frozen=True, eq=False)
class Job:
    """A regression that may be stored already."""

    key: str
    function: Callable[..., Fit]
    arguments: tuple[Any, ...]


class Plan:
    """The stations of a study whose record is long enough, and the regressions on them."""

    def __init__(self, whole: Slice, settings: Benchmark) -> None:
        self.whole, self.study, self.hours = whole, whole.study, paper.record_hours(whole.study.target)
        self.effort = Effort(settings.paper_tolerance, settings.seed, settings.device)
        chosen = (Record.choose(station, self.hours, settings.seed) for station in whole.stations)
        self.records = {record.station.name: record for record in chosen if record}
        self._hashes = {
            site: content_key(
                [settings.step, int(r.local_seconds[0]), r.has_rain], r.rows, r.observed, r.forcing
            )
            for site, r in self.records.items()
        }

    def at_sites(self) -> dict[str, Job]:
        return {site: self._job(paper.fit_at_site, [site], record) for site, record in self.records.items()}

    def controls(self) -> dict[str, Job]:
        """A few stations, each with the weather of the station half-way round the list."""
        sites = list(self.records)
        count, jobs = min(_CONTROL_SITES, len(sites)), {}
        for number in (k * len(sites) // count for k in range(count)):
            pair = sites[number], sites[(number + len(sites) // 2) % len(sites)]
            jobs[pair[0]] = self._job(paper.fit_on_meaningless_input, pair, *map(self.records.get, pair))
        return jobs

    def rain_alone(self) -> dict[str, Job]:
        return {site: self._job(fit_rain_alone, [site], r) for site, r in self.records.items() if r.has_rain}

    def across_sites(self, dataset: str | None) -> Job | None:
        """None where there is one station only, or the parameter set has nothing at these stations."""
        everywhere = self.study.parameters(dataset)
        parameters = {site: everywhere[site] for site in self.records}
        values = [values for its in parameters.values() for values in its.values()]
        if len(parameters) < 2 or not any(np.isfinite(each).any() for each in values):
            return None
        for site, its in parameters.items():
            try:
                parameters[site] = expand_classes(its)
            except ValueError as error:
                raise InputError(f"parameters {dataset!r}, site {site}: {error}") from None
        content = content_key(*(part for its in parameters.values() for pair in its.items() for part in pair))
        records = list(self.records.values())
        return self._job(paper.fit_across_sites, self.records, records, parameters, content=content)

    def _job(
        self, function: Callable[..., Fit], sites: Collection[str], *data: Any, content: str = ""
    ) -> Job:
        settings = [METHOD_VERSION, function.__name__, self.effort.tolerance, self.effort.seed]
        key = content_key(settings, [self._hashes[site] for site in sites], content)
        return Job(key, function, (*data, self.effort))


@task(name="regression of the paper")
def train(job: Job) -> Fit:
    return job.function(*job.arguments)


def load(snapshot: Snapshot, keys: Collection[str]) -> dict[str, Fit]:
    rows = snapshot.sql("from paper_regressions where key in ?", [list(keys)])
    return {
        key: Fit(
            rows["fitted"][row].to_numpy(),
            rows["n_processes"][row],
            rows["n_unconverged"][row],
            rows["inverse_length_scales"][row].to_numpy(),
        )
        for row, key in enumerate(rows["key"])
    }


def as_rows(fits: Mapping[str, Fit], run_id: int) -> pl.DataFrame:
    """Rows of `paper_regressions`."""
    return pl.DataFrame(
        {
            "key": key,
            "run_id": run_id,
            **{name: np.asarray(value).tolist() for name, value in vars(fit).items()},
        }
        for key, fit in fits.items()
    )
