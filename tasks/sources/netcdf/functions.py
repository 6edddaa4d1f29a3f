"""What a ready mapping works out from several of a model's variables, where a sum will not do."""

from collections.abc import Callable

import numpy as np

from ....lib.physics.evaporation import saturation_pressure, specific_humidity

_STEFAN_BOLTZMANN = 5.670374e-8
_FRACTION = "vegetation_fraction"


def _vapour_pa(dew_point: np.ndarray) -> np.ndarray:
    return 1000 * saturation_pressure(dew_point - 273.15)


def _net_radiation(
    shortwave: np.ndarray, albedo: np.ndarray, longwave: np.ndarray, emissivity: np.ndarray, skin: np.ndarray
) -> np.ndarray:
    absorbed = np.where(shortwave == 0, 0, shortwave * (1 - albedo))  # there may be no albedo at night
    return absorbed + emissivity * (longwave - _STEFAN_BOLTZMANN * skin**4)


FUNCTIONS: dict[str, tuple[tuple[str, ...], Callable[..., np.ndarray]]] = {
    "from_vapour_pressure": (("pressure", "pressure"), specific_humidity),
    "from_dew_point": (
        ("air_temperature", "pressure"),
        lambda dew_point, pressure: specific_humidity(_vapour_pa(dew_point), pressure),
    ),
    "percent_from_dew_point": (
        ("air_temperature", "air_temperature"),
        lambda dew_point, air: 100 * _vapour_pa(dew_point) / _vapour_pa(air),
    ),
    "from_mixing_ratio": (("specific_humidity",), lambda ratio: ratio / (1 + ratio)),
    "from_radiation_balance": (
        ("shortwave_down", _FRACTION, "longwave_down", _FRACTION, "surface_temperature"),
        _net_radiation,
    ),
}
"""By name: for each argument, the registry variable whose unit it takes; and the function."""
