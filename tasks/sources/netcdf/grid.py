"""The registry's variables over the whole grid of some files, as a lazy xarray Dataset.

A block of cells is read as if each were a station, so mappings, times and units are those of ingest.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from ....warehouse.errors import InputError
from ....warehouse.project.datasets import Series
from ....warehouse.variables import LAYERS, VARIABLES
from ..base import Context, File
from . import cf, nldas
from .file import open_netcdf
from .formulas import Column
from .places import positions
from .reading import Reading

_VALUES_AT_ONCE = 2_000_000
_SOIL_TEMPERATURE_DEPTH_M = 0.05


def open_grid(
    paths: Path | Sequence[Path], section: Series | None = None, *, role: str | None = "models"
) -> xr.Dataset:
    """Variables under the registry's names and units, by `time` and the files' own dimensions of space.

    `section` holds the keys of a project's section; without it the files must say what they are. `role`
    is "models", "forcing", or None for every variable. Nothing is read until it is indexed, and no file stays
    open. `time` is the end of each interval, over all files and variables. `<variable>_seconds` gives the
    intervals' lengths: 0 for an instant, and -1 where the variable has no such time. Where files overlap, the
    last wins. Soil temperature is that of the layer nearest to 5 cm.
    """
    files = (paths,) if isinstance(paths, Path) else tuple(paths)
    if not files:
        raise InputError("there are no files to read")
    keys = section or Series(path=str(files[0]), format="netcdf")
    context = Context(keys, role=role or "any", files=tuple(sorted(files, key=str)))
    parts: dict[str, list[_Part]] = {}
    notes: dict[str, None] = {}
    place: dict[str, xr.Variable] = {}
    for path in files:
        with _opened(path, context) as reading:
            own = positions(reading.nc, context, reading.fields[0], reading.times.dimension)
            place = place or own
            if not all(_is_alike(place[name], own[name]) for name in place):
                raise InputError(f"its grid is not that of {files[0].name}")
            sizes = {**place["latitude"].sizes, **place["longitude"].sizes}
            for column in replace(reading, cells={str(d): range(1) for d in sizes}).results():
                if len(column.ends):
                    parts.setdefault(column.name, []).append(_Part.of(path, reading, column))
            notes |= reading.findings.notes
    if not parts:
        raise InputError("; ".join([f"{files[0].name}: it holds no values", *notes]))
    ends = np.unique(np.concatenate([part.ends for its in parts.values() for part in its]))
    dataset = xr.Dataset(
        coords={"time": ends.astype("datetime64[s]"), **place}, attrs={"notes": "\n".join(notes)}
    )
    for name, its in parts.items():
        array = _Lazy(name, its, ends, {str(d): size for d, size in sizes.items()}, context)
        described = {"units": VARIABLES[name].unit, "long_name": VARIABLES[name].description}
        dataset[name] = xr.Variable(("time", *sizes), indexing.LazilyIndexedArray(array), described)
        dataset.coords[f"{name}_seconds"] = "time", array.seconds
    return dataset


@contextmanager
def _opened(path: Path, context: Context) -> Iterator[Reading]:
    file = File.at(path)
    try:
        with open_netcdf(file.path or file.read()) as nc:
            yield (nldas if context.keys.format == "nldas" else cf).describe(file, nc, context)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def _is_alike(one: xr.Variable, other: xr.Variable) -> bool:
    return one.sizes == other.sizes and np.allclose(one.values, other.values, atol=1e-3, equal_nan=True)


@dataclass(frozen=True)
class _Part:
    """One variable's times in one file."""

    path: Path
    ends: np.ndarray
    seconds: np.ndarray
    records: np.ndarray

    @classmethod
    def of(cls, path: Path, reading: Reading, column: Column) -> "_Part":
        records = np.arange(len(reading.times.stamps)) if column.records is None else column.records
        return cls(path, column.ends, column.intervals, records)


class _Lazy(BackendArray):
    def __init__(
        self, name: str, parts: list[_Part], ends: np.ndarray, sizes: dict[str, int], context: Context
    ) -> None:
        self.name, self.parts, self.ends, self.sizes, self.context = name, parts, ends, sizes, context
        self.shape, self.dtype = (len(ends), *sizes.values()), np.dtype(np.float64)
        self.part, self.record, self.seconds = np.full((3, len(ends)), -1)
        for number, part in enumerate(parts):
            where = np.searchsorted(ends, part.ends)
            self.part[where], self.record[where], self.seconds[where] = number, part.records, part.seconds

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        wanted = [np.arange(size)[index] for size, index in zip(self.shape, key, strict=True)]
        times, *along = map(np.atleast_1d, wanted)
        result = np.full([len(each) for each in (times, *along)], np.nan)
        if result.size:
            cells = {d: range(each.min(), each.max() + 1) for d, each in zip(self.sizes, along, strict=True)}
            inside = np.ix_(*(each - each.min() for each in along))
            for number in np.unique(self.part[times][self.part[times] >= 0]):
                rows = np.flatnonzero(self.part[times] == number)
                for some, block in self._blocks(self.parts[number], self.record[times[rows]], cells):
                    is_whole = block.shape[1:] == result.shape[1:] and all(
                        (np.diff(a) > 0).all() for a in along
                    )
                    result[rows[some]] = block if is_whole else block[(slice(None), *inside)]
        return result.reshape([len(each) for each in wanted if each.ndim])

    def _blocks(
        self, part: _Part, records: np.ndarray, cells: dict[str, range]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of `records` at a time, since a profile is many times the size of the mean that it gives."""
        shape = [len(each) for each in cells.values()]
        batches = (records - records.min()) // max(_VALUES_AT_ONCE // int(np.prod(shape)), 1)
        with _opened(part.path, self.context) as whole:
            source = self.name if self.name in whole.plan or self.name not in LAYERS else "soil_moisture"
            for batch in np.unique(batches):
                some = np.flatnonzero(batches == batch)
                first, last = int(records[some].min()), int(records[some].max())
                reading = replace(whole, cells=cells, records=slice(first, last + 1))
                column = next(c for c in reading.results(only=source) if c.name == self.name)
                level = 0
                if column.layers is not None:
                    level = int(np.abs(column.layers.mean(axis=1) - _SOIL_TEMPERATURE_DEPTH_M).argmin())
                held = np.arange(last + 1 - first) if column.records is None else column.records
                yield (
                    some,
                    column.values[level][np.searchsorted(held, records[some] - first)].reshape(-1, *shape),
                )
