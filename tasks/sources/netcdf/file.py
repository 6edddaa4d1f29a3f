"""Open a NetCDF file safely on any thread, and take cells out of its grids.

xarray unpacks the values and cf-xarray reads the attributes' meaning. The file is opened with netCDF4, as
xarray itself does, but a variable is described only when it is asked for: `open_dataset` describes them all,
and a history file has hundreds.
"""

import io
import itertools
import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import deflate
import netCDF4
import numpy as np
import xarray as xr
from xarray.conventions import decode_cf_variable

from ....warehouse.errors import InputError, suggest
from ..limits import MOST_ARRAY_VALUES, MOST_CHUNK_BYTES, check_count, check_unpacked
from .chunks import Box, Chunks

NETCDF_PATTERNS = ("*.nc", "*.nc4", "*.cdf", "*.netcdf", "*.h5")

_HDF5, _CLASSIC = b"\x89HDF", b"CDF"
_CELLS_PER_CALL = 4000
"""A call to the library costs about as much as reading this many more cells."""
_BLOCK_VALUES = 4_000_000
_PLACEHOLDER_SIZE = np.float32(1e19)
"""Models fill with 1e20, -1e33 or 1e36, and do not always say so."""

# The C library keeps global state, and its Python wrapper lets go of the interpreter's lock.
LIBRARY_LOCK = threading.RLock()

Cells = Mapping[str, Any]
"""For each dimension of space, an array of every station's index along it. Or else a `range` for each: then
the stations are all the cells of that block, row by row."""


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

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dimensions, self.shape, strict=True))

    def text(self, attribute: str) -> str:
        return str(self.attributes.get(attribute, "")).strip()


def is_netcdf(head: bytes) -> bool:
    return head.startswith((_HDF5, _CLASSIC))


