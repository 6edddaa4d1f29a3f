"""Open a NetCDF file safely on any thread, and take single cells out of its grids."""

import io
import itertools
import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import deflate
import netCDF4
import numpy as np

from ....warehouse.errors import InputError, suggest
from ..limits import MOST_ARRAY_VALUES, MOST_CHUNK_BYTES, check_count, check_unpacked
from .chunks import Box, Chunks

_HDF5, _CLASSIC = b"\x89HDF", b"CDF"
_CELLS_PER_CALL = 4000
"""A call to the library costs about as much as reading this many more cells."""
_BLOCK_VALUES = 4_000_000

# The C library keeps global state, and its Python wrapper lets go of the interpreter's lock.
LIBRARY_LOCK = threading.RLock()

Cells = Mapping[str, np.ndarray]
"""For each dimension of space, every station's index along it."""


@dataclass(frozen=True)
class Field:
    """A variable's description."""

    name: str
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    attributes: Mapping[str, Any]
    dtype: np.dtype
    chunk: tuple[int, ...] | None = None
    """The shape of the blocks in which it is stored, unless it lies in one run."""

    @property
    def is_text(self) -> bool:
        return self.dtype.kind in "SU"

    def text(self, attribute: str) -> str:
        return str(self.attributes.get(attribute, "")).strip()


def is_netcdf(head: bytes) -> bool:
    return head.startswith((_HDF5, _CLASSIC))


@contextmanager
def open_netcdf(content: Path | bytes) -> Iterator["NetCDF"]:
    try:
        with ExitStack() as closing:
            yield NetCDF(content, closing)
    except (OSError, RuntimeError, deflate.DeflateError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"the NetCDF file is damaged or cut short ({cause}); fetch it again") from None


