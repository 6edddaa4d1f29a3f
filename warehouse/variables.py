"""Each variable's unit, plausible range and treatment over time, declared once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Variable:
    name: str
    description: str
    unit: str
    lowest: float
    highest: float
    is_sum: bool = False
    bin_width: float | None = None
    """Resolution at which information is counted. Only benchmark targets have one."""


VARIABLES = {
    variable.name: variable
    for variable in (
        Variable("soil_moisture_10cm", "Soil moisture, 0 to 10 cm", "m3/m3", 0, 1, bin_width=0.01),
        Variable("soil_moisture_100cm", "Soil moisture, 0 to 100 cm", "m3/m3", 0, 1, bin_width=0.01),
        Variable("latent_heat", "Latent heat", "W/m2", -300, 1500, bin_width=5),
        Variable("soil_moisture", "Soil moisture at one sensor", "m3/m3", 0, 1),
        Variable("sensible_heat", "Sensible heat", "W/m2", -500, 1200),
        Variable("ground_heat", "Ground heat", "W/m2", -500, 700),
        Variable("net_radiation", "Net radiation", "W/m2", -400, 1300),
        Variable("shortwave_down", "Downward shortwave", "W/m2", -50, 1500),
        Variable("shortwave_up", "Upward shortwave", "W/m2", -50, 1200),
        Variable("longwave_down", "Downward longwave", "W/m2", 40, 750),
        Variable("longwave_up", "Upward longwave", "W/m2", 40, 1000),
        Variable("air_temperature", "Air temperature", "K", 180, 335),
        Variable("air_temperature_range", "Air temperature range", "K", 0, 60),
        Variable("surface_temperature", "Surface temperature", "K", 180, 365),
        Variable("soil_temperature", "Soil temperature", "K", 200, 355),
        Variable("precipitation", "Precipitation", "mm", 0, 2000, is_sum=True),
        Variable("potential_evaporation", "Potential evaporation", "mm", -10, 1000, is_sum=True),
        Variable("streamflow", "Streamflow", "mm", 0, 2000, is_sum=True),
        Variable("runoff", "Runoff, surface and below ground", "mm", -500, 3000, is_sum=True),
        Variable("snow_water_equivalent", "Snow water equivalent", "mm", 0, 15_000),
        Variable("snow_depth", "Snow depth", "m", 0, 40),
        Variable("gpp", "Gross primary production", "umol m-2 s-1", -50, 120),
        Variable("nee", "Net ecosystem exchange, positive to the air", "umol m-2 s-1", -100, 100),
        Variable("specific_humidity", "Specific humidity", "kg/kg", 0, 0.06),
        Variable("relative_humidity", "Relative humidity", "%", 0, 110),
        Variable("vapour_pressure_deficit", "Vapour-pressure deficit", "Pa", -500, 20_000),
        Variable("wind_speed", "Wind speed", "m/s", 0, 80),
        Variable("pressure", "Surface pressure", "Pa", 40_000, 110_000),
        Variable("vegetation_fraction", "Vegetation fraction", "1", 0, 1),
        Variable("nitrogen", "Nitrogen", "mg/L", 0, 1000),
        Variable("drought_category", "Drought category: -1 for none, 0 to 4 for D0 to D4", "1", -1, 4),
    )
}

BIN_WIDTHS = {name: variable.bin_width for name, variable in VARIABLES.items() if variable.bin_width}
TARGETS = tuple(BIN_WIDTHS)

LAYERS = {"soil_moisture_10cm": 0.1, "soil_moisture_100cm": 1.0}
"""Depth of each target's lower edge, in metres."""

WEATHER = (
    "precipitation",
    "air_temperature",
    "air_temperature_range",
    "specific_humidity",
    "relative_humidity",
    "vapour_pressure_deficit",
    "wind_speed",
    "pressure",
    "shortwave_down",
    "longwave_down",
    "potential_evaporation",
)
"""What counts as forcing. A flux or soil moisture that came in the same file never reaches a regression."""
