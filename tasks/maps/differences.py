"""Compare two gridded versions, cell by cell."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from dask import delayed
from filelock import FileLock

from ...analysis.drought_skill import ranking_of
from ...lib.drought.cells import Differences, differences
from ...lib.drought.percentiles import FEWEST_VALUES, Ranking
from ...lib.drought.reach import Reach, on_sphere, reach
from ...warehouse.errors import InputError, UsageError, listed
from ...warehouse.project import Project
from ...warehouse.project.drought import Drought, Map
from ...warehouse.reader import Snapshot
from ...warehouse.variables import VARIABLES, Variable, in_force, own_variables
from .days import VALUES_AT_ONCE, Schedule, Stretch, read_band, schedule, write_stretch
from .grids import Grid, matching_cells, open_version
from .inputs import stations_of, version_files
from .scheduler import Compute, open_scheduler

_MOST_TASKS = 64  # each hands back the areas of every day, so their number must not grow with the years


@dataclass(frozen=True)
class TargetMap:
    target: str
    days: np.ndarray
    """Those that both versions have."""
    found: Differences
    reach: Reach
    do_stations_observe: bool


@dataclass(frozen=True)
class Maps:
    grid: Grid
    """The old version's."""
    new: str
    near_km: float
    targets: list[TargetMap]
    notes: list[str]


def map_versions(snapshot: Snapshot, project: Project, old: str, new: str, settings: Map) -> Maps:
    files = {name: version_files(project, name) for name in (old, new)}
    with open_scheduler(project.dask, [*files[old], *files[new]]) as compute:
        grids = compute(
            *(_lazily(open_version, name, project.models[name], files[name]) for name in (old, new))
        )
        order = matching_cells(*grids)
        notes = [f"{grid.name}: {note}" for grid in grids if (note := grid.data.attrs.get("notes"))]
        maps = []
        for target in _targets(grids[0], grids[1], settings.targets, notes):
            stations = stations_of(snapshot, project, target)
            with _scratch(project) as folder:
                days, found = _compare(compute, project, grids, order, target, folder, notes)
            places = on_sphere(*stations.places.to_numpy().T)
            seen = reach(grids[0].places, grids[0].areas, found.traits, places, settings.near_km)
            maps.append(TargetMap(target, days, found, seen, stations.do_observe))
    return Maps(grids[0], new, settings.near_km, maps, notes)


def _lazily(function: Callable[..., Any], *arguments: Any) -> Any:
    """A Dask task. Handed the arguments themselves, Dask would take them apart and hash them."""
    call = partial(_on_any_machine, own_variables(), function, *arguments)
    return delayed(call, name=f"{function.__name__}-{uuid4().hex}")()


def _on_any_machine(variables: Sequence[Variable], function: Callable[..., Any], *arguments: Any) -> Any:
    with in_force(variables):
        return function(*arguments)


def _targets(old: Grid, new: Grid, asked: Sequence[str] | None, notes: list[str]) -> list[str]:
    for grid in (old, new):
        if lacking := [name for name in asked or () if name not in grid.targets]:
            raise UsageError(
                f"The files of {grid.name} have no {listed(lacking)}, only {listed(grid.targets)}."
            )
    shared = list(dict.fromkeys(asked or [name for name in old.targets if name in new.targets]))
    if not shared:
        raise InputError(
            f"The versions have no variable in common: {old.name} has {listed(old.targets)}, and {new.name} "
            f"has {listed(new.targets)}."
        )
    for grid in () if asked else (old, new):
        if alone := [name for name in grid.targets if name not in shared]:
            notes.append(f"Only {grid.name} has {listed(alone)}, so that was not mapped.")
    return shared


@contextmanager
def _scratch(project: Project) -> Iterator[Path]:
    """A folder of one name, so that the next map clears away what a killed one left."""
    folder = project.warehouse_folder / ".map"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _compare(
    compute: Compute,
    project: Project,
    grids: Sequence[Grid],
    order: np.ndarray,
    target: str,
    folder: Path,
    notes: list[str],
) -> tuple[np.ndarray, Differences]:
    schedules = [schedule(grid, target) for grid in grids]
    days, area = _shared_days(grids, schedules, target, notes), grids[0].areas
    length = max(VALUES_AT_ONCE // len(area), 1)
    stretches = [
        [
            Stretch(folder / f"{side}-{start}", days[start : start + length])
            for start in range(0, len(days), length)
        ]
        for side in ("old", "new")
    ]
    orders = None, None if (order == np.arange(len(order))).all() else order
    compute(
        *(
            _lazily(write_stretch, grid, target, VARIABLES[target].is_sum, times, its_order, stretch)
            for grid, times, its_order, its in zip(grids, schedules, orders, stretches, strict=True)
            for stretch in its
        )
    )
    settings = project.drought or Drought()
    is_ranked = target in settings.targets and not schedules[0].is_coarse
    ranking = ranking_of(settings) if is_ranked else None
    n_tasks = min(-(-len(area) * len(days) // VALUES_AT_ONCE), _MOST_TASKS, len(area))
    edges = np.linspace(0, len(area), n_tasks + 1).astype(int)
    parts = compute(
        *(_lazily(_compare_cells, stretches, range(a, b), area[a:b], ranking) for a, b in pairwise(edges))
    )
    found = _joined(parts)
    if not found.measures[:, 0, 0].any():
        raise InputError(f"The two versions never have {target} in the same cell for a whole day.")
    if ranking and not found.areas.any():
        within = " within `[drought] climatology`" if ranking.climatology else ""
        notes.append(
            f"{target} has no drought categories. They need {ranking.min_years} years, and {FEWEST_VALUES} "
            f"values for each time of year, that both versions have{within}."
        )
    return days, found


def _shared_days(
    grids: Sequence[Grid], schedules: Sequence[Schedule], target: str, notes: list[str]
) -> np.ndarray:
    own = [np.unique(times.day) for times in schedules]
    if schedules[0].is_coarse != schedules[1].is_coarse:
        name = grids[schedules[1].is_coarse].name
        raise InputError(f"Only {name} has {target} for periods longer than a day. Give both the same step.")
    if not len(days := np.intersect1d(own[0], own[1])):
        spans = (f"{grid.name} has {its[0]} to {its[-1]}" for grid, its in zip(grids, own, strict=True))
        raise InputError(f"The versions have no day of {target} in common: {', and '.join(spans)}.")
    if schedules[0].is_coarse:
        notes.append(
            f"{target} comes in periods longer than a day. Each counts as one day, with no category."
        )
    for grid, its in zip(grids, own, strict=True):
        if n_alone := len(its) - len(days):
            notes.append(f"Days of {target} that only {grid.name} has were left out: {n_alone:,}.")
    return days


def _compare_cells(
    stretches: Sequence[Sequence[Stretch]], cells: range, area: np.ndarray, ranking: Ranking | None
) -> Differences:
    days = np.concatenate([stretch.days for stretch in stretches[0]])
    most = max(VALUES_AT_ONCE // len(days), 1)
    parts = []
    for start in range(0, len(cells), most):
        old, new = (read_band(its, cells[start : start + most]) for its in stretches)
        parts.append(differences(old, new, days, area[start : start + most], ranking))
    return _joined(parts)


def _joined(parts: Sequence[Differences]) -> Differences:
    measures, traits, areas = zip(*parts, strict=True)
    return Differences(np.concatenate(measures), np.concatenate(traits), sum(areas[1:], areas[0]))
