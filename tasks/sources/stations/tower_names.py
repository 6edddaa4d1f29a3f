"""The names and units that AmeriFlux and FLUXNET share."""

from ....warehouse.variables import columns_of

NAMES = columns_of("fluxnet")
BASE_NAME = "|".join(NAMES)


def base_name(column: str) -> str | None:
    """`LE` for `LE_F_MDS`."""
    return max((name for name in NAMES if f"{column}_".startswith(f"{name}_")), key=len, default=None)
