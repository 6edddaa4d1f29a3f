"""`format = "nldas"`: NLDAS-2 granules, subsets, GRIB, saved time-series replies, and the static maps."""

import re
from collections.abc import Callable

import numpy as np

from ...warehouse.errors import InputError
from .base import Context, Delivery, File
from .clock import DAY
from .formulas import evaluate
from .netcdf_file import is_netcdf, open_netcdf
from .netcdf_places import locate
from .netcdf_series import NETCDF_PATTERNS, Reading, deliver, for_role, plan_for
from .netcdf_time import MONTH, Times, read_times
from .nldas_maps import read_maps
from .nldas_names import CELL_DEGREES, HOUR, formulas_for, speller, stamp_of
from .nldas_replies import read_saved_reply
from .tabular import refuse_web_page

PATTERNS = (*NETCDF_PATTERNS, "*.grb", "*.grb2", "*.grib", "*.grib2", "*.grb2f??", "*.csv", "*.txt", "*.asc2")
IS_GRIDDED = True

_HOURLY = re.compile(r"0125_H|hourly|one hour|(?<!\d)\d{8}(\d\d){0,2}(?!\d)", re.IGNORECASE)
_MONTHLY = re.compile(r"0125_M|monthly|(?<!\d)(19|20)\d\d(0[1-9]|1[0-2])(?!\d)", re.IGNORECASE)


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
        said = f"{nc.attributes.get('shortname', '')} {nc.attributes.get('time_definition', '')}"
        formulas = for_role(formulas_for(f"{said} {file.name}", nc.names), context)
        plan = plan_for(nc, formulas, context, speller(nc.names))
        reading = Reading(nc, context, locate(nc, context, CELL_DEGREES), read_times(nc))
        timing = _timing(reading.times, context, said, file.name)
        return reading.deliver(plan, reading.columns(plan, lambda _, variable: timing(variable)))


def _read_grib(file: File, context: Context) -> Delivery:
    from .nldas_grib import read_fields

    plan, places, fields = read_fields(file, context)
    columns = {}
    for variable, terms in plan.items():
        for _, name in terms:
            times, column = fields[name]
            columns[name] = column(*_timing(times, context, file.name)(variable))
    return deliver(evaluate(plan, columns, context.keys), places, context)


def _timing(
    times: Times, context: Context, *descriptions: str
) -> Callable[[str], tuple[np.ndarray, np.ndarray]]:
    """Each variable's intervals. A subset says little, and a month's sum must not pass for an hour's."""
    keys = context.keys
    if times.bounds is not None and not keys.step:
        step = int(times.bounds[0, 1] - times.bounds[0, 0])
    else:
        step = keys.step_seconds or _step(times.stamps, descriptions)
    if step == HOUR:
        return lambda variable: times.intervals(keys.stamp or stamp_of(variable), HOUR)
    if step == MONTH or step >= 28 * DAY:
        return lambda _: times.intervals("start", MONTH)
    return lambda _: times.intervals(keys.stamp, step)


def _step(stamps: np.ndarray, descriptions: tuple[str, ...]) -> int:
    moments = stamps.astype("datetime64[s]")
    if (moments != moments.astype("datetime64[M]")).any():
        return HOUR
    for text in descriptions:
        if _HOURLY.search(text):
            return HOUR
        if _MONTHLY.search(text):
            return MONTH
    if len(stamps) > 1:
        return MONTH
    raise InputError('it may hold an hour or a month. Set step = "1h", or step = "31d" for calendar months')
