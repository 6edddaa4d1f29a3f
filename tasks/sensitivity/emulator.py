"""Screen a version that is held only as output, through an emulator trained across its sites."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ...lib.physics.classes import expand_classes
from ...lib.sensitivity.emulator import Emulator, fit_emulator, unseen_site_skill, weather_memory
from ...lib.sensitivity.evidence import FEWEST_STATIONS, Support, find_support
from ...lib.sensitivity.grouping import settings_in_order
from ...lib.sensitivity.space import GROUP_JOINER
from ...warehouse.pairing import DAY, Steps, read_steps
from ...warehouse.parameters import read_parameters
from ...warehouse.reader import Snapshot
from ...warehouse.tables.sensitivity import EXPERIMENTS, SELECTION, SENSITIVITIES
from ...warehouse.variables import WEATHER
from ..runtime import task
from .analysis import Rows, analyse
from .experiment import Ensemble, ExperimentSetup
from .scores import Scoring, score_outputs

_MOST_SITES = 200
_TRAINING_ROWS = 4000
_SCREENED_DAYS = 365
_TESTED_DAYS = 600
_FEWEST_DAYS = 60
_COMMON = 0.8  # an input is used if this share of the sites has it


@dataclass(frozen=True)
class _Site:
    steps: np.ndarray
    weather: np.ndarray  # (days, inputs)
    climate: np.ndarray  # each weather variable's mean
    parameters: Mapping[str, np.ndarray]
    outputs: Mapping[str, np.ndarray]

    def with_swings(self, names: list[str]) -> "_Site":
        """A monthly climatology is screened by its annual mean; its seasonal swing counts as weather."""
        month = self.steps.astype("datetime64[D]").astype("datetime64[M]").astype(int) % 12
        monthly = [self.parameters[name] for name in names if len(self.parameters[name]) > 1]
        swings = [(values - values.mean())[month] for values in monthly]
        return replace(self, weather=np.column_stack([self.weather, *swings]))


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
def screen_emulator(snapshot: Snapshot, setup: ExperimentSetup, targets: list[str]) -> dict[str, Rows]:
    """By target: the emulator's sensitivities, or only the reason why they are withheld."""
    model = setup.project.models[setup.model]
    if not (dataset := model.parameters) or not model.forcing:
        reason = f"an emulator needs both `forcing` and `parameters` in the section of {setup.model}"
        return {target: _withheld(reason) for target in targets}
    coarsest = "select min(seconds / n) from sensors where dataset in ? and flag is null group by dataset"
    if any(step > 1.5 * DAY for (step,) in snapshot.sql(coarsest, [[setup.model, model.forcing]]).rows()):
        return {
            target: _withheld("an emulator needs daily or finer output and forcing") for target in targets
        }
    table = read_parameters(snapshot, dataset)
    try:
        parameters = {site: expand_classes(own) for site, own in table.items()}  # a class number has no range
    except ValueError as error:
        return {target: _withheld(f"parameters {dataset!r}: {error}") for target in targets}
    sites = _read_sites(snapshot, setup, model.forcing, targets, parameters)
    names = sorted({name for own in parameters.values() for name in own})
    return {target: _screen_target(snapshot, setup, target, names, sites) for target in targets}


def _withheld(reason: str, **about: Any) -> Rows:
    return {
        EXPERIMENTS: pl.DataFrame([{"kind": "emulator", "status": "withheld", "reason": reason, **about}])
    }


