"""`format = "fluxnet"`: FLUXNET2015 and later FULLSET, SUBSET and FLUXMET files, with their BIF."""

import re
from collections.abc import Iterator

import polars as pl

from ..base import Context, Delivery, File
from .tower_metadata import SITE_PATTERNS
from .tower_names import BASE_NAME
from .towers import Measurement, is_gap_filled, quality_column, read_tower

__all__ = ["PATTERNS", "SITE_PATTERNS", "read"]

PATTERNS = tuple(f"*_{product}_h[hr]_*.csv" for product in ("fullset", "subset", "fluxmet"))

# The reference estimates: with a friction-velocity threshold that varies by year before a constant one,
# and GPP from night-time respiration before that from daytime light response.
_CARBON_VERSIONS = ("_VUT_REF", "_CUT_REF", "_NT_VUT_REF", "_NT_CUT_REF", "_DT_VUT_REF", "_DT_CUT_REF")
_VERSIONS = (*_CARBON_VERSIONS, "_F", "_F_MDS")
_COLUMN = re.compile(rf"({BASE_NAME})({'|'.join(_VERSIONS)})?(_\d+)?(_QC)?")


def read(file: File, context: Context) -> Delivery:
    return read_tower(file, context, _COLUMN, _measurements)


def _measurements(columns: pl.DataFrame) -> Iterator[Measurement]:
    """Of each name and layer, the fullest column: consolidated, else filled by MDS, else as measured."""
    seen = set()
    for filling in (*_VERSIONS, None):
        for column in columns.iter_columns():
            if filling in _CARBON_VERSIONS and not column.count():
                continue
            match = _COLUMN.fullmatch(column.name)
            if match and match[2] == filling and not match[4] and (match[1], match[3]) not in seen:
                seen.add((match[1], match[3]))
                quality = quality_column(column.name)
                is_filled = is_gap_filled(columns, quality) if quality in columns.columns else None
                yield Measurement(match[1], match[3] and match[1] + match[3], column, is_filled)
