"""What AmeriFlux and FLUXNET files share: their names, time stamps and site metadata (BADM)."""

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
from ..tables.cells import numbers, words
from ..tables.tabular import read_cells, read_numbers, require
from ..units import convert

NAMES = {
    "LE": ("latent_heat", "W/m2"),
    "H": ("sensible_heat", "W/m2"),
    "G": ("ground_heat", "W/m2"),
    "NETRAD": ("net_radiation", "W/m2"),
    "SW_IN": ("shortwave_down", "W/m2"),
    "SW_OUT": ("shortwave_up", "W/m2"),
    "LW_IN": ("longwave_down", "W/m2"),
    "LW_OUT": ("longwave_up", "W/m2"),
    "TA": ("air_temperature", "degC"),
    "T_CANOPY": ("surface_temperature", "degC"),
    "PA": ("pressure", "kPa"),
    "P": ("precipitation", "mm"),
    "WS": ("wind_speed", "m/s"),
    "SWC": ("soil_moisture", "percent"),
    "TS": ("soil_temperature", "degC"),
}
BASE_NAME = "|".join([*NAMES, "RH", "VPD"])
SITE_PATTERNS = ("*_bif*", "*_badm*.xlsx", "*_badm*.csv")

_STAMPS = ("TIMESTAMP_START", "TIMESTAMP_END", "TIMESTAMP")
_BADM = {
    "SITE_NAME": "name",
    "IGBP": "land_cover",
    "LOCATION_LAT": "latitude",
    "LOCATION_LONG": "longitude",
    "LOCATION_ELEV": "elevation_m",
    "UTC_OFFSET": "utc_offset_hours",
    "DOI": "doi",
}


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
        return Delivery(sites=_read_badm(file))
    keys = context.keys
    chosen = {column.upper(): variable for variable, column in keys.columns.items()}
    preamble, columns = read_numbers(
        file, _STAMPS, lambda name: name in chosen or bool(pattern.fullmatch(name)), keys
    )
    if columns.is_empty():
        raise InputError("it has a header but no rows")
    site = keys.site or _site_id(preamble, file.name)
    times = _times(columns, site, context)
    details = context.details.get(site, {})
    depths = json.loads(details.get("attributes") or "{}")
    found = list(measurements(columns))
    parts = [_chosen_rows(times, columns, column, variable, context) for column, variable in chosen.items()]
    notes = []
    for each in found:
        variable, unit = NAMES.get(each.name, ("", ""))
        if variable and (each.sensor or variable not in keys.columns):
            values = convert(each.values, keys.units.get(variable, unit), variable)
            sensor = each.sensor or (each.name if variable.startswith("soil") else None)
            depth = depths.get(f"depth_m {sensor}")
            flag = _flags(each.is_filled)
            parts.append(series_rows(times, variable, values, sensor=sensor, depth_m=depth, flag=flag))
    if "specific_humidity" not in keys.columns and (humidity := _humidity(found, details.get("elevation_m"))):
        parts.append(
            series_rows(times, "specific_humidity", humidity.values, flag=_flags(humidity.is_filled))
        )
        notes += [NEEDS_ELEVATION] * (details.get("elevation_m") is None and humidity.values.is_nan().all())
    if not parts:
        raise InputError(f"it has none of the columns {', '.join(NAMES)}")
    return Delivery(pl.concat(parts), notes=notes)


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
    base = max((name for name in NAMES if f"{column}_".startswith(f"{name}_")), key=len, default=None)
    unit = context.keys.units.get(variable, NAMES[base][1] if base else VARIABLES[variable].unit)
    quality = next((q for q in (f"{column}_QC", f"{base}_F_MDS_QC") if q in columns.columns), None)
    is_filled = is_gap_filled(columns, quality) if quality else None
    return series_rows(times, variable, convert(columns[column], unit, variable), flag=_flags(is_filled))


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

    moisture = fullest("RH") or fullest("VPD")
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


def _times(columns: pl.DataFrame, site: str, context: Context) -> pl.DataFrame:
    if "TIMESTAMP" in columns.columns:
        offset = context.details.get(site, {}).get("utc_offset_hours") or 0
        ends, seconds = _stamps(columns["TIMESTAMP"] * 10_000) + DAY, np.full(len(columns), DAY)
    else:
        require(columns, *_STAMPS[:2])
        offset = 0 if context.keys.clock == "utc" else context.utc_offset(site)
        ends = _stamps(columns["TIMESTAMP_END"])
        seconds = ends - _stamps(columns["TIMESTAMP_START"])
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
    days, clock = np.divmod(digits, 10_000)
    hour, minute = np.divmod(clock, 100)
    distinct, index = np.unique(days, return_inverse=True)
    dates = pl.Series(distinct).cast(pl.String).str.to_date("%Y%m%d", strict=False).cast(pl.Int64).to_numpy()
    is_bad = (
        (np.isnan(dates) | (distinct < 19000000) | (distinct > 23000000))[index]
        | (clock > 2400)
        | (minute > 59)
    )
    if is_bad.any():
        raise InputError(f"{column.name} in row {is_bad.argmax() + 1} under the header is not YYYYMMDDHHMM")
    return dates.astype(np.int64)[index] * DAY + hour * 3600 + minute * 60


def _read_badm(file: File) -> pl.DataFrame:
    names = ["SITE_ID", "GROUP_ID", "VARIABLE", "DATAVALUE"]
    cells = read_cells(file, names)
    require(cells, *names)
    sites: dict[str, dict[str, str]] = {}
    groups: dict[tuple[str, str], dict[str, str]] = {}
    for site, group, name, value in pl.DataFrame([words(cells[n]) for n in names]).drop_nulls().iter_rows():
        if name in _BADM:
            sites.setdefault(site, {}).setdefault(_BADM[name], value)
        elif name in ("VAR_INFO_VARNAME", "VAR_INFO_HEIGHT"):
            groups.setdefault((site, group), {})[name] = value

    def number(name: str, text: str | None) -> float | None:
        return numbers(pl.Series(name, [text], pl.String), decimal_comma="," in (text or ""))[0]

    attributes: dict[str, dict[str, object]] = {site: {} for site in sites}
    for (site, _), group in groups.items():
        sensor = re.sub(r"_F_MDS|_PI", "", group.get("VAR_INFO_VARNAME", ""))
        if sensor.startswith(("SWC", "TS")) and (height := number("height", group.get("VAR_INFO_HEIGHT"))):
            sites.setdefault(site, {})
            attributes.setdefault(site, {})[f"depth_m {sensor}"] = abs(height)
    rows = []
    for site, details in sites.items():
        extra = attributes[site] | ({"doi": details.pop("doi")} if "doi" in details else {})
        typed = {k: v if k in ("name", "land_cover") else number(k, v) for k, v in details.items()}
        rows.append({"site": site, **typed, "attributes": json.dumps(extra) if extra else None})
    return pl.DataFrame(rows or {"site": []}, infer_schema_length=None)
