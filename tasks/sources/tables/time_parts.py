"""Times that a table spreads over columns such as `year`, `month`, `day` and `hour`."""

import polars as pl

from ....warehouse.errors import InputError
from .cells import RowError, check_filled, has_decimal_comma, numbers, words
from .times import DAY_US, MINUTE_US

PARTS = ("year", "month", "day", "day_of_year", "hour", "minute", "second")

_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_HOUR_US = 60 * MINUTE_US


def days_from_parts(cells: pl.DataFrame) -> pl.Series:
    """Each row's date; the first of the month where there is no day."""
    if "year" not in cells.columns or not {"month", "day_of_year"} & set(cells.columns):
        raise InputError(
            "it has no column 'time' or 'date', nor 'year' with 'month' or 'day_of_year'. "
            "Name the right ones in `columns`"
        )
    years = _whole(cells["year"], 1700, 2300)
    if "day_of_year" in cells.columns and not {"month", "day"} <= set(cells.columns):
        count = _whole(cells["day_of_year"], 1, 367)
        days = _date(years, 1, count)
        # REddyProc writes the year's last midnight as hour 0 of one day more.
        clock = time_of_day(cells)
        ending = days if clock is None else _date(years, 1, count - (clock == 0).cast(int))
        _refuse(cells["day_of_year"], ending.dt.year() > years, "is past the year's end")
        return days
    months = cells["month"]
    if months.dtype == pl.String:
        named = words(months).str.to_lowercase().str.head(3)
        months = named.replace_strict(_MONTH_NAMES, list(map(str, range(1, 13))), default=months)
    months = _whole(months, 1, 12)
    if "day" not in cells.columns:
        return _date(years, months, 1)
    days = _date(years, months, _whole(cells["day"], 1, 31))
    _refuse(cells["day"], days.dt.month() != months, "is past the month's end")
    return days


def time_of_day(cells: pl.DataFrame) -> pl.Series | None:
    """Microseconds since midnight, from `hour` or else `time`: 13:30, 13.5, 1330, or 13 and `minute`."""
    name = next((name for name in ("hour", "time") if name in cells.columns), None)
    if name is None:
        return None
    text = words(cells[name]).str.replace(r"^(\d\d?):([0-5]\d)(:00)?$", "$1$2")
    is_clock = not text.equals(words(cells[name]))
    check_filled(hours := numbers(text, decimal_comma=has_decimal_comma(text.to_frame())))
    fractions = set((hours % 1).round(6)) - {0}
    if is_clock or (not fractions and (hours > 24).any()):
        _refuse(cells[name], (hours % 100 > 59) | (hours % 1 != 0), "is no time of day")
        hours = hours // 100 + hours % 100 / 60
    elif name == "time" and fractions and (hours <= 1).all():
        hours *= 24  # a spreadsheet keeps a time as a fraction of the day
    elif fractions and fractions <= {0.15, 0.3, 0.45}:
        _refuse(
            cells[name], hours % 1 != 0, "may be decimal hours, or hours and minutes. Write it like 13:30"
        )
    _refuse(cells[name], ~hours.is_between(0, 24), "is no time of day")
    total = (hours * 60).round().cast(pl.Int64) * MINUTE_US
    if "minute" in cells.columns and not (total % _HOUR_US != 0).any():
        total += _whole(cells["minute"], 0, 59) * MINUTE_US
    if "second" in cells.columns:
        total += _whole(cells["second"], 0, 59) * 1_000_000
    _refuse(cells[name], total > DAY_US, "is past the day's end")
    return total


def _date(years: pl.Series, months: pl.Series | int, days: pl.Series | int) -> pl.Series:
    """`days` may run past the month's end."""
    first = pl.date(pl.lit(years), pl.lit(months), 1)
    return pl.select(date=first + pl.duration(days=pl.lit(days - 1))).to_series()


def _whole(column: pl.Series, lowest: int, highest: int) -> pl.Series:
    check_filled(values := numbers(column, decimal_comma=has_decimal_comma(column.to_frame())))
    is_bad = ~values.is_between(lowest, highest) | (values % 1 != 0)
    _refuse(column, is_bad, f"is no whole number from {lowest} to {highest}")
    return values.cast(pl.Int64)


def _refuse(column: pl.Series, is_bad: pl.Series, why: str) -> None:
    if len(bad := is_bad.arg_true()):
        raise RowError(f"column {column.name!r} has {str(column[bad[0]])[:40]!r}", bad[0], f", which {why}")
