"""Tasks that train: at each station, and on samples drawn from all of them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...lib.benchmark.assessment import fit_cycles
from ...lib.benchmark.per_site import SiteRegression
from ...lib.benchmark.pooled import Parameters, Sample
from ..runtime import task
from .study import Study


@dataclass(frozen=True)
class Draw:
    """How a sample for a regression across stations is to be drawn."""

    parameters: Mapping[str, Parameters]
    n_sites: int

    def at(self, sites: Collection[str]) -> "Draw":
        return Draw({site: self.parameters[site] for site in sites}, self.n_sites)


@dataclass(eq=False)
class Lessons:
    """What has been learnt at some stations, and their part of each sample."""

    at_site: dict[str, SiteRegression] = field(default_factory=dict)
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    """By parameter set."""
    model_samples: dict[str, list[Sample]] = field(default_factory=dict)
    cycles: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """By version and site."""

    def add(self, other: "Lessons") -> None:
        self.at_site |= other.at_site
        for ours, theirs in ((self.samples, other.samples), (self.model_samples, other.model_samples)):
            for name, parts in theirs.items():
                ours.setdefault(name, []).extend(parts)
        for model, cycles in other.cycles.items():
            self.cycles.setdefault(model, {}).update(cycles)


@task(name="per-station regressions")
def learn_at_sites(
    study: Study,
    sites: Sequence[str],
    untrained: Collection[str],
    parameter_sets: Mapping[str, Draw],
    models: Mapping[str, Draw | None],
) -> Lessons:
    """Train at the `untrained` sites, and draw the samples. A version without parameters gets no sample."""
    some, settings, lessons = study.read(sites), study.project.benchmark, Lessons()
    seed = settings.seed
    lessons.at_site = {
        s.name: SiteRegression.fit(s, seed, settings.device) for s in some.stations if s.name in untrained
    }
    for name, each in parameter_sets.items():
        lessons.samples[name] = [
            Sample.of(s, each.parameters[s.name], each.n_sites, seed) for s in some.stations
        ]
    for model, draw in models.items():
        simulated = some.simulated(model)
        paired = [(s, simulated[s.name]) for s in some.stations if s.name in simulated]
        lessons.cycles[model] = {s.name: fit_cycles(s, y, seed) for s, y in paired}
        if draw:
            lessons.model_samples[model] = [
                Sample.of(s, draw.parameters[s.name], draw.n_sites, seed, y) for s, y in paired
            ]
    return lessons


@task(name="fit across stations")
def fit_across_sites(fit: Callable[..., Any], *arguments: Any) -> Any:
    return fit(*arguments)