def _screen_target(
    snapshot: Snapshot, setup: ExperimentSetup, target: str, names: list[str], sites: Mapping[str, _Site]
) -> Rows:
    known = {name: np.flatnonzero(np.isfinite(site.outputs[target])) for name, site in sites.items()}
    sites = {name: site for name, site in sites.items() if len(known[name]) >= _FEWEST_DAYS}
    if len(sites) < FEWEST_STATIONS:
        return _withheld(
            f"an emulator needs {FEWEST_STATIONS} stations that each have parameters and {_FEWEST_DAYS} days "
            f"of forcing and output, and {setup.model} has {len(sites)}"
        )
    values = {
        name: np.array([site.parameters[name] for site in sites.values()])
        for name in next(iter(sites.values())).parameters
    }
    values = {name: its for name, its in values.items() if np.ptp(its.mean(axis=1)) > 0}
    if not values:
        return _withheld("no parameter differs between the stations")

    tested = [(site, known[name][_spread(len(known[name]), _TESTED_DAYS)]) for name, site in sites.items()]
    found = find_support(
        [site.weather[days] for site, days in tested],
        [site.outputs[target][days] for site, days in tested],
        np.array([site.climate for site in sites.values()]),
        list(values.values()),
        setup.keys.seed,
    )
    supports = {tuple(list(values)[member] for member in its.members): its for its in found}
    groups = [group for group, support in supports.items() if support.holds]
    means = {name: values[name].mean(axis=1) for group in groups for name in group}

    days = {name: known[name][_spread(len(known[name]), _TRAINING_ROWS // len(sites))] for name in sites}
    number = np.repeat(np.arange(len(sites)), [len(chosen) for chosen in days.values()])
    weather = np.concatenate([site.weather[days[name]] for name, site in sites.items()])
    output = np.concatenate([site.outputs[target][days[name]] for name, site in sites.items()])
    blind = unseen_site_skill(weather, output, number, setup.keys.seed)
    skills = {"forcing_only_skill": blind, "emulator_skill": blind}
    if not groups:
        return _withheld(
            f"no parameter explains how the output differs between the {len(sites)} stations, in a way that "
            "holds up in every refit",
            **skills,
        )
    sites = {name: site.with_swings(list(means)) for name, site in sites.items()}
    weather = np.concatenate([site.weather[days[name]] for name, site in sites.items()])
    inputs = np.column_stack([weather, *(its[number] for its in means.values())])
    skills["emulator_skill"] = skill = unseen_site_skill(inputs, output, number, setup.keys.seed)
    if not skill >= setup.keys.least_skill:
        return _withheld(
            f"the emulator's R² at unseen stations is {skill:.2f}, under {setup.keys.least_skill:g}", **skills
        )
    emulator = fit_emulator(inputs, output, setup.keys.seed)
    rows = _screen_groups(snapshot, setup, target, sites, emulator, groups, means)
    notes = _notes(setup, groups, [name for name in names if name not in values])
    rows[EXPERIMENTS] = rows[EXPERIMENTS].with_columns(
        pl.lit(value).alias(name)
        for name, value in (skills | {"n_parameters": len(values), "reason": notes}).items()
    )
    rows[SELECTION] = _with_support(rows[SELECTION], supports)
    return rows


def _screen_groups(
    snapshot: Snapshot,
    setup: ExperimentSetup,
    target: str,
    sites: Mapping[str, _Site],
    emulator: Emulator,
    groups: list[tuple[str, ...]],
    means: Mapping[str, np.ndarray],
) -> Rows:
    """Morris screening with one coordinate for each group, which takes the name of its first member."""
    keys = setup.keys
    top_percent = keys.top_percent if "top_percent" in keys.model_fields_set else 100
    testable = {name: its for name, its in keys.multipliers.items() if _are_alone(its, groups)}
    setup = replace(setup, keys=keys.model_copy(update={"top_percent": top_percent, "multipliers": testable}))
    design = setup.design({group[0]: (0, 1) for group in groups})
    runs = np.hstack(
        [
            _settings(np.column_stack([means[name] for name in group]), position)
            for group, position in zip(groups, design.runs.T, strict=True)
        ]
    )
    outputs = _EmulatedOutputs(emulator, target, sites, runs)
    scores = score_outputs.fn(snapshot, setup, outputs, setup.chosen_sites(outputs.sites), Scoring())[target]
    rows = analyse(setup, design, scores)
    joined = {group[0]: GROUP_JOINER.join(group) for group in groups if len(group) > 1}
    is_alone, named = ~pl.col("parameter").is_in(list(joined)), pl.col("parameter").replace(joined)
    rows[SENSITIVITIES] = rows[SENSITIVITIES].with_columns(
        named, pl.when(is_alone).then(pl.col("mu", "sigma"))
    )
    rows[SELECTION] = rows[SELECTION].with_columns(named)
    return rows


def _settings(table: np.ndarray, position: np.ndarray) -> np.ndarray:
    """A lone parameter moves through its range. A group takes only settings that some station really has."""
    if table.shape[1] == 1:
        return table.min() + np.ptp(table) * position[:, None]
    rows = settings_in_order(table)
    return rows[np.minimum((position * len(rows)).astype(int), len(rows) - 1)]


def _with_support(screened: pl.DataFrame, supports: Mapping[tuple[str, ...], Support]) -> pl.DataFrame:
    """Every group has a row. One that did not hold up was not screened, so its importance is not known."""
    shares = [(GROUP_JOINER.join(group), support.share) for group, support in supports.items()]
    return (
        pl.DataFrame(shares, ["parameter", "refit_share"], orient="row")
        .join(screened, on="parameter", how="left")
        .with_columns(pl.col("is_selected").fill_null(False), kind=pl.lit("emulator"))
    )


def _are_alone(members: tuple[str, ...], groups: list[tuple[str, ...]]) -> bool:
    return all((member,) in groups for member in members)


def _notes(setup: ExperimentSetup, groups: list[tuple[str, ...]], untested: list[str]) -> str | None:
    notes = [
        f"the multiplier {name!r} is not tested, since not all its members hold up alone"
        for name, members in setup.keys.multipliers.items()
        if not _are_alone(members, groups)
    ]
    if untested:
        notes.append(
            f"not tested, since they are the same at every station or missing at many: {', '.join(untested)}"
        )
    return "; ".join(notes) or None


def _read_sites(
    snapshot: Snapshot,
    setup: ExperimentSetup,
    weather: str,
    targets: list[str],
    parameters: Mapping[str, Mapping[str, np.ndarray]],
) -> dict[str, _Site]:
    held = set(snapshot.sql("select distinct site from changes where dataset = ?", [setup.model])["site"])
    chosen = [site for site in parameters if site in held]
    chosen = [*(chosen[index] for index in _spread(len(chosen), _MOST_SITES)), *(setup.keys.sites or ())]
    forcing = read_steps(snapshot, weather, WEATHER, DAY, sites=chosen) if chosen else {}
    outputs = read_steps(snapshot, setup.model, targets, DAY, sites=chosen) if chosen else {}
    present = [site for site in outputs if site in forcing and site in parameters]
    variables = _common([list(forcing[site].values) for site in present])
    names = _common([[n for n, v in parameters[site].items() if np.isfinite(v).all()] for site in present])
    sites = {}
    for site in present:
        own = {name: parameters[site][name] for name in names}
        if (
            variables
            and set(variables) <= set(forcing[site].values)
            and all(np.isfinite(v).all() for v in own.values())
        ):
            sites[site] = _site(setup, forcing[site], variables, own, outputs[site], targets)
    return sites


def _site(
    setup: ExperimentSetup,
    forcing: Steps,
    variables: list[str],
    parameters: Mapping[str, np.ndarray],
    output: Steps,
    targets: list[str],
) -> _Site:
    steps = forcing.first + np.arange(len(forcing))
    weather = weather_memory({name: forcing.values[name] for name in variables})
    is_usable = np.isfinite(weather).all(axis=1) & setup.is_scored(steps)
    climate = np.array([forcing.values[name][is_usable].sum() for name in variables]) / max(
        is_usable.sum(), 1
    )
    outputs = {target: output.on(forcing, target)[is_usable] for target in targets}
    return _Site(steps[is_usable], weather[is_usable], climate, parameters, outputs)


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
