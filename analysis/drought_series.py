"""The daily series that drought is worked out from, a few stations at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..warehouse.pairing import DAY, observation_sources, read_steps
from ..warehouse.project import Project
from ..warehouse.reader import Snapshot
from ..warehouse.series_slices import read_usable

OBSERVED, MONITOR = "observed", "monitor"
MONITOR_VARIABLE = "drought_category"
REFERENCE_NAMES = {OBSERVED: "the observed percentiles", MONITOR: "the Drought Monitor"}
SEASONS = ("winter", "spring", "summer", "autumn")

Sources = Mapping[str, Collection[str]]
"""The stations that each dataset supplies."""

_SITES_AT_ONCE = 64
_HELD = """select dataset, variable, site, sum(seconds) <= 86400 * sum(n) as is_daily from sensors
    where dataset in $datasets::text[] and variable in $targets::text[] and flag is null and sensor is null
    and (site in (select site from site_details) or not exists (from site_details))
    group by all order by all"""


class Daily(NamedTuple):
    days: np.ndarray
    """Ascending local dates."""
    values: np.ndarray

    def on(self, days: np.ndarray) -> np.ndarray:
        """The values of `days`, NaN where there is none."""
        place = np.searchsorted(self.days, days).clip(max=len(self.days) - 1)
        return np.where(self.days[place] == days, self.values[place], np.nan)


class Holdings:
    """Which versions and observations have which drought targets, and where."""

    def __init__(self, snapshot: Snapshot, project: Project) -> None:
        self._snapshot, self._project = snapshot, project
        targets = project.drought.targets if project.drought else ()
        bindings = {"datasets": [*project.observations, *project.models], "targets": list(targets)}
        self.sites: dict[tuple[str, str], list[str]] = {}
        """By dataset and target, the stations with daily or finer values."""
        self.too_coarse: dict[tuple[str, str], list[str]] = {}
        for dataset, target, site, is_daily in snapshot.sql(_HELD, bindings).iter_rows():
            (self.sites if is_daily else self.too_coarse).setdefault((dataset, target), []).append(site)
        self._references: dict[str, dict[str, Sources]] = {}

    def targets(self, *datasets: str) -> list[str]:
        """Those that all of `datasets` have."""
        held = dict.fromkeys(target for _, target in self.sites)
        return [target for target in held if all((name, target) in self.sites for name in datasets)]

    def references(self, target: str) -> dict[str, Sources]:
        """The sources of each reference that the project has for a target."""
        if target not in self._references:
            observed = {
                dataset: daily
                for dataset, sites in observation_sources(self._snapshot, self._project, target).items()
                if (daily := set(sites).intersection(self.sites.get((dataset, target), ())))
            }
            monitor = observation_sources(self._snapshot, self._project, MONITOR_VARIABLE)
            both: dict[str, Sources] = {OBSERVED: observed, MONITOR: monitor}
            self._references[target] = {name: sources for name, sources in both.items() if sources}
        return self._references[target]


def in_batches(sites: Sequence[str]) -> Iterator[Sequence[str]]:
    return (sites[start : start + _SITES_AT_ONCE] for start in range(0, len(sites), _SITES_AT_ONCE))


def read_days(snapshot: Snapshot, dataset: str, target: str, sites: Collection[str]) -> dict[str, Daily]:
    """A target's daily means or sums, by station."""
    return {
        site: Daily((steps.first + np.arange(len(steps))).astype("datetime64[D]"), steps.values[target])
        for site, steps in read_steps(snapshot, dataset, [target], DAY, sites=sites).items()
    }


def read_reference(
    snapshot: Snapshot, reference: str, sources: Sources, target: str, sites: Collection[str]
) -> dict[str, Daily]:
    """The observed values, or the Monitor's categories, at those of `sites` that have them."""
    found: dict[str, Daily] = {}
    for dataset, supplied in sources.items():
        if wanted := set(sites).intersection(supplied):
            found |= (
                read_days(snapshot, dataset, target, wanted)
                if reference == OBSERVED
                else _read_maps(snapshot, dataset, wanted)
            )
    return found


def _read_maps(snapshot: Snapshot, dataset: str, sites: Collection[str]) -> dict[str, Daily]:
    """A map that is given for a whole week shows the state on its first day."""
    offsets = dict(snapshot.sql("select site, coalesce(utc_offset_hours, 0) * 3600 from sites").iter_rows())
    found = {}
    for site, (ends, intervals, values) in read_usable(
        snapshot, dataset, MONITOR_VARIABLE, sites, None
    ).items():
        moments = ends - intervals + np.minimum(intervals, DAY) // 2
        # An instant at midnight UTC is a date, which the station's clock would move to the day before.
        local = moments + np.where((intervals == 0) & (moments % DAY == 0), 0, round(offsets.get(site, 0)))
        days, first = np.unique(local // DAY, return_index=True)
        found[site] = Daily(days.astype("datetime64[D]"), np.round(values[first]))
    return found
