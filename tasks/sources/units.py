"""Convert from a file's unit to the registry's."""

import math
import re
from functools import cache
from typing import Any, TypeVar

import numpy as np
import polars as pl

from ...warehouse.errors import InputError
from ...warehouse.variables import VARIABLES, Variable

Values = TypeVar("Values")

LATENT_HEAT_J_PER_KG = 2.501e6
_GRAMS_PER_MOLE = {"C": 12.011, "CO2": 44.009}

_SPELLINGS = {
    **dict.fromkeys(("-", "fraction", "unitless", "none", "v/v", "vol/vol", "0-1", "(0 - 1)"), "1"),
    **dict.fromkeys(("%", "pct", "vol%", "vol.%", "%vol", "% vol"), "percent"),
    **dict.fromkeys(("c", "°c", "degc", "deg c", "deg_c", "degrees c", "degree_c", "degrees_c"), "degC"),
    **dict.fromkeys(("f", "°f", "degf", "deg f", "deg_f", "degrees f", "degree_f", "degrees_f"), "degF"),
    **dict.fromkeys(("k", "degk", "deg k", "kelvin"), "K"),
    **dict.fromkeys(("w/m2", "w m-2", "wm-2", "watt/m2", "watt"), "W/m2"),
    "m3 m-3": "m3/m3",
    **{name.lower(): name for name in ("Pa", "hPa", "kPa", "inHg", "celsius", "fahrenheit")},
    "mb": "mbar",
    "lang": "langley",
    "ly": "langley",
}
_FACTOR = re.compile(r"([*/]?)\s*([A-Za-z_µ]+|1(?![\d.]))(?:(?:\^|\*\*)?(-?\d))?\s*")
_PLAIN = str.maketrans("¹²³⁻−·.μ", "123--**µ", "{}")
_SUBSTANCE = re.compile(r"(?:(?<=g)|(?<=mol)|(?<![A-Za-z]))[ _]?(CO2|CO₂|C|H2O)(?![A-Za-z])")
_WATER = re.compile(r" of water( equivalent)?| w\.?e\.?$")
_PERIOD = re.compile(r"(.+?)\s*(?:/|\bper\b)\s*\(?(\d+)?[- ]?(min|minute|h|hr|hour|d|day)s?\)?")
_PER_STEP = re.compile(r"\s*(?:(?:/|\bper\b)\s*(?:time ?step|step)|\s(?:time ?step|step)\^?-1)$")
_PER_MONTH = re.compile(r"\s*(?:(?:/|\bper\b)\s*mo(?:n|nth)?|\smo(?:n|nth)?\^?-1)$")


def convert(
    values: Values,
    unit: str,
    variable: str,
    *,
    interval_seconds: Any = None,
    thickness_m: Any = None,
) -> Values:
    """`values` (a number, array, Polars series or expression) in the registry's unit for `variable`.

    With `interval_seconds`, rates become amounts and amounts become fluxes: kg m-2 s-1 gives mm of rain, and
    kg m-2 of evaporation gives latent heat. With `thickness_m`, a layer's kg m-2 gives m3/m3.
    An unknown or unsuitable unit raises `InputError`.
    """
    if interval_seconds is not None and _PER_MONTH.search(unit) and _are_months(interval_seconds):
        unit = _PER_MONTH.sub("", unit)  # each month's own amount, whatever its length
    scale, shift, needs = _conversion(unit.strip(), VARIABLES[variable])
    result: Any = values
    if needs in ("times interval", "over interval"):
        if interval_seconds is None or (isinstance(interval_seconds, int | float) and not interval_seconds):
            raise InputError(f"{variable} in {unit!r} needs the length of its interval; set `step`")
        result = result * interval_seconds if needs == "times interval" else result / interval_seconds
    elif needs == "over thickness":
        if thickness_m is None:
            raise InputError(f"{variable} in {unit!r} needs the thickness of its layer")
        result = result / thickness_m
    result = result * scale if scale != 1 else result
    return result + shift if shift else result


def is_amount(unit: str, variable: str) -> bool:
    """Whether values in `unit` add up over time, as mm of rain and J m-2 do, and rates and states do not."""
    try:
        needs = _conversion(unit.strip(), VARIABLES[variable])[2]
    except InputError:
        return False
    return needs == "over interval" or (VARIABLES[variable].is_sum and needs is None)


def _are_months(seconds: Any) -> bool:
    if isinstance(seconds, pl.Expr):
        return False
    days = np.asarray(seconds, float) / 86_400
    return bool(((days >= 28) & (days <= 31)).all())


@cache
def _registry() -> Any:
    import pint  # its definitions take a third of a second to load, which most projects never need

    return pint.UnitRegistry()


