"""The interval that each row of a series table covers."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import time, timedelta
from typing import Literal

import numpy as np
import polars as pl

from ....warehouse.errors import InputError
from ..base import Context
from ..clock import DAY, to_utc, usual_interval
from .cells import runs_of, words
from .headers import split_unit
from .tabular import Batches
from .time_parts import days_from_parts, time_of_day
from .times import TimeColumn, date_and_time

_TIME_OF_DAY = r"^\d\d?:\d\d|^\d{1,4}([.,]\d+)?$"
_ZONE = re.compile(r"(?:UTC|GMT) ?(?:([-+])(0?\d|1[0-4])(?::?([0-5]\d))?)?", re.IGNORECASE)
_ENOUGH_MONTHS = 3
_ENOUGH_TIMES = 24
_LONGEST_OTHER_STEP = 100  # equal gaps in a row, which missing rows would not leave


class Stamps:
    """The times in a table's batches. The first batch tells whether they are hours, days or months."""

    def __init__(self, batches: Batches, context: Context) -> None:
        keys = context.keys
        self._context, self._batches = context, batches
        self._column = TimeColumn(keys.time_format, lambda: map(_stamps, batches), is_monthly=keys.is_monthly)
        self._kind: Literal["times", "days", "months"] | None = None
        self._notes: list[str] = []
        self.has_own_offsets = True

    @property
    def notes(self) -> list[str]:
        return [*self._column.notes.values(), *self._notes]

    def read(self, cells: pl.DataFrame, sites: pl.Series) -> pl.Series:
        """Each row's time in UTC. For a day or a month, that is when it ends."""
        stamps, keys = _stamps(cells), self._context.keys
        clock, hours = self._column.read(stamps)
        is_dated = stamps.name == "date"
        if is_dated and (added := time_of_day(cells)) is not None:
            _check_no_time_of_day(clock)
            clock, is_dated = (clock.cast(pl.Int64) + added).cast(clock.dtype), False
        elif self._column.names_months or not (self._column.has_times_of_day or keys.clock or keys.stamp):
            is_dated = True
        if self._kind is None:
            self._kind = self._kind_of(clock, sites, is_dated, names_months=_has_no_day(cells))
        if self._column.names_months and self._kind != "months":
            raise InputError("some of its rows name days, and others months")
        self.has_own_offsets &= not (is_dated or hours.has_nulls())
        if is_dated:
            _check_no_time_of_day(clock)
            hours = self._offsets_of_days(sites)
        elif hours.has_nulls():
            hours = hours.fill_null(self._offsets_of_times(clock, sites, hours.is_null(), stamps))
        if self._kind == "months":
            clock = self._month_ends(clock, is_dated)
        elif is_dated:
            hours -= (keys.step_seconds or DAY) / 3600
        return to_utc(clock, hours[0] if hours.min() == hours.max() else hours)

    def steps(self, groups: Iterable[pl.DataFrame]) -> dict[str, int] | int:
        """The intervals' length in seconds, or each site's. `groups` hold whole sites' times."""
        keys = self._context.keys
        if self._kind != "times":
            return keys.step_seconds or DAY
        if keys.step_seconds is not None or self._context.role == "satellite" or keys.stamp == "instant":
            return keys.step_seconds or 0
        return _told_steps(groups, self._context)

    def intervals(self, rows: pl.DataFrame, steps: dict[str, int] | int) -> pl.DataFrame:
        """`site, time, interval_seconds` of rows whose times were read here."""
        seconds = pl.lit(steps) if isinstance(steps, int) else _looked_up(rows["site"], steps)
        if self._kind == "months":
            seconds = (pl.col("time") - timedelta(days=15)).dt.days_in_month().cast(pl.Int32) * DAY
        times = rows.select("site", "time", interval_seconds=seconds.cast(pl.Int32))
        stamp = self._context.keys.stamp
        if self._kind == "times" and (share := {"start": 1, "middle": 0.5}.get(stamp or "end")):
            if times["interval_seconds"].min() == 0:
                raise InputError(f"its times have no step, which stamp = {stamp!r} needs; set `step`")
            rest = pl.duration(seconds=(pl.col("interval_seconds") * share).cast(pl.Int64))
            times = times.with_columns(pl.col("time") + rest)
        return times

    def _kind_of(
        self, clock: pl.Series, sites: pl.Series, is_dated: bool, *, names_months: bool
    ) -> Literal["times", "days", "months"]:
        context, keys = self._context, self._context.keys
        if names_months or self._column.names_months:
            if keys.step and not keys.is_monthly:
                raise InputError(f"`step` is {keys.step!r}, but the file names months")
            return "months"
        if keys.is_monthly:
            return "months"
        is_open = not (keys.step or keys.stamp == "instant" or (context.role == "satellite" and not is_dated))
        if is_open and _is_once_a_month(clock, sites, context.steps):
            other = '"1d"' if is_dated else '"instant"'
            self._notes.append(f"it has a row a month, read as the whole month's; if not, set step = {other}")
            return "months"
        if is_dated and keys.step_seconds is not None and keys.step_seconds < DAY:
            raise InputError(f"`step` is {keys.step!r}, but the file has dates without times")
        if (
            not (is_dated or keys.stamp or self._column.has_times_of_day)
            and (clock.dt.time() == time()).all()
        ):
            self._notes.append("`time` ends the interval, so a row is the day before; if not, name it 'date'")
        return "days" if is_dated else "times"

    def _month_ends(self, clock: pl.Series, is_dated: bool) -> pl.Series:
        keys, starts = self._context.keys, clock.dt.truncate("1mo")
        if not keys.is_monthly and not _is_on_a_usual_day(clock):
            raise InputError("its first rows are a month apart, but later ones are not; set `step`")
        ends = starts.dt.offset_by("1mo")
        if is_dated or keys.stamp == "start" or not (is_edge := clock == starts).any():
            return ends
        if keys.stamp is None and clock.sort().dt.month()[[0, -1]].to_list() == [1, 12]:
            raise InputError(
                "its times run from 1 January to 1 December, so they seem to start their months, but `time` "
                'is an interval\'s end. Set stamp = "start" or "end"'
            )
        return starts.zip_with(is_edge, ends)

    def _offsets_of_days(self, sites: pl.Series) -> pl.Series:
        """A site without an offset has UTC days."""
        keys, details = self._context.keys, self._context.details
        known = {site: row["utc_offset_hours"] or 0 for site, row in details.items() if keys.clock != "utc"}
        return _looked_up(sites, known)

    def _offsets_of_times(
        self, clock: pl.Series, sites: pl.Series, is_bare: pl.Series, stamps: pl.Series
    ) -> pl.Series:
        keys = self._context.keys
        zone = split_unit(self._batches.headings.get("time", ""))[1] or self._batches.units.get("time")
        if keys.clock is None and (named := _ZONE.fullmatch(zone or "")):
            hours = (int(named[2] or 0) + int(named[3] or 0) / 60) * (-1 if named[1] == "-" else 1)
            return pl.repeat(hours, len(clock), dtype=pl.Float64, eager=True)
        has_daily_step = (keys.step_seconds or 0) >= DAY
        is_daily = (has_daily_step or clock.min() != clock.max()) and (clock.dt.time() == time()).all()
        if self._kind == "months" or keys.clock == "utc" or (is_daily and (keys.clock or keys.stamp)):
            return self._offsets_of_days(sites)
        if keys.clock is None:
            example = clock if stamps.name == "date" else stamps
            raise InputError(
                f"the time {str(example.filter(is_bare)[0])!r} has no zone. Add Z or an offset, "
                'or set clock = "utc" or "local-standard"; for daily values name the column \'date\''
            )
        bare = sites.filter(is_bare).unique()
        return _looked_up(sites, {site: self._context.utc_offset(site) for site in bare})


