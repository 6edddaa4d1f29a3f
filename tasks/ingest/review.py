"""Flag doubtful values, and derive each site's one value from its sensors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...lib.quality import soil, stuck
from ...warehouse.project.datasets import Series
from ...warehouse.time_series import EMPTY, Extent, SeriesByKey, SeriesKey, TimeSeries, flag_code
from ...warehouse.variables import VARIABLES
from ..sources.clock import usual_interval
from .sensor_choice import SensorChoice, choose_sensors
from .site_value import site_value

_FREEZING_K = 273.15
_OWN_FLAGS = {name: flag_code(name) for name in ("range", "frozen", "spike", "jump", "plateau", "stuck")}
_NEVER_STILL = re.compile(r"soil_moisture.*|.*_heat|net_radiation|longwave_.*|(air|surface)_temperature|nee")
"""Others, such as rain, snow, flow and the temperature of thawing soil, can truly be still for months."""
_WHOLE_RECORD = 2**60


@dataclass(frozen=True)
class QualityReview:
    """A `Review` for `store_deliveries`."""

    section: Series
    role: str

    def reach(self, extents: Mapping[SeriesKey, Extent]) -> int:
        """How far in time a value can affect others, in microseconds."""
        if self.plan(extents).has_joints:
            return _WHOLE_RECORD
        variables = {key.variable for key in extents} if self.role == "observations" else set()
        has_soil = any(variable.startswith("soil_moisture") for variable in variables)
        may_stick = any(map(self._may_stick, variables))
        return max(soil.REACH_SECONDS * has_soil, stuck.REACH_SECONDS * may_stick) * 10**6

    def plan(self, extents: Mapping[SeriesKey, Extent]) -> SensorChoice:
        return choose_sensors(extents, self.section.sensors)

    def apply(self, tracks: SeriesByKey, extents: Mapping[SeriesKey, Extent]) -> SeriesByKey:
        choice = self.plan(extents)
        checked = {key: self._in_range(key, track) for key, track in tracks.items()}
        if self.role == "observations":
            gauges = [track for key, track in checked.items() if key.variable == "precipitation"]
            for key, track in checked.items():
                if key.variable.startswith("soil_moisture"):
                    thermometers = [checked.get(other, EMPTY) for other in choice.thermometers.get(key, ())]
                    track = self._soil(track, thermometers, gauges)
                if self._may_stick(key.variable):
                    track = _flagged(track, stuck.stuck_values(track.time // 10**6, track.value), "stuck")
                checked[key] = track
        for variable, weights in choice.derived.items():
            checked[SeriesKey(next(iter(extents)).site, variable)] = site_value(checked, weights)
        return checked

    def _may_stick(self, variable: str) -> bool:
        return "stuck" in self.section.checks and _NEVER_STILL.fullmatch(variable) is not None

    def _in_range(self, key: SeriesKey, track: TimeSeries) -> TimeSeries:
        """The track with its provider's flags and the range's, but none from an earlier review."""
        if track.flag.any():
            track = track._replace(
                flag=np.where(np.isin(track.flag, list(_OWN_FLAGS.values())), 0, track.flag)
            )
        low, high = VARIABLES[key.variable].limits(is_simulated=self.role in ("models", "satellite"))
        if "range" not in self.section.checks:
            low, high = -1e30, 1e30
        is_outside = (track.value < low) | (track.value > high)
        return _flagged(track, is_outside, "range")

    def _soil(
        self, track: TimeSeries, thermometers: list[TimeSeries], gauges: list[TimeSeries]
    ) -> TimeSeries:
        checks = self.section.checks
        usable = np.flatnonzero(track.flag == 0)
        for thermometer in thermometers if "frozen" in checks else ():
            frozen = thermometer.take((thermometer.flag == 0) & (thermometer.value < _FREEZING_K - 1e-4))
            track = _flagged(track, frozen.find(track.time)[0], "frozen")
        if len(usable):
            seconds = track.time[usable] // 10**6
            step = int(np.median(track.interval)) or usual_interval(seconds) or 0
            wet = [gauge.time[(gauge.value > 0) & (gauge.flag != _OWN_FLAGS["range"])] for gauge in gauges]
            rain = np.sort(np.concatenate(wet)) // 10**6 if wet else None
            for name, is_faulty in (
                soil.soil_faults(seconds, track.value[usable], step, rain)._asdict().items()
            ):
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
