"""`format = "ismn"`: the International Soil Moisture Network's `.stm` files, in either layout."""

import re

import polars as pl

from ....warehouse.errors import InputError
from ....warehouse.variables import columns_of
from ..base import Context, Delivery, File, series_rows
from ..clock import to_utc
from ..tables.cells import numbers
from ..tables.text_blocks import whole_text
from ..tables.times import read_times
from ..units import convert

_VARIABLES = columns_of("ismn")
PATTERNS = tuple(f"*_{code}_[-0-9]*.stm" for code in _VARIABLES)

_NAME = re.compile(r".+_([a-z]+)_(-?\d+\.\d+)_(-?\d+\.\d+)_(?:(.+)_)?\d{8}_\d{8}\.stm", re.IGNORECASE)
_STAMP = r"\d{4}/\d\d/\d\d\s+\d\d:\d\d"
_PLACE = r"\s+(-?\d+(?:\.\d*)?)" * 5
_STATION = re.compile(rf"\S+\s+(\S+)\s+(\S+){_PLACE}(?:\s|$)")
_READING = r"\s+(?<value>\S+)\s+(?<flag>[A-Z][A-Z\d,]*)(?:\s+(?<remark>.*))?$"


def read(file: File, context: Context) -> Delivery:
    """One sensor's record. Its site is `<network>-<station>`, unless `[sites]` lists the station's name."""
    named = _NAME.fullmatch(file.name)
    if not named or named[1].lower() not in _VARIABLES:
        raise InputError(f"its name must be ISMN's own, for one of the variables {', '.join(_VARIABLES)}")
    variable, unit = _VARIABLES[named[1].lower()]
    lines = pl.Series(whole_text(file).split("\n"), dtype=pl.String).str.strip_chars()
    lines = lines.filter(lines != "")
    first = lines[0][:500] if len(lines) else ""
    ceop = re.match(rf"{_STAMP}\s+{_STAMP}\s+", first)
    station = _STATION.match(first, ceop.end() if ceop else 0)
    if not station:
        raise InputError(f"its first line does not describe an ISMN station: {first[:60]!r}")
    lines = lines if ceop else lines[1:]
    if lines.is_empty():
        raise InputError("it has a header but no rows")
    rows = lines.str.extract_groups(rf"^(?<time>{_STAMP})" + r"(?:\s+\S+){10}" * bool(ceop) + _READING)
    stamps, cells, codes, remarks = rows.struct.unnest().iter_columns()
    if stamps.has_nulls():
        raise InputError(f"the line {lines.filter(stamps.is_null())[0][:80]!r} is cut short or damaged")
    network, name, latitude, longitude, elevation, _, _ = station.groups()
    site = context.site_named(f"{network}-{name}", name)
    seconds = 3600 if variable == "precipitation" else 0
    times = (
        to_utc(read_times(stamps)[0], 0).to_frame().with_columns(site=pl.lit(site), interval_seconds=seconds)
    )
    values = convert(numbers(cells, context.keys.missing).set(codes == "M", None), unit, variable)
    flags = "provider: " + codes + (" (" + remarks.str.head(40) + ")").fill_null("")
    top, bottom = float(named[2]), float(named[3])
    series = series_rows(
        times,
        variable,
        values,
        sensor=f"{named[4] or 'sensor'} {top:g}-{bottom:g}m",
        depth_m=round((top + bottom) / 2, 4) if variable.startswith("soil") else None,
        flag=flags.set(codes.is_in(["G", "U"]), None),
    )
    place = {"latitude": float(latitude), "longitude": float(longitude)}
    place["elevation_m"] = float(elevation) if float(elevation) > -99 else float("nan")
    return Delivery(series, pl.DataFrame([{"site": site, "name": name, **place}]))
