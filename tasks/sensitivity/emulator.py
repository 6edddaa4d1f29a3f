"""Screen a version that is held only as output, through an emulator trained across its sites."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ...lib.physics.classes import expand_classes
from ...lib.sensitivity.emulator import (
    FEWEST_SITES,
    Emulator,
    fit_emulator,
    unseen_site_skill,
    weather_memory,
)
from ...warehouse.pairing import DAY, Steps, read_steps
from ...warehouse.parameters import read_parameters
from ...warehouse.reader import Snapshot
from ...warehouse.tables.sensitivity import EXPERIMENTS
from ...warehouse.variables import WEATHER
from ..runtime import task
from .analysis import Rows, analyse
from .plan import Ensemble, Plan
from .scores import Scoring, score_outputs

_MOST_SITES = 200
_TRAINING_ROWS = 4000
_SCREENED_DAYS = 365
_FEWEST_DAYS = 60
_COMMON = 0.8  # an input is used if this share of the sites has it
_LEAST_GAIN = 0.1  # of the error that an emulator of the weather alone leaves


@dataclass(frozen=True)
class _Site:
    steps: np.ndarray
    weather: np.ndarray  # (days, inputs)
    parameters: np.ndarray
    outputs: Mapping[str, np.ndarray]


class _EmulatedOutputs:
    def __init__(self, emulator: Emulator, target: str, sites: Mapping[str, _Site], runs: np.ndarray) -> None:
        self._emulator, self._target, self._sites, self._runs = emulator, target, sites, runs
        self.sites = list(sites)

    def at(self, site: str) -> Iterator[Ensemble]:
        own = self._sites[site]
        days = _spread(len(own.steps), _SCREENED_DAYS)
        yield Ensemble(
            site, self._target, own.steps[days], self._emulator.cross(own.weather[days], self._runs)
        )


@task
def screen_emulator(snapshot: Snapshot, plan: Plan, targets: list[str]) -> dict[str, Rows]:
    """By target: the emulator's sensitivities, or only the reason why they are withheld."""
    dataset = plan.project.models[plan.model].parameters
    table = read_parameters(snapshot, dataset) if dataset else {}
    try:
        parameters = {site: expand_classes(own) for site, own in table.items()}  # a class number has no range
    except ValueError as error:
        return {target: _withheld(f"parameters {dataset!r}: {error}") for target in targets}
    names, sites = _read_sites(snapshot, plan, targets, parameters)
    return {target: _screen_target(snapshot, plan, target, names, sites) for target in targets}


def _withheld(reason: str, **about: Any) -> Rows:
    return {
        EXPERIMENTS: pl.DataFrame([{"kind": "emulator", "status": "withheld", "reason": reason, **about}])
    }


def _screen_target(
    snapshot: Snapshot, plan: Plan, target: str, names: list[str], sites: Mapping[str, _Site]
) -> Rows:
    known = {name: np.flatnonzero(np.isfinite(site.outputs[target])) for name, site in sites.items()}
    sites = {name: site for name, site in sites.items() if len(known[name]) >= _FEWEST_DAYS}
    if len(sites) < FEWEST_SITES:
        return _withheld(
            f"an emulator needs {FEWEST_SITES} sites with parameters and {_FEWEST_DAYS} days of forcing and "
            f"output; there are {len(sites)}"
        )
    values = np.array([site.parameters for site in sites.values()])
    varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
    if not len(varying):
        return _withheld("no parameter differs between the sites")

    days = {name: known[name][_spread(len(known[name]), _TRAINING_ROWS // len(sites))] for name in sites}
    number = np.repeat(np.arange(len(sites)), [len(chosen) for chosen in days.values()])
    weather = np.concatenate([site.weather[days[name]] for name, site in sites.items()])
    output = np.concatenate([site.outputs[target][days[name]] for name, site in sites.items()])
    inputs, seed = np.column_stack([weather, values[np.ix_(number, varying)]]), plan.keys.seed
    skill, blind = (unseen_site_skill(given, output, number, seed) for given in (inputs, weather))
    skills = {"emulator_skill": skill, "forcing_only_skill": blind}
    if not skill >= plan.keys.least_skill:
        return _withheld(
            f"the emulator's R² at unseen sites is {skill:.2f}, under {plan.keys.least_skill:g}", **skills
        )
    if 1 - skill > (1 - _LEAST_GAIN) * (1 - blind):
        return _withheld(
            f"the emulator has not learnt the parameters: its R² at unseen sites is {skill:.2f} with them "
            f"and {blind:.2f} without",
            **skills,
        )
    if len(sites) <= len(varying):
        return _withheld(f"{len(sites)} sites cannot tell {len(varying)} parameters apart", **skills)
    design = plan.design(
        {names[index]: (values[:, index].min(), values[:, index].max()) for index in varying}
    )
    outputs = _EmulatedOutputs(fit_emulator(inputs, output, seed), target, sites, design.runs)
    scores = score_outputs.fn(snapshot, plan, outputs, plan.chosen_sites(outputs.sites), Scoring())[target]
    return analyse(plan, design, scores, **skills)


def _read_sites(
    snapshot: Snapshot, plan: Plan, targets: list[str], parameters: Mapping[str, Mapping[str, np.ndarray]]
) -> tuple[list[str], dict[str, _Site]]:
    model = plan.project.models[plan.model]
    held = set(snapshot.sql("select distinct site from changes where dataset = ?", [plan.model])["site"])
    chosen = [site for site in parameters if site in held]
    chosen = [*(chosen[index] for index in _spread(len(chosen), _MOST_SITES)), *(plan.keys.sites or ())]
    forcing = read_steps(snapshot, model.forcing, WEATHER, DAY, sites=chosen) if chosen else {}
    outputs = read_steps(snapshot, plan.model, targets, DAY, sites=chosen) if chosen else {}
    present = [site for site in outputs if site in forcing and site in parameters]
    variables = _common([list(forcing[site].values) for site in present])
    names = _common([[n for n, v in parameters[site].items() if np.isfinite(v).all()] for site in present])
    sites = {}
    for site in present:
        own = [parameters[site][name] for name in names]
        if (
            variables
            and set(variables) <= set(forcing[site].values)
            and all(np.isfinite(v).all() for v in own)
        ):
            sites[site] = _site(plan, forcing[site], variables, own, outputs[site], targets)
    return names, sites


def _site(
    plan: Plan, forcing: Steps, variables: list[str], own: list[np.ndarray], output: Steps, targets: list[str]
) -> _Site:
    """A monthly climatology is screened by its annual mean; its seasonal swing counts as weather."""
    steps = forcing.first + np.arange(len(forcing))
    month = steps.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
    swings = [(values - values.mean())[month] for values in own if len(values) > 1]
    weather = np.column_stack([weather_memory({name: forcing.values[name] for name in variables}), *swings])
    is_usable = np.isfinite(weather).all(axis=1) & plan.is_scored(steps)
    outputs = {target: output.on(forcing, target)[is_usable] for target in targets}
    return _Site(steps[is_usable], weather[is_usable], np.array([values.mean() for values in own]), outputs)


def _common(names_by_site: list[list[str]]) -> list[str]:
    everything = sorted({name for names in names_by_site for name in names})
    return [
        n for n in everything if sum(n in names for names in names_by_site) >= _COMMON * len(names_by_site)
    ]


def _spread(length: int, most: int) -> np.ndarray:
    """At most `most` positions, by the golden ratio: even, and never in step with the seasons."""
    if length <= most:
        return np.arange(length)
    return np.unique((np.arange(most) * 0.6180339887498949 % 1 * length).astype(int))
