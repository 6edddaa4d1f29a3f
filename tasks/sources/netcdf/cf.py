"""`format = "netcdf"`: any CF grid or station file, described by the project file or by a ready mapping."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from ....warehouse.errors import InputError, listed
from ..base import Context, Delivery, File
from . import nldas
from .convention import Convention
from .file import NetCDF, open_netcdf
from .formulas import choose, provider_flags
from .mappings import CONVENTIONS, recognise, self_described
from .places import locate
from .reading import Reading
from .series import COORDINATES, deliver_reading, for_role, plan_for
from .time import Times, read_times
from .timing import timing_of
from .totals import MODEL_PATTERNS

PATTERNS = MODEL_PATTERNS
IS_GRIDDED = True


class _OtherPartError(InputError):
    """A model's file with only weather, or only the rest, as one of an ERA5 order's files often is."""


def read(file: File, context: Context) -> Delivery:
    with open_netcdf(file.path or file.read()) as nc:
        try:
            reading = describe(file, nc, context)
        except _OtherPartError as error:
            return Delivery(sites=context.sites.select("site"), notes=[str(error)])
        return deliver_reading(reading, locate(nc, context, reading.fields[0], reading.times.dimension))


def describe(file: File, nc: NetCDF, context: Context) -> Reading:
    """What to take from a file, and how, wherever its stations are."""
    keys = context.keys
    names_its_own = bool(set(keys.columns) - set(COORDINATES)) and not keys.mapping
    if not (keys.mapping or names_its_own) and re.match(r"NLDAS_[A-Z]+0125", nc.text("shortname")):
        return nldas.describe(file, nc, context)
    times, convention = times_and_convention(nc, context, keys.mapping or recognise(nc))
    ready = {} if names_its_own else for_role(convention.formulas, context)
    if not (names_its_own or keys.mapping or choose(ready, nc.first_of, keys)):
        ready = self_described(nc)
        if not choose(ready, nc.first_of, keys) and (other := choose(convention.formulas, nc.first_of, keys)):
            raise _OtherPartError(
                f"it has only {listed(list(other))}, which [{context.role}] takes if `variables` asks"
            )
    flag = keys.columns.get("flag")
    return Reading(
        file,
        nc,
        context,
        times,
        plan_for(nc, ready, context),
        partial(timing_of, nc, times, convention, context),
        convention,
        (lambda tile, *_: provider_flags(tile.values(flag)[0])) if flag else None,
    )


def times_and_convention(nc: NetCDF, context: Context, mapping: str | None) -> tuple[Times, Convention]:
    times = read_times(nc, context.keys.columns.get("time"))
    if mapping == "clm" and times.bounds is not None and times.origin is not None:
        # Its step zero reaches one time step back before the run began, alone or as part of the first mean.
        is_step_zero = (times.bounds < times.origin) & (times.bounds >= times.origin - 3 * 3600)
        times = replace(times, bounds=np.where(is_step_zero, times.origin, times.bounds))
    return times, CONVENTIONS[mapping](nc, times, context.keys) if mapping else Convention()
