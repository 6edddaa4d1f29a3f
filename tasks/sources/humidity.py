"""Specific humidity from what stations measure."""

import numpy as np

from ...lib.physics.evaporation import saturation_pressure, standard_pressure

NEEDS_ELEVATION = "specific humidity was left out: it needs pressure, or the site's `elevation_m`"


def specific_humidity(
    temperature: np.ndarray,
    pressure: np.ndarray | float,
    *,
    percent: np.ndarray | float = 100.0,
    deficit: np.ndarray | float = 0.0,
) -> np.ndarray:
    """kg/kg from relative humidity or the vapour-pressure deficit. Temperature is in K, pressures in Pa."""
    with np.errstate(all="ignore"):
        vapour = saturation_pressure(temperature - 273.15) * 1000 * (percent / 100) - deficit
        return 0.622 * vapour / (pressure - 0.378 * vapour)


def usual_pressure(elevation_m: float | None) -> float:
    """Pa in the standard atmosphere; NaN where the elevation is unknown."""
    return np.nan if elevation_m is None else 1000 * float(standard_pressure(np.asarray(elevation_m)))
