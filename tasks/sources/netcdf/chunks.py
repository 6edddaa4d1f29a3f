"""Stations' values straight from a NetCDF-4 file's compressed chunks.

This stands in for the library where it can; benchmarks/granules.py measures what that gains. The NetCDF
library inflates with zlib and unshuffles every byte, under one lock. Here libdeflate inflates on any thread,
and only the stations' bytes are put back in order.
"""

import io
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import deflate
import h5py
import numpy as np

Picked = tuple[tuple[int, tuple[int, ...]], ...]
"""Each axis of space, and every station's index along it."""
Box = tuple[tuple[int, range], ...]
"""Each other axis, and the wanted stretch of it."""

_SMALLEST_VALUES = 2048
_LARGEST_REMEMBERED = 1_000_000
_LARGEST_AHEAD_BYTES = 4 * 1024**2
_INFLATERS = ThreadPoolExecutor(2, "inflate")

_last_read: list[str] = []


@dataclass(frozen=True)
class _Storage:
    dataset: Any
    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: np.dtype
    is_shuffled: bool

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunk) * self.dtype.itemsize

    def packed(self, origin: tuple[int, ...]) -> bytes | None:
        """None for a chunk that was never written, or was stored without its filters."""
        try:
            skipped_filters, packed = self.dataset.read_direct_chunk(origin)
        except (OSError, RuntimeError):
            return None
        return None if skipped_filters else packed


class Chunks:
    """Granules come in long runs of the same kind, so the fields that were taken from the last file start to
    inflate at once, while the library is still reading this one's description."""

    def __init__(self, content: Path | bytes) -> None:
        self._content = content
        self._storages: dict[str, _Storage | None] = {}
        self._ahead: dict[str, Future[bytearray]] = {}
        self._read: list[str] = []

    def read_ahead(self) -> None:
        for name in tuple(_last_read):
            storage = self._storage(name)
            is_small = (
                storage and storage.chunk == storage.shape and storage.chunk_bytes <= _LARGEST_AHEAD_BYTES
            )
            if storage and is_small and (packed := storage.packed((0,) * len(storage.shape))):
                self._ahead[name] = _INFLATERS.submit(deflate.zlib_decompress, packed, storage.chunk_bytes)

    def gather(self, name: str, shape: tuple[int, ...], picked: Picked, box: Box) -> np.ndarray | None:
        """The variable's other axes within `box`, then the stations. None where the library must do it."""
        storage = self._storage(name)
        if storage is None or storage.shape != shape:
            return None
        self._read.append(name)
        dtype = storage.dtype
        stored = np.empty([*(len(along) for _, along in box), len(picked[0][1])], dtype)
        is_granule = storage.chunk == shape and stored.size <= _LARGEST_REMEMBERED
        places = (_in_granule if is_granule else _in_chunks)(storage.chunk, picked, box)
        for origin, target, positions in places:
            if ahead := self._ahead.pop(name, None):
                inflated = ahead.result()
            elif packed := storage.packed(origin):
                inflated = deflate.zlib_decompress(packed, storage.chunk_bytes)
            else:
                return None
            if len(inflated) != storage.chunk_bytes:
                raise OSError(f"a chunk of {name} is incomplete")
            if storage.is_shuffled:
                planes = np.frombuffer(inflated, np.uint8).reshape(dtype.itemsize, -1)
                stored[target] = np.ascontiguousarray(planes.T[positions]).view(dtype)[..., 0]
            else:
                stored[target] = np.frombuffer(inflated, dtype)[positions]
        return stored

    def close(self) -> None:
        _last_read[:] = dict.fromkeys(self._read)
        self._storages.clear()
        if "_file" in vars(self):
            self._file.close()

    @cached_property
    def _file(self) -> h5py.File:
        source = self._content if isinstance(self._content, Path) else io.BytesIO(self._content)
        return h5py.File(source, "r", locking=False)

    def _storage(self, name: str) -> _Storage | None:
        if name not in self._storages:
            self._storages[name] = self._describe(name)
        return self._storages[name]

    def _describe(self, name: str) -> _Storage | None:
        try:
            dataset = h5py.h5d.open(self._file.id, name.encode())
        except KeyError:
            return None
        layout = dataset.get_create_plist()
        filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
        is_shuffled = filters == [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]
        if not is_shuffled and filters != [h5py.h5z.FILTER_DEFLATE]:
            return None
        storage = _Storage(dataset, dataset.shape, layout.get_chunk(), dataset.dtype, is_shuffled)
        return (
            storage if math.prod(storage.chunk) >= _SMALLEST_VALUES and storage.dtype.kind in "iuf" else None
        )


_Place = tuple[tuple[int, ...], tuple[Any, ...], np.ndarray]
"""A chunk's origin, its place in the result, and the places of the wanted values in it."""


@lru_cache(maxsize=8)
def _in_granule(chunk: tuple[int, ...], picked: Picked, box: Box) -> list[_Place]:
    return list(_in_chunks(chunk, picked, box))


def _in_chunks(chunk: tuple[int, ...], picked: Picked, box: Box) -> Iterator[_Place]:
    indices = {axis: np.array(along) for axis, along in picked}
    strides = [math.prod(chunk[axis + 1 :]) for axis in range(len(chunk))]
    origins = [range(along.start - along.start % chunk[axis], along.stop, chunk[axis]) for axis, along in box]
    within = np.sum([along % chunk[axis] * strides[axis] for axis, along in indices.items()], axis=0)
    corners = np.array([along - along % chunk[axis] for axis, along in indices.items()]).T
    for corner in np.unique(corners, axis=0):
        stations = np.flatnonzero((corners == corner).all(axis=1))
        origin = dict(zip(indices, corner.tolist(), strict=True))
        for starts in itertools.product(*origins):
            positions, target = np.zeros((), np.int64), []
            for (axis, along), start in zip(box, starts, strict=True):
                low, high = max(start, along.start), min(start + chunk[axis], along.stop)
                origin[axis] = start
                target.append(slice(low - along.start, high - along.start))
                positions = positions[..., None] + np.arange(low - start, high - start) * strides[axis]
            at = tuple(origin[axis] for axis in range(len(chunk)))
            yield at, (*target, stations), positions[..., None] + within[stations]
