"""Which of a site's sensors stand for it. The choice rests on whole records, so it holds for all times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...lib.quality.joints import LONG_ABSENCE_SECONDS
from ...warehouse.time_series import Extent, SeriesKey
from ...warehouse.variables import LAYERS
from ..sources.layers import sensor_weights

_NEARLY_AS_LONG = 0.8
_SHORTEST_DEPTH = 0.5
_SAME_DEPTH_M = 0.03
_TOPSOIL_M = 0.105
_LONG_ABSENCE = LONG_ABSENCE_SECONDS * 10**6

Succession = tuple[SeriesKey, ...]
"""The sensors of one place: the main one, then those that stand in where the ones before have no record."""


@dataclass(frozen=True)
class SensorChoice:
    derived: dict[str, dict[Succession, float]]
    """By variable, the weight of each place in the site's one value."""
    thermometers: dict[SeriesKey, Succession]
    """For a series of soil moisture, the soil temperature that tells whether it is frozen."""

    @property
    def has_joints(self) -> bool:
        return any(len(place) > 1 for places in self.derived.values() for place in places)


def choose_sensors(extents: Mapping[SeriesKey, Extent], preferred: Sequence[str] = ()) -> SensorChoice:
    """`extents` are those of a site's delivered records."""
    records = _Records(extents, preferred)
    by_variable: dict[str, list[SeriesKey]] = {}
    for key in extents:
        by_variable.setdefault(key.variable, []).append(key)
    probes, thermometers = (by_variable.get(name, []) for name in ("soil_moisture", "soil_temperature"))
    given = {key.variable for key in extents if key.sensor is None}
    derived = {
        variable: {records.succession(keys): 1.0}
        for variable, keys in by_variable.items()
        if variable not in (*given, "soil_moisture", "soil_temperature")
    }
    if "soil_temperature" not in given:
        top = [place for depth, place in records.profile(thermometers).items() if depth <= _TOPSOIL_M]
        if places := top or [(key,) for key in _top_of_no_depth(thermometers)]:
            derived["soil_temperature"] = {records.lasting(places)[0]: 1.0}
    profile = records.profile(probes)
    for layer, bottom in LAYERS.items():
        if layer not in by_variable and (weights := records.layer(profile, bottom)):
            derived[layer] = weights
    beside = {}
    for key, extent in extents.items():
        if key.variable.startswith("soil_moisture"):
            meanwhile = [other for other in thermometers if _overlap(extents[other], extent) >= 0]
            if near := _beside(key, meanwhile):
                beside[key] = records.succession(near)
    return SensorChoice(derived, beside)


