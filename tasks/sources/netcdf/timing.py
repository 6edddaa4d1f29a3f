"""The interval that each value of a variable covers, from the file, its model's convention and the keys."""

from dataclasses import dataclass

import numpy as np

from ....warehouse.errors import InputError
from ....warehouse.variables import VARIABLES
from ..base import Context
from ..clock import DAY
from .convention import Convention, matching
from .file import Field, NetCDF
from .time import MIDDLE_OR_END, MONTH, Times

_SLACK_SECONDS = 60


@dataclass(frozen=True)
class Timing:
    """An entry for each of the file's records."""

    ends: np.ndarray
    lengths: np.ndarray
    is_kept: np.ndarray | None = None
    """False for a record that covers no time, or whose amount cannot be known."""
    period: int | None = None
    """The seconds that an amount stands for, where its interval is a longer one."""


def timing_of(
    nc: NetCDF, times: Times, convention: Convention, context: Context, field: Field, variable: str
) -> Timing:
    keys, methods = context.keys, field.text("cell_methods")
    ready = matching(convention.stamps, field.name)
    step = MONTH if keys.is_monthly else keys.step_seconds or times.step or convention.step
    if "time: point" in methods and ready in (None, MIDDLE_OR_END):
        is_point = True
    else:
        is_mean = times.has_long_bounds or (times.bounds is not None and "time: mean" in methods)
        is_point = ready == "instant" and not is_mean and (keys.mapping is not None or not keys.stamp)
    if keys.step == "instant" or (is_point and not VARIABLES[variable].is_sum):
        return _instants(nc, times, convention, field, variable)
    stamp: str | None = keys.stamp
    period = matching(convention.periods, field.name)
    if stamp == "instant" and period is None:
        return _instants(nc, times, convention, field, variable)
    if stamp == "instant" or (stamp is None and times.bounds is None):
        # An overpass is an instant, but a product stamped at midnight stands for a day or more.
        is_overpass = context.role == "satellite" and not keys.step and (times.stamps % (DAY // 2)).any()
        stamp = "end" if ready == "instant" else ready or ("instant" if is_overpass else None)
    if period and step != MONTH and times.bounds is None:
        step = period
    if not (keys.stamp and keys.step):
        _require_stamps_inside(times)
    return Timing(*times.intervals(stamp, step), ~times.covers_no_time, period)


def _instants(nc: NetCDF, times: Times, convention: Convention, field: Field, variable: str) -> Timing:
    """As its run starts, a model writes its state, and zeros for fluxes not yet worked out."""
    is_kept = np.ones(len(times.stamps), bool)
    if VARIABLES[variable].kind == "flux" or VARIABLES[variable].unit == "W/m2":
        for record in np.flatnonzero(times.stamps == convention.run_start):
            index = tuple(record if d == times.dimension else slice(None) for d in field.dimensions)
            is_kept[record] = np.nan_to_num(nc.values(field.name, index)).any()
    return Timing(*times.intervals("instant", None), is_kept)


def _require_stamps_inside(times: Times) -> None:
    if times.bounds is None:
        return
    starts, ends = times.bounds.T
    beyond = np.maximum(starts - times.stamps, times.stamps - ends)
    if len(outside := np.flatnonzero(beyond > np.maximum(_SLACK_SECONDS, (ends - starts) // 100))):
        stamp, start, end = (
            np.datetime64(int(each[outside[0]]), "s") for each in (times.stamps, starts, ends)
        )
        raise InputError(
            f"the time {stamp} lies outside its own bounds, {start} to {end}. If the times are right, set "
            "`stamp` and `step`, and the bounds are not used"
        )
