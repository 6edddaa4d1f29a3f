"""`format = "ameriflux"`: BASE files, half-hourly or hourly, with their BADM."""

import re
from collections.abc import Iterator

import polars as pl

from ..base import Context, Delivery, File
from .tower_metadata import SITE_PATTERNS
from .tower_names import BASE_NAME
from .towers import Measurement, read_tower

__all__ = ["PATTERNS", "SITE_PATTERNS", "read"]

PATTERNS = ("*.csv",)

_COLUMN = re.compile(rf"({BASE_NAME}|FC)(_PI)?(_F)?((?:_\d+){{0,3}}(?:_A)?)(_F)?")


def read(file: File, context: Context) -> Delivery:
    return read_tower(file, context, _COLUMN, _measurements)


def _measurements(columns: pl.DataFrame) -> Iterator[Measurement]:
    """One for each name and position. A gap-filled column only fills the gaps of the measured one."""
    versions: dict[tuple[str, str], dict[tuple[bool, bool], pl.Series]] = {}
    for column in columns.iter_columns():
        if match := _COLUMN.fullmatch(column.name):
            name, team, filled, position, filled_late = match.groups()
            its = versions.setdefault((name, position), {})
            its[bool(filled or filled_late), bool(team)] = column
    for (name, position), its in versions.items():
        sensor = name + position if position else None
        ranked = [(is_filled, column) for (is_filled, _), column in sorted(its.items()) if column.count()]
        measured = next((column for is_filled, column in ranked if not is_filled), None)
        filled = next((column for is_filled, column in ranked if is_filled), None)
        if name == "GPP" and measured is None and filled is not None:
            # Teams publish GPP only as a filled record. It is measured where the flux behind it is.
            yield Measurement(name, sensor, filled, _lacks_carbon_flux(columns))
            continue
        if measured is None:
            measured = pl.repeat(None, len(columns), dtype=pl.Float64, eager=True)
        if filled is None:
            yield Measurement(name, sensor, measured)
        else:
            yield Measurement(name, sensor, measured.fill_null(filled), measured.is_null())


def _lacks_carbon_flux(columns: pl.DataFrame) -> pl.Series:
    fluxes = [name for name in columns.columns if re.fullmatch(r"(NEE|FC)(_PI)?(_\d+)*(_A)?", name)]
    is_lacking = pl.all_horizontal(pl.repeat(True, pl.len()), *(pl.col(name).is_null() for name in fluxes))
    return columns.select(is_lacking).to_series()
