"""Dates and times as people spell them."""

from collections.abc import Callable, Iterable
from functools import cached_property

import polars as pl

from ....warehouse.errors import InputError
from .cells import check_filled, words

_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%d%B%Y", "%d-%B-%y", "%Y%m%d"),
    *("%d.%m.%y", "%d/%m/%y", "%m/%d/%y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", ", %H:%M", ", %H:%M:%S")
_FORMATS = (
    *(date + time for date in _DATES for time in _TIMES),
    "%Y%m%d%H%M",
    "%Y%m%d%H%M%S",
    "%Y%m%d %H%M%S",
)
_ZONE = r"(?i)(?::\d\d|\.\d+|\dT\d{4,6})\s*(Z|UTC|GMT|(?:[-+](?:0[0-9]|1[0-2])|\+1[34])(?::?[0-5][0-9])?)$"
_YEARS = (1700, 2300)
_DAY_OR_MONTH_FIRST = r"^\d\d?[-/]\d"
_PAST_THE_TWELFTH = r"^(\d\d?[-/])?(1[3-9]|2\d|3[01])[-/]\d"
_SPELLINGS_KEPT = 1_000_000


def read_times(column: pl.Series, time_format: str | None = None) -> tuple[pl.Series, pl.Series]:
    """What the clock showed, and the offset from UTC in hours that each cell carries, or null."""
    return TimeColumn(time_format, lambda: [column]).read(column)


def date_and_time(cells: pl.DataFrame) -> pl.Series:
    """The columns `date` and `time` as one text."""
    return words(cells["date"]).str.strip_suffix(" 00:00:00") + " " + words(cells["time"])


class TimeColumn:
    """Reads a column that comes in batches. `whole` is searched if the order of day and month is open."""

    def __init__(self, time_format: str | None, whole: Callable[[], Iterable[pl.Series]]) -> None:
        self._format, self._whole = time_format, whole
        self._known = pl.DataFrame(schema={"clock": pl.Datetime("us"), "offset": float, "cell": str})

    def read(self, column: pl.Series) -> tuple[pl.Series, pl.Series]:
        is_typed = column.dtype == pl.Date or isinstance(column.dtype, pl.Datetime)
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
            if not self._format and new.str.contains(_DAY_OR_MONTH_FIRST).any():
                new = pl.concat([new, self._telling_date])
            parsed = _parse(new, self._format).with_columns(cell=new)
            self._known = pl.concat([self._known, parsed]).unique("cell", maintain_order=True)
            found = cells.join(self._known, on="cell", how="left", maintain_order="left")
            self._known = self._known.tail(_SPELLINGS_KEPT)
        return found["clock"], found["offset"]

    @cached_property
    def _telling_date(self) -> pl.Series:
        """A cell, if there is one, whose day cannot be a month."""
        telling = (text.filter(text.str.contains(_PAST_THE_TWELFTH)) for text in map(words, self._whole()))
        return next((cells[:1] for cells in telling if len(cells)), pl.Series(dtype=pl.String))


def _from_typed(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    zone = getattr(column.dtype, "time_zone", None)
    clock = (column.dt.replace_time_zone(None) if zone else column).cast(pl.Datetime("us"))
    if zone in (None, "UTC"):
        return clock, pl.repeat(zone and 0, len(column), dtype=pl.Float64, eager=True)
    return clock, (column.dt.base_utc_offset() + column.dt.dst_offset()).dt.total_seconds() / 3600


def _parse(cells: pl.Series, time_format: str | None) -> pl.DataFrame:
    zones = cells.str.extract(_ZONE)
    digits = zones.str.replace(":", "").str.pad_end(5, "0")
    size = (
        digits.str.slice(1, 2).cast(float, strict=False) + digits.str.slice(3).cast(float, strict=False) / 60
    )
    signed = size * (1 - 2 * zones.str.starts_with("-").cast(pl.Int8))
    offsets = signed.set(zones.str.contains("^[a-zA-Z]"), 0)
    text = cells.str.strip_suffix(zones.fill_null("")).str.strip_chars()
    if time_format:
        pattern = time_format.removesuffix("%z").removesuffix("Z").strip()
        return pl.DataFrame({"clock": _all_or_refuse(cells, _with_format(text, pattern)), "offset": offsets})
    text = text.str.replace(r"(\d)[Tt](\d)", "$1 $2").str.replace_all(r"\s+", " ")
    is_day_end = text.str.contains(r" 24:00(:00)?$")
    # Without separators only the length tells the fields apart: 2020111 may well be a day of the year.
    text = text.set(text.str.contains(r"^(\d{5,7}|\d{9,11}|\d{13})\b"), "")
    clock = _guess(cells, text.str.replace(r" 24:00(:00)?$", " 00:00$1"))
    return pl.DataFrame({"clock": clock + is_day_end.cast(int) * 86_400_000_000, "offset": offsets}).cast(
        {"clock": pl.Datetime("us")}
    )


def _guess(cells: pl.Series, text: pl.Series) -> pl.Series:
    """Microseconds since 1970. Where the order of day and month is open, the whole column must settle it."""
    readings = {}
    for left_out in ("%m/%d", "%d/%m"):
        clock = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
        formats = [f for f in _FORMATS if not f.replace("-", "/").startswith(left_out)]
        is_open = False
        while clock.has_nulls():
            example = text.filter(clock.is_null()).head(1)
            fitting = next((f for f in formats if not _with_format(example, f).has_nulls()), None)
            if fitting is None:
                break
            is_open |= (
                fitting.replace("-", "/").startswith(("%d/%m", "%m/%d"))
                or example.str.contains(_DAY_OR_MONTH_FIRST)[0]
            )
            clock = clock.fill_null(_with_format(text, fitting))
        readings[left_out] = clock
        if not is_open and not clock.has_nulls():
            return clock.cast(int)
    day_first, month_first = readings.values()
    if not day_first.has_nulls() and not month_first.has_nulls() and not day_first.equals(month_first):
        raise InputError(
            f"column {cells.name!r} has {cells.filter(day_first != month_first)[0]!r}, which may be day or "
            'month first. Write the year first, or set `time_format`, such as "%d/%m/%Y"'
        )
    return _all_or_refuse(cells, min(readings.values(), key=pl.Series.null_count)).cast(int)


def _with_format(text: pl.Series, pattern: str) -> pl.Series:
    try:
        clock = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"`time_format` cannot be used: {str(error).splitlines()[0]}") from None
    return clock.set(~clock.dt.year().is_between(*_YEARS), None)


def _all_or_refuse(cells: pl.Series, clock: pl.Series) -> pl.Series:
    if clock.has_nulls():
        raise InputError(
            f"column {cells.name!r} has {cells.filter(clock.is_null())[0][:40]!r}, which cannot be read as a "
            "date or time. Write it like 2020-06-30 or 2020-06-30T14:00Z, or set `time_format`"
        )
    return clock
