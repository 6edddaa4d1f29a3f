"""Take xarray, pandas and Polars objects apart into stations, times and values. None is imported for it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...warehouse.errors import InputError, listed
from ...warehouse.pairing import DAY
from ...warehouse.variables import VARIABLES

ONE_STATION = "station"
UNNAMED = "value"

_SITE_NAMES = ("site", "station", "site_id", "station_id", "station_name", "site_name", "gauge", "basin")
_PLACES = {"latitude": "latitude", "lat": "latitude", "longitude": "longitude", "lon": "longitude"}

Piece = tuple[Sequence[str], np.ndarray, np.ndarray]
"""Stations, their times in seconds since 1970, and the values by station and time."""


class Array(NamedTuple):
    """One variable. Its values are fetched only if it is scored."""

    pieces: "partial[list[Piece]]"
    unit: str | None = None


def arrays_of(data: Any, wanted: Sequence[str]) -> dict[str, Array]:
    """By name. `wanted` are names that count as variables besides the registry's."""
    if hasattr(data, "data_vars"):
        timed = {
            str(name): its
            for name, its in data.data_vars.items()
            if its.dtype.kind in "fiu" and _time_of(its)
        }
        return {
            name: Array(partial(_from_xarray, its), its.attrs.get("units")) for name, its in timed.items()
        }
    if hasattr(data, "dims"):
        return {str(data.name or UNNAMED): Array(partial(_from_xarray, data), data.attrs.get("units"))}
    if hasattr(data, "reset_index"):
        is_series = data.ndim == 1
        frame = data.rename(str(data.name or UNNAMED)).to_frame() if is_series else data
        if hasattr(frame.index, "to_timestamp"):
            frame = frame.to_timestamp()
        is_counted = frame.index.names == [None] and frame.index.dtype.kind in "iu"
        return _from_table(pl.from_pandas(frame.reset_index(drop=is_counted).rename(columns=str)), wanted)
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _from_table(data.lazy().collect(), wanted)
    raise InputError(f"it is a {type(data).__name__}; give an xarray, pandas or Polars object that has times")


def places_of(data: Any) -> dict[str, Any]:
    """Columns of `sites`, where an xarray object has the positions of its stations."""
    found = {column: data[name] for name, column in _PLACES.items() if name in getattr(data, "coords", ())}
    if len(found) < 2 or any(its.ndim != 1 for its in found.values()):
        return {}
    return {
        "site": _labels(data, found["latitude"].dims[0]),
        **{name: its.values for name, its in found.items()},
    }


def _time_of(array: Any) -> str | None:
    indexes = ((name, array.xindexes.get(name)) for name in array.dims)
    return next((name for name, its in indexes if its and _are_times(its.to_pandas_index())), None)


def _are_times(index: Any) -> bool:
    return index.dtype.kind == "M" or hasattr(index, "calendar")


def _from_xarray(array: Any) -> list[Piece]:
    if (time := _time_of(array)) is None:
        raise InputError(
            f"none of its dimensions ({listed(list(map(str, array.dims)))}) holds dates or times"
        )
    others = [name for name, size in array.sizes.items() if name != time and size > 1]
    if len(others) > 1:
        raise InputError(
            f"besides time it has the dimensions {listed(others)}. Select a layer and the stations' cells; "
            "`landaudit score` finds those in a gridded file"
        )
    named = others or [name for name in array.dims if str(name).lower() in _SITE_NAMES]
    sites = _labels(array, named[0]) if named else [ONE_STATION]
    index = array.xindexes[time].to_pandas_index()
    if hasattr(index, "calendar"):
        if index.calendar == "360_day":
            raise InputError("its 360-day calendar has no real dates")
        index = index.to_datetimeindex(unsafe=True, time_unit="s")
    seconds = _seconds(pl.Series(index)) if index.tz else index.values.astype("datetime64[s]").view(np.int64)
    values = np.moveaxis(array.values, array.dims.index(time), -1).reshape(len(sites), -1)
    return [(sites, seconds, np.ascontiguousarray(values, np.float64))]


def _labels(data: Any, dimension: str) -> list[str]:
    texts = (its for name in _SITE_NAMES if name in data.coords and (its := data[name]).dims == (dimension,))
    index = data.xindexes.get(dimension)
    labels = index.to_pandas_index() if index else next(texts, data[dimension]).values
    return [its.decode() if isinstance(its, bytes) else str(its) for its in labels.tolist()]


def _from_table(table: pl.DataFrame, wanted: Sequence[str]) -> dict[str, Array]:
    """With a column of stations, the others are variables. Without, they are variables or else stations."""
    lower = {name.lower(): name for name in table.columns}
    timed = [name for name, kind in table.schema.items() if kind in (pl.Date, pl.Datetime)]
    if not (time := lower.get("time") or lower.get("date") or next(iter(timed), None)):
        raise InputError(f"none of its columns ({listed(table.columns)}) holds dates or times")
    site = next((lower[name] for name in _SITE_NAMES if name in lower), None)
    kinds = table.drop(time, site or time).schema
    names = [name for name, kind in kinds.items() if kind.is_numeric() and name.lower() not in _PLACES]
    if not site and (texts := [name for name, kind in kinds.items() if kind in (pl.String, pl.Categorical)]):
        site = texts[0] if table[time].is_duplicated().any() else None
    if not names:
        raise InputError("it has no column of numbers")
    if table[time].has_nulls() or (site and table[site].has_nulls()):
        raise InputError("some of its rows have no time or no station")
    table = table.with_columns(pl.Series(time, _seconds(table[time])))
    if site or len(names) == 1 or any(name in VARIABLES or name in wanted for name in names):
        return {name: Array(partial(_long, table, time, site, name)) for name in names}
    return {UNNAMED: Array(partial(_wide, table, time, names))}


def _wide(table: pl.DataFrame, time: str, sites: list[str]) -> list[Piece]:
    return [(sites, table[time].to_numpy(), table[sites].cast(pl.Float64).to_numpy(order="fortran").T)]


def _long(table: pl.DataFrame, time: str, site: str | None, name: str) -> list[Piece]:
    rows = table.select(time, pl.col(name).cast(pl.Float64))
    parts = (
        rows.group_by(table[site].cast(pl.String), maintain_order=True) if site else [((ONE_STATION,), rows)]
    )
    return [([str(label)], its[time].to_numpy(), its[name].to_numpy()[None]) for (label,), its in parts]


def _seconds(times: pl.Series) -> np.ndarray:
    """In UTC. Days in a time zone keep their dates."""
    if times.dtype == pl.String:
        try:
            times = (
                times.str.to_datetime("%Y-%m-%d")
                if times.str.len_chars().max() == 10
                else times.str.to_datetime()
            )
        except pl.exceptions.PolarsError:
            raise InputError(f"its column {times.name!r} holds text; convert it to dates or times") from None
    if times.dtype not in (pl.Date, pl.Datetime):
        raise InputError(f"its column {times.name!r} holds neither dates nor times")
    if getattr(times.dtype, "time_zone", None):
        local = times.dt.replace_time_zone(None)
        times = times if (local.dt.epoch("s") % DAY).max() else local
    return times.dt.epoch("s").to_numpy()
