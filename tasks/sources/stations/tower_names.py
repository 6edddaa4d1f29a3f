"""The names and units that AmeriFlux and FLUXNET share."""

CARBON = "umol m-2 s-1"

NAMES = {
    "LE": ("latent_heat", "W/m2"),
    "H": ("sensible_heat", "W/m2"),
    "G": ("ground_heat", "W/m2"),
    "NETRAD": ("net_radiation", "W/m2"),
    "SW_IN": ("shortwave_down", "W/m2"),
    "SW_OUT": ("shortwave_up", "W/m2"),
    "LW_IN": ("longwave_down", "W/m2"),
    "LW_OUT": ("longwave_up", "W/m2"),
    "TA": ("air_temperature", "degC"),
    "T_CANOPY": ("surface_temperature", "degC"),
    "PA": ("pressure", "kPa"),
    "P": ("precipitation", "mm"),
    "WS": ("wind_speed", "m/s"),
    "RH": ("relative_humidity", "%"),
    "VPD": ("vapour_pressure_deficit", "hPa"),
    "SWC": ("soil_moisture", "percent"),
    "TS": ("soil_temperature", "degC"),
    "GPP": ("gpp", CARBON),
    "NEE": ("nee", CARBON),
}
BASE_NAME = "|".join(NAMES)


def base_name(column: str) -> str | None:
    """`LE` for `LE_F_MDS`."""
    return max((name for name in NAMES if f"{column}_".startswith(f"{name}_")), key=len, default=None)
