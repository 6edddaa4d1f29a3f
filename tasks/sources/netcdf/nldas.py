"""`format = "nldas"`: NLDAS-2 granules, subsets, GRIB, saved time-series replies, and the static maps."""

import re
from collections.abc import Callable

import numpy as np

from ....warehouse.errors import InputError
from ..base import Context, Delivery, File
from ..clock import DAY
from ..tables.headers import refuse_web_page
from .basins import Spread
from .file import NETCDF_PATTERNS, NetCDF, is_netcdf, open_netcdf
from .formulas import evaluate
from .nldas_maps import read_maps
from .nldas_names import CELL_DEGREES, HOUR, formulas_for, speller, stamp_of
from .nldas_replies import read_saved_reply
from .places import locate
from .reading import Reading
from .series import deliver, deliver_reading, for_role, plan_for
from .time import MONTH, Times, read_times
from .timing import Timing

PATTERNS = (*NETCDF_PATTERNS, "*.grb", "*.grb2", "*.grib", "*.grib2", "*.grb2f??", "*.csv", "*.txt", "*.asc2")
IS_GRIDDED = True

# What a file's attributes or name may say of its step, the surest first. The last two are dates.
_STEP_HINTS = {
    r"0125_H|hourly": HOUR,
    r"0125_M|monthly": MONTH,
    r"(?<!\d)\d{8}(\d\d){0,2}(?!\d)": HOUR,
    r"(?<!\d)(19|20)\d\d(0[1-9]|1[0-2])(?!\d)": MONTH,
}


def read(file: File, context: Context) -> Delivery:
    content = file.path or file.read()
    if isinstance(content, bytes):
        head = content[:256]
    else:
        with content.open("rb") as stream:
            head = stream.read(256)
    if not head:
        raise InputError("it is empty; the download may have been interrupted")
    refuse_web_page(head.decode("utf-8-sig", "replace"))
    if context.role == "parameters":
        return read_maps(content, context)
    if b"GRIB" in head[:64] and b"\0" in head and not is_netcdf(head):
        return _read_grib(file, context)
    if not is_netcdf(head) and not file.matches(NETCDF_PATTERNS):
        return read_saved_reply(file, context)
    with open_netcdf(content) as nc:
        reading = describe(file, nc, context)
        return deliver_reading(reading, locate(nc, context, cell_degrees=CELL_DEGREES))


def describe(file: File, nc: NetCDF, context: Context) -> Reading:
    said = f"{nc.text('shortname')} {file.name}"
    plan = plan_for(nc, for_role(formulas_for(said, nc.names), context), context, speller(nc.names))
    times = read_times(nc)
    intervals = _timing(times, context, said)
    return Reading(file, nc, context, times, plan, lambda _, variable: Timing(*intervals(variable)))


def _read_grib(file: File, context: Context) -> Delivery:
    from .nldas_grib import read_fields

    plan, places, fields = read_fields(file, context)
    columns = {}
    for variable, terms in plan.items():
        for _, name in terms:
            times, column = fields[name]
            columns[name] = column(*_timing(times, context, file.name)(variable))
    results = evaluate(plan, columns, context.keys)
    if places.basins:
        results = list(map(Spread.of(places.sites, places.cells, places.basins).averaged, results))
    return deliver([(places.sites, results)], places, context)


def _timing(
    times: Times, context: Context, description: str
) -> Callable[[str], tuple[np.ndarray, np.ndarray]]:
    """Each variable's intervals. A subset says little, and a month's sum must not pass for an hour's."""
    keys = context.keys
    if times.bounds is not None and not keys.step:
        step = int(times.bounds[0, 1] - times.bounds[0, 0])
    else:
        step = MONTH if keys.is_monthly else keys.step_seconds or _step(times, description)
    if step == HOUR:
        return lambda variable: times.intervals(keys.stamp or stamp_of(variable), HOUR)
    if step == MONTH or 28 * DAY <= step <= 31 * DAY:
        return lambda _: times.intervals("start", MONTH)
    return lambda _: times.intervals(keys.stamp, step)


def _step(times: Times, description: str) -> int:
    hinted = next((step for hint, step in _STEP_HINTS.items() if re.search(hint, description, re.I)), None)
    moments = times.stamps.astype("datetime64[s]")
    if (moments == moments.astype("datetime64[M]")).all():
        if hinted or len(moments) > 1:
            return hinted or MONTH
        raise InputError('it may hold an hour or a month. Set step = "1h", or "1mo" for calendar months')
    if (times.step or HOUR) == HOUR or re.search("0125_H", description):
        return HOUR
    raise InputError('its times are not hourly. Set step = "1h" for picked hours, else `step` and `stamp`')
