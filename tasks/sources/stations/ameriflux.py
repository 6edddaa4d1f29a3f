"""`format = "ameriflux"`: BASE files, half-hourly or hourly, with their BADM."""

import re
from collections.abc import Iterator

import polars as pl

from ..base import Context, Delivery, File
from .towers import BASE_NAME, SITE_PATTERNS, Measurement, read_tower

__all__ = ["PATTERNS", "SITE_PATTERNS", "read"]

PATTERNS = ("*.csv",)

_COLUMN = re.compile(rf"({BASE_NAME})(_PI)?(_F)?((?:_\d+){{0,3}}(?:_A)?)(_F)?")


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
        if measured is None:
            measured = pl.repeat(None, len(columns), dtype=pl.Float64, eager=True)
        if filled is None:
            yield Measurement(name, sensor, measured)
        else:
            yield Measurement(name, sensor, measured.fill_null(filled), measured.is_null())
