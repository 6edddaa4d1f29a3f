"""A NetCDF file's times, and the interval that each of its values covers."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cftime
import numpy as np

from ....warehouse.errors import InputError
from ..clock import DAY, usual_interval
from .file import Field, NetCDF

MONTH = -1
"""As a step: each value covers a calendar month."""

_UNITS = re.compile(
    r"(?P<unit>[a-z]+)\s+since\s+(?P<year>\d{1,4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"(?:[t\s]+(?P<hour>[01]?\d|2[0-4])"
    r"(?:(?::|(?<=\d\d)(?=\d\d))(?P<minute>[0-5]?\d)(?::(?P<second>(?:[0-5]?\d|60)(?:\.\d*)?))?)?)?(?!\d)"
    r"\s*(?:z|utc|gmt)?\s*(?:(?P<sign>[-+]?)(?P<zone_hour>1[0-4]|0?\d)(?::?(?P<zone_minute>[0-5]\d))?)?"
)
_SECONDS = {
    **dict.fromkeys(("nanosecond",), 1e-9),
    **dict.fromkeys(("microsecond",), 1e-6),
    **dict.fromkeys(("millisecond",), 1e-3),
    **dict.fromkeys(("second", "sec", ""), 1),
    **dict.fromkeys(("minute", "min"), 60),
    **dict.fromkeys(("hour", "hr", "h"), 3600),
    **dict.fromkeys(("day", "d"), DAY),
}
_NO_LEAP = ("noleap", "365_day")
_CALENDARS = ("standard", "gregorian", "proleptic_gregorian", *_NO_LEAP)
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

    @cached_property
    def step(self) -> int | None:
        """The step that the times show or the file declares."""
        if len(self.stamps) > 2 and np.isin(np.diff(self.stamps) // DAY, range(28, 32)).all():
            return MONTH
        gaps = np.unique(np.diff(self.stamps))
        return int(abs(gaps[0])) if len(gaps) == 1 else usual_interval(self.stamps) or self.increment

    def intervals(self, stamp: str | None, step: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Each interval's end and length. `stamp` says where in it the time lies; None follows the bounds."""
        if stamp == "instant":
            return self.stamps, np.zeros_like(self.stamps)
        if stamp is None and self.bounds is not None:
            ends = self._as_ends(self.bounds[:, 1])
            return ends, ends - self.bounds[:, 0]
        step = step or self.step
        if not step and self.bounds is not None:
            step = int(self.bounds[0, 1] - self.bounds[0, 0])
        if not (stamp and step):
            raise InputError("; ".join([_NO_STAMP] * (not stamp) + [_NO_STEP] * (not step)))
        if step == MONTH:
            months = (self.stamps - (stamp == "end")).astype("datetime64[s]").astype("datetime64[M]")
            starts, ends = (m.astype("datetime64[s]").astype(np.int64) for m in (months, months + 1))
            return ends, ends - starts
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
    if len(field.shape) > 1:
        raise InputError(f"{field.name} has {len(field.shape)} dimensions; times must be the same everywhere")
    if field.name == "time_offset" and "base_time" in nc.names:
        # ARM's older files count from base_time, whatever their units say.
        stamps = _whole_seconds(nc.values("base_time") + nc.values("time_offset"), field)
    else:
        stamps = _decode(nc, field.name, field).ravel()
    if not stamps.size:
        raise InputError("it has no time steps")
    # LIS gives seconds here. Others give HHMMSS, which never divides a day.
    increment = int(text) if (text := field.text("time_increment")).isdecimal() else 0
    return Times(
        stamps,
        _bounds(nc, field, len(stamps)),
        field.dimensions[0] if field.dimensions else None,
        increment if increment and DAY % increment == 0 else None,
        field.text("calendar").lower() not in _NO_LEAP,
    )


def _time_variable(nc: NetCDF) -> str | None:
    if name := nc.first_of("time", "valid_time", "time_offset"):
        return name
    found = [name for name in nc.names if " since " in nc.field(name).text("units")]
    found = [name for name in found if name not in [nc.field(other).text("bounds") for other in found]]
    return found[0] if len(found) == 1 else None