def _stamps(cells: pl.DataFrame) -> pl.Series:
    """Named `time` if they are whole times, and `date` if the time of day is elsewhere or nowhere."""
    is_dated = "date" in cells.columns or "year" in cells.columns
    if "time" in cells.columns:
        if not (is_dated and words(cells["time"].head(100)).str.contains(_TIME_OF_DAY).all()):
            return cells["time"]
        if "date" in cells.columns and words(cells["time"]).str.contains(":").all():
            return date_and_time(cells).alias("time")
    return cells["date"] if "date" in cells.columns else days_from_parts(cells)


def _has_no_day(cells: pl.DataFrame) -> bool:
    return not {"time", "date", "day", "day_of_year"} & set(cells.columns)


def _check_no_time_of_day(days: pl.Series) -> None:
    if (is_timed := days != days.dt.truncate("1d")).any():
        raise InputError(f"column 'date' has a time of day, {days.filter(is_timed)[0]}; name it 'time'")


def _is_once_a_month(clock: pl.Series, sites: pl.Series, held: Mapping[str, int]) -> bool:
    if not _is_on_a_usual_day(clock[:100]) or not _is_on_a_usual_day(clock):
        return False
    rows = pl.DataFrame({"site": sites, "clock": clock}).unique()
    months = rows["clock"].dt.year() * 12 + rows["clock"].dt.month()
    if rows.with_columns(clock=months).is_duplicated().any():
        return False
    steps = [held[site] for site in sites.unique() if site in held]
    if steps and months.n_unique() < _ENOUGH_MONTHS:
        return min(steps) >= 28 * DAY
    return months.n_unique() >= _ENOUGH_MONTHS and months.unique().sort().diff().median() == 1


