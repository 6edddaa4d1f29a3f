"""Turn a grid's maps into each cell's series of days, by way of scratch files.

Files hold a map for each time, and a percentile needs every year of a cell. So stretches of days are written
cell by cell, and then read back a band of cells at a time. Neither step holds more as the years grow.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...warehouse.errors import LandauditError
from ...warehouse.pairing import DAY, MEAN_COVERAGE
from .grids import Grid

VALUES_AT_ONCE = 4_000_000


class Schedule(NamedTuple):
    """A variable's times."""

    place: np.ndarray
    """Their places on the grid's time axis."""
    day: np.ndarray
    """The UTC day that holds the middle of each, as at the stations."""
    weight: np.ndarray
    """The share of that day that each covers."""
    is_coarse: bool
    """Whether the values are of periods longer than a day."""


class Stretch(NamedTuple):
    """A scratch file of single-precision values, shaped (cells, days)."""

    path: Path
    days: np.ndarray


def schedule(grid: Grid, target: str) -> Schedule:
    seconds = grid.data[f"{target}_seconds"].to_numpy().astype(np.int64)
    index = np.flatnonzero(seconds >= 0)
    ends, seconds = (
        grid.data["time"].to_numpy().astype("datetime64[s]").astype(np.int64)[index],
        seconds[index],
    )
    # An instant stands for the time to its usual neighbour.
    lengths = np.where(seconds > 0, seconds, np.median(np.diff(ends)) if len(ends) > 1 else DAY)
    day = ((ends - seconds // 2 - 1) // DAY).astype("datetime64[D]")
    return Schedule(index, day, np.minimum(lengths / DAY, 1), bool(np.median(lengths) > DAY))


def write_stretch(
    grid: Grid, target: str, is_sum: bool, times: Schedule, order: np.ndarray | None, stretch: Stretch
) -> None:
    """Write daily means or sums, with the cells in `order`. A day must be as complete as at a station."""
    n_cells, days = grid.latitude.size, stretch.days
    wanted = np.flatnonzero(np.isin(times.day, days))

    def read(part: np.ndarray) -> np.ndarray:
        first, last = times.place[part].min(), times.place[part].max()
        block = grid.data[target].isel(time=slice(first, last + 1)).load().transpose("time", *grid.dims)
        values = block.to_numpy().reshape(-1, n_cells).astype(np.float32, copy=False)
        return values if len(values) == len(part) else values[times.place[part] - first]

    # A long run of times that only this version has is not read.
    runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > 2) + 1)
    most = max(VALUES_AT_ONCE // n_cells, 1)
    parts = [run[start : start + most] for run in runs for start in range(0, len(run), most)]
    if np.array_equal(times.day[wanted], days) and (times.weight[wanted] == 1).all():
        daily = np.concatenate([read(part) for part in parts])
    else:
        total, covered = np.zeros((2, len(days), n_cells))
        for part in parts:
            rows = np.searchsorted(days, times.day[part])
            for row, weight, values in zip(rows, times.weight[part], read(part), strict=True):
                is_known = ~np.isnan(values)
                total[row] += np.where(is_known, values, 0) * (np.float64(1) if is_sum else weight)
                covered[row] += is_known * weight
        is_enough = covered > (0.999 if is_sum else MEAN_COVERAGE - 1e-9)
        daily = np.where(is_enough, total if is_sum else total / np.maximum(covered, 1e-9), np.nan)
    np.ascontiguousarray((daily if order is None else daily[:, order]).T, np.float32).tofile(stretch.path)


def read_band(stretches: Sequence[Stretch], cells: range) -> np.ndarray:
    """Shaped (cells, days)."""
    parts = []
    for path, days in stretches:
        try:
            values = np.fromfile(path, np.float32, len(cells) * len(days), offset=4 * cells.start * len(days))
        except FileNotFoundError:
            raise LandauditError(
                f"A worker cannot see {path.parent}. Every machine needs the project at the same path."
            ) from None
        parts.append(values.reshape(len(cells), len(days)))
    return np.concatenate(parts, axis=1)