class NetCDF:
    """Values come unpacked, as floats with NaN for missing."""

    def __init__(self, content: Path | bytes, closing: ExitStack) -> None:
        self._content = content
        with self._stream() as stream:
            head = stream.read(4)
        if not is_netcdf(head):
            raise InputError("not a NetCDF file" if head else "the file is empty")
        self._chunks = Chunks(content) if head == _HDF5 else None
        if self._chunks:
            closing.callback(self._chunks.close)
            self._chunks.read_ahead()
        with LIBRARY_LOCK:
            if isinstance(content, bytes):
                self._dataset = netCDF4.Dataset("-", memory=content)
            else:
                self._dataset = netCDF4.Dataset(content)
            closing.callback(self._close)
            self.attributes: dict[str, Any] = self._dataset.__dict__
        self.names = list(self._dataset.variables)
        self._spellings = {name.lower(): name for name in self.names} | {name: name for name in self.names}
        self._fields: dict[str, Field] = {}
        if head.startswith(_CLASSIC):
            self._require_whole(version=head[3])

    def field(self, name: str) -> Field:
        if name not in self._fields:
            variable = self._variable(name)
            with LIBRARY_LOCK:
                described = variable.dimensions, variable.shape, variable.__dict__, np.dtype(variable.dtype)
                chunk = variable.chunking()
            self._fields[name] = Field(name, *described, tuple(chunk) if isinstance(chunk, list) else None)
        return self._fields[name]

    def first_of(self, *names: str) -> str | None:
        """The file's own spelling of the first of `names` that it has, in any letter case."""
        found = (self._spellings.get(name) or self._spellings.get(name.lower()) for name in names)
        return next(filter(None, found), None)

    def require_plausible(self, count: int) -> None:
        """Chunks that were never written take no room, so a tiny file can claim any number of values."""
        content = self._content
        check_unpacked(count, len(content) if isinstance(content, bytes) else content.stat().st_size)

    def stored(self, name: str, index: Any = ...) -> np.ndarray:
        """Values as they are in the file."""
        field = self.field(name)
        _require_modest(field, math.prod(field.shape) if index is ... else 0)
        variable = self._variable(name)
        with LIBRARY_LOCK:
            variable.set_auto_maskandscale(False)
            variable.set_auto_chartostring(False)
            return np.asarray(variable[index])

    def values(self, name: str, index: Any = ...) -> np.ndarray:
        return self._unpack(self.field(name), self.stored(name, index), keep_invalid=False)

    def labels(self, name: str) -> list[str]:
        stored = self.stored(name)
        if stored.dtype.kind == "S":
            stored = netCDF4.chartostring(stored, encoding="utf-8")
        return [f"{x:.15g}" if isinstance(x, float) else str(x).strip() for x in stored.ravel().tolist()]

    def at(
        self,
        name: str,
        cells: Cells,
        stretches: Mapping[str, slice] | None = None,
        *,
        keep_invalid: bool = False,
    ) -> np.ndarray:
        """A variable at the stations: its other dimensions in the file's order, then one for the stations.

        `stretches` narrow those dimensions. Values out of the valid range are missing unless `keep_invalid`.
        """
        field = self.field(name)
        picked = {axis: cells[d] for axis, d in enumerate(field.dimensions) if d in cells}
        box = tuple(
            (axis, range(field.shape[axis])[(stretches or {}).get(d, slice(None))])
            for axis, d in enumerate(field.dimensions)
            if d not in cells
        )
        shape = (*(len(along) for _, along in box), len(next(iter(picked.values()), [0])))
        _require_modest(field, math.prod(shape))
        if not picked:
            stored = self.stored(name, tuple(slice(along.start, along.stop) for _, along in box) or ...)
            return self._unpack(field, stored[..., None], keep_invalid)
        indices = tuple((axis, tuple(along.tolist())) for axis, along in picked.items())
        gathered = self._chunks.gather(name, field.shape, indices, box) if self._chunks else None
        stored = self._from_library(field, picked, box, shape) if gathered is None else gathered
        return self._unpack(field, stored, keep_invalid)

    def _from_library(
        self, field: Field, picked: dict[int, np.ndarray], box: Box, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Read the area round the stations if they are dense, else each one's column, a stretch at a time."""
        stored = np.empty(shape, field.dtype)
        area = math.prod(int(np.ptp(along)) + 1 for along in picked.values())
        is_dense = area <= min(_CELLS_PER_CALL * shape[-1], _BLOCK_VALUES // 4)
        groups = [np.arange(shape[-1])] if is_dense else np.arange(shape[-1])[:, None]
        index = {axis: slice(along.start, along.stop) for axis, along in box}
        for stretch, stations in itertools.product(_stretches(field, box, area * is_dense), groups):
            for axis, whole in box[:1]:
                index[axis] = slice(whole[stretch].start, whole[stretch].stop)
            inside = []
            for axis, along in picked.items():
                low = along[stations].min()
                index[axis] = slice(low, along[stations].max() + 1)
                inside.append(along[stations] - low)
            block = self.stored(field.name, tuple(index[axis] for axis in sorted(index)))
            stored[stretch][..., stations] = np.moveaxis(block, list(picked), range(-len(picked), 0))[
                (..., *inside)
            ]
        return stored

    def _unpack(self, field: Field, stored: np.ndarray, keep_invalid: bool) -> np.ndarray:
        if stored.dtype.kind not in "iuf":
            raise InputError(f"{field.name} does not hold numbers")
        attributes = field.attributes
        default = netCDF4.default_fillvals.get(stored.dtype.str[1:]) if stored.itemsize > 1 else None
        fills = (attributes.get("_FillValue", default), attributes.get("missing_value"))
        low, high = attributes.get("valid_min"), attributes.get("valid_max")
        values = stored.astype(np.float64)
        try:
            low, high = attributes.get("valid_range", (low, high))
            is_missing = np.isinf(values)
            for fill in {fill for given in fills if given is not None for fill in np.ravel(given).tolist()}:
                is_missing |= stored == float(fill)
            if field.text("_Unsigned").lower() == "true":
                wrap = 2.0 ** (8 * stored.itemsize)
                values, high = values % wrap, high and float(high) % wrap
            if low is not None and not keep_invalid:
                is_missing |= values < float(low)
            if high is not None and not keep_invalid:
                is_missing |= values > float(high)
            scale, shift = float(attributes.get("scale_factor", 1)), float(attributes.get("add_offset", 0))
        except (TypeError, ValueError):
            raise InputError(f"the fill value, range or scale of {field.name} is not a number") from None
        return np.where(is_missing, np.nan, values if (scale, shift) == (1, 0) else values * scale + shift)

    def _variable(self, name: str) -> netCDF4.Variable:
        if name not in self._dataset.variables:
            raise InputError(f"there is no variable {name!r}; {suggest(name, self.names)}")
        return self._dataset.variables[name]

    def _stream(self) -> io.BufferedIOBase:
        return io.BytesIO(self._content) if isinstance(self._content, bytes) else self._content.open("rb")

    def _require_whole(self, version: int) -> None:
        """The library reads the lost end of a classic file as zeros. SciPy's reader notices."""
        from scipy.io import netcdf_file

        with self._stream() as stream:
            if version == 5:  # which SciPy does not read
                with LIBRARY_LOCK:
                    least = sum(v.size * v.dtype.itemsize for v in self._dataset.variables.values())
                if stream.seek(0, io.SEEK_END) < least:
                    raise OSError("its end is missing")
                return
            try:
                netcdf_file(stream, mmap=isinstance(self._content, Path)).close()
            except (ValueError, TypeError, IndexError):
                raise OSError("its end is missing") from None

    def _close(self) -> None:
        with LIBRARY_LOCK:
            self._dataset.close()


def _stretches(field: Field, box: Box, cells: int) -> list[slice]:
    """Of the first axis of `box`: short enough to bound memory, and for the library's cache of chunks to
    serve every station."""
    if not box:
        return [slice(None)]
    axis, along = box[0]
    length = _BLOCK_VALUES // max(cells * math.prod(len(other) for _, other in box[1:]), 1)
    if field.chunk:
        cached = _BLOCK_VALUES * field.shape[axis] // max(math.prod(field.shape), 1)
        length = min(length, max(cached // field.chunk[axis], 1) * field.chunk[axis])
    return [slice(start, start + max(length, 1)) for start in range(0, len(along), max(length, 1))]


def _require_modest(field: Field, count: int) -> None:
    check_count(count, MOST_ARRAY_VALUES, f"values in {field.name}, which is read at once; split the file")
    if field.chunk and math.prod(field.chunk) * field.dtype.itemsize > MOST_CHUNK_BYTES:
        raise InputError(f"{field.name} is stored in chunks of more than 1 GiB; rewrite it with `nccopy -c`")