def count_cells(cells: Cells) -> int:
    along = list(cells.values())
    return math.prod(map(len, along if along and isinstance(along[0], range) else along[:1]))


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
        self._content, self.closing = content, closing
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

    def text(self, *attributes: str) -> str:
        """The global attributes of these names, joined."""
        return " ".join(str(self.attributes.get(name, "")) for name in attributes).strip()

    def field(self, name: str) -> Field:
        if name not in self._fields:
            if name not in self._dataset.variables:
                raise InputError(f"there is no variable {name!r}; {suggest(name, self.names)}")
            variable = self._dataset.variables[name]
            with LIBRARY_LOCK:
                described = variable.dimensions, variable.shape, variable.__dict__, np.dtype(variable.dtype)
                chunk = variable.chunking()
            self._fields[name] = Field(name, *described, tuple(chunk) if isinstance(chunk, list) else None)
        return self._fields[name]

    def first_of(self, *names: str) -> str | None:
        """The file's own spelling of the first of `names` that it has, in any letter case."""
        found = (self._spellings.get(name) or self._spellings.get(name.lower()) for name in names)
        return next(filter(None, found), None)

    @cached_property
    def cf(self) -> Any:
        """cf-xarray's view of the variables' attributes, for what their names do not tell."""
        import cf_xarray  # noqa: F401

        wanted = ("units", "standard_name", "axis", "cf_role", "positive")
        described = {
            name: ((), 0, {key: text for key in wanted if (text := self.field(name).text(key))})
            for name in self.names
        }
        return xr.Dataset(coords=described).cf

    def require_plausible(self, count: int) -> None:
        """Chunks that were never written take no room, so a tiny file can claim any number of values."""
        content = self._content
        check_unpacked(count, len(content) if isinstance(content, bytes) else content.stat().st_size)

    def stored(self, name: str, index: Any = ...) -> np.ndarray:
        """Values as they are in the file."""
        field = self.field(name)
        _require_modest(field, math.prod(field.shape) if index is ... else 0)
        variable = self._dataset.variables[name]
        with LIBRARY_LOCK:
            variable.set_auto_maskandscale(False)
            variable.set_auto_chartostring(False)
            return np.asarray(variable[index])

    def values(self, name: str, index: Any = ...) -> np.ndarray:
        return self._decoded(self.field(name), self.stored(name, index), keep_invalid=False)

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
        picked = {field.dimensions.index(d): along for d, along in cells.items() if d in field.dimensions}
        box = tuple(
            (axis, range(field.shape[axis])[(stretches or {}).get(d, slice(None))])
            for axis, d in enumerate(field.dimensions)
            if d not in cells
        )
        shape = (*(len(along) for _, along in box), count_cells({str(a): i for a, i in picked.items()}))
        if all(isinstance(along, range) for along in picked.values()):
            _require_modest(field, 0 if picked else math.prod(shape))
            index = tuple(slice(along.start, along.stop) for _, along in sorted([*box, *picked.items()]))
            block = np.moveaxis(self.stored(name, index or ...), list(picked), range(-len(picked), 0))
            return self._decoded(field, block.reshape(shape), keep_invalid)
        _require_modest(field, math.prod(shape))
        indices = tuple((axis, tuple(along.tolist())) for axis, along in picked.items())
        gathered = self._chunks.gather(name, field.shape, indices, box) if self._chunks else None
        stored = self._points(field, picked, box, shape) if gathered is None else gathered
        return self._decoded(field, stored, keep_invalid)

    def _points(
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

    def _decoded(self, field: Field, stored: np.ndarray, keep_invalid: bool) -> np.ndarray:
        if stored.dtype.kind not in "iuf":
            raise InputError(f"{field.name} does not hold numbers")
        try:
            attributes, flat = field.attributes, stored.ravel()
            scale, shift = float(attributes.get("scale_factor", 1)), float(attributes.get("add_offset", 0))
            # Given as doubles, so that xarray does not unpack in single precision.
            packing: dict[str, Any] = {}
            if (scale, shift) != (1, 0):
                packing = {"scale_factor": np.float64(scale), "add_offset": np.float64(shift)}
            if stored.dtype.kind in "iu" and field.text("_Unsigned"):
                packing["_Unsigned"] = field.text("_Unsigned").lower()
            values = _unpacked(flat, packing)
            values[self._is_fill(field, flat)] = np.nan
            low, high = attributes.get("valid_range", map(attributes.get, ("valid_min", "valid_max")))
            for limit, is_beyond in () if keep_invalid else ((low, np.less), (high, np.greater)):
                if limit is not None:
                    # CF gives the limits packed. Those that are of another type than the data are not.
                    given = np.ravel(float(limit) if isinstance(limit, str) else limit)
                    is_packed = (given.dtype.kind == "f") == (stored.dtype.kind == "f")
                    values[is_beyond(values, _unpacked(given, packing if is_packed else {}))] = np.nan
        except (TypeError, ValueError):
            raise InputError(f"the fill value, range or scale of {field.name} is not a number") from None
        if shift and stored.dtype.kind != "f":
            values[np.abs(values) < 0.501 * abs(scale)] = 0  # the nearest that packing could come to zero
        return values.reshape(stored.shape)

    def _is_fill(self, field: Field, stored: np.ndarray) -> np.ndarray:
        """xarray knows neither the library's default fill, nor one that the file states once for all."""
        default = netCDF4.default_fillvals.get(stored.dtype.str[1:]) if stored.itemsize > 1 else None
        fills = [field.attributes.get("_FillValue", default), field.attributes.get("missing_value")]
        is_fill = np.zeros(stored.shape, bool)
        if stored.dtype.kind == "f" and " since " not in field.text("units"):
            is_fill = np.abs(stored) > _PLACEHOLDER_SIZE
            shared = self.attributes.get("missing_value")
            fills += [-9999, None if isinstance(shared, str) else shared]
        for fill in {
            float(fill) for given in fills if given is not None for fill in np.ravel(given).tolist()
        }:
            is_fill |= stored == fill
        return is_fill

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


def _unpacked(stored: np.ndarray, packing: Mapping[str, Any]) -> np.ndarray:
    if packing:
        packed = xr.Variable("value", stored, dict(packing))
        stored = decode_cf_variable("values", packed, decode_times=False, decode_timedelta=False).values
    return stored.astype(np.float64)
