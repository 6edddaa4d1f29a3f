"""Bring stored series onto the benchmark's step, so that they can be paired.

A value belongs to the step that holds the middle of its interval. A step has a mean when usable values
cover 80% of it, and a sum only when they cover all of it. Steps of 1 h and 3 h follow UTC; a day is the
station's local standard day, and a month its calendar month.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from .errors import InputError, listed
from .inventory import read_whole
from .project import Project
from .project.benchmark import MONTH
from .reader import Snapshot
from .series_slices import read_usable
from .tables.inputs import SENSORS
from .variables import VARIABLES

DAY = 86_400
MEAN_COVERAGE = 0.8
_NEAR_MIDNIGHT = 3 * 3600


@dataclass(frozen=True)
class Steps:
    """One site's values on a regular grid, NaN where missing."""

    first: int
    """Number of the first step, counted from 1970."""
    seconds: int
    """`MONTH` stands for calendar months."""
    utc_offset_seconds: int
    values: Mapping[str, np.ndarray]

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def end_seconds(self) -> np.ndarray:
        """When each step ends, in seconds since 1970 UTC."""
        return self._starts(1)

    @property
    def start_seconds(self) -> np.ndarray:
        return self._starts(0)

    @property
    def local_seconds(self) -> np.ndarray:
        """The middle of each step on the station's standard clock, in seconds since 1970."""
        return (self.start_seconds + self.end_seconds) // 2 + self.utc_offset_seconds

    def on(self, other: "Steps", variable: str) -> np.ndarray:
        """A variable laid on the steps of `other`."""
        return _shifted(self.values.get(variable, np.empty(0)), self.first - other.first, len(other))

    def _starts(self, ahead: int) -> np.ndarray:
        shift = self.utc_offset_seconds if self.seconds >= DAY else 0
        return _start_of(self.first + ahead + np.arange(len(self)), self.seconds) - shift


def _start_of(numbers: np.ndarray, step: int) -> np.ndarray:
    return (
        numbers.astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
        if step == MONTH
        else numbers * step
    )


def _number_at(seconds: np.ndarray, step: int) -> np.ndarray:
    return (
        seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        if step == MONTH
        else seconds // step
    )


def longest_interval(step_seconds: int) -> int:
    """Of a value that is fine enough for this step."""
    return 31 * DAY if step_seconds == MONTH else step_seconds


def in_words(seconds: float) -> str:
    return "1 month" if 28 * DAY <= seconds <= 31 * DAY else f"{seconds / 3600:g} h"


def stored_as(snapshot: Snapshot, dataset: str, variable: str) -> str:
    """`variable`, or what stands in for it in a dataset that lacks it, as runoff does for streamflow."""
    if not (stand_in := VARIABLES[variable].stand_in if variable in VARIABLES else None):
        return variable
    held = set(read_whole(snapshot, SENSORS).filter(dataset=dataset)["variable"])
    return stand_in if variable not in held and stand_in in held else variable


def as_times(seconds: np.ndarray) -> pl.Series:
    """Seconds since 1970 as the warehouse's `time` column."""
    return pl.Series("time", seconds.astype(np.int64) * 1_000_000).cast(pl.Datetime("us", "UTC"))


def read_steps(
    snapshot: Snapshot,
    dataset: str,
    variables: Collection[str],
    step_seconds: int,
    *,
    sites: Collection[str] | None = None,
    since: datetime | None = None,
    dtype: type = np.float64,
) -> dict[str, Steps]:
    """Those of `variables` that a dataset has, by site. `since` leaves out values that ended earlier."""
    offsets = dict(snapshot.sql("select site, coalesce(utc_offset_hours, 0) * 3600 from sites").iter_rows())
    grids: dict[str, dict[str, tuple[int, np.ndarray]]] = {}
    longest = longest_interval(step_seconds)
    for variable in variables:
        stored = stored_as(snapshot, dataset, variable)
        for site, usable in read_usable(snapshot, dataset, stored, sites, since).items():
            ends, intervals, values = usable
            if intervals.max() > longest:
                if not (is_fine := intervals <= longest).any():
                    _require_some_fine(snapshot, dataset, stored, step_seconds, site)
                    continue
                ends, intervals, values = (column[is_fine] for column in usable)
            shift = round(offsets.get(site, 0)) if step_seconds >= DAY else 0
            if step_seconds >= DAY and not intervals.any():
                shift -= _past_midnight(ends + shift)
            first, grid = to_step(ends + shift, intervals, values, step_seconds, VARIABLES[variable].is_sum)
            grids.setdefault(site, {})[variable] = first, grid.astype(dtype, copy=False)
    steps = {}
    for site, by_variable in sorted(grids.items()):
        first = min(start for start, _ in by_variable.values())
        length = max(start + len(grid) for start, grid in by_variable.values()) - first
        aligned = {name: _shifted(grid, start - first, length) for name, (start, grid) in by_variable.items()}
        steps[site] = Steps(first, step_seconds, round(offsets.get(site, 0)), aligned)
    return steps


