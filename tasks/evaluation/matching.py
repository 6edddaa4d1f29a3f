"""Find what the observations and the versions share, and bring it onto one step."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from ...analysis.evaluation import Network
from ...analysis.wording import count
from ...warehouse.errors import InputError, UsageError, listed
from ...warehouse.pairing import DAY, Steps, in_words, longest_interval, to_step
from ...warehouse.project.benchmark import MONTH, STEP_SECONDS
from ...warehouse.variables import BUILT_IN, VARIABLES

_NOT_SCORED = {name for name, variable in BUILT_IN.items() if variable.role != "target"}


class Block(NamedTuple):
    """Stations that share their times."""

    sites: Sequence[str]
    ends: np.ndarray
    """In seconds since 1970, rising."""
    intervals: np.ndarray
    values: np.ndarray
    """By station and time; NaN where missing."""

    @property
    def step(self) -> int:
        """The usual time between values, up to a day for instants."""
        return int(self.intervals[len(self.ends) // 2] or min(np.diff(self.ends).min(initial=DAY), DAY))


@dataclass
class Dataset:
    name: str
    variables: dict[str, list[Block]]
    impossible: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """By variable and station, a time within each impossible value."""
    stated_ends: dict[str, int] = field(default_factory=dict)
    """By variable. A file that goes on without values has gaps, but an object may only have been padded."""

    def rename(self, old: str, new: str) -> None:
        by_variable: list[dict[str, Any]] = [self.variables, self.impossible, self.stated_ends]
        for its in (its for its in by_variable if old in its):
            its[new] = its.pop(old)


class Matched(NamedTuple):
    observed: dict[str, Network]
    simulated: dict[str, dict[str, Network]]
    step_seconds: int
    places: Mapping[str, Any]
    notes: list[str]


def shared_targets(
    observed: Sequence[str], simulated: Mapping[str, Sequence[str]], wanted: Sequence[str], notes: list[str]
) -> list[str]:
    """From each side's variables. Those that only one side has are named in `notes`."""
    shared = [name for name in observed if any(name in its for its in simulated.values())]
    known = [name for name in shared if name in VARIABLES and name not in _NOT_SCORED]
    targets = list(wanted) or known or shared
    for model, its in simulated.items():
        lacking = [name for name in targets if name not in shared]
        if lacking or not set(targets) & set(its):
            raise InputError(
                f"{model} and the observations do not share {listed(lacking) or 'a variable'}. {model} has "
                f"{listed(list(its)) or 'no values'}, and the observations have "
                f"{listed(list(observed)) or 'no values'}."
            )
        if lacking := [name for name in targets if name not in its]:
            notes.append(f"{model} has no {listed(lacking)}.")
    for side, its in () if wanted else (("the observations", observed), *simulated.items()):
        if alone := [name for name in its if name not in (*shared, *_NOT_SCORED)]:
            notes.append(f"Not scored, since the other side lacks it: {listed(alone)} of {side}.")
    if not wanted and (unknown := [name for name in shared if name not in (*targets, *_NOT_SCORED)]):
        notes.append(f"Not scored, since landaudit has no variable of that name: {listed(unknown)}.")
    return targets


def standing_in(
    observed: Collection[str], model: str, its: Collection[str], notes: list[str]
) -> dict[str, str]:
    """By a version's variable, the observed one that it is scored as, such as streamflow for runoff."""
    lacking = (VARIABLES[name] for name in observed if name in VARIABLES and name not in its)
    names = {
        v.stand_in: v.name for v in lacking if v.stand_in and v.stand_in in set(its).difference(observed)
    }
    notes += [f"{model}: {own} is set against the observed {t}, without routing." for own, t in names.items()]
    return names


def match(
    observed: Dataset,
    versions: Sequence[Dataset],
    step: str | None,
    places: Mapping[str, Any],
    notes: list[str],
) -> Matched:
    """All of the datasets' variables are targets. `places` are columns of `sites`."""
    clocks = zip(places.get("site", ()), places.get("utc_offset_hours", ()), strict=False)
    offsets = {site: round(3600 * hours) for site, hours in clocks if hours}
    seconds = _step(step, [observed, *versions])
    networks = {
        dataset.name: {name: _network(dataset, name, seconds, offsets, notes) for name in dataset.variables}
        for dataset in versions
    }
    truth = {name: _network(observed, name, seconds, offsets, notes) for name in observed.variables}
    for model, its in networks.items():
        for target, output in its.items():
            _check_overlap(model, target, truth[target].steps, output.steps, notes)
    return Matched(truth, networks, seconds, places, notes)


def _step(asked: str | None, datasets: Sequence[Dataset]) -> int:
    """By default, the coarsest that any dataset has."""
    if asked is not None and asked not in STEP_SECONDS:
        raise UsageError(f"The step must be one of {', '.join(STEP_SECONDS)}; it is {asked!r}.")
    own = {
        (dataset.name, name): median_low(block.step for block in blocks)
        for dataset in datasets
        for name, blocks in dataset.variables.items()
    }
    coarsest = max(own.values())
    usual = MONTH if coarsest >= 28 * DAY else DAY if DAY % coarsest else coarsest
    seconds = STEP_SECONDS[asked] if asked else usual
    for (dataset, name), its in own.items():
        if its > longest_interval(seconds):
            raise InputError(f"{dataset}: {name} comes every {in_words(its)}, too seldom for that step.")
    return seconds


def _network(dataset: Dataset, name: str, step: int, offsets: Mapping[str, int], notes: list[str]) -> Network:
    steps, coarse, is_sum = {}, list[str](), name in VARIABLES and VARIABLES[name].is_sum
    for block in dataset.variables[name]:
        if block.intervals.max() > longest_interval(step):
            coarse += block.sites
            continue
        is_regular = block.intervals.min() == step and block.ends[-1] - block.ends[0] == step * (
            len(block.ends) - 1
        )
        for site, values in zip(block.sites, block.values, strict=True):
            offset = offsets.get(site, 0)
            shift = offset if step >= DAY else 0
            if is_regular:
                first = (int(block.ends[0]) + shift - step // 2 - 1) // step
            elif (known := np.isfinite(values)).any():
                first, values = to_step(
                    block.ends[known] + shift, block.intervals[known], values[known], step, is_sum
                )
            else:
                first, values = 0, values[:1]
            steps[site] = Steps(first, step, offset, {name: values})
    if coarse:
        notes.append(
            f"{dataset.name}: {name} is too coarse for the step at {listed(coarse)}, which is left out."
        )
    return Network(steps, dataset.impossible.get(name, {}), dataset.stated_ends.get(name))


def _check_overlap(
    model: str, target: str, observed: Mapping[str, Steps], simulated: Mapping[str, Steps], notes: list[str]
) -> None:
    if not (both := [site for site in observed if site in simulated]):
        raise InputError(
            f"{model} and the observations have {target} at different stations: {listed(list(simulated))}, "
            f"against {listed(list(observed))}."
        )
    sums = (observed[site].values[target] + simulated[site].on(observed[site], target) for site in both)
    if not any(np.isfinite(its).any() for its in sums):
        raise InputError(f"{model} has no usable value of {target} at any station and time that is observed.")
    if lacking := [site for site in observed if site not in simulated]:
        notes.append(
            f"{model} has no {target} at {count(len(lacking), 'observed station')}: {listed(lacking)}."
        )
