"""The Surface Energy Balance System (Su 2002) at tower height, for any number of times and places at once."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .evaporation import vapour_pressure
from .sebs_surface_layer import GRAVITY, VON_KARMAN, heat_profile, roughness, turbulence

STEFAN_BOLTZMANN = 5.67e-8
MINIMUM_WIND = 0.5
DAYTIME_HOURS = (9.0, 17.0)
NEUTRAL_ZETA = 0.05
_VAPORISATION_HEAT = 2.43e6
_PSYCHROMETRIC_CONSTANT = 67.0


@dataclass(frozen=True)
class Conditions:
    """What SEBS needs, in SI units, as numbers or arrays that broadcast together."""

    surface_temperature: ArrayLike
    air_temperature: ArrayLike
    specific_humidity: ArrayLike
    pressure: ArrayLike
    wind_speed: ArrayLike
    net_radiation: ArrayLike
    vegetation_fraction: ArrayLike
    leaf_area_index: ArrayLike
    canopy_height: ArrayLike
    measurement_height: ArrayLike


class Fluxes(NamedTuple):
    """Fluxes in W/m². `zeta` is (z − d)/L: negative when unstable."""

    latent_heat: np.ndarray
    sensible_heat: np.ndarray
    ground_heat: np.ndarray
    wet_sensible_heat: np.ndarray
    evaporative_fraction: np.ndarray
    friction_velocity: np.ndarray
    zeta: np.ndarray


def radiometric_temperature(
    longwave_up: ArrayLike, longwave_down: ArrayLike, emissivity: float
) -> np.ndarray:
    """Surface temperature from outgoing longwave, less the part that is reflected sky."""
    emitted = np.asarray(longwave_up, float) - (1 - emissivity) * np.asarray(longwave_down, float)
    return (np.where(emitted > 0, emitted, np.nan) / (emissivity * STEFAN_BOLTZMANN)) ** 0.25


def net_radiation(
    net_shortwave: np.ndarray, longwave_down: np.ndarray, surface_temperature: np.ndarray, emissivity: float
) -> np.ndarray:
    return net_shortwave + emissivity * (longwave_down - STEFAN_BOLTZMANN * surface_temperature**4)


def cover_from_leaf_area(leaf_area_index: np.ndarray) -> np.ndarray:
    """The cover of randomly oriented leaves, seen from above."""
    return -np.expm1(-0.5 * leaf_area_index)


def leaf_area_from_cover(vegetation_fraction: np.ndarray) -> np.ndarray:
    """The inverse, up to a leaf area of 6, where cover says no more."""
    return -2 * np.log1p(-np.minimum(vegetation_fraction, 0.95))


def sebs(conditions: Conditions) -> Fluxes:
    """The energy balance; NaN where an input is missing or SEBS does not apply.

    It does not apply without available energy, in calm air, or with the sensors inside the canopy.
    """
    names = [field.name for field in fields(conditions)]
    arrays = np.broadcast_arrays(*(np.asarray(getattr(conditions, name), float) for name in names))
    given = dict(zip(names, arrays, strict=True))
    applies = (
        np.isfinite(arrays).all(axis=0)
        & (given["net_radiation"] > 0)
        & (given["wind_speed"] >= MINIMUM_WIND)
        & (given["measurement_height"] > given["canopy_height"])
        & (np.abs(given["vegetation_fraction"] - 0.5) <= 0.5)
    )
    for name in ("surface_temperature", "air_temperature", "pressure"):
        applies &= given[name] > 0
    for name in ("specific_humidity", "leaf_area_index", "canopy_height"):
        applies &= given[name] >= 0
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        found = np.array(_balance(**{name: values[applies] for name, values in given.items()}))
    results = np.full((len(found), *np.shape(applies)), np.nan)
    results[:, applies] = np.where(np.isfinite(found).all(axis=0), found, np.nan)
    return Fluxes(*results)


def is_comparable(
    fluxes: Fluxes, local_hour: ArrayLike, hours: tuple[float, float] = DAYTIME_HOURS
) -> np.ndarray:
    """Daytime with unstable or neutral air, the cases of Wójcik et al. (2006)."""
    hour = np.asarray(local_hour, float)
    return (hours[0] <= hour) & (hour <= hours[1]) & (fluxes.zeta <= NEUTRAL_ZETA)


def surrogate_latent_heat(
    conditions: Conditions, *, emissivity: float, error_k: float, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Latent heat as (time, draw) with normal error in the surface temperature, as a satellite would have.

    The error reaches both the sensible heat and, through emitted longwave, the net radiation.
    """
    measured = np.asarray(conditions.surface_temperature, float)
    sensed = measured + rng.normal(0, error_k, (draws, measured.size))
    radiation = np.asarray(conditions.net_radiation) - emissivity * STEFAN_BOLTZMANN * (
        sensed**4 - measured**4
    )
    return sebs(replace(conditions, surface_temperature=sensed, net_radiation=radiation)).latent_heat.T


def _balance(
    *,
    surface_temperature: np.ndarray,
    air_temperature: np.ndarray,
    specific_humidity: np.ndarray,
    pressure: np.ndarray,
    wind_speed: np.ndarray,
    net_radiation: np.ndarray,
    vegetation_fraction: np.ndarray,
    leaf_area_index: np.ndarray,
    canopy_height: np.ndarray,
    measurement_height: np.ndarray,
) -> Fluxes:
    ground = net_radiation * (0.05 + (1 - vegetation_fraction) * (0.315 - 0.05))
    available = net_radiation - ground
    vapour = vapour_pressure(specific_humidity, pressure)
    density = (pressure - 0.378 * vapour) / (287.04 * air_temperature)
    capacity = density * (1005 * (1 - specific_humidity) + 1846 * specific_humidity)
    to_potential = (101325 / pressure) ** 0.286
    lengths = roughness(
        canopy_height=canopy_height,
        leaf_area_index=leaf_area_index,
        vegetation_fraction=vegetation_fraction,
        measurement_height=measurement_height,
        wind_speed=wind_speed,
        air_temperature=air_temperature,
        pressure=pressure,
    )
    sensible, friction, inverse_length = turbulence(
        lengths,
        measurement_height=measurement_height,
        wind_speed=wind_speed,
        temperature_difference=(surface_temperature - air_temperature) * to_potential,
        virtual_temperature=air_temperature * to_potential * (1 + 0.61 * specific_humidity),
        heat_capacity=capacity,
    )

    height, celsius = measurement_height - lengths.displacement, air_temperature - 273.15
    saturation = 611 * np.exp(17.502 * celsius / (celsius + 240.97))
    slope = 17.502 * 240.97 * saturation / (celsius + 240.97) ** 2
    wet_inverse_length = (
        -VON_KARMAN * GRAVITY * 0.61 * available / (_VAPORISATION_HEAT * density * friction**3)
    )
    wet_resistance = heat_profile(height, lengths.heat, wet_inverse_length) / (VON_KARMAN * friction)
    # Humidity sensors read a little above saturation in fog; that is no negative deficit.
    drying = capacity * np.maximum(saturation - vapour, 0) / (_PSYCHROMETRIC_CONSTANT * wet_resistance)
    wet = (available - drying) / (1 + slope / _PSYCHROMETRIC_CONSTANT)
    sensible = np.clip(sensible, wet, available)
    latent = available - sensible
    return Fluxes(latent, sensible, ground, wet, latent / available, friction, height * inverse_length)