@cache
def _conversion(unit: str, known: Variable) -> tuple[float, float, str | None]:
    """The scale, the shift, and what else the conversion needs."""
    variable, wanted = known.name, known.unit
    if wanted in (unit, _SPELLINGS.get(unit.lower())):
        return 1, 0, None
    if variable == "specific_humidity" and _SPELLINGS.get(unit.lower(), unit.lower()) == "percent":
        raise InputError(f"humidity in {unit!r} is relative_humidity, not specific_humidity; name it so")
    if variable == "specific_humidity" and "mol" in unit:
        raise InputError(f"{unit[:40]!r} is a share of molecules, but {variable} is one of mass")
    if variable.startswith("soil_moisture") and len(re.findall(r"\bk?g\b", unit)) > 1:
        raise InputError(f"{unit[:40]!r} is a share of mass, but {variable} is one of volume")
    from pint import PintError

    try:
        scale, shift, needs = _worked_out(unit, variable)
    except (PintError, ArithmeticError):
        scale = math.nan
    if not 0 < scale < math.inf:
        raise InputError(f"the unit {unit[:40]!r} cannot be converted to {wanted}, as {variable} needs")
    return scale, shift, needs


def _worked_out(unit: str, variable: str) -> tuple[float, float, str | None]:
    """As `_conversion`, with a scale of NaN where none will do."""
    wanted = VARIABLES[variable].unit
    if (period := _PERIOD.fullmatch(unit)) and int(period[2] or 0):
        scale, shift, needs = _worked_out(f"{period[1]}/{period[3]}", variable)
        return scale / int(period[2]), shift, needs
    plain = _PER_STEP.sub("", _WATER.sub("", unit)).replace(" per ", "/")
    if VARIABLES[variable].is_carbon or variable == "latent_heat" or wanted == "mm":
        plain = _SUBSTANCE.sub(" ", plain).strip()
    given, target, quantity = _parse(plain), _parse(wanted), _registry().Quantity
    if given is None:
        raise InputError(f"unknown unit {unit[:40]!r} for {variable}; landaudit stores it in {wanted}")
    if target is None:
        raise InputError(
            f"{unit[:40]!r} cannot be converted to {wanted!r} for {variable}: that unit is unknown"
        )
    if given.is_compatible_with(target):
        zero, one, two = (quantity(x, given).to(target).magnitude for x in (0.0, 1.0, 2.0))
        scale = float(f"{one - zero:.12g}") if math.isclose(two - one, one - zero) else math.nan
        return scale, 0 if variable.endswith("_range") else round(zero, 10), None
    water, latent = quantity(1000, "kg/m**3"), quantity(LATENT_HEAT_J_PER_KG, "J/kg")
    second, metre = quantity(1, "s"), quantity(1, "m")
    bridges: list[tuple[Any, str | None]] = []
    if VARIABLES[variable].is_sum:
        bridges = [(1 / water, None), (second, "times interval"), (second / water, "times interval")]
        bridges += [(second / water / latent, "times interval")] * (variable == "potential_evaporation")
    elif VARIABLES[variable].kind == "snow" and wanted == "mm":
        bridges = [(1 / water, None)]
    elif VARIABLES[variable].is_carbon:
        # A mass is of carbon unless the unit says otherwise, as in CF and ALMA.
        moles = 1 / quantity(_GRAMS_PER_MOLE["CO2" if re.search("CO[2₂]", unit) else "C"], "g/mol")
        bridges = [(moles, None), (moles / second, "over interval"), (1 / second, "over interval")]
    elif variable.startswith("soil_moisture"):
        bridges = [(1 / metre, "over thickness"), (1 / metre / water, "over thickness")]
    elif wanted == "W/m2":
        bridges = [(1 / second, "over interval")]
        for energy in (latent, latent * water) * (variable == "latent_heat"):
            bridges += [(energy, None), (energy / second, "over interval")]
    for bridge, needs in bridges:
        if (given * bridge.units).is_compatible_with(target):
            return float(f"{(quantity(1, given) * bridge).to(target).magnitude:.12g}"), 0, needs
    return math.nan, 0, None


def _parse(unit: str) -> Any:
    """A pint unit from the spellings of CF and of people (`kg m-2 s-1`, `W/m²`), or None."""
    text = _SPELLINGS.get(unit.lower(), unit).translate(_PLAIN)
    text = re.sub(r"/\s*m\^?2 ?s$", "/m2/s", text)  # as ALMA and LIS write it
    if grouped := re.fullmatch(r"([^()]+)/\s*\(([^()/]+)\)", text):
        text = "/".join([grouped[1], *re.split(r"\s+|(?<!\*)\*(?!\*)", grouped[2].strip())])
    if not text or len(text) > 60 or _FACTOR.sub("", text):
        return None
    registry = _registry()
    result = registry.Unit("")
    for operator, name, power in _FACTOR.findall(text):
        if name != "1":
            if name.startswith("_") or name.lower() in ("nan", "inf", "infinity") or name not in registry:
                return None
            result *= registry.Unit(name) ** (int(power or 1) * (-1 if operator == "/" else 1))
    return result
