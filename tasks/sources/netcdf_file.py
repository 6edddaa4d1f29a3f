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

from ...warehouse.errors import InputError, suggest
from .netcdf_chunks import Chunks

MOST_VALUES = 200_000_000
"""Per variable and file: 40 years of hours in 4 layers at 100 stations are 140 million."""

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
            self._fields[name] = Field(name, *described)
        return self._fields[name]

    def first_of(self, *names: str) -> str | None:
        """The file's own spelling of the first of `names` that it has, in any letter case."""
        found = (self._spellings.get(name) or self._spellings.get(name.lower()) for name in names)
        return next(filter(None, found), None)

    def stored(self, name: str, index: Any = ...) -> np.ndarray:
        """Values as they are in the file."""
        if index is ...:
            _require_modest(name, math.prod(self.field(name).shape))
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

    def at(self, name: str, cells: Cells, *, keep_invalid: bool = False) -> np.ndarray:
        """A variable at the stations: its other dimensions in the file's order, then one for the stations.

        Values outside the file's valid range count as missing, unless `keep_invalid`.
        """
        field = self.field(name)
        picked = {axis: cells[d] for axis, d in enumerate(field.dimensions) if d in cells}
        if not picked:
            return self._unpack(field, self.stored(name)[..., None], keep_invalid)
        others = [size for axis, size in enumerate(field.shape) if axis not in picked]
        shape = (*others, len(next(iter(picked.values()))))
        _require_modest(name, math.prod(shape))
        indices = tuple((axis, tuple(along.tolist())) for axis, along in picked.items())
        stored = self._chunks.gather(name, field.shape, indices) if self._chunks else None
        if stored is None:
            stored = self._from_library(field, picked, shape)
        return self._unpack(field, stored, keep_invalid)

    def _from_library(
        self, field: Field, picked: dict[int, np.ndarray], shape: tuple[int, ...]
    ) -> np.ndarray:
        """Read the box round the stations if they are dense, else each one's column, a stretch at a time."""
        stored = np.empty(shape, field.dtype)
        box = math.prod(int(np.ptp(along)) + 1 for along in picked.values())
        is_dense = box <= min(_CELLS_PER_CALL * shape[-1], _BLOCK_VALUES // 4)
        groups = [np.arange(shape[-1])] if is_dense else np.arange(shape[-1])[:, None]
        index: list[Any] = [slice(None)] * len(field.shape)
        outer = next((axis for axis in range(len(index)) if axis not in picked), None)
        for stretch, stations in itertools.product(self._stretches(field, outer, box * is_dense), groups):
            if outer is not None:
                index[outer] = stretch
            inside = []
            for axis, along in picked.items():
                low = along[stations].min()
                index[axis] = slice(low, along[stations].max() + 1)
                inside.append(along[stations] - low)
            block = np.moveaxis(self.stored(field.name, tuple(index)), list(picked), range(-len(picked), 0))
            stored[stretch][..., stations] = block[(..., *inside)]
        return stored

    def _stretches(self, field: Field, axis: int | None, cells: int) -> list[Any]:
        """Short enough to bound memory, and for the library's cache of chunks to serve every station."""
        if axis is None:
            return [...]
        with LIBRARY_LOCK:
            chunk = self._variable(field.name).chunking()
        size = field.shape[axis]
        if isinstance(chunk, list):
            length = (
                max(_BLOCK_VALUES * size // max(math.prod(field.shape), 1) // chunk[axis], 1) * chunk[axis]
            )
        else:
            length = max(size, 1)
        length = min(length, _BLOCK_VALUES // max(cells, 1))
        return [slice(start, start + length) for start in range(0, size, length)]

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


def _require_modest(name: str, count: int) -> None:
    if count > MOST_VALUES:
        raise InputError(
            f"{name} would take {count:,} values at once; the limit is {MOST_VALUES:,}. Split the file"
        )
