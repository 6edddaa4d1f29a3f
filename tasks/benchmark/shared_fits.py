"""The regressions that never see a version, which all versions of a target and forcing share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...lib.benchmark.folds import FEWEST_SITES
from ...lib.benchmark.memory import StationMemory
from ...lib.benchmark.per_site import SiteRegression
from ...lib.benchmark.pooled import Parameters
from ...lib.benchmark.predictors import ParameterRegressions, StationPredictions
from ...lib.benchmark.station import Station
from ...warehouse.results import Provenance
from .stored import content_key
from .study import Study
from .survey import Survey


@dataclass(frozen=True, eq=False)
class SharedFits:
    at_site: Mapping[str, SiteRegression]
    memory: StationMemory
    pooled: Mapping[str, ParameterRegressions | None]
    """By version. Those with one parameter set have the same."""
    device: str

    @classmethod
    def gather(
        cls, study: Study, training: Provenance, fits: Mapping[str, Any], parameters: Mapping[str, str | None]
    ) -> "SharedFits":
        """`parameters` has the fingerprint of each version's parameter set, or None if it has no bound."""
        names = {its: study.project.models[model].parameters for model, its in parameters.items() if its}
        pooled = {}
        for its, name in names.items():
            regression, memory = (fits[key] for key in training["pooled"][its])
            pooled[its] = ParameterRegressions(regression, memory, study.parameters(name))
        at_site = {site: fits[key] for site, key in training["sites"].items()}
        by_version = {model: pooled.get(its or "") for model, its in parameters.items()}
        return cls(at_site, fits[training["memory"]], by_version, study.project.benchmark.device)

    def at(self, sites: Collection[str]) -> "SharedFits":
        """What a task at these stations needs."""
        return replace(self, at_site={site: self.at_site[site] for site in sites})

    def predictions(self, station: Station) -> StationPredictions:
        return StationPredictions(station, self.at_site[station.name], self.memory, self.device)


def new_training(survey: Survey, run_id: int) -> dict[str, Any]:
    """Name the regressions by hashes of what they are trained on, so that unchanged ones are found again."""
    sites = {site: outline.key for site, outline in survey.stations.items()}
    return {"run": run_id, "sites": sites, "memory": content_key("memory", sites), "pooled": {}}


def pooled_keys(survey: Survey, fingerprint: str) -> list[str]:
    """Of a parameter set's processes, and of its network."""
    data = [outline.key for outline in survey.stations.values()]
    return [content_key(kind, data, survey.groups, fingerprint) for kind in ("pooled", "pooled memory")]


def can_bound_parameters(survey: Survey, model: str, parameters: Mapping[str, Parameters]) -> bool:
    sites = survey.outputs[model]
    is_known = any(np.isfinite(values).any() for site in sites for values in parameters[site].values())
    return is_known and len({survey.groups[site] for site in sites}) >= FEWEST_SITES
