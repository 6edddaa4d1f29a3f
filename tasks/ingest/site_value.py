"""A site's one value: join each place's successive sensors, weigh the places, and mark the joints."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...lib.quality.joints import level_difference, stretches_to_fill
from ...warehouse.tables.checks import JOINT
from ...warehouse.time_series import DERIVED, EMPTY, SeriesByKey, SeriesKey, TimeSeries, flag_code, in_order
from .sensor_choice import Succession


class _Stretch(NamedTuple):
    """Where a stand-in serves."""

    key: SeriesKey
    first: int
    last: int
    excess: float | None
    """What was subtracted to bring it to the main probe's level. None if the two could not be compared."""


def site_value(series: SeriesByKey, weights: Mapping[Succession, float]) -> TimeSeries:
    """The first value after each change of sensor is flagged, so the change never passes for wetting."""
    parts, joints = [], list[tuple[int, str]]()
    for place, weight in weights.items():
        joined, stretches = _joined(series, place)
        parts.append((joined, weight))
        joints += _joints(joined, place[0], stretches)
    total = _weighted_mean(parts)
    marks: dict[int, list[str]] = {}
    for time, text in joints:
        if 0 < (index := int(np.searchsorted(total.time, time))) < total.size:
            marks.setdefault(index, []).append(text)
    if marks:
        total = total._replace(flag=total.flag.copy())
        total.flag[list(marks)] = [flag_code(JOINT + "; ".join(texts)) for texts in marks.values()]
    return total._replace(source=np.broadcast_to(np.int32(DERIVED), total.size))


def _joined(series: SeriesByKey, place: Succession) -> tuple[TimeSeries, list[_Stretch]]:
    joined, stretches = series.get(place[0], EMPTY), []
    for key in place[1:]:
        own = series.get(key, EMPTY)
        offered = _working(own)
        for run in stretches_to_fill(_working(joined) // 10**6, offered // 10**6):
            first, last = int(offered[run][0]), int(offered[run][-1])
            part = own.between(first, last)
            excess = _excess(joined, own, part) if key.variable.startswith("soil_moisture") else None
            if excess:
                part = part._replace(value=np.clip(part.value - excess, 0, 1))
            joined = in_order([joined.take((joined.time < first) | (joined.time > last)), part])
            stretches.append(_Stretch(key, first, last, excess))
    return joined, stretches


def _working(series: TimeSeries) -> np.ndarray:
    """The times at which a sensor was in order, as it also is in frozen soil."""
    return series.time[np.isin(series.flag, [0, flag_code("frozen")])]


def _excess(joined: TimeSeries, own: TimeSeries, part: TimeSeries) -> float | None:
    """From the stand-in's whole record if it ran beside the others, else from the ends of this part."""
    joined, own, part = (each.take(each.flag == 0) for each in (joined, own, part))
    other = own if joined.find(own.time)[0].any() else part
    return level_difference(joined.time // 10**6, joined.value, other.time // 10**6, other.value)


def _joints(joined: TimeSeries, main: SeriesKey, stretches: list[_Stretch]) -> list[tuple[int, str]]:
    """When each change of sensor happens, and its description."""
    if not stretches:
        return []
    serving = [_Stretch(main, 0, 0, 0.0), *stretches]
    owner = np.zeros(joined.size, int)
    for number, stretch in enumerate(stretches, 1):
        owner[(joined.time >= stretch.first) & (joined.time <= stretch.last)] = number
    changes = np.flatnonzero(np.diff(owner)) + 1
    pairs = ((index, serving[owner[index - 1]], serving[owner[index]]) for index in changes)
    return [
        (int(joined.time[index]), _described(old, new)) for index, old, new in pairs if old.key != new.key
    ]


def _described(old: _Stretch, new: _Stretch) -> str:
    has_moved = old.key.depth_m != new.key.depth_m
    names = (
        f"{key.sensor} at {key.depth_m:g} m" if has_moved and key.depth_m is not None else str(key.sensor)
        for key in (old.key, new.key)
    )
    if old.excess is None or new.excess is None:
        levels = "levels not compared"
    elif step := round(new.excess - old.excess, 3):
        levels = f"a step of {step:+g} m³/m³ removed"
    else:
        levels = "levels agree"
    return f"{' to '.join(names)}, {levels}"


def _weighted_mean(parts: list[tuple[TimeSeries, float]]) -> TimeSeries:
    """At the times that all parts have. A flag on any of them is passed on."""
    (total, first_weight), *others = parts
    if others:
        total = total._replace(value=total.value * first_weight)
    for part, weight in others:
        is_shared, index = part.find(total.time)
        total, other = total.take(is_shared), part.take(index[is_shared])
        flag = np.where(total.flag == 0, other.flag, total.flag)
        total = total._replace(value=total.value + weight * other.value, flag=flag)
    return total
