"""Ready names and conventions of the models that `format = "netcdf"` knows, and how their files are told."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....warehouse.project.datasets import Series
from ....warehouse.variables import VARIABLES
from ..clock import DAY
from .convention import Convention
from .depths import bottoms_from_middles
from .ecmwf import ecmwf, is_ecmwf
from .file import NetCDF
from .formulas import Formulas
from .nldas_names import FORCING
from .time import MIDDLE_OR_END, MONTH, Times, seconds_of

_STANDARD_NAMES = {
    "surface_upward_latent_heat_flux": "latent_heat",
    "surface_downward_latent_heat_flux": "-latent_heat",
    "water_evapotranspiration_flux": "latent_heat",
    "surface_upward_sensible_heat_flux": "sensible_heat",
    "surface_downward_sensible_heat_flux": "-sensible_heat",
    "downward_heat_flux_in_soil": "ground_heat",
    "downward_heat_flux_at_ground_level_in_soil": "ground_heat",
    "surface_net_downward_radiative_flux": "net_radiation",
    "surface_downwelling_shortwave_flux_in_air": "shortwave_down",
    "surface_upwelling_shortwave_flux_in_air": "shortwave_up",
    "surface_downwelling_longwave_flux_in_air": "longwave_down",
    "surface_upwelling_longwave_flux_in_air": "longwave_up",
    "air_temperature": "air_temperature",
    "surface_temperature": "surface_temperature",
    "soil_temperature": "soil_temperature",
    "precipitation_flux": "precipitation",
    "precipitation_amount": "precipitation",
    "lwe_thickness_of_precipitation_amount": "precipitation",
    "specific_humidity": "specific_humidity",
    "relative_humidity": "relative_humidity",
    "water_vapor_saturation_deficit_in_air": "vapour_pressure_deficit",
    "wind_speed": "wind_speed",
    "surface_air_pressure": "pressure",
    "vegetation_area_fraction": "vegetation_fraction",
    "mass_content_of_water_in_soil_layer": "soil_moisture",
    "moisture_content_of_soil_layer": "soil_moisture",
    "volume_fraction_of_condensed_water_in_soil": "soil_moisture",
    "runoff_flux": "runoff",
    "runoff_amount": "runoff",
    "surface_snow_amount": "snow_water_equivalent",
    "lwe_thickness_of_surface_snow_amount": "snow_water_equivalent",
    "surface_snow_thickness": "snow_depth",
    "gross_primary_productivity_of_biomass_expressed_as_carbon": "gpp",
}
_NOAH_BOTTOMS_M = np.array([0.1, 0.4, 1, 2])


def self_described(nc: NetCDF) -> Formulas:
    """Variables under the registry's own names, or under a CF standard name that only one of them has."""
    formulas = {variable: [variable] for variable in VARIABLES}
    for standard_name, names in nc.cf.standard_names.items():
        if len(names) == 1 and (variable := _STANDARD_NAMES.get(standard_name)):
            is_turned = variable.startswith("-")
            if standard_name.endswith("heat_flux") and "GRIB_stepType" in nc.field(names[0]).attributes:
                is_turned |= is_ecmwf(nc)
            formulas[variable.lstrip("-")].append("-" * is_turned + names[0])
    return formulas


def _suffixed(*formulas: str) -> tuple[str, ...]:
    """LIS adds a suffix that says how a variable was written."""
    return tuple(each.replace("*", suffix) for each in formulas for suffix in ("_tavg", "_acc", "_inst", ""))


def _gldas_layers(name: str) -> tuple[str, ...]:
    layers = [f"{name}{span}cm*" for span in ("0_10", "10_40", "40_100")]
    return _suffixed(", ".join(layers), layers[0])


