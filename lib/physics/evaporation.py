"""Potential evaporation in mm over a step. Temperatures are in °C, pressures in kPa, radiation in W/m²."""

from collections.abc import Mapping

import numpy as np

LATENT_HEAT = 2.501e6  # J/kg, as in Noah
HUMIDITY = ("specific_humidity", "relative_humidity", "vapour_pressure_deficit")
_STEFAN_BOLTZMANN = 5.670374e-8
_MM_PER_WATT_HOUR = 0.408 * 0.0036


def saturation_pressure(temperature: np.ndarray) -> np.ndarray:
    return 0.6108 * np.exp(17.27 * temperature / (temperature + 237.3))


def vapour_pressure(specific_humidity: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    return specific_humidity * pressure / (0.622 + 0.378 * specific_humidity)


def specific_humidity(vapour: np.ndarray, pressure: np.ndarray | float) -> np.ndarray:
    """kg/kg, from the vapour pressure and the air pressure in one unit."""
    return 0.622 * vapour / (pressure - 0.378 * vapour)


def humidity_of(weather: Mapping[str, np.ndarray], pressure_pa: np.ndarray | float = 101_325.0) -> np.ndarray:
    """Specific humidity from weather under the registry's names and units, whichever form it has.

    Each step takes the first that is known of specific humidity, relative humidity and the vapour-pressure
    deficit. `pressure_pa` stands in where the weather has no pressure.
    """
    kelvin, given, percent, deficit, pressure = (
        np.asarray(weather.get(name, np.nan), float) for name in ("air_temperature", *HUMIDITY, "pressure")
    )
    saturation = 1000 * saturation_pressure(kelvin - 273.15)
    vapour = np.where(np.isnan(percent), np.maximum(saturation - deficit, 0), saturation * percent / 100)
    derived = specific_humidity(vapour, np.where(np.isnan(pressure), pressure_pa, pressure))
    return np.where(np.isnan(given), derived, given)


def standard_pressure(elevation_m: np.ndarray) -> np.ndarray:
    """FAO-56 equation 7."""
    return 101.3 * (1 - 0.0065 * elevation_m / 293) ** 5.26


def grass_net_radiation(shortwave: np.ndarray, longwave: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    """Net radiation of the reference grass, taken to be as warm as the air."""
    return 0.77 * shortwave + 0.98 * (longwave - _STEFAN_BOLTZMANN * (temperature + 273.15) ** 4)


def penman_monteith(
    temperature: np.ndarray,
    vapour_deficit: np.ndarray,
    wind_2m: np.ndarray,
    net_radiation: np.ndarray,
    pressure: np.ndarray,
    hours: float,
) -> np.ndarray:
    """FAO-56 reference evaporation (Allen et al. 1998): equation 6 for a day, 53 for a shorter step."""
    slope, psychrometric = _slope(temperature), 0.000665 * pressure
    if hours >= 24:
        available, transfer = net_radiation, 900 / 24
    else:
        available, transfer = net_radiation * np.where(net_radiation > 0, 0.9, 0.5), 37
    radiative = slope * available * _MM_PER_WATT_HOUR
    aerodynamic = psychrometric * transfer / (temperature + 273) * wind_2m * vapour_deficit
    return np.maximum(hours * (radiative + aerodynamic) / (slope + psychrometric * (1 + 0.34 * wind_2m)), 0)


def makkink(temperature: np.ndarray, shortwave: np.ndarray, pressure: np.ndarray, hours: float) -> np.ndarray:
    """Reference evaporation from sunshine and temperature alone (Makkink 1957; de Bruin's factor of 0.65)."""
    slope = _slope(temperature)
    return np.maximum(0.65 * slope / (slope + 0.000665 * pressure) * shortwave * _MM_PER_WATT_HOUR * hours, 0)


def oudin(temperature: np.ndarray, top_of_atmosphere: np.ndarray, hours: float) -> np.ndarray:
    """Potential evaporation from temperature and the sun's position alone (Oudin et al. 2005)."""
    return np.maximum(top_of_atmosphere * _MM_PER_WATT_HOUR * hours * (temperature + 5) / 100, 0)


def top_of_atmosphere(
    day_of_year: np.ndarray, solar_hour: np.ndarray, latitude: np.ndarray, hours: float
) -> np.ndarray:
    """Mean extraterrestrial radiation over a step centred on `solar_hour` (FAO-56 equations 23 to 28)."""
    year = 2 * np.pi * day_of_year / 365
    declination, latitude = 0.409 * np.sin(year - 1.39), np.radians(latitude)
    steady, swing = np.sin(latitude) * np.sin(declination), np.cos(latitude) * np.cos(declination)
    sunset = np.arccos(np.clip(-steady / swing, -1, 1))

    def since_first_noon(hour: np.ndarray) -> np.ndarray:
        days, within = np.divmod(hour, 24)
        angle = np.clip(np.pi * (within - 12) / 12, -sunset, sunset)
        return steady * (2 * days * sunset + angle) + swing * (2 * days * np.sin(sunset) + np.sin(angle))

    integral = since_first_noon(solar_hour + hours / 2) - since_first_noon(solar_hour - hours / 2)
    return 1366.7 * (1 + 0.033 * np.cos(year)) * integral * 12 / (np.pi * hours)


def _slope(temperature: np.ndarray) -> np.ndarray:
    return 4098 * saturation_pressure(temperature) / (temperature + 237.3) ** 2
