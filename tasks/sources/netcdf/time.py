"""A NetCDF file's times, and the interval that each of its values covers."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cftime
import numpy as np
import pandas as pd

from ....warehouse.errors import InputError
from ..clock import DAY, usual_interval
from .file import Field, NetCDF

MONTH = -1
"""As a step: each value covers a calendar month."""
MIDDLE_OR_END = "middle or end"
"""As a stamp: a model that has written both is taken to mean the middle if its times lie half a step off."""

_UNITS = re.compile(
    r"(?P<unit>[a-z]+)\s+since\s+(?P<year>\d{1,4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"(?:[t_\s]+(?P<hour>[01]?\d|2[0-4])"
    r"(?:(?::|(?<=\d\d)(?=\d\d))(?P<minute>[0-5]?\d)(?::(?P<second>(?:[0-5]?\d|60)(?:\.\d*)?))?)?)?(?!\d)"
    r"\s*(?:z|utc|gmt)?\s*(?:(?P<sign>[-+]?)(?P<zone_hour>1[0-4]|0?\d)(?::?(?P<zone_minute>[0-5]\d))?)?"
)
_NO_LEAP = ("noleap", "365_day")
_REAL = ("standard", "gregorian", "proleptic_gregorian")
_ZONE = re.compile(r"(?<=\d)\s*(?:z|utc|gmt)\b|:\d\d(?:\.\d*)?(?:\s*[-+]|\s+)(?P<offset>\d\d?(?::?\d\d)?)$")
_FREQUENCY = re.compile(r"(?:(month|day|hour|minute|second)_(\d+))|(monthly|daily|hourly|3-hourly)")
_LENGTHS = {
    "day": DAY,
    "daily": DAY,
    "hour": 3600,
    "hourly": 3600,
    "3-hourly": 10_800,
    "minute": 60,
    "second": 1,
}
_NO_STAMP = (
    'the file does not say what its times mean. Set stamp = "end", "start" or "middle" of each interval, '
    'or "instant"'
)
_NO_STEP = 'the length of its intervals cannot be told from its times. Set it, as in step = "1h"'
_EARLIEST, _LATEST = np.array(["1700", "2300"], "datetime64[s]").astype(np.int64)


@dataclass(frozen=True)
class Times:
    """Seconds since 1970 on the file's clock."""

    stamps: np.ndarray
    bounds: np.ndarray | None = None
    dimension: str | None = None
    increment: int | None = None
    """The step that the file declares, in seconds."""
    has_leap_days: bool = True
    clock: str | None = None
    """Where the file says: "utc" or "local-standard", or "offset" if it gives its own from UTC."""
    origin: int | None = None
    """The time from which the file counts."""

    @cached_property
    def step(self) -> int | None:
        """The step that the times show or the file declares."""
        gaps = np.unique(np.diff(self.stamps))
        if len(gaps) and np.isin(gaps // DAY, range(28, 32)).all():
            days_in = self.stamps - _month_starts(self.stamps)
            if np.ptp(days_in) <= 3 * DAY:  # a fixed 30 days drifts through the month
                return MONTH
        return int(abs(gaps[0])) if len(gaps) == 1 else usual_interval(self.stamps) or self.increment

    @property
    def has_long_bounds(self) -> bool:
        return self.bounds is not None and bool(np.ptp(self.bounds, axis=1).max() >= DAY)

    @property
    def covers_no_time(self) -> np.ndarray:
        """Which records a model wrote before its first step."""
        return np.zeros(len(self.stamps), bool) if self.bounds is None else np.ptp(self.bounds, axis=1) == 0

    def intervals(self, stamp: str | None, step: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Each interval's end and length. `stamp` says where in it the time lies; None follows the bounds."""
        if stamp == "instant":
            return self.stamps, np.zeros_like(self.stamps)
        if stamp is None and self.bounds is not None:
            starts, ends = self.bounds.T
            # A month is the calendar's month, though the model's February had no 29th day.
            is_month = (starts == _month_starts(starts)) & (ends == _month_starts(starts, 1))
            ends = np.where(is_month, ends, self._as_ends(ends))
            return ends, ends - starts
        step = step or self.step
        if not step and self.bounds is not None:
            step = int(np.ptp(self.bounds, axis=1).max())
            step = MONTH if 28 * DAY <= step <= 31 * DAY else step
        into_month = self.stamps - _month_starts(self.stamps)
        if step == MONTH and ((into_month >= 13 * DAY) & (into_month <= 17 * DAY)).all():
            stamp = "middle"
        if not (stamp and step):
            raise InputError("; ".join([_NO_STAMP] * (not stamp) + [_NO_STEP] * (not step)))
        if stamp == MIDDLE_OR_END:
            stamp = "middle" if step != MONTH and (self.stamps % step == step // 2).all() else "end"
        if step == MONTH:
            inside = self.stamps - (stamp == "end")
            return _month_starts(inside, 1), _month_starts(inside, 1) - _month_starts(inside)
        rest = {"start": step, "middle": step // 2, "end": 0}[stamp]
        return self.stamps + rest if rest else self._as_ends(self.stamps), np.full_like(self.stamps, step)

    def _as_ends(self, moments: np.ndarray) -> np.ndarray:
        """Without leap days, what ends as March begins has ended with 28 February."""
        if self.has_leap_days:
            return moments
        days = (moments // DAY).astype("datetime64[D]")
        months = days.astype("datetime64[M]")
        is_after_29_days = days - (months - 1) == np.timedelta64(29, "D")
        return moments - DAY * ((moments % DAY == 0) & (days == months) & is_after_29_days)


def read_times(nc: NetCDF, name: str | None = None) -> Times:
    name = name or _time_variable(nc)
    if name is None:
        return _from_coverage(nc)
    field = nc.field(name)
    dimensions = field.dimensions[: -1 if field.dtype.kind == "S" else None]
    if len(dimensions) > 1:
        raise InputError(f"{field.name} has {len(dimensions)} dimensions; times must be the same everywhere")
    units, calendar = field.text("units"), field.text("calendar").lower() or "standard"
    bounds = origin = None
    if field.name == "time_offset" and "base_time" in nc.names:
        # ARM's older files count from base_time, whatever their units say.
        stamps = _whole_seconds(nc.values("base_time") + nc.values("time_offset"), field.name)
    elif field.is_text or (" since " not in units and (name == "date" or "%Y%m%d" in units)):
        stamps = _whole_seconds(_from_text(nc, field), field.name)
    else:
        stamps = _decode(nc, field, units, calendar).ravel()
        origin = int(_on_real_dates(np.array([round(_origin(units, calendar)[1])]), calendar)[0])
    if not stamps.size:
        raise InputError("it has no time steps")
    if units.lower().startswith("month"):
        bounds = np.stack([stamps, _month_starts(stamps, 1)], axis=1)
    elif field.text("bounds") in nc.names:
        bounds = _bounds(nc, field, stamps, calendar)
    times = Times(
        stamps,
        _stated_span(nc, field, stamps) if bounds is None else bounds,
        dimensions[0] if dimensions else None,
        _declared_step(nc, field, stamps),
        calendar not in _NO_LEAP,
        _stated_clock(nc, field),
        origin,
    )
    if calendar == "360_day" and times.step != MONTH and not _are_months(times.bounds):
        raise InputError("dates in the calendar '360_day' cannot be matched to real days, only to months")
    return times


def seconds_of(texts: list[str]) -> np.ndarray:
    """Times such as WRF's `2020-06-01_18:00:00`, as seconds since 1970; NaN for what is none."""
    plain = [text.replace("_", " ").removesuffix(" UTC") for text in texts]
    moments = pd.to_datetime(plain, format="ISO8601", utc=True, errors="coerce")
    return np.asarray((moments - pd.Timestamp(0, tz="UTC")).total_seconds())


def _time_variable(nc: NetCDF) -> str | None:
    for usual in ("Times", "valid_time", "time", "time_offset", "XTIME", "date"):
        name = nc.first_of(usual)
        if name and (usual not in ("Times", "valid_time") or _holds_times(nc, name)):
            return name
    found = [name for name in nc.names if " since " in nc.field(name).text("units")]
    found = [name for name in found if name not in [nc.field(other).text("bounds") for other in found]]
    found = found if len(found) < 2 else nc.cf.coordinates.get("time", [])
    return found[0] if len(found) == 1 else None


def _holds_times(nc: NetCDF, name: str) -> bool:
    return nc.field(name).is_text or " since " in nc.field(name).text("units")


def _from_text(nc: NetCDF, field: Field) -> np.ndarray:
    if field.is_text:
        return seconds_of(nc.labels(field.name))
    days, share = np.divmod(nc.values(field.name).ravel(), 1)  # CDO's 20200601.75
    return seconds_of([f"{day:.0f}" for day in days]) + np.round(share * 1440) * 60


def _from_coverage(nc: NetCDF) -> Times:
    """A scene's time is often only in its attributes."""
    texts = [nc.text(f"time_coverage_{edge}") for edge in ("start", "end")]
    if not all(texts):
        raise InputError('its time variable cannot be told. Name it, as in columns = { time = "t" }')
    start, end = _whole_seconds(np.floor(seconds_of(texts)), "time_coverage_start or _end")
    if ":" not in texts[1] and "T" not in texts[1]:
        end += DAY
    end += end % 60 == 59
    return Times(np.array([(start + end) // 2]), np.array([[start, end]]) if end - start >= 1800 else None)


def _stated_span(nc: NetCDF, field: Field, stamps: np.ndarray) -> np.ndarray | None:
    """NASA's daily and monthly granules give their first and last day as attributes of the time."""
    if len(stamps) > 1 or nc.text("time_definition") not in ("daily", "monthly"):
        return None
    start, last = seconds_of([field.text("begin_date"), field.text("end_date")])
    end = last + DAY * (field.text("end_time").strip("0") != "" or last == start)
    return np.array([[start, end]], np.int64) if start <= stamps[0] <= end else None


def _declared_step(nc: NetCDF, field: Field, stamps: np.ndarray) -> int | None:
    # LIS gives seconds here. Others give HHMMSS, which never divides a day.
    increment = int(text) if (text := field.text("time_increment")).isdecimal() else 0
    if increment and (DAY % increment == 0 or 28 * DAY <= increment <= 31 * DAY):
        return MONTH if increment > DAY and (stamps == _month_starts(stamps)).all() else increment
    match = _FREQUENCY.fullmatch(nc.text("time_period_freq") or nc.text("time_definition"))
    if not match:
        return None
    unit, count = match[1] or match[3], int(match[2] or 1)
    return _LENGTHS[unit] * count if unit in _LENGTHS else MONTH if count == 1 else None


def _stated_clock(nc: NetCDF, field: Field) -> str | None:
    zone = _ZONE.search(field.text("units").lower())
    if zone and (zone["offset"] or "").strip("0:"):
        return "offset"
    said = [field.text(key) for key in ("coordinate", "time_zone", "timezone", "long_name")]
    text = " ".join([*said, nc.text("time_zone", "timezone")])
    if re.search(r"\b(LOC|LST|local (standard )?time)\b|^\s*local\b", text, re.IGNORECASE):
        return "local-standard"
    return "utc" if zone or re.search(r"\b(UTC|GMT)\b(?!\s*[-+]\s*0?[1-9])", text) else None


def _bounds(nc: NetCDF, time: Field, stamps: np.ndarray, calendar: str) -> np.ndarray | None:
    field, count = nc.field(time.text("bounds")), len(stamps)
    if field.shape not in ((count, 2), (2, count), (2,) * (count == 1)):
        return None
    units = field.text("units")
    if " since " not in units:
        units = time.text("units")
    edges = _decode(nc, field, units, field.text("calendar").lower() or calendar)
    is_turned = len(field.shape) == 2 and field.dimensions[1:] == time.dimensions
    bounds = np.sort((edges.T if is_turned else edges).reshape(count, 2))
    widths = bounds[:, 1] - bounds[:, 0]
    if "CDO" in nc.attributes and widths.any():
        _stretch_to_whole_steps(bounds)
    is_step_zero = count == 1 and field.dimensions[-1] in ("hist_interval", "nbnd")  # as CLM names it
    return bounds if widths.any() or is_step_zero else None


def _stretch_to_whole_steps(bounds: np.ndarray) -> None:
    """CDO bounds a mean by the first and last stamp that went into it, which is one sub-step short."""
    widths = bounds[:, 1] - bounds[:, 0]
    if widths.min() >= 27 * DAY:
        starts, ends = _month_starts(bounds[:, 0]), _month_starts(bounds[:, 0], 1)
    elif step := usual_interval(bounds[:, 0]):
        starts = bounds[:, 0] - bounds[:, 0] % step
        ends = starts + step
    else:
        return
    is_short = (widths >= 0.75 * (ends - starts)) & (bounds[:, 1] <= ends)
    bounds[is_short] = np.stack([starts, ends], axis=1)[is_short]


def _month_starts(seconds: np.ndarray, later: int | np.ndarray = 0) -> np.ndarray:
    months = seconds.astype("datetime64[s]").astype("datetime64[M]") + later
    return months.astype("datetime64[s]").astype(np.int64)


def _are_months(bounds: np.ndarray | None) -> bool:
    return bounds is not None and bool((bounds[:, 1] == _month_starts(bounds[:, 0], 1)).all())


def _decode(nc: NetCDF, field: Field, units: str, calendar: str) -> np.ndarray:
    unit, origin = _origin(units, calendar)
    if unit == MONTH:
        months = _whole_seconds(np.floor(nc.values(field.name) + 1e-3), field.name)
        first = _on_real_dates(np.array([round(origin)]), calendar)
        return _whole_seconds(_month_starts(first, months), field.name)
    elapsed = nc.values(field.name) * unit
    if field.dtype == np.float32 and (longest := np.abs(elapsed).max(initial=0)) > 2**22:
        grain = 60 if longest < 2**29 else 1800 if longest > 2**31 else 300
        elapsed = np.round(elapsed / grain) * grain  # single precision has lost the seconds, or the minutes
    return _on_real_dates(_whole_seconds(origin + elapsed, field.name), calendar)


def _on_real_dates(seconds: np.ndarray, calendar: str) -> np.ndarray:
    """A model's calendar has the real dates of the same name."""
    if calendar in _REAL:
        return seconds
    days, which = np.unique(seconds // DAY, return_inverse=True)
    dates = cftime.num2date(days, "days since 1970-01-01", calendar)
    months = np.array([(date.year - 1970) * 12 + date.month - 1 for date in dates])
    real = _month_starts(np.zeros_like(days), months) + DAY * np.array([date.day - 1 for date in dates])
    return real[which].reshape(seconds.shape) + seconds % DAY


def _whole_seconds(seconds: np.ndarray, name: str) -> np.ndarray:
    if not ((seconds >= _EARLIEST) & (seconds <= _LATEST)).all():
        raise InputError(f"{name} has times that are missing, unreadable, or outside the years 1700 to 2300")
    return np.round(seconds).astype(np.int64)


@lru_cache(maxsize=64)
def _origin(units: str, calendar: str) -> tuple[float, float]:
    """Seconds in the unit, and from 1970 to the reference time.

    The libraries get the reference in a spelling that they cannot misread: xarray takes ARM's `06:00:00 0:00`
    for midnight, and cftime passes over whatever follows the part that it knows.
    """
    match = _UNITS.fullmatch(units.lower()[:100])
    if not match:
        raise InputError(f"the time unit {units[:60]!r} is not like 'hours since 2000-01-01 00:00:00'")
    if calendar not in (*_REAL, *_NO_LEAP, "360_day"):
        raise InputError(f"dates in the calendar {calendar[:40]!r} cannot be matched to real days")
    if match["zone_hour"] and not (match["sign"] or match["minute"]):
        raise InputError(f"the time unit {units[:60]!r} names no time of day")
    part = {
        name: float(text or 0) for name, text in match.groupdict().items() if name not in ("unit", "sign")
    }
    try:
        day = cftime.datetime(int(part["year"]), int(part["month"]), int(part["day"]), calendar=calendar)
        midnight = float(cftime.date2num(day, "seconds since 1970-01-01", calendar))
        unit = _seconds_in(match["unit"])
    except ValueError:
        raise InputError(f"the time unit {units[:60]!r} names no date, or no length of time") from None
    zone = (part["zone_hour"] * 3600 + part["zone_minute"] * 60) * (-1 if match["sign"] == "-" else 1)
    return unit, midnight + part["hour"] * 3600 + part["minute"] * 60 + part["second"] - zone


def _seconds_in(unit: str) -> float:
    if unit.startswith(("month", "nanosecond")):
        return MONTH if unit.startswith("month") else 1e-9
    start, end = cftime.num2date([0, 1], f"{unit} since 1970-01-01")
    return (end - start).total_seconds()
