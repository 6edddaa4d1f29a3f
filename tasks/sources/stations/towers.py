"""What AmeriFlux and FLUXNET files share: their layout and time stamps."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from ....warehouse.errors import InputError, suggest
from ....warehouse.variables import VARIABLES
from ..base import Context, Delivery, File, series_rows
from ..clock import DAY, to_utc
from ..humidity import NEEDS_ELEVATION, specific_humidity, usual_pressure
from ..tables.tabular import read_numbers, require
from ..units import convert
from .tower_metadata import SITE_PATTERNS, probe_depth, read_metadata
from .tower_names import NAMES, base_name

_STAMPS = ("TIMESTAMP_START", "TIMESTAMP_END", "TIMESTAMP")
_LAST_MONTH = 999_912


@dataclass(frozen=True)
class Measurement:
    name: str
    """The base name, such as `LE`."""
    sensor: str | None
    values: pl.Series
    is_filled: pl.Series | None = None


def read_tower(
    file: File,
    context: Context,
    pattern: re.Pattern[str],
    measurements: Callable[[pl.DataFrame], Iterable[Measurement]],
) -> Delivery:
    """A tower's file. `measurements` makes sense of the columns that match `pattern`."""
    if file.matches(SITE_PATTERNS):
        return Delivery(sites=read_metadata(file))
    keys = context.keys
    chosen = {column.upper(): variable for variable, column in keys.columns.items()}
    flags = {quality_column(column) for column in chosen}
    preamble, columns = read_numbers(
        file, _STAMPS, lambda name: name in chosen or name in flags or bool(pattern.fullmatch(name)), keys
    )
    if columns.is_empty():
        raise InputError("it has a header but no rows")
    site = keys.site or context.known_site(_site_id(preamble, file.name))
    starts = _starts(columns)
    times = _times(columns, starts, site, context)
    details = context.details.get(site, {})
    attributes = json.loads(details.get("attributes") or "{}")
    found = list(measurements(columns))
    parts = [_chosen_rows(times, columns, column, variable, context) for column, variable in chosen.items()]
    notes = []
    for each in found:
        variable = NAMES.get(each.name, ("", ""))[0]
        if variable and (each.sensor or variable not in keys.columns):
            values = _converted(each.values, each.name, variable, times, context)
            sensor = each.sensor or (each.name if variable.startswith("soil") else None)
            depth, flag = probe_depth(attributes, sensor, starts), _flags(each.is_filled)
            parts.append(series_rows(times, variable, values, sensor=sensor, depth_m=depth, flag=flag))
    if "specific_humidity" not in keys.columns and (humidity := _humidity(found, details.get("elevation_m"))):
        if humidity.values.is_not_nan().any():
            flag = _flags(humidity.is_filled)
            parts.append(series_rows(times, "specific_humidity", humidity.values, flag=flag))
        elif details.get("elevation_m") is None:
            notes.append(NEEDS_ELEVATION)
    if not parts:
        raise InputError(f"it has none of the columns {', '.join(NAMES)}")
    return Delivery(pl.concat(parts), notes=notes)


def _converted(
    values: pl.Series, base: str | None, variable: str, times: pl.DataFrame, context: Context
) -> pl.Series:
    unit, seconds = NAMES[base][1] if base else VARIABLES[variable].unit, times["interval_seconds"]
    if seconds[0] >= DAY:  # FLUXNET's daily and monthly files give amounts per day
        unit = "gC m-2 d-1" if VARIABLES[variable].is_carbon else {"mm": "mm/day"}.get(unit, unit)
    return convert(values, context.keys.units.get(variable, unit), variable, interval_seconds=seconds)


def _flags(is_filled: pl.Series | None) -> pl.Series | None:
    if is_filled is None:
        return None
    return pl.select(pl.when(is_filled).then(pl.lit("gap-filled", pl.Categorical))).to_series()


def _chosen_rows(
    times: pl.DataFrame, columns: pl.DataFrame, column: str, variable: str, context: Context
) -> pl.DataFrame:
    """The column that the section names as the site's own value of a variable."""
    if variable not in VARIABLES:
        raise InputError(f"`columns` names an unknown variable {variable!r}; {suggest(variable, VARIABLES)}")
    require(columns, column)
    base = base_name(column)
    if variable == "specific_humidity" and base in ("RH", "VPD"):
        raise InputError(f"{column} is {NAMES[base][0]}, and specific_humidity is worked out from it unasked")
    qualities = (quality_column(column), f"{base}_F_MDS_QC")
    quality = next((name for name in qualities if name in columns.columns), None)
    is_filled = is_gap_filled(columns, quality) if quality else None
    values = _converted(columns[column], base, variable, times, context)
    return series_rows(times, variable, values, flag=_flags(is_filled))


def quality_column(column: str) -> str:
    """GPP is worked out from NEE, so it is measured where that is."""
    return re.sub(r"^GPP_[ND]T", "NEE", column) + "_QC"