def _require_some_fine(snapshot: Snapshot, dataset: str, variable: str, step: int, site: str) -> None:
    """A coarse station is left out, and ingest names it. A dataset that has no other cannot be used."""
    held = read_whole(snapshot, SENSORS).filter(
        pl.col("sensor").is_null(), dataset=dataset, variable=variable
    )
    if (usual := (held["seconds"] / held["n"]).to_numpy().min(initial=np.inf)) > longest_interval(step):
        query = """select distinct source from series
            where dataset = ? and variable = ? and site = ? and source <> 'derived' order by all"""
        files = snapshot.sql(query, [dataset, variable, site])["source"].to_list()
        hint = ', such as "1mo"' * bool(DAY < usual <= 31 * DAY)
        raise InputError(
            f"Dataset {dataset!r} has {variable} every {in_words(usual)} at {site}"
            f"{f' ({listed(files, 3)})' * bool(files)}, too coarse for a step of {in_words(step)}, and "
            f"no finer at any other site. Set a longer [benchmark] step{hint}."
        )


def _past_midnight(local_seconds: np.ndarray) -> int:
    """How late a reading is that is taken once a day, at the midnight of a neighbouring time zone."""
    times_of_day = local_seconds % DAY
    is_nightly = (times_of_day <= _NEAR_MIDNIGHT).all() and (np.diff(local_seconds) > DAY // 2).all()
    return int(times_of_day.max()) if is_nightly else 0


def observation_sources(snapshot: Snapshot, project: Project, target: str) -> dict[str, list[str]]:
    """The sites that each dataset supplies: the first in the file that has the target there.

    A station that has been taken out of `[sites]` keeps its data, and is left out here. So is one whose
    values are too coarse for the step.
    """
    covered = snapshot.sql(
        """select dataset, site, sum(seconds) / sum(n) as step from sensors
        where variable = ? and flag is null and sensor is null
        and (site in (select site from site_details) or not exists (from site_details)) group by all""",
        [target],
    )
    covered = covered.filter(pl.col("dataset").is_in(list(project.observations)))
    # Where all are too coarse they stay, so that reading them says so.
    if len(fine := covered.filter(pl.col("step") <= 1.5 * project.benchmark.step_seconds)):
        covered = fine
    sources: dict[str, list[str]] = {}
    for dataset in project.observations:
        if sites := set(covered.filter(dataset=dataset)["site"]).difference(*sources.values()):
            sources[dataset] = sorted(sites)
    return sources


def read_observations(
    snapshot: Snapshot,
    sources: Mapping[str, Collection[str]],
    variable: str,
    step_seconds: int,
    sites: Collection[str],
    since: datetime | None = None,
) -> dict[str, Steps]:
    """A variable at those of `sites` that have it, each from its dataset among `observation_sources`."""
    observed: dict[str, Steps] = {}
    for dataset, supplied in sources.items():
        if wanted := set(sites).intersection(supplied):
            observed |= read_steps(snapshot, dataset, [variable], step_seconds, sites=wanted, since=since)
    return observed


def to_step(
    ends: np.ndarray, intervals: np.ndarray, values: np.ndarray, step: int, is_sum: bool
) -> tuple[int, np.ndarray]:
    """Sum or average values that end at `ends` (seconds). Returns the first step's number and the grid."""
    if (intervals == step).all() and (np.diff(ends) == step).all():
        return int(ends[0] - step // 2 - 1) // step, values
    if is_sum and (intervals != intervals[0]).any():
        # A day's total already holds the hours that were delivered beside it.
        starts = ends - np.maximum(intervals, 1)
        is_kept = np.append(starts[:-1] < np.minimum.accumulate(starts[:0:-1])[::-1], True)
        ends, intervals, values = ends[is_kept], intervals[is_kept], values[is_kept]
    number = _number_at(ends - intervals // 2 - 1, step)
    first = int(number.min())
    index = number - first
    weights = intervals.astype(np.float64)
    if (is_instant := intervals == 0).any():
        # An instant stands for the time to its usual neighbour.
        gaps = np.diff(np.unique(ends[is_instant]))
        weights[is_instant] = min(np.median(gaps), step) if len(gaps) else step
    lengths: np.ndarray | int = step
    if step == MONTH:
        lengths = np.diff(_start_of(first + np.arange(index.max() + 2), step))
        # A model's month is whole on its own calendar, which may have no 29 February.
        weights = np.where(weights >= 28 * DAY, lengths[index], weights)
    covered = np.bincount(index, weights) / lengths
    if is_sum:
        # Totals of several days may reach into the next month.
        is_whole = (covered > 0.999) & ((covered < 1.001) | (step != MONTH))
        return first, np.where(is_whole, np.bincount(index, values), np.nan)
    total = np.bincount(index, values * (weights / step)) * (step / lengths)
    return first, np.divide(total, covered, out=np.full(len(total), np.nan), where=covered >= MEAN_COVERAGE)


def _shifted(values: np.ndarray, start: int, length: int) -> np.ndarray:
    """`values` placed at `start` in an array of `length` NaNs, and cut to fit."""
    if start == 0 and len(values) == length:
        return values
    grid = np.full(length, np.nan, values.dtype)
    low, high = max(start, 0), min(start + len(values), length)
    if low < high:
        grid[low:high] = values[low - start : high - start]
    return grid