_LIS = {
    "soil_moisture": _suffixed("SoilMoist*") + _gldas_layers("SoilMoi"),
    "soil_temperature": _suffixed("SoilTemp*") + _gldas_layers("SoilTMP"),
    "latent_heat": _suffixed("Qle*", "Evap*"),
    "sensible_heat": _suffixed("Qh*"),
    "ground_heat": _suffixed("Qg*"),
    "net_radiation": _suffixed("Swnet* + Lwnet*", "Rnet*"),
    "surface_temperature": _suffixed("AvgSurfT*", "RadT*"),
    "vegetation_fraction": _suffixed("Greenness*"),
    "runoff": _suffixed("Qs* + Qsb*"),
    "snow_water_equivalent": _suffixed("SWE*"),
    "snow_depth": _suffixed("SnowDepth*"),
    "gpp": _suffixed("GPP*"),
    "nee": _suffixed("NEE*"),
    "air_temperature": _suffixed("Tair_f*"),
    "specific_humidity": _suffixed("Qair_f*"),
    "pressure": _suffixed("Psurf_f*"),
    "wind_speed": _suffixed("Wind_f*", "EWind_f*, NWind_f*"),
    "shortwave_down": _suffixed("SWdown_f*"),
    "longwave_down": _suffixed("LWdown_f*"),
    "precipitation": _suffixed("TotalPrecip*", "Rainf_f* + Snowf_f*", "Rainf_f*", "Rainf* + Snowf*"),
}
_LIS_STAMPS = {"*_inst": "instant", "*": "end"}


def _lis(nc: NetCDF, _times: Times, _keys: Series) -> Convention:
    bottoms = None
    if "SOIL_LAYER_THICKNESSES" in nc.attributes:
        bottoms = np.cumsum(nc.attributes["SOIL_LAYER_THICKNESSES"], dtype=float)
        bottoms /= 100 if bottoms[-1] > 20 else 1  # LIS writes centimetres, or for some models metres
    # Noah-MP counts its net exchange in grams of carbon dioxide, and LIS does not say so.
    nee = nc.first_of(*_LIS["nee"])
    is_dioxide = (
        nee and "noah" in nc.text("source").lower() and re.match("g[ /]m", nc.field(nee).text("units"))
    )
    units = {"NEE*": "gCO2 m-2 s-1"} if is_dioxide else {}
    return Convention(_LIS, _LIS_STAMPS, units=units, bottoms_m=bottoms)


def _gldas(nc: NetCDF, times: Times, keys: Series) -> Convention:
    """Its monthly files hold the means of the three-hourly ones, of amounts too."""
    convention = replace(_lis(nc, times, keys), step=3 * 3600)
    if times.step == MONTH or keys.is_monthly or (times.has_long_bounds and times.step != DAY):
        return replace(convention, stamps={"*": "start"}, periods={"*_acc": 3 * 3600})
    return convention


def _nldas_3(nc: NetCDF, times: Times, keys: Series) -> Convention:
    forcing = FORCING | {"precipitation": ("Rainf + Snowf", "Rainf")}
    # The hourly forcing's other fields cover the hour that follows their time. Its days end at theirs.
    hourly = {"[SL]Wdown": "instant"} | dict.fromkeys(
        ("[TQ]air", "PSurf", "Wind_[EN]", "Rainf", "Snowf"), "start"
    )
    is_daily = (keys.step_seconds or times.step) in (DAY, MONTH) or "FOR0010_D" in nc.text("shortname")
    return replace(
        _lis(nc, times, keys),
        formulas={variable: (*options, *forcing.get(variable, ())) for variable, options in _LIS.items()},
        stamps=_LIS_STAMPS if is_daily else hourly | _LIS_STAMPS,
        step=DAY if is_daily else None,
        usual_bottoms_m=_NOAH_BOTTOMS_M,
    )


_CLM = {
    "soil_moisture": ("H2OSOI", "SOILLIQ + SOILICE"),
    "soil_moisture_10cm": ("SOILWATER_10CM",),
    "soil_temperature": ("TSOI",),
    "latent_heat": ("EFLX_LH_TOT", "FCTR + FCEV + FGEV", "Qle", "QFLX_EVAP_TOT", "QVEGT + QVEGE + QSOIL"),
    "sensible_heat": ("FSH", "Qh"),
    "ground_heat": ("FGR",),
    "net_radiation": ("Rnet", "FSA - FIRA"),
    "surface_temperature": ("TSKIN",),
    "runoff": ("QRUNOFF", "QOVER + QDRAI"),
    "snow_water_equivalent": ("H2OSNO",),
    "snow_depth": ("SNOWDP", "SNOW_DEPTH"),  # the second is of the snow-covered part only
    "gpp": ("GPP", "FATES_GPP", "FPSN"),
    "nee": ("NEE",),
    "precipitation": ("RAIN + SNOW", "RAIN_FROM_ATM + SNOW_FROM_ATM"),
    "air_temperature": ("TBOT",),
    "specific_humidity": ("QBOT",),
    "pressure": ("PBOT",),
    "wind_speed": ("WIND",),
    "shortwave_down": ("FSDS",),
    "longwave_down": ("FLDS",),
}