@dataclass(frozen=True)
class _Records:
    extents: Mapping[SeriesKey, Extent]
    preferred: Sequence[str]

    def succession(self, keys: Sequence[SeriesKey]) -> Succession:
        """Each stand-in is the nearest in time to those before it, so that neighbours can be compared."""
        chosen: Succession = (self._best(keys),)
        while others := [key for key in keys if key not in chosen and self._stands_in(key, chosen)]:
            gaps = {key: max(-_overlap(self.extents[key], self._extent(chosen)), 0) for key in others}
            chosen += (self._best([key for key in others if gaps[key] == min(gaps.values())]),)
        return chosen

    def profile(self, keys: Sequence[SeriesKey]) -> dict[float, Succession]:
        """By depth, from the top down. A probe that replaced one at nearly its depth takes its place."""
        depths = sorted({key.depth_m for key in keys if key.depth_m is not None})
        places = {depth: self.succession([key for key in keys if key.depth_m == depth]) for depth in depths}
        profile: dict[float, Succession] = {}
        for depth, place in sorted(places.items(), key=lambda item: -self._extent(item[1]).n):
            replaced = [
                other
                for other, its in profile.items()
                if _is_near(depth, other) and _follows(self._extent(place), self._extent(its))
            ]
            if replaced:
                profile[min((abs(other - depth), other) for other in replaced)[1]] += place
            else:
                profile[depth] = place
        return dict(sorted(profile.items()))

    def lasting(self, places: Sequence[Succession]) -> list[Succession]:
        longest = max((self._extent(place).n for place in places), default=0)
        return [place for place in places if self._extent(place).n >= _SHORTEST_DEPTH * longest]

    def layer(self, profile: Mapping[float, Succession], bottom: float) -> dict[Succession, float]:
        """A layer needs a value at all its depths, so a short record is left out if it can be."""
        lasting = self.lasting(list(profile.values()))
        together: list[Succession] = []
        for place in lasting:
            if not any(_follows(self._extent(place), self._extent(above)) for above in together):
                together.append(place)
        for places in (together, lasting, list(profile.values())):
            depths = [depth for depth, place in profile.items() if place in places]
            if (weights := sensor_weights(depths, bottom)) is not None:
                return {place: float(w) for place, w in zip(places, weights, strict=True) if w > 0}
        return {}

    def _best(self, keys: Sequence[SeriesKey]) -> SeriesKey:
        if named := [key for sensor in self.preferred for key in keys if key.sensor == sensor]:
            return min((key for key in named if key.sensor == named[0].sensor), key=_name)
        # Near ties go by name, so that the choice does not change from one day to the next.
        longest = max(self.extents[key].n for key in keys)
        return min((key for key in keys if self.extents[key].n >= _NEARLY_AS_LONG * longest), key=_name)

    def _stands_in(self, key: SeriesKey, place: Succession) -> bool:
        own, joined = self.extents[key], self._extent(place)
        if _follows(own, joined):
            return True
        # Other sensors that run side by side, such as above and below a canopy, measure different things.
        if not key.variable.startswith("soil_"):
            return False
        step = (own.last - own.first) / max(own.n - 1, 1)
        absence = joined.last - joined.first - joined.n * step
        return max(joined.first - own.first, own.last - joined.last, absence) >= _LONG_ABSENCE

    def _extent(self, place: Succession) -> Extent:
        """Of the joined record. Its count is an estimate."""
        joined, *others = (self.extents[key] for key in place)
        for own in others:
            share = 1 - max(_overlap(own, joined), 0) / max(own.last - own.first, 1)
            n = joined.n + round(share * own.n)
            joined = Extent(n, min(joined.first, own.first), max(joined.last, own.last))
        return joined


def _overlap(one: Extent, other: Extent) -> int:
    """Negative for a gap."""
    return min(one.last, other.last) - max(one.first, other.first)


def _follows(one: Extent, other: Extent) -> bool:
    """Whether one record comes after the other, rather than beside it."""
    return 2 * _overlap(one, other) < min(one.last - one.first, other.last - other.first)


def _name(key: SeriesKey) -> tuple[int, str, float]:
    return len(key.sensor or ""), key.sensor or "", key.depth_m or 0


def _is_near(depth: float, other: float) -> bool:
    return max(depth, other) <= _TOPSOIL_M or abs(depth - other) <= max(_SAME_DEPTH_M, 0.25 * depth)


def _top_of_no_depth(thermometers: Sequence[SeriesKey]) -> list[SeriesKey]:
    """Towers number their soil layers from the top, so the first by name is the shallowest."""
    return sorted((key for key in thermometers if key.depth_m is None), key=_name)[:1]


def _beside(probe: SeriesKey, thermometers: Sequence[SeriesKey]) -> list[SeriesKey]:
    """Those at the probe's depth. For topsoil, failing that, those of the top layer or of no stated depth."""
    if probe.depth_m is None and probe.variable == "soil_moisture":
        return []
    depth = probe.depth_m or 0
    distances = {
        key: abs(key.depth_m - depth)
        for key in thermometers
        if key.depth_m is not None and _is_near(depth, key.depth_m)
    }
    if distances:
        return [key for key, distance in distances.items() if distance == min(distances.values())]
    return _top_of_no_depth(thermometers) if depth <= _TOPSOIL_M else []
