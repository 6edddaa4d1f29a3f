"""Flag doubtful values, and derive each site's one value from its sensors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...lib.quality.soil import REACH_SECONDS, soil_faults
from ...warehouse.project.datasets import Series
from ...warehouse.time_series import DERIVED, EMPTY, Extent, SeriesByKey, SeriesKey, TimeSeries, flag_code
from ...warehouse.variables import VARIABLES
from ..sources.clock import usual_interval
from .plan import Plan, plan_site

_FREEZING_K = 273.15
_OWN_FLAGS = {name: flag_code(name) for name in ("range", "frozen", "spike", "jump", "plateau")}
_ABSURD = 3
"""A simulated value is flagged only this many widths outside the range, since its errors must be scored."""


@dataclass(frozen=True)
class QualityReview:
    """A `Review` for `store_deliveries`."""

    section: Series
    role: str

    def reach(self, extents: Mapping[SeriesKey, Extent]) -> int:
        has_soil = any(key.variable.startswith("soil_moisture") for key in extents)
        return REACH_SECONDS * 10**6 if has_soil and self.role == "observations" else 0

    def plan(self, extents: Mapping[SeriesKey, Extent]) -> Plan:
        return plan_site({key: extent.n for key, extent in extents.items()}, self.section.sensors)

    def apply(self, tracks: SeriesByKey, extents: Mapping[SeriesKey, Extent]) -> SeriesByKey:
        plan = self.plan(extents)
        checked = {key: self._in_range(key, track) for key, track in tracks.items()}
        if self.role == "observations":
            gauges = [track for key, track in checked.items() if key.variable == "precipitation"]
            for key in [key for key in checked if key.variable.startswith("soil_moisture")]:
                thermometer = (
                    checked.get(plan.thermometers[key], EMPTY) if key in plan.thermometers else EMPTY
                )
                checked[key] = self._soil(checked[key], thermometer, gauges)
        for variable, weights in plan.derived.items():
            parts = [(checked.get(key, EMPTY), weight) for key, weight in weights.items()]
            checked[SeriesKey(next(iter(weights)).site, variable)] = _weighted_mean(parts)
        return checked

    def _in_range(self, key: SeriesKey, track: TimeSeries) -> TimeSeries:
        """The track with its provider's flags and the range's, but none from an earlier review."""
        if track.flag.any():
            track = track._replace(
                flag=np.where(np.isin(track.flag, list(_OWN_FLAGS.values())), 0, track.flag)
            )
        known = VARIABLES[key.variable]
        slack = _ABSURD * (known.highest - known.lowest) * (self.role in ("models", "satellite"))
        if "range" not in self.section.checks:
            slack = 1e30
        is_outside = (track.value < known.lowest - slack) | (track.value > known.highest + slack)
        return _flagged(track, is_outside, "range")

    def _soil(self, track: TimeSeries, thermometer: TimeSeries, gauges: list[TimeSeries]) -> TimeSeries:
        checks = self.section.checks
        usable = np.flatnonzero(track.flag == 0)
        if "frozen" in checks:
            frozen = thermometer.take((thermometer.flag == 0) & (thermometer.value < _FREEZING_K - 1e-4))
            track = _flagged(track, frozen.find(track.time)[0], "frozen")
        if len(usable):
            seconds = track.time[usable] // 10**6
            step = int(np.median(track.interval)) or usual_interval(seconds) or 0
            wet = [gauge.time[(gauge.value > 0) & (gauge.flag != _OWN_FLAGS["range"])] for gauge in gauges]
            rain = np.sort(np.concatenate(wet)) // 10**6 if wet else None
            for name, is_faulty in soil_faults(seconds, track.value[usable], step, rain)._asdict().items():
                if name in checks:
                    chosen = np.zeros(track.size, bool)
                    chosen[usable[is_faulty]] = True
                    track = _flagged(track, chosen, name)
        return track


def _flagged(track: TimeSeries, chosen: np.ndarray, reason: str) -> TimeSeries:
    """A value keeps the first reason that it was given."""
    if not chosen.any():
        return track
    return track._replace(flag=np.where(chosen & (track.flag == 0), _OWN_FLAGS[reason], track.flag))


def _weighted_mean(parts: list[tuple[TimeSeries, float]]) -> TimeSeries:
    """At the times that all tracks have. A flag on any of them is passed on."""
    (total, first_weight), *others = parts
    if others:
        total = total._replace(value=total.value * first_weight)
    for track, weight in others:
        is_shared, index = track.find(total.time)
        total, other = total.take(is_shared), track.take(index[is_shared])
        flag = np.where(total.flag == 0, other.flag, total.flag)
        total = total._replace(value=total.value + weight * other.value, flag=flag)
    return total._replace(source=np.broadcast_to(np.int32(DERIVED), total.size))