def _exponential_bottoms(count: int) -> np.ndarray:
    """CoLM, and CLM before version 5, put each edge halfway between two nodes at these depths."""
    nodes = 0.025 * np.expm1(0.5 * (np.arange(count) + 0.5))
    return np.append((nodes[:-1] + nodes[1:]) / 2, nodes[-1] + (nodes[-1] - nodes[-2]) / 2)


def _clm(nc: NetCDF, _times: Times, _keys: Series) -> Convention:
    """Only a run's first file has the layers' thickness, but all have the depths of their nodes."""
    if name := nc.first_of("levgrnd", "levsoi"):
        nodes = nc.values(name).ravel()
        is_exponential = len(nodes) > 1 and abs(nodes[0] - 0.0071) < 1e-4
        bottoms = _exponential_bottoms(len(nodes)) if is_exponential else bottoms_from_middles(nodes)
    else:
        bottoms = _thickness_bottoms(nc, "DZSOI")
    return Convention(_CLM, {"*": MIDDLE_OR_END}, bottoms_m=bottoms)


def _run_start(nc: NetCDF, *attributes: str) -> int | None:
    starts = seconds_of([nc.text(name) for name in attributes])
    return next((int(start) for start in starts if np.isfinite(start)), None)


def _thickness_bottoms(nc: NetCDF, name: str) -> np.ndarray | None:
    """From layer thicknesses that may be repeated for every time or cell."""
    if name not in nc.names:
        return None
    field = nc.field(name)
    axis = next((axis for axis, d in enumerate(field.dimensions) if re.search("soil|lev", d)), -1)
    columns = np.moveaxis(nc.values(name), axis, -1).reshape(-1, field.shape[axis])
    known = columns[(columns > 0).all(axis=1)]
    return np.cumsum(known[0]).round(5) if len(known) and np.allclose(known, known[0]) else None


_WRF = {
    "soil_moisture": ("SMOIS",),
    "soil_temperature": ("TSLB",),
    "latent_heat": ("LH", "ACLHF", "QFX"),
    "sensible_heat": ("HFX", "ACHFX"),
    "net_radiation": (
        "SWDNB - SWUPB + LWDNB - LWUPB",
        "from_radiation_balance(SWDOWN, ALBEDO, GLW, EMISS, TSK)",
    ),
    "surface_temperature": ("TSK",),
    "vegetation_fraction": ("VEGFRA",),
    "runoff": ("SFROFF + UDROFF",),
    "snow_water_equivalent": ("SNOW",),
    "snow_depth": ("SNOWH",),
    "gpp": ("GPP",),
    "nee": ("NEE",),
    "precipitation": ("RAINNC + RAINC + RAINSH", "RAINNC + RAINC", "RAINNC"),
    "air_temperature": ("T2",),
    "specific_humidity": ("from_mixing_ratio(Q2)",),
    "pressure": ("PSFC",),
    "wind_speed": ("U10, V10",),
    "shortwave_down": ("SWDOWN",),
    "longwave_down": ("GLW",),
}
_WRF_GROUND_HEAT = {"2": ("-GRDFLX",), "4": ("GRDFLX",)}
"""By land scheme: Noah counts it upward, and Noah-MP downward."""
_WRF_RUC = "3"


def _wrf(nc: NetCDF, times: Times, _keys: Series) -> Convention:
    scheme, start = nc.text("SF_SURFACE_PHYSICS"), _run_start(nc, "SIMULATION_START_DATE")
    if start is None and "XTIME" in nc.names:
        origin = seconds_of([nc.field("XTIME").text("units").partition("since ")[2]])[0]
        start = int(origin) if np.isfinite(origin) else None
    return Convention(
        _WRF | {"ground_heat": _WRF_GROUND_HEAT.get(scheme, ())},
        {"*": "instant"},
        units={"VEGFRA": "%", "ALBEDO": "1", "EMISS": "1"},
        run_start=start,
        starts_at_zero=True,
        # RUC's values are at levels, whose DZS are not layers from the surface down.
        bottoms_m=None if scheme == _WRF_RUC else _thickness_bottoms(nc, "DZS"),
        usual_bottoms_m=_NOAH_BOTTOMS_M,
    )


