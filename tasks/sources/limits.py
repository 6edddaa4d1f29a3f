"""How much input is too much. docs/limits.md states these for users."""

from ...warehouse.errors import InputError

MIB, GIB = 1024**2, 1024**3

MOST_BYTES = 100 * GIB
"""Of a table or zip, unpacked."""
MOST_HELD_BYTES = 2 * GIB
"""Of a file that must be in memory whole."""
MOST_PARSED_BYTES = 256 * MIB
"""Of a station's text file or a service's reply, which take many times their size to parse."""
MOST_PACKING = 500
"""Unpacked over packed size. Station files that are nearly all fill values reach about 100."""
MOST_MEMBERS = 100_000
MOST_LINE_BYTES = MIB
MOST_LINES = 10_000_000
MOST_COLUMNS = 10_000
MOST_HELD_CELLS = 200_000_000
MOST_SHEET_CELLS = 50_000_000
MOST_AT_A_SITE = 50_000_000
"""A site's values are stored together. Fifty years of half-hours in 50 series are 44 million."""
MOST_ARRAY_VALUES = 50_000_000
"""Of a NetCDF variable that is read whole, as a coordinate is."""
MOST_CHUNK_BYTES = GIB

_ALWAYS_ALLOWED = 64 * MIB


def check_size(size: int, most: int = MOST_BYTES) -> None:
    if size > most:
        limit = f"{most // GIB} GiB" if most >= GIB else f"{most // MIB} MiB"
        raise InputError(f"it holds more than {limit}; split it")


def check_unpacked(size: int, packed_size: int) -> None:
    if size > max(_ALWAYS_ALLOWED, MOST_PACKING * packed_size):
        raise InputError(f"it unpacks to more than {MOST_PACKING} times its size")
    check_size(size)


def check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise InputError(f"it has more than {most:,} {what}")
