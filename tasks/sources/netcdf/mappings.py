"""Ready names and conventions for `format = "netcdf"`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ....warehouse.variables import VARIABLES
from .formulas import Formulas
from .nldas_names import FORCING

STANDARD_NAMES = {
    "surface_upward_latent_heat_flux": "latent_heat",
    "water_evapotranspiration_flux": "latent_heat",
    "surface_upward_sensible_heat_flux": "sensible_heat",
    "downward_heat_flux_in_soil": "ground_heat",
    "surface_net_downward_radiative_flux": "net_radiation",
    "surface_downwelling_shortwave_flux_in_air": "shortwave_down",
    "surface_upwelling_shortwave_flux_in_air": "shortwave_up",
    "surface_downwelling_longwave_flux_in_air": "longwave_down",
    "surface_upwelling_longwave_flux_in_air": "longwave_up",
    "air_temperature": "air_temperature",
    "surface_temperature": "surface_temperature",
    "precipitation_flux": "precipitation",
    "precipitation_amount": "precipitation",
    "specific_humidity": "specific_humidity",
    "wind_speed": "wind_speed",
    "surface_air_pressure": "pressure",
    "vegetation_area_fraction": "vegetation_fraction",
    "mass_content_of_water_in_soil_layer": "soil_moisture",
    "moisture_content_of_soil_layer": "soil_moisture",
    "volume_fraction_of_condensed_water_in_soil": "soil_moisture",
}


@dataclass(frozen=True)
class Convention:
    formulas: Formulas
    stamps: Mapping[str, str] = field(default_factory=dict)
    """What a time means, by the first pattern that a variable's name matches."""
    step: int | None = None
    """For files that do not show their own."""
    layer_bottoms_cm: tuple[float, ...] | None = None


def _lis(*names: str) -> tuple[str, ...]:
    """LIS adds a suffix that says how a variable was written."""
    return tuple(name.replace("*", suffix) for name in names for suffix in ("_tavg", "_acc", "_inst", ""))


_LIS = {
    "soil_moisture": _lis("SoilMoist*"),
    "latent_heat": _lis("Qle*", "Evap*"),
    "sensible_heat": _lis("Qh*"),
    "ground_heat": _lis("Qg*"),
    "net_radiation": _lis("Swnet* + Lwnet*"),
    "surface_temperature": _lis("AvgSurfT*", "RadT*"),
    "vegetation_fraction": _lis("Greenness*"),
    "air_temperature": _lis("Tair_f*"),
    "specific_humidity": _lis("Qair_f*"),
    "pressure": _lis("Psurf_f*"),
    "wind_speed": _lis("Wind_f*", "EWind_f*, NWind_f*"),
    "shortwave_down": _lis("SWdown_f*"),
    "longwave_down": _lis("LWdown_f*"),
    "precipitation": _lis("TotalPrecip*", "Rainf_f* + Snowf_f*", "Rainf_f*", "Rainf* + Snowf*"),
}
_LIS_STAMPS = {"*_inst": "instant", "*": "end"}
_NLDAS_3_FORCING = FORCING | {"precipitation": ("Rainf + Snowf", "Rainf")}
_GLDAS_SOIL = (
    "SoilMoi0_10cm_inst, SoilMoi10_40cm_inst, SoilMoi40_100cm_inst",
    "SoilMoi0_10cm_inst",
)

PLAIN = Convention({name: (name,) for name in VARIABLES})
CONVENTIONS = {
    "lis": Convention(_LIS, _LIS_STAMPS),
    "nldas-3": Convention(
        {variable: (*options, *_NLDAS_3_FORCING.get(variable, ())) for variable, options in _LIS.items()},
        # The forcing's other fields cover the hour that follows their time.
        {"[SL]Wdown": "instant"}
        | dict.fromkeys(("Tair", "Qair", "PSurf", "Wind_[EN]", "Rainf", "Snowf"), "start")
        | _LIS_STAMPS,
        layer_bottoms_cm=(10, 40, 100, 200),
    ),
    "gldas": Convention(_LIS | {"soil_moisture": _GLDAS_SOIL}, _LIS_STAMPS, step=3 * 3600),
}