_HRLDAS = {
    "soil_moisture": ("SOIL_M",),
    "soil_temperature": ("SOIL_T",),
    "latent_heat": ("LH", "ACCET", "ACCECAN + ACCEDIR + ACCETRAN", "ECAN + EDIR + ETRAN"),
    "sensible_heat": ("HFX",),
    "ground_heat": ("GRDFLX",),
    "net_radiation": ("FSA - FIRA",),
    "surface_temperature": ("TRAD",),
    "vegetation_fraction": ("FVEG",),
    "runoff": ("SFCRNOFF + UGDRNOFF",),
    "snow_water_equivalent": ("SNEQV",),
    "snow_depth": ("SNOWH",),
    "gpp": ("GPP",),
    "nee": ("NEE",),
    "precipitation": ("ACCPRCP", "RAINRATE"),
    "air_temperature": ("T2D",),
    "specific_humidity": ("Q2D",),
    "pressure": ("PSFC",),
    "wind_speed": ("U2D, V2D",),
    "shortwave_down": ("SWFORC", "SWDOWN"),
    "longwave_down": ("LWFORC", "LWDOWN"),
}


def _hrldas(nc: NetCDF, _times: Times, _keys: Series) -> Convention:
    """Also WRF-Hydro and the National Water Model, which are built on it."""
    formulas = dict(_HRLDAS)
    if "RAINRATE" in nc.names and "step" in nc.field("RAINRATE").text("units"):
        formulas["precipitation"] = ("ACCPRCP",)  # the model's own time step is not in the file
    start = _run_start(nc, "model_initialization_time", "START_DATE")
    return Convention(formulas, {"*": "instant"}, run_start=start, usual_bottoms_m=_NOAH_BOTTOMS_M)


ALMA = {
    "latent_heat": ("Qle", "Qle_cor", "Evap"),
    "sensible_heat": ("Qh", "Qh_cor"),
    "ground_heat": ("Qg",),
    "net_radiation": ("Rnet", "SWnet + LWnet"),
    "shortwave_up": ("SWup",),
    "longwave_up": ("LWup",),
    "surface_temperature": ("RadT", "AvgSurfT"),
    "runoff": ("Qs + Qsb",),
    "snow_water_equivalent": ("SWE",),
    "snow_depth": ("SnowDepth",),
    "gpp": ("GPP",),
    "nee": ("NEE",),
    "shortwave_down": ("SWdown",),
    "longwave_down": ("LWdown",),
    "air_temperature": ("Tair",),
    "specific_humidity": ("Qair",),
    "relative_humidity": ("RH",),
    "vapour_pressure_deficit": ("VPD",),
    "wind_speed": ("Wind", "Wind_E, Wind_N"),
    "pressure": ("PSurf",),
    "precipitation": ("Precip", "Rainf + Snowf", "Rainf"),
}


def _cable(nc: NetCDF, _times: Times, _keys: Series) -> Convention:
    """Its Rainf includes snow. It stamps the end of a single step, and the middle of a mean of several."""
    averaging = nc.text("Output_averaging")
    hours = re.match(r"\s*(\d+)\s*-hourly", averaging)
    return Convention(
        ALMA
        | {"soil_moisture": ("SoilMoist",), "soil_temperature": ("SoilTemp",), "precipitation": ("Rainf",)},
        {"*": MIDDLE_OR_END if not averaging else "end" if averaging.startswith("all") else "middle"},
        int(hours[1]) * 3600 if hours else {"daily": DAY, "monthly": MONTH}.get(averaging),
        bottoms_m=_thickness_bottoms(nc, "zse"),
        usual_bottoms_m=np.cumsum([0.022, 0.058, 0.154, 0.409, 1.085, 2.872]),
        tile_shares=nc.first_of("patchfrac"),
    )


