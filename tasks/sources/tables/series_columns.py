"""Which column of a series table holds which variable, and in which unit."""

import re
from difflib import get_close_matches

import polars as pl

from ....warehouse.errors import InputError
from ....warehouse.project.datasets import Series
from ....warehouse.variables import VARIABLES
from ..flow import discharge_scale
from ..stations.tower_names import NAMES, base_name
from ..units import convert
from .headers import plain_name, split_unit

_NEAR = 0.9  # "water_temperature" is 0.88 alike to "air_temperature"
_RELATIVE = re.compile(r"(?i)(?<![a-z])(rh|rel)")
_WETTEST_USUAL_AIR = 0.03  # kg/kg: a dew point of 32 °C
# A column that never passes these is far likelier a fraction, or hPa or kPa.
_LEAST_PEAKS = {
    "relative_humidity": (1.1, 'a fraction, set units = { relative_humidity = "1" }'),
    "vapour_pressure_deficit": (100, 'hPa or kPa, say so, as in units = { vapour_pressure_deficit = "hPa" }'),
}


def variable_in(name: str, keys: Series) -> str | None:
    """The registry's name for a column, or None if `variables` leaves it out."""
    bare = split_unit(name)[0]
    variable = plain_name(bare).replace("vapor_", "vapour_")
    if keys.variables is None:
        if variable not in VARIABLES:
            raise InputError(
                f"unknown column {name[:60]!r}. {hint_for(bare[:60])}To leave it out, list it in `ignore`, "
                "or list what you want in `variables`"
            )
        return variable
    # The layers are worked out from the probes, and checked for frost.
    has_soil = any(wanted.startswith("soil_moisture") for wanted in keys.variables)
    return (
        variable if variable in (*keys.variables, *["soil_moisture", "soil_temperature"] * has_soil) else None
    )


def hint_for(heading: str) -> str:
    """Whole sentences. They name a variable only if the heading is a tower's name for it, or nearly ours."""
    if (base := base_name(heading.upper())) and base != "P":
        variable, unit = NAMES[base]
        return (
            f'At flux towers that is {variable}: if so, set columns = {{ {variable} = "{heading}" }}, and '
            f'units = {{ {variable} = "{unit}" }} if it is in their unit. '
        )
    if near := get_close_matches(plain_name(heading), VARIABLES, n=1, cutoff=_NEAR):
        return f"Rename it in `columns`; the nearest known one is {near[0]!r}. "
    return "To read it, give its variable in `columns`. "


def unit_of(variable: str, name: str, heading: str, under: str | None, keys: Series) -> str | None:
    """From the section, else from the heading, else from the cell `under` the heading."""
    if variable == "specific_humidity" and _RELATIVE.search(heading):
        raise InputError(
            f"column {heading[:60]!r} is relative humidity, which is not specific humidity. Set "
            f'columns = {{ relative_humidity = "{heading[:60]}" }}'
        )
    if variable in keys.units:
        return keys.units[variable]
    if unit := split_unit(name)[1]:
        return _plain_unit(unit)
    # In a heading that `columns` names, brackets may hold anything, as in `LE (corrected)`.
    if (unit := split_unit(heading)[1]) and _is_unit_of(variable, _plain_unit(unit)):
        return _plain_unit(unit)
    unit = (under or "").strip("[]() ")
    return None if unit.lower() in ("", "-", "--", "na", "avg", "smp", "tot") else _plain_unit(unit)


def _plain_unit(unit: str) -> str:
    """Loggers and flux software run factors together: `umolm-2s-1`, `W+1m-2`, `umol_m-2_s-1`."""
    unit = re.sub(r"(?<=[a-zA-Z])\+1|_(?=[a-z]+-\d)", " ", unit).replace("+", "")
    return re.sub(r"(mol|kg|^gC|[WJ\d]|^mm?(?=[sdh]))(?=(m|s|d|h|kg)-\d)", r"\1 ", unit).strip()


def _is_unit_of(variable: str, unit: str) -> bool:
    try:
        return (
            discharge_scale(unit) is not None or convert(1.0, unit, variable, interval_seconds=1) is not None
        )
    except InputError:
        return False


def check_humidity(variable: str, values: pl.Series, unit: str | None) -> None:
    """Refuse what lies within the variable's range, and still is another quantity or in another unit."""
    if variable == "specific_humidity" and _WETTEST_USUAL_AIR < (values.quantile(0.5) or 0) <= 0.1:
        raise InputError(
            f"specific_humidity is mostly above {_WETTEST_USUAL_AIR * 1000:g} g/kg, more than air holds. If "
            "it is relative humidity, name it relative_humidity"
        )
    least, advice = _LEAST_PEAKS.get(variable, (0, ""))
    if least and unit is None and 0 < (values.quantile(1) or 0) <= least:
        own = VARIABLES[variable].unit
        raise InputError(
            f"{variable} is never above {least:g} {own}. If it is {advice}; if not, give the unit {own!r}"
        )