def _is_on_a_usual_day(clock: pl.Series) -> bool:
    """Monthly files label a month by its first day, its middle or its last day."""
    day = clock.dt.day()
    return (day == 1).all() or day.is_between(14, 17).all() or (day == clock.dt.days_in_month()).all()


def _looked_up(sites: pl.Series, known: dict[str, int] | dict[str, float]) -> pl.Series:
    """Each row's number by its site; 0 for a site that has none."""
    distinct, which, lengths = runs_of(sites)
    return pl.Series(np.array([known.get(site, 0) for site in distinct], float)[which].repeat(lengths))


def _told_steps(groups: Iterable[pl.DataFrame], context: Context) -> dict[str, int]:
    found: list[tuple[str, int, int | None]] = []
    for times in groups:
        by_site = times.group_by("site").agg(pl.col("time").dt.epoch("s"))
        for site, seconds in zip(by_site["site"], by_site["time"], strict=True):
            held, at = context.steps.get(site), seconds.to_numpy()
            # A short delivery with gaps would pass for a coarser one, so it keeps the step that is held.
            is_as_before = (
                held is not None and len(at) < _ENOUGH_TIMES and not (held and ((at - at[0]) % held).any())
            )
            step = held if is_as_before else usual_interval(at)
            if step:
                _check_steady(site, at, step)
            found.append((site, len(at), step))
    # A few times may lie evenly by chance, so sites with few of them follow the file as a whole.
    votes = Counter[int]()
    for _, n, step in found:
        votes.update({} if step is None else {step: n})
    usual = max(votes, key=lambda step: (votes[step], step), default=0)
    return {
        site: step if step is not None and (n >= _ENOUGH_TIMES or site in context.steps) else usual
        for site, n, step in found
    }


def _check_steady(site: str, seconds: np.ndarray, step: int) -> None:
    """A logger that changed its step looks the same as one that kept only some of its values."""
    if (np.diff(seconds) == step).all():
        return
    times = pl.Series(seconds).unique().sort()
    runs = times.diff().rle().struct.unnest().with_columns(start=pl.col("len").cum_sum() - pl.col("len") - 1)
    if len(others := runs.filter(pl.col("len") > _LONGEST_OTHER_STEP, pl.col("value") != step)):
        _, gap, start = others.row(0)
        raise InputError(
            f"the times of site {site!r} are mostly {step / 60:g} minutes apart, but {gap / 60:g} from "
            f"{np.datetime64(times[start], 's')}Z. If the interval changes there, give each part its own "
            "file; if only rows are missing, set `step`"
        )