_COLM = {
    "soil_moisture": ("f_h2osoi", "f_wliq_soisno + f_wice_soisno"),
    "soil_temperature": ("f_t_soisno",),
    "latent_heat": ("f_lfevpa", "f_fevpa"),
    "sensible_heat": ("f_fsena",),
    "ground_heat": ("f_fgrnd",),
    "net_radiation": ("f_rnet",),
    "surface_temperature": ("f_trad",),
    "runoff": ("f_rnof",),
    "snow_water_equivalent": ("f_scv",),
    "snow_depth": ("f_snowdp",),
    "gpp": ("f_gpp", "f_assim"),
    "precipitation": ("f_xy_prc + f_xy_prl", "f_xy_rain + f_xy_snow"),
    "air_temperature": ("f_xy_t",),
    "specific_humidity": ("f_xy_q",),
    "pressure": ("f_xy_pbot",),
    "wind_speed": ("f_xy_us, f_xy_vs",),
    "shortwave_down": ("f_xy_solarin",),
    "longwave_down": ("f_xy_frl",),
}
_COLM_NAMES = {name for options in _COLM.values() for name in re.findall(r"\w+", " ".join(options))}


def _colm(_nc: NetCDF, times: Times, _keys: Series) -> Convention:
    """It stamps half an hour, 12 hours or 15 days before the end of an hour, a day or a month."""
    first = int(times.stamps[0])
    month_end = np.datetime64(first + 15 * DAY, "s")
    is_month = month_end == month_end.astype("datetime64[M]")
    step = MONTH if is_month else DAY if first % DAY == DAY // 2 else 3600 if first % 3600 == 1800 else None
    return Convention(
        _COLM,
        {"*": MIDDLE_OR_END},
        step,
        usual_bottoms_m=_exponential_bottoms(10),
        snow_levels={"soilsnow": 5, "soil_snow_lev": 5},
    )


CONVENTIONS: dict[str, Callable[[NetCDF, Times, Series], Convention]] = {
    "era5": ecmwf,
    "era5-land": ecmwf,
    "clm": _clm,
    "wrf": _wrf,
    "hrldas": _hrldas,
    "nwm": _hrldas,
    "cable": _cable,
    "colm": _colm,
    "lis": _lis,
    "nldas-3": _nldas_3,
    "gldas": _gldas,
}
_SAYS = {
    "nldas-3": r"NLDAS_[A-Z]+0010|NLDAS-3",
    "gldas": r"GLDAS",
    "lis": r"\bLIS land surface",
    "hrldas": r"HRLDAS|WRF-Hydro|\bNWM\b|National Water Model",
    "wrf": r"OUTPUT FROM +\*? *WRF",
    "cable": r"\bCABLE\b",
    "clm": r"\b[CE]LM\d?\b|\bCTSM\b|Community (Land Model|Terrestrial)|E3SM Land",
}
_TELLTALE_NAMES = {
    "colm": _COLM_NAMES,
    "wrf": {"XTIME", "RAINNC", "SMOIS"},
    "hrldas": {"SOIL_M", "ACCET", "SNEQV", "UGDRNOFF", "T2D"},
    "clm": {"EFLX_LH_TOT", "H2OSOI", "levgrnd", "mcdate"},
    "cable": {"zse", "patchfrac"},
    "gldas": {"SoilMoi0_10cm_inst", "Qs_acc", "Qsb_acc"},
    "lis": {"SoilMoist_inst", "SoilMoist_tavg", "Qle_tavg", "Evap_tavg", "Tair_f_tavg"},
}


def recognise(nc: NetCDF) -> str | None:
    """The mapping of the model that a file says it is from, or whose own names it uses."""
    if "CMIP" in nc.text("Conventions", "mip_era", "project_id"):
        return None  # it names its land model, but has been rewritten to follow CF
    said = nc.text("title", "TITLE", "source", "Source", "shortname")
    by_title = (mapping for mapping, pattern in _SAYS.items() if re.search(pattern, said))
    by_name = (mapping for mapping, names in _TELLTALE_NAMES.items() if not names.isdisjoint(nc.names))
    return next(by_title, None) or next(by_name, None) or ("era5" if is_ecmwf(nc) else None)
