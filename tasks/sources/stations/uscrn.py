"""`format = "uscrn"`: the U.S. Climate Reference Network's hourly02 files."""

import re

import numpy as np
import polars as pl

from ....warehouse.errors import InputError
from ..base import Context, Delivery, File, series_rows
from ..clock import to_utc
from ..humidity import NEEDS_ELEVATION, specific_humidity, usual_pressure
from ..tables.cells import numbers
from ..tables.headers import refuse_web_page
from ..tables.text_blocks import whole_text
from ..tables.times import read_times
from ..units import convert

PATTERNS = ("crnh*.txt",)

_FIELDS = 38
_DEPTHS_CM = (5, 10, 20, 50, 100)
# Fields are numbered from 1, as in NOAA's description: the value, its unit and its flag.
_WEATHER = {
    "air_temperature": (10, "degC", None),
    "precipitation": (13, "mm", None),
    "shortwave_down": (14, "W/m2", 15),
    "surface_temperature": (21, "degC", 22),
}
_SOIL = {"soil_moisture": (29, "m3/m3"), "soil_temperature": (34, "degC")}
_HUMIDITY = 27


def read(file: File, context: Context) -> Delivery:
    """One station's hours. Its site is `USCRN-<WBAN>`, unless `[sites]` lists its WBAN or its file's name."""
    # NOAA's files have runs of NUL bytes where a write was broken off.
    lines = _lines(whole_text(file).replace("\0", " "))

    def field(number: int) -> pl.Series:
        return lines.list.get(number - 1).alias(f"field {number}")

    def values(number: int) -> pl.Series:
        return numbers(field(number), [-99, *context.keys.missing])

    def flags(number: int | None) -> pl.Series | None:
        return None if number is None else ("provider: " + field(number)).replace("provider: 0", None)

    if field(1).n_unique() > 1:
        raise InputError("it holds several stations; give each its own file")
    utc, local = (read_times(field(n) + field(n + 1), "%Y%m%d%H%M")[0] for n in (2, 4))
    wban, name = field(1)[0], re.fullmatch(r"CRNH\d+-\d{4}-(.+)\.txt", file.name, re.IGNORECASE)
    site = context.site_named(f"USCRN-{wban}", wban, *(name.groups() if name else ()))
    times = to_utc(utc, 0).to_frame().with_columns(site=pl.lit(site), interval_seconds=3600)
    weather = {v: convert(values(number), unit, v) for v, (number, unit, _) in _WEATHER.items()}
    parts = [series_rows(times, v, weather[v], flag=flags(flag)) for v, (_, _, flag) in _WEATHER.items()]
    for variable, (first, unit) in _SOIL.items():
        for number, depth in enumerate(_DEPTHS_CM, first):
            converted = convert(values(number), unit, variable)
            parts.append(series_rows(times, variable, converted, sensor=f"{depth}cm", depth_m=depth / 100))
    pressure = usual_pressure(context.details.get(site, {}).get("elevation_m"))
    temperature, percent = weather["air_temperature"].to_numpy(), values(_HUMIDITY).to_numpy()
    humidity = pl.Series(specific_humidity(temperature, pressure, percent=percent))
    parts.append(series_rows(times, "relative_humidity", values(_HUMIDITY), flag=flags(_HUMIDITY + 1)))
    if not np.isnan(pressure):
        parts.append(series_rows(times, "specific_humidity", humidity, flag=flags(_HUMIDITY + 1)))
    details = {
        "site": site,
        "name": name[1].replace("_", " ") if name else None,
        "longitude": values(7)[-1],
        "latitude": values(8)[-1],
        "utc_offset_hours": (local[-1] - utc[-1]).total_seconds() / 3600,
    }
    return Delivery(
        pl.concat(parts), pl.DataFrame([details]), notes=[NEEDS_ELEVATION] * int(np.isnan(pressure))
    )


def _lines(text: str) -> pl.Series:
    """The fields of each line that is not blank."""
    refuse_web_page(text)
    lines = pl.Series(text.split("\n"), dtype=pl.String).str.extract_all(r"[^\s\x1a]+")
    lengths = lines.list.len()
    if len(wrong := (~lengths.is_in([0, _FIELDS])).arg_true()):
        raise InputError(
            f"line {wrong[0] + 1} has {lengths[wrong[0]]} fields, where hourly02 has {_FIELDS}. "
            "It is cut short, or of another product"
        )
    if not lengths.sum():
        raise InputError("it is empty")
    lines = lines.filter(lengths > 0)
    if not text[-1].isspace() and not re.fullmatch(r"-?\d+\.\d", lines[-1][-1]):
        raise InputError("its last line is cut short")
    return lines