def is_gap_filled(columns: pl.DataFrame, quality: str) -> pl.Series:
    """From a FLUXNET `_QC` column: 0 is measured, but in daily files it is the share of good data."""
    return (columns[quality] != (1 if "TIMESTAMP" in columns.columns else 0)).fill_null(True)


def _humidity(found: list[Measurement], elevation_m: float | None) -> Measurement | None:
    def fullest(name: str, sensor: str | None = None) -> Measurement | None:
        """Of one kind's sensors: the one at the same position as `sensor`, else that with most values."""
        position = (sensor or "").partition("_")[2]
        filled = [each for each in found if each.name == name and each.values.count()]
        beside = [each for each in filled if (each.sensor or "").partition("_")[2] == position]
        return max(beside or filled, key=lambda each: each.values.count(), default=None)

    # FLUXNET fills the gaps of the deficit but not of relative humidity, so there it is the fuller record.
    deficit = fullest("VPD")
    is_fuller = deficit and deficit.is_filled is not None and not deficit.values.has_nulls()
    moisture = deficit if is_fuller else fullest("RH") or deficit
    temperature = moisture and fullest("TA", moisture.sensor)
    if not (moisture and temperature):
        return None
    pressure: np.ndarray | float = usual_pressure(elevation_m)
    if barometer := fullest("PA"):
        pressure = (barometer.values * 1000).fill_null(pressure).to_numpy()
    measured = moisture.values.to_numpy()
    given = {"percent": measured} if moisture.name == "RH" else {"deficit": measured * 100}
    values = specific_humidity(temperature.values.to_numpy() + 273.15, pressure, **given)
    filled = [each.is_filled for each in (moisture, temperature) if each.is_filled is not None]
    return Measurement("", None, pl.Series(values), filled[0] | filled[-1] if filled else None)


def _site_id(preamble: str, name: str) -> str:
    match = re.search(r"(?i)site:\s*([\w-]+)", preamble) or re.search(
        r"(?:^|_)([A-Z]{2}-[^\W_]{3})[_.]", name
    )
    if not match:
        raise InputError("neither a `# Site:` line nor its name says which site it is from; set `site`")
    return match[1]


def _starts(columns: pl.DataFrame) -> pl.Series:
    """When each row begins, as YYYYMMDDHHMM."""
    if "TIMESTAMP" not in columns.columns:
        require(columns, *_STAMPS[:2])
        return columns["TIMESTAMP_START"]
    days = columns["TIMESTAMP"]
    return (days * 100 + 1 if _are_months(days) else days) * 10_000


def _are_months(stamps: pl.Series) -> bool:
    return (stamps <= _LAST_MONTH).all()


def _times(columns: pl.DataFrame, starts: pl.Series, site: str, context: Context) -> pl.DataFrame:
    begins = _stamps(starts)
    if "TIMESTAMP" in columns.columns:
        offset = context.details.get(site, {}).get("utc_offset_hours") or 0
        ends = begins + DAY
        if _are_months(columns["TIMESTAMP"]):
            ends = (begins.astype("M8[s]").astype("M8[M]") + 1).astype("M8[s]").astype(np.int64)
        seconds = ends - begins
    else:
        offset = 0 if context.keys.clock == "utc" else context.utc_offset(site)
        ends = _stamps(columns["TIMESTAMP_END"])
        seconds = ends - begins
        if len(wrong := np.flatnonzero((seconds <= 0) | (seconds > DAY))):
            raise InputError(
                f"row {wrong[0] + 1} under the header lasts {seconds[wrong[0]] / 60:g} minutes. "
                "A spreadsheet may have rounded the time stamps"
            )
    times = pl.DataFrame({"time": to_utc(pl.Series(ends * 1_000_000), offset), "interval_seconds": seconds})
    return times.select("time", pl.col("interval_seconds").cast(pl.Int32), site=pl.lit(site, pl.Categorical))


def _stamps(column: pl.Series) -> np.ndarray:
    """Seconds since 1970 from YYYYMMDDHHMM."""
    digits = column.fill_null(0).clip(0, 1e12).cast(pl.Int64).to_numpy()
    days, hours = digits // 10_000, digits // 100
    clock, hour, minute = digits - days * 10_000, hours - days * 100, digits - hours * 100
    # Rows of one day follow each other, so each run of them is parsed once.
    is_new = np.diff(days, prepend=-1) != 0
    distinct, index = days[is_new], np.cumsum(is_new) - 1
    dates = pl.Series(distinct).cast(pl.String).str.to_date("%Y%m%d", strict=False).cast(pl.Int64).to_numpy()
    is_bad = (
        (np.isnan(dates) | (distinct < 19000000) | (distinct > 23000000))[index]
        | (clock > 2400)
        | (minute > 59)
    )
    if is_bad.any():
        raise InputError(f"{column.name} in row {is_bad.argmax() + 1} under the header is not YYYYMMDDHHMM")
    return dates.astype(np.int64)[index] * DAY + hour * 3600 + minute * 60
