"""Running totals, turned into each step's own amount. The record before a file's first is in another file."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from ....warehouse.errors import InputError
from ..base import Context, File
from ..clock import DAY
from ..files import unpacked
from .convention import Convention
from .ecmwf import shape_of_totals
from .file import NETCDF_PATTERNS, Field, NetCDF, open_netcdf
from .time import Times, read_times
from .timing import Timing

MODEL_PATTERNS = (*NETCDF_PATTERNS, "wrfout*", "*.ldasout_domain*", "*.ldasin_domain*")

_RUNNING_NAMES = re.compile(
    r"RAIN(NC|C|SH)|(SNOW|GRAUPEL|HAIL)NC|(SF|UD)ROFF|SFCEVP|(SFC|UGD)RNOFF|ACC(ET|PRCP|ECAN|EDIR|ETRAN)"
    r"|AC(LHF|HFX|GRDFLX|[SL]W(UP|DN)B)"
)
_SAYS_RUNNING = re.compile(
    r"cumulative|running total|since (the )?(start|begin|init|simul|model)", re.IGNORECASE
)
_RESET_SECONDS = {"daily": DAY, "twice-daily": DAY // 2}
_MOST_DEW_MM_AN_HOUR, _MOST_DOWNWARD_W_M2 = 0.1, 150
_NEVER_NEGATIVE = ("precipitation", "shortwave_down", "longwave_down", "shortwave_up", "longwave_up")


def kind_of_total(field: Field, times: Times, convention: Convention, context: Context) -> str | None:
    """Of an amount, as the key `totals` names it; None if nothing says."""
    if stated := context.keys.totals or convention.totals:
        return stated
    is_named = _RUNNING_NAMES.fullmatch(field.name) or _SAYS_RUNNING.search(_description(field))
    return "running" if _bounds_share_starts(times) or (is_named and times.bounds is None) else None


def refuse_unannounced_total(field: Field, values: np.ndarray, stamps: np.ndarray) -> None:
    """`values` are by time and station. Weather does not go for long without a fall from step to step."""
    is_hinted = "accum" in _description(field).lower()
    if len(stamps) < (4 if is_hinted else 24):
        return
    changes = np.diff(values, axis=0)
    stands_still = ((changes == 0) & (values[1:] > 0)).sum(axis=0).max() >= 3
    if (changes > 0).sum(axis=0).max() < 2 or not (stands_still or is_hinted):
        return
    never_falls = not (changes < 0).any()
    if never_falls or (len(stamps) >= 48 and shape_of_totals(values, stamps) == "daily"):
        kind = "running" if never_falls else "daily"
        raise InputError(
            f'{field.name} looks like a running total. If it is, set totals = "{kind}". If each value is '
            'the amount of its own step, set totals = "none"'
        )


def _description(field: Field) -> str:
    return f"{field.text('long_name')} {field.text('description')}"


def _bounds_share_starts(times: Times) -> bool:
    """CF's way to write a running total: [0, 1], [0, 2], [0, 3]."""
    bounds = None if times.bounds is None else times.bounds[~times.covers_no_time]
    return bounds is not None and bool(((np.diff(bounds[:, 0]) == 0) & (np.diff(bounds[:, 1]) > 0)).any())


@dataclass(frozen=True)
class Earlier:
    """The last record before a file's first."""

    nc: NetCDF
    times: Times
    record: int

    @property
    def stamp(self) -> int:
        return int(self.times.stamps[self.record])


