"""The built-in model's parameters: their limits, and their values where only the soil and cover are known."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .classes import expand_classes
from .snow17 import CURVE_POINTS


class Parameter(NamedTuple):
    default: float | None  # None: derived from the soil and vegetation
    limits: tuple[float, float]  # outside these the equations break down
    typical: tuple[float, float] | None = None  # the range to screen when the user names none


_TINY, _ANY = 1e-6, float("inf")
_DEPLETION_CURVE = (0.05, 0.24, 0.40, 0.53, 0.64, 0.73, 0.82, 0.87, 0.92, 0.96, 1.0)
_CURVE_NAMES = [f"adc{point + 1}" for point in range(CURVE_POINTS)]

PARAMETERS = {
    # Soil and vegetation; the defaults are loam under the FAO reference grass.
    "porosity": Parameter(0.439, (_TINY, 1), (0.39, 0.48)),
    "field_capacity": Parameter(0.356, (_TINY, 1), (0.2, 0.38)),
    "wilting_point": Parameter(0.066, (_TINY, 1), (0.02, 0.14)),
    "k_sat": Parameter(3.377e-6, (1e-12, 1), (1e-6, 2e-5)),
    "soil_depth_m": Parameter(2.0, (0.1, 100), (1, 3)),
    "rsmin": Parameter(100.0, (0, 1e5), (35, 400)),
    # SAC-SMA
    "uztwm": Parameter(None, (_TINY, 1e4), (10, 300)),
    "uzfwm": Parameter(None, (_TINY, 1e4), (5, 150)),
    "lztwm": Parameter(None, (_TINY, 1e5), (10, 500)),
    "lzfsm": Parameter(None, (_TINY, 1e5), (5, 400)),
    "lzfpm": Parameter(None, (_TINY, 1e5), (10, 1000)),
    "uzk": Parameter(None, (0, 1), (0.1, 0.75)),
    "lzsk": Parameter(None, (0, 1), (0.01, 0.35)),
    "lzpk": Parameter(None, (0, 1), (0.001, 0.05)),
    "zperc": Parameter(None, (0, _ANY), (5, 350)),
    "rexp": Parameter(None, (0, 100), (1, 5)),
    "pfree": Parameter(None, (0, 1), (0, 0.8)),
    "pctim": Parameter(0.005, (0, 1), (0, 0.1)),
    "adimp": Parameter(0.0, (0, 1), (0, 0.4)),
    "riva": Parameter(0.0, (0, 1), (0, 0.2)),
    "side": Parameter(0.0, (0, _ANY), (0, 0.5)),
    "rserv": Parameter(0.3, (0, 1), (0, 0.4)),
    # SNOW-17
    "scf": Parameter(1.0, (0, 100), (0.7, 1.6)),
    "mfmax": Parameter(1.2, (_TINY, 100), (0.8, 3)),
    "mfmin": Parameter(0.3, (0, 100), (0.01, 0.79)),
    "uadj": Parameter(0.05, (0, 100), (0.01, 0.4)),
    "si": Parameter(1.0, (0, _ANY), (1, 1000)),
    "pxtemp": Parameter(1.0, (-20, 20), (-1, 3)),
    "nmf": Parameter(0.15, (0, 100), (0.05, 0.3)),
    "tipm": Parameter(0.1, (0, 1), (0.05, 0.2)),
    "mbase": Parameter(0.0, (-20, 20), (0, 1)),
    "plwhc": Parameter(0.04, (0, 1), (0.03, 0.06)),
    "daygm": Parameter(0.1, (0, 100), (0, 0.3)),
    **{name: Parameter(cover, (0, 1)) for name, cover in zip(_CURVE_NAMES, _DEPLETION_CURVE, strict=True)},
    # Multipliers of precipitation and potential evaporation, and routing (a scale of 0 days is none).
    "pxadj": Parameter(1.0, (0, 100), (0.8, 1.2)),
    "peadj": Parameter(None, (0, 100), (0.7, 1.3)),
    "route_shape": Parameter(1.0, (_TINY, 100), (1, 5)),
    "route_scale": Parameter(0.0, (0, 1000), (0.1, 3)),
}

# What the compiled model reads: the depletion curve is one field.
PARAMETER_RECORD = np.dtype(
    [(name, float) for name in PARAMETERS if name not in _CURVE_NAMES] + [("adc", float, CURVE_POINTS)]
)


def parameter_sets(given: Mapping[str, ArrayLike]) -> np.ndarray:
    """Records of complete parameters, shaped (sets, sites), from arrays that broadcast to that shape.

    A value that is given wins. One that is absent or NaN is derived from the soil and vegetation properties,
    those from `soil_class` and `vegetation_class`, and the rest take their default. Names that the model does
    not use are ignored, so another model's table can serve. `parameter_faults` checks the result.
    """
    known = {name: values for name, values in expand_classes(given).items() if name in PARAMETERS}

    def choose(name: str, fallback: ArrayLike) -> np.ndarray:
        values = known.get(name, np.array(np.nan))
        return np.where(np.isnan(values), fallback, values)

    complete = {name: choose(name, p.default) for name, p in PARAMETERS.items() if p.default is not None}
    with np.errstate(invalid="ignore", divide="ignore"):  # impossible soils are named by parameter_faults
        complete |= {name: choose(name, values) for name, values in _derive(complete).items()}
    records = np.empty(np.broadcast_shapes((1, 1), *(v.shape for v in complete.values())), PARAMETER_RECORD)
    for name, values in complete.items():
        _field(records, name)[...] = values
    return records


def parameter_faults(records: np.ndarray) -> np.ndarray:
    """For each record, why the model cannot run with it; empty text where it can."""
    faults = np.full(records.shape, "", dtype=object)
    for is_sound, rule in reversed(list(_rules(records))):
        faults[~is_sound] = rule
    return faults


def _rules(p: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    yield p["wilting_point"] < p["field_capacity"], "wilting_point must be below field_capacity"
    yield p["field_capacity"] < p["porosity"], "field_capacity must be below porosity"
    for name, parameter in PARAMETERS.items():
        low, high = parameter.limits
        values = _field(p, name)
        yield np.isfinite(values) & (values >= low) & (values <= high), f"{name} must be {low:g} to {high:g}"
    yield p["pctim"] + p["adimp"] < 1, "pctim and adimp must add up to less than 1"


def _field(records: np.ndarray, name: str) -> np.ndarray:
    return records["adc"][..., _CURVE_NAMES.index(name)] if name in _CURVE_NAMES else records[name]


def _derive(site: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """SAC-SMA's parameters from the soil (after Koren et al. 2000), and evaporative demand from the cover."""
    porosity, capacity, wilting = site["porosity"], site["field_capacity"], site["wilting_point"]
    tension, free, depth = capacity - wilting, porosity - capacity, 1000 * site["soil_depth_m"]
    # The upper zone's free water is the curve-number method's initial abstraction, for pasture on soil
    # groups D to A.
    curve_number = np.interp(np.log(site["k_sat"]), np.log([2e-7, 1.3e-6, 6e-6, 2e-5]), [84, 79, 69, 49])
    upper = np.minimum(5.08 * (1000 / curve_number - 10) / free, depth / 2)
    lower = depth - upper
    fineness = (wilting / porosity) ** 1.6
    uzk = 1 - (capacity / porosity) ** 1.6
    lzsk = uzk / (1 + 2 * (1 - wilting))
    # Recession of an aquifer drained by 2.5 km of stream per km².
    recession = np.pi**2 * site["k_sat"] * 86400 * 2.5e-3**2 * lower / 1000 / (3.5 * free**1.66)
    lzpk = np.minimum(np.maximum(-np.expm1(-recession), 0.001), lzsk)
    lzfsm, lzfpm = free * lower * fineness, free * lower * (1 - fineness)
    drainage = lzfsm * lzsk + lzfpm * lzpk
    return {
        "uztwm": tension * upper,
        "uzfwm": free * upper,
        "lztwm": tension * lower,
        "lzfsm": lzfsm,
        "lzfpm": lzfpm,
        "uzk": uzk,
        "lzsk": lzsk,
        "lzpk": lzpk,
        "zperc": (tension + free) * lower / drainage - 1,
        "rexp": np.sqrt(wilting / 0.029),
        "pfree": fineness,
        "peadj": _penman_denominator(np.array(100.0)) / _penman_denominator(site["rsmin"]),
    }


def _penman_denominator(leaf_resistance: np.ndarray) -> np.ndarray:
    """At 20 °C in a wind of 2 m/s, with the reference grass's sunlit leaf area; its leaves have 100 s/m."""
    return 0.145 + 0.067 * (1 + leaf_resistance / 1.44 / 104)
