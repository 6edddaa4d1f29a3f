"""The conventions of the models that `format = "netcdf"` knows, and how their files are told."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....warehouse.project.datasets import Series
from ....warehouse.variables import VARIABLES, names_of
from ..clock import DAY
from .convention import Convention
from .depths import bottoms_from_middles
from .ecmwf import ecmwf, is_ecmwf
from .file import NetCDF
from .formulas import Formulas
from .nldas_names import FORCING
from .time import MIDDLE_OR_END, MONTH, Times, seconds_of

_NOAH_BOTTOMS_M = np.array([0.1, 0.4, 1, 2])


def self_described(nc: NetCDF) -> Formulas:
    """Variables under the registry's own names, or under a CF standard name that only one of them has."""
    formulas = {variable: [variable] for variable in VARIABLES}
    for variable, signed_names in names_of("cf").items():
        for signed in signed_names:
            if len(names := nc.cf.standard_names.get(signed.lstrip("-"), ())) == 1:
                is_turned = signed.startswith("-")
                if signed.endswith("heat_flux") and "GRIB_stepType" in nc.field(names[0]).attributes:
                    is_turned |= is_ecmwf(nc)
                formulas[variable].append("-" * is_turned + names[0])
    return formulas


_LIS = {
    variable: tuple(each.replace("*", end) for each in formulas for end in ("_tavg", "_acc", "_inst", ""))
    for variable, formulas in names_of("lis").items()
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
    return Convention(names_of("clm"), {"*": MIDDLE_OR_END}, bottoms_m=bottoms)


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


_WRF_GROUND_HEAT = {"2": ("-GRDFLX",), "4": ("GRDFLX",)}
"""By land scheme: Noah counts it upward, and Noah-MP downward."""
_WRF_RUC = "3"


def _wrf(nc: NetCDF, times: Times, _keys: Series) -> Convention:
    scheme, start = nc.text("SF_SURFACE_PHYSICS"), _run_start(nc, "SIMULATION_START_DATE")
    if start is None and "XTIME" in nc.names:
        origin = seconds_of([nc.field("XTIME").text("units").partition("since ")[2]])[0]
        start = int(origin) if np.isfinite(origin) else None
    return Convention(
        names_of("wrf") | {"ground_heat": _WRF_GROUND_HEAT.get(scheme, ())},
        {"*": "instant"},
        units={"VEGFRA": "%", "ALBEDO": "1", "EMISS": "1"},
        run_start=start,
        starts_at_zero=True,
        # RUC's values are at levels, whose DZS are not layers from the surface down.
        bottoms_m=None if scheme == _WRF_RUC else _thickness_bottoms(nc, "DZS"),
        usual_bottoms_m=_NOAH_BOTTOMS_M,
    )


def _hrldas(nc: NetCDF, _times: Times, _keys: Series) -> Convention:
    """Also WRF-Hydro and the National Water Model, which are built on it."""
    formulas = names_of("hrldas")
    if "RAINRATE" in nc.names and "step" in nc.field("RAINRATE").text("units"):
        formulas["precipitation"] = ("ACCPRCP",)  # the model's own time step is not in the file
    start = _run_start(nc, "model_initialization_time", "START_DATE")
    return Convention(formulas, {"*": "instant"}, run_start=start, usual_bottoms_m=_NOAH_BOTTOMS_M)


def _cable(nc: NetCDF, _times: Times, _keys: Series) -> Convention:
    """Its Rainf includes snow. It stamps the end of a single step, and the middle of a mean of several."""
    averaging = nc.text("Output_averaging")
    hours = re.match(r"\s*(\d+)\s*-hourly", averaging)
    return Convention(
        names_of("alma") | {"precipitation": ("Rainf",)},
        {"*": MIDDLE_OR_END if not averaging else "end" if averaging.startswith("all") else "middle"},
        int(hours[1]) * 3600 if hours else {"daily": DAY, "monthly": MONTH}.get(averaging),
        bottoms_m=_thickness_bottoms(nc, "zse"),
        usual_bottoms_m=np.cumsum([0.022, 0.058, 0.154, 0.409, 1.085, 2.872]),
        tile_shares=nc.first_of("patchfrac"),
    )


_COLM = names_of("colm")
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
