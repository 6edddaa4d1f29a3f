"""Which of a site's sensors stand for it. The choice rests on whole records, so it holds for all times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...warehouse.time_series import SeriesKey
from ...warehouse.variables import LAYERS
from ..sources.layers import sensor_weights

_NEARLY_AS_LONG = 0.8
_SHORTEST_DEPTH = 0.5
_SAME_DEPTH_M = 0.03
_TOPSOIL_M = 0.105


@dataclass(frozen=True)
class Plan:
    derived: dict[str, dict[SeriesKey, float]]
    """By variable, the weight of each sensor in the site's one value."""
    thermometers: dict[SeriesKey, SeriesKey]
    """For a series of soil moisture, the soil temperature that tells whether it is frozen."""


def plan_site(counts: Mapping[SeriesKey, int], preferred: Sequence[str] = ()) -> Plan:
    """`counts` are the lengths of a site's delivered records."""

    def best(keys: Sequence[SeriesKey]) -> SeriesKey:
        # Near ties go by name, so that the choice does not change from one day to the next.
        longest = max(counts[key] for key in keys)
        named = [key for sensor in preferred for key in keys if key.sensor == sensor]
        return (
            named[0] if named else min((k for k in keys if counts[k] >= _NEARLY_AS_LONG * longest), key=_name)
        )

    given = {key.variable for key in counts if key.sensor is None}
    by_variable: dict[str, list[SeriesKey]] = {}
    for key in counts:
        by_variable.setdefault(key.variable, []).append(key)
    derived = {
        variable: {best(keys): 1.0}
        for variable, keys in by_variable.items()
        if variable not in (*given, "soil_moisture", "soil_temperature")
    }
    probes = by_variable.get("soil_moisture", [])
    depths = sorted({key.depth_m for key in probes if key.depth_m is not None})
    profile = {depth: best([key for key in probes if key.depth_m == depth]) for depth in depths}
    for layer, bottom in LAYERS.items():
        if layer not in by_variable and (weights := _layer(profile, counts, bottom)):
            derived[layer] = weights
    thermometers = {}
    for key in counts:
        if key.variable.startswith("soil_moisture") and (
            near := _beside(key, by_variable.get("soil_temperature", []))
        ):
            thermometers[key] = best(near)
    return Plan(derived, thermometers)


def _name(key: SeriesKey) -> tuple[int, str]:
    return len(key.sensor or ""), key.sensor or ""


def _layer(
    profile: Mapping[float, SeriesKey], counts: Mapping[SeriesKey, int], bottom: float
) -> dict[SeriesKey, float]:
    """A layer needs a value at all its depths, so one with a short record is left out if it can be."""
    longest = max((counts[key] for key in profile.values()), default=0)
    lasting = {depth: key for depth, key in profile.items() if counts[key] >= _SHORTEST_DEPTH * longest}
    for chosen in (lasting, profile):
        if (weights := sensor_weights(list(chosen), bottom)) is not None:
            return {key: float(w) for key, w in zip(chosen.values(), weights, strict=True) if w > 0}
    return {}


def _beside(probe: SeriesKey, thermometers: Sequence[SeriesKey]) -> list[SeriesKey]:
    """Those at the probe's depth. For topsoil, failing that, those of the top layer or of no stated depth."""
    depth = probe.depth_m
    if depth is None and probe.variable == "soil_moisture":
        return []
    distances = {key: abs(key.depth_m - (depth or 0)) for key in thermometers if key.depth_m is not None}
    is_topsoil = (depth or 0) <= _TOPSOIL_M
    furthest = _TOPSOIL_M if is_topsoil else max(_SAME_DEPTH_M, 0.25 * (depth or 0))
    if (nearest := min(distances.values(), default=float("inf"))) <= furthest:
        return [key for key, distance in distances.items() if distance == nearest]
    # Towers number their soil layers from the top, so the first by name is the shallowest.
    return sorted((key for key in thermometers if key.depth_m is None), key=_name)[:1] if is_topsoil else []
