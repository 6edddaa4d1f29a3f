"""ERA5 and ERA5-Land. They share their names, and often nothing in a header tells them apart.

An amount in ERA5 covers the hour before its time. In ERA5-Land it is the total since 00 UTC. In the monthly
means of both it is the amount of an average day.
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from ....warehouse.project.datasets import Series
from ....warehouse.variables import names_of
from ..clock import DAY
from .convention import Convention
from .file import NetCDF
from .time import MONTH, Times

_HOUR = 3600
_NEVER_NEGATIVE = ("strd", "ssrd", "tp", "ro", "sro", "ssro", "sf")
_SIGNED = ("slhf", "sshf", "e", "pev", "ssr", "str")
_MEAN_RATES = ("avg_*", "mtpr", "mslhf", "msshf", "msdw?wrf", "msn?wrf", "mror")
_FEWEST_HELD = 6
_SAMPLED_RECORDS, _SAMPLED_ALONG = 240, 5


_UNDECIDED = (
    "its amounts may be ERA5's, each of one hour, or ERA5-Land's, which are totals since 00 UTC. "
    'Set mapping = "era5" or "era5-land"'
)
_DAILY = (
    'its times are a day apart. If its amounts are those of one picked hour, set step = "1h". If they are '
    'daily sums, set step = "1d" and stamp = "start". If they are daily means of hourly amounts, also give '
    'their unit, as in units = { precipitation = "m/h" }'
)


def is_ecmwf(nc: NetCDF) -> bool:
    said = nc.text("GRIB_centre", "history", "institution")
    return bool(
        re.search(r"\becmf\b|grib_to_netcdf|Medium-Range Weather", said)
        or {"swvl1", "stl1", "slhf", "sshf", "ssrd", "strd", "expver"} & set(nc.names)
        or ("tp" in nc.names and nc.field("tp").text("units") == "m")
    )


def ecmwf(nc: NetCDF, times: Times, keys: Series) -> Convention:
    amounts = [name for name in (*_NEVER_NEGATIVE, *_SIGNED) if name in nc.names]
    formulas = names_of("ecmwf")
    if "sp" not in nc.names:
        formulas["relative_humidity"] = ("percent_from_dew_point(d2m, t2m)",)
    stamps = dict.fromkeys((*amounts, *_MEAN_RATES), "end") | {"*": "instant"}
    plain = Convention(formulas, stamps, step=_HOUR)
    kinds = {nc.field(name).text("GRIB_stepType") for name in nc.names}
    is_averaged = bool(kinds & {"avgad", "avgid", "avgua", "avgas"}) or "moda" in nc.text("history")
    if times.bounds is not None:  # CDO has added or averaged the hours
        are_means = {name: _HOUR for name in amounts if "time: mean" in nc.field(name).text("cell_methods")}
        return replace(plain, periods=dict.fromkeys(amounts, DAY) if is_averaged else are_means)
    if times.step == MONTH or keys.is_monthly or (is_averaged and len(times.stamps) == 1):
        return Convention(formulas, {"*": "start"}, MONTH, periods=dict.fromkeys(amounts, DAY))
    if is_averaged:
        return replace(plain, stamps={}, doubt="monthly means by hour of the day are not a series")
    is_daily = (times.step or 0) >= DAY
    if times.dimension in nc.names and "time_shift" in nc.field(times.dimension or "").attributes:
        return Convention(formulas, {"*": "start"}, DAY, doubt=None if keys.step else _DAILY)
    if not amounts or keys.totals or keys.stamp in ("start", "middle"):
        return plain
    totals = {"era5": "none", "era5-land": "daily"}.get(keys.mapping or "") or _totals(nc, times, amounts)
    if totals not in (None, "none"):
        return replace(plain, totals=totals)
    if keys.step:
        return plain
    if totals is None or (is_daily and not (times.stamps % DAY).any()):
        return replace(plain, doubt=_UNDECIDED if totals is None else _DAILY)
    is_ensemble = "enda" in nc.text("history") or nc.field(amounts[0]).sizes.get("number", 1) > 1
    return replace(plain, periods=dict.fromkeys(amounts, 3 * _HOUR if is_ensemble else _HOUR))


def _totals(nc: NetCDF, times: Times, amounts: list[str]) -> str | None:
    """From the values if they show it, since either product can be ordered on any grid; else by the grid."""
    has_values = False
    for name in amounts:
        field = nc.field(name)
        if times.dimension not in field.dimensions:
            continue
        along = {d: size for d, size in field.sizes.items() if d != times.dimension}
        picks = (np.unique(np.linspace(0, size - 1, _SAMPLED_ALONG).astype(int)) for size in along.values())
        cells = {d: each.ravel() for d, each in zip(along, np.meshgrid(*picks), strict=True)}
        values = nc.at(name, cells, {times.dimension or "": slice(_SAMPLED_RECORDS)})
        has_values |= not (values == 0).all()
        shape = partial(shape_of_totals, values, times.stamps[:_SAMPLED_RECORDS], is_signed=name in _SIGNED)
        if (shown := shape()) == "none" and name not in _SIGNED and shape(period=DAY // 2) == "daily":
            return "twice-daily"  # as in ERA-Interim, which has the same names
        if shown:
            return shown
    if re.search("era5.?land", said := nc.text("history", "title", "source").lower()):
        return "none" if "timeseries" in said else "daily"
    spacings = [nc.field(amounts[0]).attributes.get("GRIB_iDirectionIncrementInDegrees")]
    for name in filter(None, (nc.first_of("latitude", "lat"), nc.first_of("longitude", "lon"))):
        spacings += np.abs(np.diff(nc.values(name).ravel()[:2])).tolist()
    if spacing := next(filter(None, spacings), None):
        return "daily" if abs(spacing - 0.1) < 1e-3 else "none"
    return None if has_values else "none"


def shape_of_totals(
    values: np.ndarray, stamps: np.ndarray, *, is_signed: bool = False, period: int = DAY
) -> str | None:
    """What amounts by time and place look like: "none" for each step's own, "daily", "running", or None."""
    changes = np.nan_to_num(np.diff(values, axis=0))
    is_new_day = np.diff((stamps - 1) // period) != 0
    within, across = changes[~is_new_day], changes[is_new_day]
    if not within.size:
        return None
    noise = 1e-3 * np.abs(np.nan_to_num(values)).max()
    if is_signed:
        largest, jump = np.abs(within).max(), np.abs(across).max(initial=0)
        is_hourly = len(across) > 2 and np.diff(stamps).max() == _HOUR
        return "daily" if jump > 3 * largest > 0 else "none" if is_hourly and jump < largest else None
    if (within < -noise).any():
        return "none"
    if not (within > noise).any():
        # A total of radiation cannot stand still through midnight.
        return "none" if len(across) and np.nanmin(values, initial=np.inf) > 0 and not across.any() else None
    is_held = values[:-1][~is_new_day] > noise
    if is_held.sum(axis=0).max() < _FEWEST_HELD:
        return None  # one shower that ends at midnight looks the same
    if (across < -noise).any():
        return "daily"
    if not (is_held & (np.abs(within) <= noise)).any():
        return None
    return "running" if len(across) > 1 and (values[:-1][is_new_day] > noise).sum(axis=0).max() > 1 else None
