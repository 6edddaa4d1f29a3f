"""Soil moisture in physical layers from SAC-SMA's conceptual stores (after Koren et al. 2000)."""

import numpy as np
from numba import njit


@njit(cache=True, error_model="numpy")
def layer_moisture(p: np.record, s: np.record, depth_mm: float) -> float:
    """Mean volumetric moisture from the surface to `depth_mm`.

    An empty zone is at the wilting point and a full one saturated, which fixes each zone's thickness. The
    lower zone reaches down as far as the layer does.
    """
    span = p.porosity - p.wilting_point
    upper_capacity = p.uztwm + p.uzfwm
    upper = (s.uztwc + s.uzfwc) / upper_capacity
    lower = (s.lztwc + s.lzfsc + s.lzfpc) / (p.lztwm + p.lzfsm + p.lzfpm)
    upper_share = min(upper_capacity / span / depth_mm, 1.0)
    return p.wilting_point + span * (upper_share * upper + (1.0 - upper_share) * lower)
