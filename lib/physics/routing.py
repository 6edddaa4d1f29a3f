"""Channel routing with a gamma unit hydrograph, as in the CAMELS benchmark (Newman et al. 2015)."""

import math

import numpy as np

_LONGEST_DAYS = 1000
_HILLSLOPE_DAYS = 1.0
_CHANNEL_KM_PER_DAY = 43.2  # half a metre a second
_USUAL_SHAPE = 2.0


def routing_for_area(area_km2: float) -> dict[str, float]:
    """An uncalibrated unit hydrograph: a day on the hillslopes, and the time down the main channel.

    The channel's length is from Hack's law (1957), in kilometres.
    """
    days = _HILLSLOPE_DAYS + 1.27 * area_km2**0.6 / _CHANNEL_KM_PER_DAY
    return {"route_shape": _USUAL_SHAPE, "route_scale": days / _USUAL_SHAPE}


def unit_hydrograph(shape: float, scale_days: float, step_days: float) -> np.ndarray:
    """The share of a step's runoff that passes the outlet in that step, the next, and so on."""
    if scale_days == 0:
        return np.ones(1)
    reach = min(scale_days * (2 * shape + 30), _LONGEST_DAYS)
    scaled = np.arange(1, int(reach / step_days) + 2) * step_days / scale_days
    log_density = (shape - 1) * np.log(scaled) - scaled - math.lgamma(shape) - math.log(scale_days)
    ordinates = np.trim_zeros(np.where(log_density > -8, np.exp(log_density), 0), "b")
    return ordinates / ordinates.sum() if len(ordinates) else np.ones(1)


def route(runoff: np.ndarray, shape: float, scale_days: float, step_days: float) -> np.ndarray:
    """Streamflow from one series of runoff, with channels that start empty."""
    # Direct convolution: a Fourier transform would leave negative noise where the flow is zero.
    return np.convolve(runoff, unit_hydrograph(shape, scale_days, step_days)[: len(runoff)])[: len(runoff)]
