"""Turn the NRCS's elements, whichever layout they came in, into series."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ....warehouse.variables import BUILT_IN, names_of
from ..base import Context, Delivery, series_rows
from ..clock import DAY, to_utc
from ..humidity import NEEDS_ELEVATION, specific_humidity, usual_pressure
from ..units import convert

_ELEMENTS = names_of("nrcs")
"""Each variable's elements, the preferred one first. Pressure is left out: it is reduced to sea level."""
HUMIDITY = _ELEMENTS.pop("relative_humidity")
SOIL = {codes[0]: name for name, codes in _ELEMENTS.items() if name.startswith("soil")}
SNOW = {codes[0]: name for name, codes in _ELEMENTS.items() if BUILT_IN[name].kind == "snow"}
WEATHER = {name: codes for name, codes in _ELEMENTS.items() if BUILT_IN[name].role == "weather"}
CODES = (*SOIL, *SNOW, *(code for codes in WEATHER.values() for code in codes), *HUMIDITY, "TMAX", "TMIN")
INSTANTS = (*SOIL, *SNOW, "TOBS", "SRAD", "WSPD", "RHUM")


@dataclass(frozen=True)
class Element:
    code: str
    ordinal: int
    inches: float | None
    """Height above the surface."""
    unit: str
    step: int
    """Seconds from one value to the next."""
    is_instant: bool
    rows: pl.DataFrame
    """`local` (the end of the interval, on the station's clock), `value` and `flag`."""


def site_of(context: Context, station: str, network: str | None = None) -> str:
    """`SCAN-2057` for a triplet or a number, unless the project knows the station by another name."""
    number, *rest = station.split(":")
    network = rest[-1] if rest else network
    names = []
    for each in [network] if network else ["SCAN", "SNTL"]:
        names += [site for site in context.details if site.startswith(f"{number}:") and site.endswith(each)]
        names += [number, f"{each}-{number}", f"{each.replace('SNTL', 'SNOTEL')}-{number}"]
    return next((name for name in names if name in context.details), f"{network or 'SCAN'}-{number}")


def deliver(site: str, elements: Sequence[Element], context: Context, offset: float | None) -> Delivery:
    """A station's series. The first sensor of a kind of weather or snow is the site's own value.

    `offset` is that of the clock that the file names, in hours from UTC.
    """
    if offset is None and all(element.step == DAY for element in elements):
        offset = context.details.get(site, {}).get("utc_offset_hours") or 0
    elif offset is None:
        offset = context.utc_offset(site)
    parts, notes = [], []

    def add(variable: str, element: Element, values: pl.Series, **labels: str | float | None) -> None:
        seconds = 0 if element.is_instant else element.step
        times = to_utc(element.rows["local"], offset).to_frame()
        times = times.with_columns(site=pl.lit(site), interval_seconds=seconds)
        parts.append(series_rows(times, variable, values, flag=element.rows["flag"], **labels))

    for element in elements:
        if element.code in SOIL and element.inches is not None:
            variable, inches = SOIL[element.code], abs(element.inches)
            sensor, depth = f"{element.code}:{0 - inches:g}:{element.ordinal}", round(inches * 0.0254, 4)
            add(variable, element, _values(element, variable), sensor=sensor, depth_m=depth)
    snow = {variable: (code,) for code, variable in SNOW.items()}
    for variable, codes in (WEATHER | snow | {"relative_humidity": HUMIDITY}).items():
        fitting = _preferred(elements, codes)
        if variable not in snow:
            # A reading taken once a day, at midnight, says little about the day's weather.
            fitting = [e for e in fitting if not (e.is_instant and e.step == DAY)]
        kind = [e for e in fitting if (e.code, e.step) == (fitting[0].code, fitting[0].step)]
        for element in kind:
            is_first = element is kind[0] and element.ordinal == 1
            height = "" if element.inches is None else f"{element.inches:g}"
            sensor = f"{element.code}:{height}:{element.ordinal}"
            add(variable, element, _values(element, variable), sensor=None if is_first else sensor)
    for highest in _preferred(elements, ["TMAX"])[:1]:
        for lowest in _preferred(elements, ["TMIN"])[:1]:
            if highest.step == lowest.step == DAY:
                add("air_temperature_range", highest, _kelvin(highest, highest) - _kelvin(lowest, highest))
    for humidity in _preferred(elements, HUMIDITY)[:1]:
        thermometers = [e for e in _preferred(elements, ["TAVG", "TOBS"]) if e.step == humidity.step]
        alike = [e for e in thermometers if e.is_instant == humidity.is_instant]
        for thermometer in (alike or thermometers * (humidity.step < DAY))[:1]:
            pressure = usual_pressure(context.details.get(site, {}).get("elevation_m"))
            if np.isnan(pressure):
                notes.append(NEEDS_ELEVATION)
                continue
            kelvin, percent = _kelvin(thermometer, humidity).to_numpy(), humidity.rows["value"].to_numpy()
            add(
                "specific_humidity", humidity, pl.Series(specific_humidity(kelvin, pressure, percent=percent))
            )
    return Delivery(pl.concat(parts) if parts else None, notes=notes)


def _preferred(elements: Sequence[Element], codes: Sequence[str]) -> list[Element]:
    """Those that have values: the finest first, then in the order of `codes`."""
    filled = [e for e in elements if e.code in codes and e.rows["value"].count()]
    return sorted(filled, key=lambda e: (e.step, codes.index(e.code), e.ordinal))


def _values(element: Element, variable: str) -> pl.Series:
    return convert(element.rows["value"], element.unit, variable, interval_seconds=element.step)


def _kelvin(element: Element, at: Element) -> pl.Series:
    """An element's unflagged temperatures at the times of another."""
    usable = element.rows.filter(pl.col("flag").is_null()).unique("local", keep="last")
    values = at.rows.select("local").join(usable, on="local", how="left", maintain_order="left")["value"]
    return convert(values, element.unit, "air_temperature")
