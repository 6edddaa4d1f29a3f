"""`format = "fluxnet"`: FLUXNET2015 and later FULLSET, SUBSET and FLUXMET files, with their BIF."""

import re
from collections.abc import Iterator

import polars as pl

from ..base import Context, Delivery, File
from .towers import BASE_NAME, SITE_PATTERNS, Measurement, is_gap_filled, read_tower

__all__ = ["PATTERNS", "SITE_PATTERNS", "read"]

PATTERNS = tuple(f"*_{product}_h[hr]_*.csv" for product in ("fullset", "subset", "fluxmet"))

# Relative humidity is not gap-filled, so the deficit, which is, gives the fuller record.
_COLUMN = re.compile(rf"(?!RH$)({BASE_NAME})(_F|_F_MDS)?(_\d+)?(_QC)?")


def read(file: File, context: Context) -> Delivery:
    return read_tower(file, context, _COLUMN, _measurements)


def _measurements(columns: pl.DataFrame) -> Iterator[Measurement]:
    """Of each name and layer, the fullest column: consolidated, else filled by MDS, else as measured."""
    seen = set()
    for filling in ("_F", "_F_MDS", None):
        for column in columns.iter_columns():
            match = _COLUMN.fullmatch(column.name)
            if match and match[2] == filling and not match[4] and (match[1], match[3]) not in seen:
                seen.add((match[1], match[3]))
                quality = f"{column.name}_QC"
                is_filled = is_gap_filled(columns, quality) if quality in columns.columns else None
                yield Measurement(match[1], match[3] and match[1] + match[3], column, is_filled)
