"""`format = "scan"`: the NRCS's report-generator and station-page CSV, AWDB JSON, and station metadata."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import polars as pl
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from ....warehouse.errors import InputError
from ..base import Context, Delivery, File, joined
from ..clock import DAY, ZONE_HOURS
from ..files import decode
from ..limits import MOST_PARSED_BYTES
from ..tables.cells import has_decimal_comma, numbers, words
from ..tables.headers import refuse_web_page
from ..tables.tabular import read_cells, require, require_distinct
from ..tables.text_blocks import text_blocks
from ..tables.times import date_and_time, read_times
from .scan_elements import CODES, INSTANTS, Element, deliver, site_of

PATTERNS = ("*.csv", "*.json", "*.txt", "*.xlsx")
SITE_PATTERNS = ("*metadata*", "*stations*")

_METRES_PER_FOOT = 0.3048
_FLAGS = {"S": "provider: S", "B": "gap-filled", "K": "gap-filled", "X": "gap-filled"}
_STEPS = {"HOURLY": 3600, "DAILY": DAY}
_TITLES = {
    "soil moisture percent": "SMS",
    "soil temperature observed": "STO",
    "snow water equivalent": "WTEQ",
    "snow depth": "SNWD",
    "precipitation increment": "PRCP",
    "air temperature average": "TAVG",
    "air temperature observed": "TOBS",
    "air temperature maximum": "TMAX",
    "air temperature minimum": "TMIN",
    "relative humidity average": "RHUMV",
    "relative humidity": "RHUM",
    "solar radiation average": "SRADV",
    "solar radiation/langley total": "LRADT",
    "solar radiation": "SRAD",
    "wind speed average": "WSPDV",
    "wind speed observed": "WSPD",
}
_REPORT_HEADING = re.compile(
    rf"(?:.*\((?P<station>\d+)\) )?(?P<title>{'|'.join(_TITLES)})"
    r"(?: (?P<inches>-?\d+)in)? \((?P<unit>[^)]+)\)"
    r" ?(?P<kind>|mean of hourly values|start of day values|end of day values)",
    re.IGNORECASE,
)
_PAGE_HEADING = re.compile(
    r"(?P<code>[A-Z]+)\.(?P<kind>[IHD])-(?P<ordinal>\d{1,3})(?::(?P<inches>-?\d+))? \((?P<unit>[^)]+)\).*",
    re.IGNORECASE,
)
_ONE_STATION = re.compile(r"\((\d+)\)[^\n]{0,200}\n#[^\n]{0,60}? (SCAN|SNOTEL) Site")


class _Value(BaseModel):
    date: str | None = None
    value: float | None = None
    qcFlag: str | None = None


class _Sensor(BaseModel):
    elementCode: str
    ordinal: int = 1
    heightDepth: float | None = None
    durationName: str
    storedUnitCode: str = ""


class _Data(BaseModel):
    stationElement: _Sensor | None = None
    values: list[_Value] | None = None
    error: str | None = None


class _Station(BaseModel):
    """An entry of the reply to `/data`, or to `/stations`."""

    stationTriplet: str
    data: list[_Data] | None = None
    name: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
    dataTimeZone: float | None = Field(None, allow_inf_nan=False)


_REPLY = TypeAdapter(list[_Station | list[_Station]])


def read(file: File, context: Context) -> Delivery:
    if file.matches(["*.json"]):
        return read_awdb(file.read(MOST_PARSED_BYTES), context)
    cells = read_cells(file, ["date", "time", "station_id", "site_id", "stationTriplet"])
    cells, offset = _with_plain_time(cells)
    if cells.is_empty():
        raise InputError("it has a header but no rows")
    if "date" not in cells.columns:
        return _read_metadata(cells, context)
    preamble = "" if file.matches(["*.xlsx"]) else next(text_blocks(file))[:100_000].decode("latin-1")
    named = set(re.findall(r"#\s*([A-Z]+) (\d+): ", preamble))
    named |= {(network, number) for number, network in _ONE_STATION.findall(preamble)}
    networks = {number: network.replace("SNOTEL", "SNTL") for network, number in named}
    column = next((name for name in ("station_id", "site_id") if name in cells.columns), None)
    only = next(iter(networks)) if len(networks) == 1 else None
    cells = cells.with_columns(
        station_id=words(cells[column]).str.strip_suffix(".0") if column else pl.lit(only, pl.String)
    )
    is_end_of_day = "Data As: End of Day" in preamble
    stations: dict[str, list[Element]] = {}
    for (number,), rows in cells.partition_by("station_id", as_dict=True).items():
        for station, element in _csv_elements(rows, is_end_of_day, context):
            if not (station := station or number or context.keys.site):
                raise InputError("it does not say which station it is from; set `site`")
            stations.setdefault(station, []).append(element)
    if not stations:
        raise InputError(
            "none of its columns is soil moisture, soil temperature, snow or weather of the NRCS"
        )
    return _deliver_all(
        stations, networks, context, None if context.keys.utc_offset_hours is not None else offset
    )


def _with_plain_time(cells: pl.DataFrame) -> tuple[pl.DataFrame, float | None]:
    """The heading `Time (CST)` as `time`, and the offset that it names."""
    for name in cells.columns:
        if match := re.fullmatch(r"TIME\s*\(\s*(\S*?)\s*\)", name.upper()):
            if match[1] and match[1] not in ZONE_HOURS:
                raise InputError(f"the heading {name[:40]!r} names a clock that is no known standard time")
            require_distinct([*cells.columns, "time"])
            return cells.rename({name: "time"}), ZONE_HOURS.get(match[1])
    return cells, None


def read_awdb(content: bytes, context: Context) -> Delivery:
    """A reply of AWDB's `/data` (with `periodRef=END`, the default) or `/stations`. An empty one is empty.

    An element's own `error` becomes one of the `notes`.
    """
    text = decode(content)
    refuse_web_page(text)
    try:
        entries = _REPLY.validate_json(text)
    except ValidationError as error:
        raise InputError(f"it is cut short, or not a reply of AWDB: {error.errors()[0]['msg']}") from None
    stations = [station for entry in entries for station in (entry if isinstance(entry, list) else [entry])]
    elements: dict[str, list[Element]] = {}
    notes = []
    for station in stations:
        for data in station.data or ():
            if data.error:
                notes.append(f"{station.stationTriplet}: {data.error[:200]}")
            elif (sensor := data.stationElement) and data.values:
                if sensor.durationName not in _STEPS:
                    raise InputError(f"its values are {sensor.durationName[:20]}; ask for HOURLY or DAILY")
                if sensor.elementCode in CODES:
                    elements.setdefault(station.stationTriplet, []).append(_json_element(sensor, data.values))
    described = [
        {
            "site": site_of(context, station.stationTriplet),
            "name": station.name,
            "latitude": station.latitude,
            "longitude": station.longitude,
            "elevation_m": station.elevation and station.elevation * _METRES_PER_FOOT,
            "utc_offset_hours": station.dataTimeZone,
        }
        for station in stations
        if station.latitude is not None
    ]
    sites = pl.DataFrame(described, infer_schema_length=None) if described else None
    delivery = _deliver_all(elements, {}, context)
    return replace(delivery, sites=sites, notes=[*notes, *delivery.notes])


def _deliver_all(
    stations: dict[str, list[Element]],
    networks: dict[str, str],
    context: Context,
    offset: float | None = None,
) -> Delivery:
    fixed = context.keys.site
    if fixed and len(stations) > 1:
        raise InputError(f"`site` names one station, but it holds {len(stations)}")
    return joined(
        deliver(fixed or site_of(context, station, networks.get(station)), elements, context, offset)
        for station, elements in stations.items()
    )


def _json_element(sensor: _Sensor, values: list[_Value]) -> Element:
    step = _STEPS[sensor.durationName]
    local, _ = read_times(pl.Series("date", [value.date for value in values], pl.String))
    rows = {
        "local": local + timedelta(days=step == DAY),
        "value": numbers(
            pl.Series([v.value if v.qcFlag != "M" else None for v in values], dtype=pl.Float64), [-99.9]
        ),
        "flag": pl.Series([_FLAGS.get(value.qcFlag or "") for value in values], dtype=pl.String),
    }
    code, unit = sensor.elementCode, sensor.storedUnitCode
    return Element(code, sensor.ordinal, sensor.heightDepth, unit, step, code in INSTANTS, pl.DataFrame(rows))


def _csv_elements(
    cells: pl.DataFrame, is_end_of_day: bool, context: Context
) -> Iterator[tuple[str | None, Element]]:
    """Each column that landaudit can use, and its station's number if its heading has one."""
    stamps = words(cells["date"])
    if "time" in cells.columns:
        stamps = date_and_time(cells).fill_null(stamps)
    local, _ = read_times(stamps, context.keys.time_format)
    # The row at 23:59 only closes the water year's precipitation total.
    is_regular = local.dt.minute() != 59
    cells, local = cells.filter(is_regular), local.filter(is_regular)
    is_midnight = local == local.dt.truncate("1d")
    step = DAY if is_midnight.all() else 3600
    comma = has_decimal_comma(cells)
    for column in cells.iter_columns():
        heading = " ".join(column.name[:200].split())
        if match := _PAGE_HEADING.fullmatch(heading):
            code, ordinal, kind, station = (
                match["code"].upper(),
                int(match["ordinal"]),
                match["kind"].upper(),
                None,
            )
            own_step, is_instant, days = {"I": step, "H": 3600, "D": DAY}[kind], kind == "I", 0
        elif match := _REPORT_HEADING.fullmatch(heading):
            code, ordinal, kind, station = (
                _TITLES[match["title"].lower()],
                1,
                match["kind"].lower(),
                match["station"],
            )
            own_step, is_instant = step, code in INSTANTS and not kind.startswith("mean")
            is_start = is_instant and (kind.startswith("start") or not (kind or is_end_of_day))
            days = step == DAY and not is_start
        if not match or code not in CODES:
            continue
        values = numbers(column, [-99.9, *context.keys.missing], decimal_comma=comma)
        rows = pl.DataFrame({"local": local + timedelta(days=days), "value": values})
        rows = rows.filter(is_midnight if own_step == DAY else True).with_columns(
            flag=pl.lit(None, pl.String)
        )
        inches = float(match["inches"]) if match["inches"] else None
        yield station, Element(code, ordinal, inches, match["unit"].lower(), own_step, is_instant, rows)


def _read_metadata(cells: pl.DataFrame, context: Context) -> Delivery:
    names = [name.lower().removesuffix("_ft") for name in cells.columns]
    require_distinct(names)
    cells = cells.rename(dict(zip(cells.columns, names, strict=True)))
    require(cells, "stationtriplet", "latitude", "longitude", "datatimezone")
    cells = cells.drop_nulls("stationtriplet")
    comma = has_decimal_comma(cells["latitude", "longitude"])
    sites = {
        "site": [site_of(context, triplet) for triplet in words(cells["stationtriplet"]).fill_null("")],
        "latitude": numbers(cells["latitude"], decimal_comma=comma),
        "longitude": numbers(cells["longitude"], decimal_comma=comma),
        "utc_offset_hours": numbers(cells["datatimezone"], decimal_comma=comma),
    }
    if "name" in cells.columns:
        sites["name"] = words(cells["name"])
    if "elevation" in cells.columns:
        sites["elevation_m"] = numbers(cells["elevation"], decimal_comma=comma) * _METRES_PER_FOOT
    return Delivery(sites=pl.DataFrame(sites))
