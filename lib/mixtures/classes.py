"""The regions that a place belongs to: all places, a land cover, and bands of vegetation fraction."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

ALL = "all"
VEGETATION_EDGES = (0.3, 0.6)

# In the order of their MODIS codes, from 1.
IGBP = {
    "ENF": "evergreen needleleaf forest",
    "EBF": "evergreen broadleaf forest",
    "DNF": "deciduous needleleaf forest",
    "DBF": "deciduous broadleaf forest",
    "MF": "mixed forest",
    "CSH": "closed shrubland",
    "OSH": "open shrubland",
    "WSA": "woody savanna",
    "SAV": "savanna",
    "GRA": "grassland",
    "WET": "permanent wetland",
    "CRO": "cropland",
    "URB": "urban and built-up land",
    "CVM": "cropland/natural vegetation mosaic",
    "SNO": "permanent snow and ice",
    "BSV": "barren",
    "WAT": "water bodies",
}


def band_names(edges: Sequence[float]) -> list[str]:
    return [f"{low:g}-{high:g}" for low, high in pairwise([0, *edges, 1])]


def vegetation_bands(vegetation_fraction: np.ndarray, edges: Sequence[float]) -> np.ndarray:
    """The band of each fraction, or −1 where it is missing or not a fraction."""
    # Rounding keeps a single-precision 0.7 on the same side of an edge as a double-precision one.
    bands = np.digitize(np.round(np.asarray(vegetation_fraction, float), 6), edges)
    return np.where((vegetation_fraction >= 0) & (vegetation_fraction <= 1), bands, -1)


def lineage(land_cover: str | None, band: str | None) -> list[str]:
    """The classes of a place, from the narrowest to `all`."""
    covers = [land_cover, ALL] if land_cover and land_cover != ALL else [ALL]
    return [name for cover in covers for name in ([f"{cover}/{band}", cover] if band else [cover])]


def groups(codes: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each code that occurs, with its positions in order."""
    order = np.argsort(codes, kind="stable")
    values, firsts = np.unique(codes[order], return_index=True)
    return list(zip(values.tolist(), np.split(order, firsts[1:]), strict=False))
