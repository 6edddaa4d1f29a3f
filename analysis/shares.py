"""The five shares of the missing information, as the command, the pages and the report show them."""

import math
from collections.abc import Mapping
from typing import Any

SHARES = {
    "noise": "noise_share",
    "forcing": "forcing_share",
    "parameters": "parameter_share",
    "structure": "structure_share",
    "unresolved": "unresolved_share",
}


def share_with_bound(row: Mapping[str, Any], column: str) -> tuple[str, str]:
    """A held-out share's best estimate, and the one bound that is measured for it, rounded outwards."""
    value, low, high = (row[column + end] for end in ("", "_low", "_high"))
    if value is None:
        return "-", ""
    if low is None or high is None or column == SHARES["unresolved"]:
        return f"{value:z.0%}", ""
    if column == SHARES["noise"]:
        return f"{value:z.0%}", f"(≤{math.ceil(100 * high)}%)"
    return f"{value:z.0%}", f"(≥{math.floor(100 * low)}%)"
