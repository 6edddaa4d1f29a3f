"""The vegetation fraction at a station, from whatever the project has."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...lib.benchmark.climatology import in_season
from ...lib.benchmark.station import DAY
from ...warehouse.parameters import read_parameters
from ...warehouse.project import Project
from ...warehouse.reader import Snapshot
from ..sources.tables.headers import plain_name
from .overpasses import TimeSeries, nearest

VEGETATION = "vegetation_fraction"
_PARAMETER_NAMES = (VEGETATION, "greenness")
_REACH = 16 * DAY


def fixed_fractions(snapshot: Snapshot, project: Project) -> dict[str, list[float]]:
    """By site, one fraction or twelve monthly ones: from the sites table, else the first parameter set."""
    found = {}
    for site, text in snapshot.sql("select site, attributes from sites where attributes is not null").rows():
        cell = {plain_name(name): value for name, value in json.loads(text).items()}.get(VEGETATION)
        found[site] = [
            pl.Series([str(cell).replace(",", ".")]).cast(float, strict=False).fill_null(np.nan)[0]
        ]
    found = {site: values for site, values in found.items() if _are_fractions(values)}
    for dataset in project.parameters:
        for site, parameters in read_parameters(snapshot, dataset).items():
            for name in _PARAMETER_NAMES:
                if name in parameters and _are_fractions(values := parameters[name].tolist()):
                    found.setdefault(site, values)
    return found


def _are_fractions(values: list[float]) -> bool:
    return all(0 <= value <= 1 for value in values)


@dataclass(frozen=True)
class Vegetation:
    """A measured series where one is near in time, and otherwise the site's fixed or monthly value."""

    measured: Mapping[str, TimeSeries]
    fixed: Mapping[str, list[float]]

    def at(self, site: str, seconds: np.ndarray) -> np.ndarray:
        usual = in_season(np.array(self.fixed.get(site, [np.nan])), seconds)
        if site not in self.measured:
            return usual
        measured = nearest(self.measured[site], seconds, _REACH)
        return np.where(np.isnan(measured), usual, measured)
