"""An experiment's settings with their defaults worked out, and the form in which any model answers it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

import numpy as np

from ...lib.sensitivity.design import Design, morris_design
from ...lib.sensitivity.space import ParameterSpace
from ...warehouse.errors import UsageError, suggest
from ...warehouse.pairing import DAY
from ...warehouse.project import Project
from ...warehouse.project.sensitivity import Experiment, Kind
from ...warehouse.tables.sensitivity import EMULATOR_PREFIX
from ...warehouse.variables import default_targets

USUAL_SOBOL_SAMPLES = 128
_SOIL = "uztwm uzfwm lztwm lzfsm lzfpm uzk lzsk lzpk zperc rexp pfree pctim adimp riva side rserv"
_SNOW = "scf mfmax mfmin uadj si pxtemp"
_RECESSIONS = ("lzpk", "lzsk", "uzk")
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Ensemble:
    """One target at one site under every parameter set."""

    site: str
    target: str
    steps: np.ndarray
    """Rising step numbers, counted from 1970 as in `warehouse.pairing`."""
    values: np.ndarray
    """(runs, steps), NaN where a run gave nothing."""
    causes: Mapping[int, str] = field(default_factory=dict)
    """Why runs gave nothing, where that is known, by their row in the design."""


class Outputs(Protocol):
    """A model's answer to a design, one site at a time, so that only one is ever in memory."""

    sites: list[str]

    def at(self, site: str) -> Iterator[Ensemble]: ...


@dataclass(frozen=True)
class ExperimentSetup:
    name: str
    keys: Experiment
    project: Project

    @cached_property
    def kind(self) -> Kind:
        return self.keys.kind_in(self.project.models)

    @property
    def model(self) -> str:
        return self.keys.model or self.name

    @property
    def folder(self) -> Path:
        """Where the design and an outside model's runs are kept."""
        plain = quote(self.name, safe=" ")
        return (
            self.project.folder / "sensitivity" / (plain if plain.strip(".") else plain.replace(".", "%2E"))
        )

    @property
    def step_seconds(self) -> int:
        return DAY if self.kind == "emulator" else self.project.benchmark.step_seconds

    @property
    def targets(self) -> list[str]:
        """Those that are named, or else all that might be screened."""
        return list(self.keys.targets or default_targets())

    @property
    def sobol_samples(self) -> int:
        """An outside model's runs are dear, so it gets a second opinion only on request."""
        default = USUAL_SOBOL_SAMPLES if self.kind == "built-in" else 0
        return default if self.keys.sobol_samples is None else self.keys.sobol_samples

    def design(self, ranges: Mapping[str, tuple[float, float]] | None = None) -> Design:
        """The Morris design over the section's parameters, or over `ranges`."""
        keys = self.keys
        try:
            space = ParameterSpace(ranges) if ranges else self._space()
            self._check_multipliers(space.names)
            return morris_design(
                space, trajectories=keys.trajectories, levels=keys.levels, starts=keys.starts, seed=keys.seed
            )
        except ValueError as error:
            raise UsageError(str(error)) from None

    def is_scored(self, steps: np.ndarray) -> np.ndarray:
        """Which of a site's steps lie after its spin-up and from `start` to `end`."""
        days = steps * self.step_seconds / DAY
        first, last = (
            (day - _EPOCH).days for day in (self.keys.start or date.min, self.keys.end or date.max)
        )
        is_spun_up = days >= days[:1] + int(365.25 * self.keys.spin_up_years)
        return is_spun_up & (days >= first) & (days < last + 1)

    def chosen_sites(self, available: list[str]) -> list[str]:
        """The sites to score, the outlet first. Raises `UsageError` for a named site that has no output."""
        keys = self.keys
        outlet = [keys.outlet] if keys.outlet else []
        for site in (*outlet, *(keys.sites or ()), *keys.ungauged, *(keys.likelihood_sites or ())):
            if site not in available:
                raise UsageError(f"the model has no output at site {site!r}; {suggest(site, available)}")
        return list(dict.fromkeys([*outlet, *(keys.sites or available)]))

    def _space(self) -> ParameterSpace:
        keys, ordered = self.keys, self.keys.ordered
        if self.kind == "built-in":
            names = keys.parameters or dict.fromkeys(self._usual_parameters(), "typical")
            bounds = {name: _built_in_range(name, given) for name, given in names.items()}
            if not keys.parameters and "ordered" not in keys.model_fields_set:
                ordered = (_RECESSIONS,)
        else:
            bounds = {name: given for name, given in keys.parameters.items() if isinstance(given, tuple)}
            if unbounded := [name for name in keys.parameters if name not in bounds]:
                raise ValueError(
                    f"{unbounded[0]} needs [lowest, highest]; only the built-in model has defaults"
                )
        return ParameterSpace(bounds, ordered, keys.sum_to_one)

    def _check_multipliers(self, names: list[str]) -> None:
        for multiplier, members in self.keys.multipliers.items():
            if len(set(members)) < 2:
                raise ValueError(f"the multiplier {multiplier!r} needs two or more parameters")
            for member in members:
                if member not in names:
                    raise ValueError(
                        f"the multiplier {multiplier!r} names {member!r}; {suggest(member, names)}"
                    )

    def _usual_parameters(self) -> list[str]:
        is_basin = self.keys.outlet or "streamflow" in (self.keys.targets or ())
        return [*_SOIL.split(), *_SNOW.split(), *(["route_shape", "route_scale"] if is_basin else [])]


def experiment_setups(project: Project) -> dict[str, ExperimentSetup]:
    """The project's experiments, and an emulator for each version that is held only as output."""
    sections = dict(project.sensitivity)
    emulated = {keys.model for keys in sections.values() if keys.kind == "emulator"}
    for name, model in project.models.items():
        if model.run is None and model.parameters and name not in emulated:
            default = Experiment(model=name, kind="emulator", trajectories=20, starts="latin-hypercube")
            sections.setdefault(EMULATOR_PREFIX + name, default)
    return {name: ExperimentSetup(name, keys, project) for name, keys in sections.items() if keys.enabled}


def _built_in_range(name: str, given: tuple[float, float] | str) -> tuple[float, float]:
    from ...lib.physics.parameters import PARAMETERS

    if name not in PARAMETERS:
        raise ValueError(f"the built-in model has no parameter {name!r}; {suggest(name, PARAMETERS)}")
    bounds = PARAMETERS[name].typical if isinstance(given, str) else given
    least, most = PARAMETERS[name].limits
    if bounds is None or bounds[0] < least or bounds[1] > most:
        raise ValueError(f"{name} needs bounds within [{least:g}, {most:g}]")
    return bounds
