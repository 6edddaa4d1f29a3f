"""The interval that each row of a series table covers."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import polars as pl

from ....warehouse.errors import InputError
from ..base import Context
from ..clock import DAY, to_utc, usual_interval
from .cells import runs_of, words
from .times import TimeColumn, date_and_time

_ENOUGH_TIMES = 24
_LONGEST_OTHER_STEP = 100  # equal gaps in a row, which missing rows would not leave


class Stamps:
    """The times in a table's batches."""

    def __init__(self, batches: Iterable[pl.DataFrame], context: Context) -> None:
        self._context = context
        self._column = TimeColumn(context.keys.time_format, lambda: map(_stamps, batches))
        self._is_daily = False

    def read(self, cells: pl.DataFrame, sites: pl.Series) -> pl.Series:
        """Each row's time in UTC. For a date, that is when its interval ends."""
        stamps, keys = _stamps(cells), self._context.keys
        clock, hours = self._column.read(stamps)
        self._is_daily = stamps.name == "date"
        if self._is_daily:
            return self._day_ends(clock, sites)
        if hours.has_nulls():
            if keys.clock is None:
                raise InputError(
                    f"the time {str(stamps.filter(hours.is_null())[0])!r} has no zone. Add Z or an offset, "
                    'or set clock = "utc" or "local-standard"; for daily values name the column \'date\''
                )
            bare = sites.filter(hours.is_null()).unique()
            known = {site: 0 if keys.clock == "utc" else self._context.utc_offset(site) for site in bare}
            hours = hours.fill_null(_looked_up(sites, known))
        return to_utc(clock, hours[0] if hours.min() == hours.max() else hours)

    def steps(self, groups: Iterable[pl.DataFrame]) -> dict[str, int] | int:
        """The intervals' length in seconds, or each site's. `groups` hold whole sites' times."""
        keys = self._context.keys
        if self._is_daily:
            return keys.step_seconds or DAY
        if keys.step_seconds is not None or self._context.role == "satellite" or keys.stamp == "instant":
            return keys.step_seconds or 0
        return _told_steps(groups, self._context)

    def intervals(self, rows: pl.DataFrame, steps: dict[str, int] | int) -> pl.DataFrame:
        """`site, time, interval_seconds` of rows whose times were read here."""
        seconds = pl.lit(steps) if isinstance(steps, int) else _looked_up(rows["site"], steps)
        times = rows.select("site", "time", interval_seconds=seconds.cast(pl.Int32))
        stamp = self._context.keys.stamp
        if not self._is_daily and (share := {"start": 1, "middle": 0.5}.get(stamp or "end")):
            if times["interval_seconds"].min() == 0:
                raise InputError(f"its times have no step, which stamp = {stamp!r} needs; set `step`")
            rest = pl.duration(seconds=(pl.col("interval_seconds") * share).cast(pl.Int64))
            times = times.with_columns(pl.col("time") + rest)
        return times

    def _day_ends(self, days: pl.Series, sites: pl.Series) -> pl.Series:
        keys, details = self._context.keys, self._context.details
        if (is_timed := days != days.dt.truncate("1d")).any():
            raise InputError(f"column 'date' has a time of day, {days.filter(is_timed)[0]}; name it 'time'")
        if keys.step_seconds is not None and keys.step_seconds < DAY:
            raise InputError(f"`step` is {keys.step!r}, but the file has dates without times")
        known = {site: row["utc_offset_hours"] or 0 for site, row in details.items() if keys.clock != "utc"}
        return to_utc(days, _looked_up(sites, known) - (keys.step_seconds or DAY) / 3600)


def _stamps(cells: pl.DataFrame) -> pl.Series:
    if "time" not in cells.columns:
        if "date" not in cells.columns:
            raise InputError("it has no column 'time' or 'date'. Name the right one in `columns`")
        return cells["date"]
    if "date" in cells.columns and words(cells["time"]).str.contains(r"^\d\d?:\d\d").all():
        return date_and_time(cells).alias("time")
    return cells["time"]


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