def _from_coverage(nc: NetCDF) -> Times:
    """A scene's time is often only in its attributes."""
    texts = [str(nc.attributes.get(f"time_coverage_{edge}", "")).strip() for edge in ("start", "end")]
    if not all(texts):
        raise InputError('its time variable cannot be told. Name it, as in columns = { time = "t" }')
    start, end = (round(_origin(f"seconds since {text}", "standard")[1]) for text in texts)
    if ":" not in texts[1]:
        end += DAY
    end += end % 60 == 59
    return Times(np.array([(start + end) // 2]), np.array([[start, end]]) if end - start >= 1800 else None)


def _bounds(nc: NetCDF, field: Field, count: int) -> np.ndarray | None:
    name = field.text("bounds")
    if name not in nc.names or nc.field(name).shape not in ((count, 2), (2,) * (count == 1)):
        return None
    bounds = np.sort(_decode(nc, name, field).reshape(count, 2))
    widths = bounds[:, 1] - bounds[:, 0]
    if not widths.any():
        return None
    if "CDO" in nc.attributes and (step := usual_interval(bounds[:, 0])):
        # CDO bounds a mean by the first and last stamp that went into it, which is one sub-step short.
        is_short = (widths >= 0.75 * step) & (widths < step)
        starts = bounds[:, 0] - bounds[:, 0] % step
        is_short &= bounds[:, 1] <= starts + step
        bounds[is_short] = np.stack([starts, starts + step], axis=1)[is_short]
    return bounds


def _decode(nc: NetCDF, name: str, described_by: Field) -> np.ndarray:
    calendar = described_by.text("calendar").lower() or "standard"
    unit, origin = _origin(described_by.text("units"), calendar)
    elapsed = nc.values(name) * unit
    if nc.field(name).dtype == np.float32 and np.abs(elapsed).max(initial=0) > 2**22:
        elapsed = np.round(elapsed / 60) * 60  # single precision has lost the seconds
    seconds = _whole_seconds(origin + elapsed, described_by)
    if calendar in _NO_LEAP:
        years, days = np.divmod(seconds // DAY, 365)
        starts = years.astype("datetime64[Y]")
        is_leap = (starts + 1).astype("datetime64[D]") - starts == np.timedelta64(366, "D")
        days += starts.astype("datetime64[D]").astype(np.int64) + (is_leap & (days >= 59))
        return days * DAY + seconds % DAY
    return seconds


def _whole_seconds(seconds: np.ndarray, field: Field) -> np.ndarray:
    if not ((seconds >= _EARLIEST) & (seconds <= _LATEST)).all():
        raise InputError(f"{field.name} has times that are missing, or outside the years 1700 to 2300")
    return np.round(seconds).astype(np.int64)


@lru_cache(maxsize=64)
def _origin(units: str, calendar: str) -> tuple[float, float]:
    """Seconds in the unit, and from 1970 to the reference time. cftime alone drops a zone such as -6:00."""
    match = _UNITS.fullmatch(units.lower()[:100])
    if not match or match["unit"].removesuffix("s") not in _SECONDS:
        raise InputError(f"the time unit {units[:60]!r} is not like 'hours since 2000-01-01 00:00:00'")
    if calendar not in _CALENDARS:
        raise InputError(f"dates in the calendar {calendar[:40]!r} cannot be matched to real days")
    if match["zone_hour"] and not (match["sign"] or match["minute"]):
        raise InputError(f"the time unit {units[:60]!r} names no time of day")
    part = {
        name: float(text or 0) for name, text in match.groupdict().items() if name not in ("unit", "sign")
    }
    try:
        day = cftime.datetime(int(part["year"]), int(part["month"]), int(part["day"]), calendar=calendar)
        midnight = float(cftime.date2num(day, "seconds since 1970-01-01", calendar))
    except ValueError:
        raise InputError(f"the time unit {units[:60]!r} names no date") from None
    zone = (part["zone_hour"] * 3600 + part["zone_minute"] * 60) * (-1 if match["sign"] == "-" else 1)
    time_of_day = part["hour"] * 3600 + part["minute"] * 60 + part["second"]
    return _SECONDS[match["unit"].removesuffix("s")], midnight + time_of_day - zone
