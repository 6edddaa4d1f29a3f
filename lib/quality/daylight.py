"""Check a record's clock against the sun, and a flux's sign against daylight."""

import numpy as np

_FEWEST_TIMES_OF_DAY = 8
_FEWEST_LIT_TIMES = 3
_FLANK_HOURS = 1


def solar_hours(utc_hours: np.ndarray, day_of_year: np.ndarray, longitude: float) -> np.ndarray:
    """Hours after solar noon, from −12 to 12. The equation of time is FAO-56's equation 32."""
    b = 2 * np.pi * (day_of_year - 81) / 364
    seasonal = 0.1645 * np.sin(2 * b) - 0.1255 * np.cos(b) - 0.025 * np.sin(b)
    return (utc_hours + longitude / 15 + seasonal) % 24 - 12


def minutes_late(hours: np.ndarray, cycle: np.ndarray, period: np.ndarray, least_swing: float) -> float:
    """How long after solar noon a daily cycle is centred; NaN if it is too faint or too sparse to tell.

    `cycle` has one value for each time of day (`hours`, solar) in each `period`, such as a month. Each period
    gives the phase of its first harmonic, and their median is returned. Only periods that cover the whole
    day count.
    """
    if not len(hours):
        return np.nan
    order = np.lexsort((hours, period))
    angle, values = hours[order] * np.pi / 12, cycle[order]
    _, starts, counts = np.unique(period[order], return_index=True, return_counts=True)
    following = np.roll(angle, -1)
    following[starts + counts - 1] = angle[starts] + 2 * np.pi
    gaps = following - angle
    # Part of a day has a lopsided harmonic, whatever the clock.
    is_even = np.maximum.reduceat(gaps, starts) < 1.5 * np.minimum.reduceat(gaps, starts)
    swings = np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)
    is_telling = (counts >= _FEWEST_TIMES_OF_DAY) & is_even & (swings >= least_swing)
    if not is_telling.any():
        return np.nan
    return _median_minutes(np.angle(np.add.reduceat(values * np.exp(1j * angle), starts)[is_telling]))


def minutes_late_by_day(
    hours: np.ndarray, cycle: np.ndarray, period: np.ndarray, least_swing: float
) -> float:
    """As `minutes_late`, for records that cover only a part of the day.

    While the sun is up, its height follows a cosine. One is fitted to each period's high values, and its
    peak counts if it lies among them.
    """
    phases = []
    for each in np.unique(period):
        values = cycle[period == each]
        is_lit = values > values.max() / 4
        if is_lit.sum() < _FEWEST_LIT_TIMES or values.max() < least_swing:
            continue
        angle = hours[period == each][is_lit] * np.pi / 12
        design = np.column_stack([np.ones(len(angle)), np.cos(angle), np.sin(angle)])
        _, cosine, sine = np.linalg.lstsq(design, values[is_lit])[0]
        phase = np.arctan2(sine, cosine)
        from_peak = np.angle(np.exp(1j * (angle - phase))) * 12 / np.pi
        has_both_flanks = from_peak.min() <= -_FLANK_HOURS and from_peak.max() >= _FLANK_HOURS
        if has_both_flanks and np.abs(from_peak).max() < 10 and np.hypot(cosine, sine) >= least_swing / 2:
            phases.append(phase)
    return _median_minutes(np.array(phases)) if phases else np.nan


def _median_minutes(phases: np.ndarray) -> float:
    centre = np.angle(np.exp(1j * phases).sum())
    median = centre + np.median(np.angle(np.exp(1j * (phases - centre))))
    return float(median * 720 / np.pi)


def midday_and_night(hours: np.ndarray, means: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The mean within three hours of solar noon, and of midnight. NaN where there is nothing."""

    def mean(chosen: np.ndarray) -> float:
        return float(np.average(means[chosen], weights=counts[chosen])) if chosen.any() else np.nan

    return mean(np.abs(hours) <= 3), mean(np.abs(hours) >= 9)
