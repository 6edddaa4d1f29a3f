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
import h5py
import netCDF4
import numpy as np

from ...warehouse.errors import InputError, suggest

MOST_VALUES = 200_000_000
"""Per variable and file: 40 years of hours in 4 layers at 100 stations are 140 million."""

_HDF5, _CLASSIC = b"\x89HDF", b"CDF"
_SMALLEST_DIRECT_CHUNK = 2048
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
        self._content, self._closing = content, closing
        with self._stream() as stream:
            head = stream.read(4)
        if not is_netcdf(head):
            raise InputError("not a NetCDF file" if head else "the file is empty")
        with LIBRARY_LOCK:
            in_memory = isinstance(content, bytes)
            self._dataset = netCDF4.Dataset("-", memory=content) if in_memory else netCDF4.Dataset(content)
            closing.callback(self._close)
            self.attributes: dict[str, Any] = self._dataset.__dict__
        self.names = list(self._dataset.variables)
        self._spellings = {name.lower(): name for name in self.names} | {name: name for name in self.names}
        self._fields: dict[str, Field] = {}
        self._hdf5: h5py.File | None = None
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
        stored = self._from_chunks(field, picked, shape)
        if stored is None:
            stored = self._from_library(field, picked, shape)
        return self._unpack(field, stored, keep_invalid)

    def _from_library(
        self, field: Field, picked: dict[int, np.ndarray], shape: tuple[int, ...]
    ) -> np.ndarray:
        """Read each station's column, in stretches short enough for the chunk cache to serve them all."""
        variable = self._variable(field.name)
        stored = np.empty(shape, variable.dtype)
        index: list[Any] = [slice(None)] * len(field.shape)
        outer = next((axis for axis in range(len(index)) if axis not in picked), None)
        stretches: list[Any] = [...]
        if outer is not None:
            with LIBRARY_LOCK:
                chunk = variable.chunking()
            length = max(shape[0], 1)
            if isinstance(chunk, list):
                steps_per_block = _BLOCK_VALUES * shape[0] // max(math.prod(field.shape), 1)
                length = max(steps_per_block // chunk[outer], 1) * chunk[outer]
            stretches = [slice(start, start + length) for start in range(0, shape[0], length)]
        for stretch, station in itertools.product(stretches, range(shape[-1])):
            if outer is not None:
                index[outer] = stretch
            for axis, indices in picked.items():
                index[axis] = indices[station]
            stored[..., station][stretch] = self.stored(field.name, tuple(index))
        return stored

    def _from_chunks(
        self, field: Field, picked: dict[int, np.ndarray], shape: tuple[int, ...]
    ) -> np.ndarray | None:
        """Inflate only the chunks that hold a station, and gather only the stations' bytes from them.

        This is three times as fast as the library, and runs outside its lock. None where it does not apply.
        """
        variable = self._variable(field.name)
        with LIBRARY_LOCK:
            chunk = variable.chunking()
        if not isinstance(chunk, list) or math.prod(chunk) < _SMALLEST_DIRECT_CHUNK:
            return None
        _require_modest(field.name, math.prod(chunk))
        with LIBRARY_LOCK:
            if self._hdf5 is None:
                source = self._content if isinstance(self._content, Path) else io.BytesIO(self._content)
                self._hdf5 = self._closing.enter_context(h5py.File(source, "r", locking=False))
        dataset = h5py.h5d.open(self._hdf5.id, field.name.encode())
        layout = dataset.get_create_plist()
        filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
        is_shuffled = filters == [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]
        if not (is_shuffled or filters == [h5py.h5z.FILTER_DEFLATE]) or dataset.shape != field.shape:
            return None
        dtype = dataset.dtype
        stored = np.empty(shape, dtype)
        for origin, target, positions in _chunks(field.shape, chunk, picked):
            try:
                skipped_filters, packed = dataset.read_direct_chunk(origin)
            except (OSError, RuntimeError):  # never written: the library supplies the fill value
                return None
            if skipped_filters:
                return None
            raw = np.frombuffer(deflate.zlib_decompress(packed, math.prod(chunk) * dtype.itemsize), np.uint8)
            if is_shuffled:
                stored[target] = raw.reshape(dtype.itemsize, -1).T[positions].copy().view(dtype)[..., 0]
            else:
                stored[target] = raw.view(dtype)[positions]
        return stored

    def _unpack(self, field: Field, stored: np.ndarray, keep_invalid: bool) -> np.ndarray:
        if stored.dtype.kind not in "iuf":
            raise InputError(f"{field.name} does not hold numbers")
        attributes = field.attributes
        default = netCDF4.default_fillvals.get(stored.dtype.str[1:]) if stored.itemsize > 1 else None
        fills = (attributes.get("_FillValue", default), attributes.get("missing_value"))
        is_missing = np.zeros(stored.shape, bool)
        try:
            for fill in (fill for given in fills if given is not None for fill in np.ravel(given).tolist()):
                is_missing |= stored == float(fill)
            low, high = attributes.get(
                "valid_range", (attributes.get("valid_min"), attributes.get("valid_max"))
            )
            values = stored.astype(np.float64)
            if field.text("_Unsigned").lower() == "true":
                wrap = 2.0 ** (8 * stored.itemsize)
                values, high = values % wrap, high and float(high) % wrap
            if low is not None and not keep_invalid:
                is_missing |= values < float(low)
            if high is not None and not keep_invalid:
                is_missing |= values > float(high)
            values = values * float(attributes.get("scale_factor", 1)) + float(
                attributes.get("add_offset", 0)
            )
        except (TypeError, ValueError):
            raise InputError(
                f"the fill value, valid range or scale of {field.name} is not a number"
            ) from None
        return np.where(is_missing | np.isinf(values), np.nan, values)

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


def _chunks(
    shape: tuple[int, ...], chunk: list[int], picked: dict[int, np.ndarray]
) -> Iterator[tuple[tuple[int, ...], tuple[Any, ...], np.ndarray]]:
    """Each chunk with a station in it: its origin, its place in the result, and the values' places in it."""
    strides = [math.prod(chunk[axis + 1 :]) for axis in range(len(chunk))]
    others = [axis for axis in range(len(shape)) if axis not in picked]
    within = sum(indices % chunk[axis] * strides[axis] for axis, indices in picked.items())
    tiles = sum(indices // chunk[axis] * math.prod(shape[axis + 1 :]) for axis, indices in picked.items())
    for tile in set(np.ravel(tiles).tolist()):
        stations = np.flatnonzero(tiles == tile)
        origin = {
            axis: int(indices[stations[0]]) // chunk[axis] * chunk[axis] for axis, indices in picked.items()
        }
        for starts in itertools.product(*(range(0, shape[axis], chunk[axis]) for axis in others)):
            positions, target = np.zeros((), np.int64), []
            for axis, start in zip(others, starts, strict=True):
                length = min(chunk[axis], shape[axis] - start)
                origin[axis] = start
                target.append(slice(start, start + length))
                positions = positions[..., None] + np.arange(length) * strides[axis]
            positions = positions[..., None] + np.ravel(within)[stations]
            yield tuple(origin[axis] for axis in range(len(shape))), (*target, stations), positions


def _require_modest(name: str, count: int) -> None:
    if count > MOST_VALUES:
        raise InputError(
            f"{name} would take {count:,} values at once; the limit is {MOST_VALUES:,}. Split the file"
        )