@dataclass(frozen=True)
class Totals:
    """How a variable's running totals become amounts."""

    timing: Timing
    is_from_zero: np.ndarray
    """By record: whether the count began anew since the record before."""
    may_restart: bool
    """Whether it can also begin anew at times that only its values show."""
    earlier: Earlier | None
    is_other_run: bool = False
    """Whether `earlier` is of a run that this one may or may not have carried on."""
    lacks_earlier: bool = False

    def amounts(self, totals: np.ndarray, records: slice, variable: str, field: Field) -> np.ndarray:
        """`totals` are by level, time and station, and begin with the record before `records`."""
        now, lengths = totals[:, 1:], self.timing.lengths[records, None]
        before = np.where(self.is_from_zero[records, None], 0, totals[:, :-1])
        change = now - before
        # Single precision, packing and GRIB each round a total, which can then seem to fall a little.
        packing = 1.01 * abs(float(field.attributes.get("scale_factor", 1))) * (field.dtype.kind != "f")
        rounding = np.maximum(packing, np.abs(before) * 1e-4)
        if variable in _NEVER_NEGATIVE:
            has_restarted = (change < -rounding) & self.may_restart
            change = np.maximum(change, 0)
        else:
            # Dew and heat also flow down, so a fall is a restart only if it is most of the total, and large.
            if variable == "runoff":
                most = np.zeros(1)
            elif "J" in field.text("units"):
                most = _MOST_DOWNWARD_W_M2 * np.minimum(lengths, DAY // 2)
            else:
                most = _MOST_DEW_MM_AN_HOUR * np.minimum(lengths, DAY // 4) / 3600
                most = most / (1000 if re.match(r"m\b", field.text("units")) else 1)
            has_restarted = (np.abs(now) < np.abs(before) / 2) & (np.abs(change) > most) & self.may_restart
            change = np.where((change < 0) & (change >= -rounding) & (variable == "runoff"), 0, change)
        if self.is_other_run and not records.start:
            has_restarted[:, 0] |= np.abs(now[:, 0]) < np.abs(before[:, 0]) / 2
            is_carried_on = (np.abs(before[:, 0]) >= 10 * np.abs(change[:, 0])) | (before[:, 0] == 0)
            change[:, 0] = np.where(is_carried_on, change[:, 0], np.nan)
        # A total of exactly zero was written at the restart itself, and says nothing of the step before it.
        return np.where(has_restarted, np.where(now == 0, np.nan, now), change)


def totals_of(
    kind: str, times: Times, convention: Convention, earlier: Earlier | None, is_other_run: bool
) -> Totals:
    ends, counted_from = times.stamps, counts_from(kind, times, convention)
    if _bounds_share_starts(times) and times.bounds is not None:
        ends = times.bounds[:, 1]
    if (np.diff(ends) < 0).any():
        raise InputError("it holds running totals, but its times are not in order")
    previous = np.append(-math.inf if earlier is None else earlier.stamp, ends[:-1])
    may_restart = kind == "running" and not _bounds_share_starts(times)
    is_from_zero = counted_from >= previous
    is_from_zero[1:] &= not may_restart  # a run's own first record says best what it began with
    starts = np.maximum(previous, counted_from)
    lengths = np.where(np.isfinite(starts), ends - starts, 0).astype(np.int64)
    is_kept = (lengths > 0) & (ends != convention.run_start)
    # Without the record before it, the first is kept only if it is one step long, like the rest.
    usual = (
        np.diff(ends).max() if len(ends) > 1 else times.step or (3600 if kind in _RESET_SECONDS else 6 * 3600)
    )
    is_kept[0] &= lengths[0] <= usual or (earlier is not None and len(ends) == 1)
    lacks_earlier = not is_kept[0] and ends[0] not in (convention.run_start, counted_from[0])
    is_other_run &= not is_from_zero[0]
    timing = Timing(ends, np.maximum(lengths, 1), is_kept)
    return Totals(
        timing, is_from_zero & np.isfinite(counted_from), may_restart, earlier, is_other_run, lacks_earlier
    )


def counts_from(kind: str, times: Times, convention: Convention) -> np.ndarray:
    """For each record, a time at which its total was surely zero; minus infinity if none is known."""
    if times.bounds is not None and _bounds_share_starts(times):
        return times.bounds[:, 0].astype(float)
    if period := _RESET_SECONDS.get(kind):
        return ((times.stamps - 1) // period * period).astype(float)
    is_known = convention.starts_at_zero and convention.run_start is not None
    return np.full(len(times.stamps), convention.run_start if is_known else -math.inf, float)


def with_buckets(nc: NetCDF, name: str) -> tuple[str, float] | None:
    """To keep precision, WRF can empty a total into a count of full buckets. That count, and their size."""
    size = float(nc.attributes.get("BUCKET_J" if "J" in nc.field(name).text("units") else "BUCKET_MM", 0))
    return (f"I_{name}", size) if size > 0 and f"I_{name}" in nc.names else None


@dataclass(frozen=True)
class _Seen:
    path: Path
    member: int
    first: int
    last: int
    step: int | None
    names: frozenset[str]
    grid: tuple[object, ...]


@dataclass
class _Catalogue:
    """What the files of one dataset hold, learnt as it is needed and kept for the run."""

    files: Sequence[Path] = ()
    by_path: dict[Path, list[_Seen]] = field(default_factory=dict)
    by_time: list[_Seen] | None = None

    def of(self, path: Path, context: Context) -> list[_Seen]:
        if path not in self.by_path:
            self.by_path[path] = []
            with suppress(InputError, OSError), unpacked(path, MODEL_PATTERNS) as members:
                for number, member in enumerate(members):
                    # A file that cannot be read is refused in its own turn.
                    with suppress(InputError), open_netcdf(member.path or member.read()) as nc:
                        self.by_path[path].append(_seen(path, number, nc, _times(nc, context)))
        return self.by_path[path]

    def in_order(self, context: Context) -> list[_Seen]:
        if self.by_time is None:
            found = (seen for path in self.files for seen in self.of(path, context))
            self.by_time = sorted(found, key=lambda seen: seen.first)
        return self.by_time


_catalogues: list[_Catalogue] = [_Catalogue()]


def find_earlier(file: File, nc: NetCDF, times: Times, name: str, context: Context) -> Earlier | None:
    """The latest record of a variable on the same grid in the other files. It stays open with `nc`.

    Files are mostly named by their time, so those before this by name are tried before all are opened.
    """
    catalogue = _catalogues[0]
    if catalogue.files is not context.files:
        catalogue = _catalogues[0] = _Catalogue(context.files)
    own = _seen(file.path or Path(), 0, nc, times)
    place = bisect_left(context.files, str(file.path), key=str) if file.path else 0
    if file.path:
        catalogue.by_path.setdefault(file.path, [own])

    def fits(seen: _Seen) -> bool:
        return name in seen.names and seen.grid == own.grid and seen.first != own.first

    by_name = (
        seen for path in context.files[max(place - 2, 0) : place] for seen in catalogue.of(path, context)
    )
    near = sorted(filter(fits, by_name), key=lambda seen: seen.first)
    step = context.keys.step_seconds or own.step
    found = _just_before(own, near, step) if step or len(near) > 1 else None
    if found is None:
        every = catalogue.in_order(context)
        middle = bisect_left(every, own.first, key=lambda seen: seen.first)
        before = islice(filter(fits, (every[number] for number in reversed(range(middle)))), 2)
        after = islice(filter(fits, (every[number] for number in range(middle, len(every)))), 1)
        found = _just_before(own, [*reversed(list(before)), *after], step)
    if found is None:
        return None
    with unpacked(found.path, MODEL_PATTERNS) as members:
        member = members[found.member]
        other = nc.closing.enter_context(open_netcdf(member.path or member.read()))
    its_times = _times(other, context)
    record = int(np.where(its_times.stamps < own.first, its_times.stamps, its_times.stamps.min()).argmax())
    return Earlier(other, its_times, record)


def _just_before(own: _Seen, around: list[_Seen], step: int | None) -> _Seen | None:
    """The last of `around` to begin before `own`, unless a file is missing between them."""
    before = [seen for seen in around if seen.first < own.first]
    if not before:
        return None
    ordered = sorted([own, *around], key=lambda seen: seen.first)
    gaps = [gap for one, other in pairwise(ordered) if (gap := other.first - one.last) > 0]
    step = step or before[-1].step or min(gaps, default=0)
    return before[-1] if own.first - before[-1].last <= step * 31 / 28 else None  # months differ in length


def _times(nc: NetCDF, context: Context) -> Times:
    return read_times(nc, context.keys.columns.get("time"))


def _seen(path: Path, member: int, nc: NetCDF, times: Times) -> _Seen:
    grid: list[object] = [nc.text("GRID_ID", "DX", "LAT1", "LON1")]
    for name in filter(
        None, (nc.first_of("latitude", "lat", "XLAT", "y"), nc.first_of("longitude", "lon", "XLONG", "x"))
    ):
        sizes = nc.field(name).sizes
        corner = nc.values(name, (0,) * len(sizes))
        grid += [f"{corner:.3f}", *(size for d, size in sizes.items() if d != times.dimension)]
    first, last = int(times.stamps.min()), int(times.stamps.max())
    step = int(np.diff(np.sort(times.stamps)).max(initial=0)) or None
    return _Seen(path, member, first, last, step, frozenset(nc.names), tuple(grid))
