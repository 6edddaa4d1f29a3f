"""NLDAS-2's variables, under the names of version 2.0 and of the GRIB files before it."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from ....warehouse.variables import VARIABLES, names_of
from .formulas import Formulas

CELL_DEGREES = 0.125
HOUR = 3600

FORCING, MODEL = names_of("nldas_forcing"), names_of("nldas")

# The GRIB name, the 2.0 name and the unit. GRIB's ground heat is left out, as its sign is not known.
FIELDS = {
    "TMP": ("Tair", "K"),
    "SPFH": ("Qair", "kg/kg"),
    "PRES": ("PSurf", "Pa"),
    "UGRD": ("Wind_E", "m/s"),
    "VGRD": ("Wind_N", "m/s"),
    "DSWRF": ("SWdown", "W/m2"),
    "DLWRF": ("LWdown", "W/m2"),
    "APCP": ("Rainf", "kg/m2"),
    "PEVAP": ("PotEvap", "kg/m2"),
    "ARAIN": ("Rainf", "kg/m2"),
    "ASNOW": ("Snowf", "kg/m2"),
    "EVP": ("Evap", "kg/m2"),
    "LHTFL": ("Qle", "W/m2"),
    "SHTFL": ("Qh", "W/m2"),
    "AVSFT": ("AvgSurfT", "K"),
    "SOILM": ("SOILM", "kg/m2"),
}

_CURRENT = {name.lower(): new for old, (new, _) in FIELDS.items() for name in (old, new)} | {
    "soilmlayer1": "SoilM_layer1",
    "soilm_layer1": "SoilM_layer1",
}
_LEVEL = re.compile(r"(sfc|2m|10m)$")
_LAYER = re.compile(r"soilm_?(\d+)[-_](\d+)cm")
_MODEL_PRODUCT = re.compile(r"(noah|mos|vic|sac)0125|\.(noah|mosaic|vic|sac)\.", re.IGNORECASE)
_MODEL_NAME = re.compile(
    r"SoilM_.*|SOILM|Qle|Qh|Qg|Qs|Qsb|SWE|SnowDepth|SoilT_.*|[SL]Wnet|Evap|Snowf|AvgSurfT|GVEG"
)


@lru_cache(maxsize=1024)
def current_name(name: str) -> str:
    """`SOILM0-10cm` as `SoilM_0_10cm`, and `APCPsfc` as `Rainf`."""
    if layer := _LAYER.fullmatch(name.lower()):
        return f"SoilM_{layer[1]}_{layer[2]}cm"
    return _CURRENT.get(_LEVEL.sub("", name.lower()), name)


def speller(names: Iterable[str]) -> Callable[[str], str | None]:
    """Finds a 2.0 name among a file's names, old or new."""
    own = {current_name(name).lower(): name for name in names}
    return lambda name: own.get(current_name(name).lower())


def formulas_for(product: str, names: Iterable[str]) -> Formulas:
    """`product` is any text that may name the collection, such as a file's name."""
    is_model = _MODEL_PRODUCT.search(product) or any(_MODEL_NAME.fullmatch(current_name(n)) for n in names)
    return MODEL if is_model else FORCING


def stamp_of(variable: str) -> str:
    """Sums and a model's fluxes cover the hour before their time. The rest are instants."""
    return "end" if VARIABLES[variable].is_sum or variable.endswith(("_heat", "net_radiation")) else "instant"
