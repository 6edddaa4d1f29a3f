"""SEBS's surface layer: roughness, stability functions and the similarity solution (Su 2002)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

VON_KARMAN = 0.4
GRAVITY = 9.81
_LEAF_DRAG = 0.2
_LEAF_HEAT_TRANSFER = 0.01
_PRANDTL = 0.71
_SOIL_ROUGHNESS_M = 0.009
_SMALLEST_HEAT_ROUGHNESS_M = 1e-10
_FLUX_TOLERANCE = 0.01
_MOST_PASSES = 100


class Roughness(NamedTuple):
    """Lengths in metres."""

    displacement: np.ndarray
    momentum: np.ndarray
    heat: np.ndarray


class Turbulence(NamedTuple):
    sensible_heat: np.ndarray
    friction_velocity: np.ndarray
    inverse_obukhov_length: np.ndarray


def psi_momentum(zeta: ArrayLike) -> np.ndarray:
    """Ψm: Brutsaert (1999) when unstable, Beljaars and Holtslag (1991) when stable."""
    zeta = np.asarray(zeta, float)
    a, b = 0.33, 0.41
    y = np.clip(-zeta, 0, b**-3)
    x, factor = np.cbrt(y / a), b * np.cbrt(a)
    unstable = (
        np.log1p(y / a)
        - 3 * b * np.cbrt(y)
        + factor / 2 * np.log((1 + x) ** 2 / (1 - x + x**2))
        + np.sqrt(3) * factor * (np.arctan((2 * x - 1) / np.sqrt(3)) + np.pi / 6)
    )
    return np.where(zeta < 0, unstable, -(zeta + _stable_term(zeta)))


def psi_heat(zeta: ArrayLike) -> np.ndarray:
    """Ψh, from the same two sources."""
    zeta = np.asarray(zeta, float)
    unstable = (1 - 0.057) / 0.78 * np.log1p(np.maximum(-zeta, 0) ** 0.78 / 0.33)
    stable = 1 - (1 + 2 * np.maximum(zeta, 0) / 3) ** 1.5 - _stable_term(zeta)
    return np.where(zeta < 0, unstable, stable)


def _stable_term(zeta: np.ndarray) -> np.ndarray:
    zeta = np.maximum(zeta, 0)
    return 0.667 * ((zeta - 5 / 0.35) * np.exp(-0.35 * zeta) + 5 / 0.35)


def heat_profile(height: np.ndarray, heat_roughness: np.ndarray, inverse_length: np.ndarray) -> np.ndarray:
    """Fh between the roughness length and `height` above the displacement."""
    corrections = psi_heat(heat_roughness * inverse_length) - psi_heat(height * inverse_length)
    return np.log(height / heat_roughness) + corrections


def roughness(
    *,
    canopy_height: np.ndarray,
    leaf_area_index: np.ndarray,
    vegetation_fraction: np.ndarray,
    measurement_height: np.ndarray,
    wind_speed: np.ndarray,
    air_temperature: np.ndarray,
    pressure: np.ndarray,
) -> Roughness:
    """Displacement and roughness lengths, with Su's kB⁻¹ from canopy, soil and their interaction."""
    bare = (leaf_area_index <= 0) | (canopy_height <= 0)
    cover = np.where(bare, 0.0, vegetation_fraction)
    leaves, height = np.where(bare, 1.0, leaf_area_index), np.where(bare, 1.0, canopy_height)
    wind_ratio = 0.320 - 0.264 * np.exp(-15.1 * _LEAF_DRAG * leaves)
    extinction = _LEAF_DRAG * leaves / (2 * wind_ratio**2)
    displacement = np.where(bare, 0.0, height * (1 + np.expm1(-2 * extinction) / (2 * extinction)))
    momentum = np.where(bare, _SOIL_ROUGHNESS_M, (height - displacement) * np.exp(-VON_KARMAN / wind_ratio))

    viscosity = 1.327e-5 * (101325 / pressure) * (air_temperature / 273.15) ** 1.81
    neutral_friction = VON_KARMAN * wind_speed / np.log((measurement_height - displacement) / momentum)
    reynolds = _SOIL_ROUGHNESS_M * neutral_friction / viscosity
    canopy = VON_KARMAN * _LEAF_DRAG / (4 * _LEAF_HEAT_TRANSFER * wind_ratio * -np.expm1(-extinction / 2))
    mixed = VON_KARMAN * wind_ratio * momentum / height * _PRANDTL ** (2 / 3) * np.sqrt(reynolds)
    soil = 2.46 * reynolds**0.25 - np.log(7.4)
    excess = cover**2 * canopy + 2 * cover * (1 - cover) * mixed + (1 - cover) ** 2 * soil
    return Roughness(
        displacement, momentum, np.maximum(momentum * np.exp(-excess), _SMALLEST_HEAT_ROUGHNESS_M)
    )


def turbulence(
    lengths: Roughness,
    *,
    measurement_height: np.ndarray,
    wind_speed: np.ndarray,
    temperature_difference: np.ndarray,
    virtual_temperature: np.ndarray,
    heat_capacity: np.ndarray,
) -> Turbulence:
    """Iterate H, u* and 1/L from neutral; NaN where they do not settle.

    Arrays are flat and equally long. Temperatures are potential, and `heat_capacity` is ρ·cp.
    """
    height = measurement_height - lengths.displacement
    flux, friction, inverse = np.full(height.size, np.inf), np.zeros(height.size), np.zeros(height.size)
    open_ = np.arange(height.size)
    for _ in range(_MOST_PASSES):
        z, z0m, stability, capacity = (
            height[open_],
            lengths.momentum[open_],
            inverse[open_],
            heat_capacity[open_],
        )
        momentum_profile = np.log(z / z0m) - psi_momentum(z * stability) + psi_momentum(z0m * stability)
        friction[open_] = speed = VON_KARMAN * wind_speed[open_] / momentum_profile
        conductance = VON_KARMAN * speed / heat_profile(z, lengths.heat[open_], stability)
        heat = capacity * conductance * temperature_difference[open_]
        inverse[open_] = -VON_KARMAN * GRAVITY * heat / (capacity * virtual_temperature[open_] * speed**3)
        moving = np.abs(heat - flux[open_]) >= _FLUX_TOLERANCE
        flux[open_] = heat
        open_ = open_[moving]
        if not open_.size:
            break
    flux[open_] = friction[open_] = inverse[open_] = np.nan
    return Turbulence(flux, friction, inverse)
