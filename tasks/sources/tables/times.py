"""Dates and times as people spell them.

Polars parses them. Its own guess of a format, like DuckDB's, silently picks an order for `01/02/20`, so the
formats are named here, and the whole column must settle that order.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property

import polars as pl

from ....warehouse.errors import InputError
from .cells import check_filled, words

MINUTE_US = 60_000_000
DAY_US = 1440 * MINUTE_US

_YEARS = (1700, 2300)
_ZONE = r"(?i)(?::\d\d|\.\d+|\dT\d{4,6})\s*(Z|UTC|GMT|(?:[-+](?:0[0-9]|1[0-2])|\+1[34])(?::?[0-5][0-9])?)$"
_CLOCK = r"(?i)[T\s,_]+([0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?:\s*[AP]M)?)$"
# Without separators only the length tells the fields apart: 2020111 may well be a day of the year.
_RUN_TOGETHER = {
    r"^(\d{8})[T ]?(\d\d)(\d\d)(\d\d)$": "$1 $2:$3:$4",
    r"^(\d{8})[T ]?(\d\d)(\d\d)$": "$1 $2:$3",
    r"^((?:19|20)\d{6})[T ]?(\d\d)$": "$1 $2:00",
    r"^(\d{4})(\d\d)(\d\d)( |$)": "$1-$2-$3$4",
}
_CLOCKS = ("%H:%M", "%H:%M:%S%.f", "%I:%M%p", "%I:%M:%S%p")
_DAYS = ("%Y-%m-%d", "%d-%B-%Y", "%B-%d-%Y", "%Y-%B-%d", "%d%B%Y", "%d-%B-%y")
_MONTHS = ("%Y-%m", "%B-%Y", "%m-%Y", "%Y-%B")
_ONLY_IF_MONTHS_ARE_MEANT = ("%Y%m", "%B-%y")
_OPEN_ORDER = r"^\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})$"
_ORDERS = {"day": ("%d-%m-%Y", "%d-%m-%y"), "month": ("%m-%d-%Y", "%m-%d-%y"), "year": ("%y-%m-%d",)}
_EITHER_CENTURY = (2040, 2069)
_SERIAL = r"^[0-9]{5}([.,][0-9]+)?$"
_SERIALS = (15_000, 51_000)  # 1941 to 2039; modified Julian days since 1998 lie above
_SERIAL_OF_1970 = 25_569
_SPELLINGS_KEPT = 1_000_000


def read_times(column: pl.Series, time_format: str | None = None) -> tuple[pl.Series, pl.Series]:
    """What the clock showed, and the offset from UTC in hours that each cell carries, or null."""
    reader = TimeColumn(time_format, lambda: [column])
    times = reader.read(column)
    if reader.names_months:
        raise InputError(f"column {column.name!r} names months, where days or hours are needed")
    return times


def date_and_time(cells: pl.DataFrame) -> pl.Series:
    """The columns `date` and `time` as one text."""
    return words(cells["date"]).str.strip_suffix(" 00:00:00") + " " + words(cells["time"])


class TimeColumn:
    """Reads a column that comes in batches. `whole` is searched if the order of a date's fields is open."""

    def __init__(
        self, time_format: str | None, whole: Callable[[], Iterable[pl.Series]], *, is_monthly: bool = False
    ) -> None:
        self._format, self._whole = time_format, whole
        self._months = _MONTHS + _ONLY_IF_MONTHS_ARE_MEANT * is_monthly
        self._known = pl.DataFrame(schema={"clock": pl.Datetime("us"), "offset": float, "cell": str})
        self.has_times_of_day = self.names_months = False
        self.notes: dict[str, str] = {}
        """How spellings were taken that the user may have meant otherwise."""

    def read(self, column: pl.Series) -> tuple[pl.Series, pl.Series]:
        self._name = column.name
        is_typed = column.dtype == pl.Date or isinstance(column.dtype, pl.Datetime)
        self.has_times_of_day |= isinstance(column.dtype, pl.Datetime)
        clock, offsets = _from_typed(column) if is_typed else self._from_text(words(column))
        check_filled(clock.alias(column.name))
        ends = pl.Series([clock.min(), clock.max()], dtype=clock.dtype)
        if not ends.dt.year().is_between(*_YEARS).all():
            raise InputError(
                f"column {column.name!r} runs from {ends[0]} to {ends[1]}, which is not plausible"
            )
        return clock.alias(column.name), offsets

    def _from_text(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Sites share their times, so each spelling is parsed once."""
        cells = text.alias("cell").to_frame()
        found = cells.join(self._known, on="cell", how="left", maintain_order="left")
        if len(new := text.filter(found["clock"].is_null()).drop_nulls().unique(maintain_order=True)):
            self._known = pl.concat([self._known, self._parse(new).with_columns(cell=new)])
            found = cells.join(self._known, on="cell", how="left", maintain_order="left")
            self._known = self._known.tail(_SPELLINGS_KEPT)
        return found["clock"], found["offset"]

    def _parse(self, cells: pl.Series) -> pl.DataFrame:
        text, offsets = _without_zone(cells)
        if self._format:
            clock = _with_formats(text, [self._format.removesuffix("%z").removesuffix("Z").strip()])
            self.has_times_of_day |= any(code in self._format for code in ("%H", "%I", "%T", "%R", "%s"))
        else:
            days, clocks = _day_and_clock(text)
            distinct = days.unique(maintain_order=True)
            starts = days.replace_strict(distinct, self._days(distinct).cast(int), return_dtype=pl.Int64)
            clock = (starts + _since_midnight(clocks)).cast(pl.Datetime("us"))
            self.has_times_of_day |= clocks.count() > 0 or (starts % DAY_US != 0).any()
        if clock.has_nulls():
            raise InputError(
                f"column {cells.name!r} has {cells.filter(clock.is_null())[0][:40]!r}, which cannot be read "
                "as a date or time. Write it like 2020-06-30 or 2020-06-30T14:00Z, or set `time_format`"
            )
        return pl.DataFrame({"clock": clock, "offset": offsets})

    def _days(self, days: pl.Series) -> pl.Series:
        if days.str.contains(_SERIAL).all():
            return self._from_serials(days)
        plain, is_open = _with_hyphens(days), days.str.contains(_OPEN_ORDER)
        found = _with_formats(plain.set(is_open, None), _DAYS)
        if is_open.any():
            found = found.fill_null(_with_formats(plain.set(~is_open, None), _ORDERS[self._first_field]))
        if not found.count():
            found = _with_formats(plain.set(plain.str.contains(r"^\d{1,5}$"), None), self._months)
            self.names_months = True
        elif (is_unsure := found.dt.year().is_between(*_EITHER_CENTURY) & ~days.str.contains(r"\d{4}")).any():
            raise InputError(
                f"column {self._name!r} has {days.filter(is_unsure)[0]!r}, whose century is unclear. "
                "Write the year with four digits"
            )
        return found

    def _from_serials(self, text: pl.Series) -> pl.Series:
        """A spreadsheet counts days from 30 December 1899."""
        serials = text.str.replace(",", ".").cast(pl.Float64)
        minutes = (serials.set(~serials.is_between(*_SERIALS), None) - _SERIAL_OF_1970) * 1440
        if not text.str.contains(r"[.,]\d{4}").any() and ((minutes - minutes.round()).abs() > 1e-3).any():
            raise InputError(f"column {self._name!r} has day numbers with too few decimals to tell the time")
        clock = (minutes.round().cast(pl.Int64) * MINUTE_US).cast(pl.Datetime("us"))
        note = f"column {self._name!r} was read as Excel's day numbers: {text[0]} is {clock[0]}"
        self.notes.setdefault("serials", note)
        return clock

    @cached_property
    def _first_field(self) -> str:
        """Whether dates such as `21/01/05` begin with the day, the month or the year."""
        parts = (
            _day_and_clock(_without_zone(words(c).unique(maintain_order=True))[0])[0] for c in self._whole()
        )
        days = pl.concat(
            part.filter(part.str.contains(_OPEN_ORDER)).unique(maintain_order=True) for part in parts
        )
        days = days.unique(maintain_order=True)
        readings = {first: _with_formats(_with_hyphens(days), formats) for first, formats in _ORDERS.items()}
        # Those who write dots put the day first, and seldom the year.
        if is_dotted := days.str.contains(".", literal=True).all():
            del readings["month"]
        fitting = {first: dates for first, dates in readings.items() if not dates.has_nulls()}
        if not fitting:
            return min(readings, key=lambda first: readings[first].null_count())
        if "year" in fitting and len(fitting) > 1:
            year = fitting.pop("year")
            if all(_is_likelier(year, other) for other in fitting.values()):
                self.notes["order"] = f"{days[0]} was read with the year first, as {year[0]:%Y-%m-%d}"
                return "year"
            if not is_dotted and not any(_is_likelier(other, year) for other in fitting.values()):
                fitting["year"] = year
        (first, dates), *others = fitting.items()
        for other, its_dates in others:
            if not dates.equals(its_dates):
                raise InputError(
                    f"column {self._name!r} has {days.filter(dates != its_dates)[0]!r}, which may be {first} "
                    f'or {other} first. Write it like 2020-06-30, or set `time_format`, such as "%d/%m/%Y"'
                )
        return first


def _is_likelier(dates: pl.Series, others: pl.Series) -> bool:
    """Of two readings of the same cells. Taking the day for the year makes a daily record leap by years."""
    gaps, other_gaps = (each.dt.epoch("d").diff().drop_nulls() for each in (dates, others))
    gap, other_gap = (each.abs().quantile(0.5) or 0 for each in (gaps, other_gaps))
    if max(gap, other_gap) > 10 * min(gap, other_gap):
        return gap < other_gap
    if (gaps > 0).all() != (other_gaps > 0).all():
        return (gaps > 0).all()
    this_year = datetime.now(UTC).year
    return (dates.dt.year() <= this_year).all() and (others.dt.year() > this_year).any()


def _from_typed(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    zone = getattr(column.dtype, "time_zone", None)
    clock = (column.dt.replace_time_zone(None) if zone else column).cast(pl.Datetime("us"))
    if zone in (None, "UTC"):
        return clock, pl.repeat(zone and 0, len(column), dtype=pl.Float64, eager=True)
    return clock, (column.dt.base_utc_offset() + column.dt.dst_offset()).dt.total_seconds() / 3600


def _without_zone(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The rest of each cell, and its hours from UTC."""
    zones = cells.str.extract(_ZONE)
    digits = zones.str.replace(":", "").str.pad_end(5, "0")
    size = (
        digits.str.slice(1, 2).cast(float, strict=False) + digits.str.slice(3).cast(float, strict=False) / 60
    )
    signed = size * (1 - 2 * zones.str.starts_with("-").cast(pl.Int8))
    offsets = signed.set(zones.str.contains("^[a-zA-Z]"), 0)
    return cells.str.strip_suffix(zones.fill_null("")).str.strip_chars(), offsets


def _day_and_clock(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    if text.str.contains(r"^\d{8}").any():
        for pattern, apart in _RUN_TOGETHER.items():
            text = text.str.replace(pattern, apart)
    clocks = text.str.extract(_CLOCK)
    return text.str.replace(_CLOCK, ""), clocks


def _since_midnight(clocks: pl.Series) -> pl.Series:
    """In microseconds; 0 where there is no time of day, and null for an impossible one."""
    text = clocks.fill_null("00:00").str.replace_all(r"\s", "")
    is_day_end = text.str.contains(r"^24:00(:00(\.0+)?)?$")
    times = pl.select(pl.coalesce(pl.lit(text).str.to_time(f, strict=False) for f in _CLOCKS)).to_series()
    return (times.cast(pl.Int64) // 1000).set(is_day_end, DAY_US)


def _with_hyphens(days: pl.Series) -> pl.Series:
    return days.str.replace_all(r"[/.,\s]+", "-")


def _with_formats(text: pl.Series, formats: Iterable[str]) -> pl.Series:
    """Each cell by the first format that gives it a plausible year."""
    found = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    for pattern in formats:
        if found.count() == text.count():
            break
        try:
            clock = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(f"`time_format` cannot be used: {str(error).splitlines()[0]}") from None
        found = found.fill_null(clock.set(~clock.dt.year().is_between(*_YEARS), None))
    return found
