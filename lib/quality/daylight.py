"""Check a record's clock against the sun, and a flux's sign against daylight."""

import numpy as np

_FEWEST_TIMES_OF_DAY = 8


def solar_hours(utc_hours: np.ndarray, day_of_year: np.ndarray, longitude: float) -> np.ndarray:
    """Hours after solar noon, from −12 to 12. The equation of time is FAO-56's equation 32."""
    b = 2 * np.pi * (day_of_year - 81) / 364
    seasonal = 0.1645 * np.sin(2 * b) - 0.1255 * np.cos(b) - 0.025 * np.sin(b)
    return (utc_hours + longitude / 15 + seasonal) % 24 - 12


def minutes_late(hours: np.ndarray, cycle: np.ndarray, period: np.ndarray, least_swing: float) -> float:
    """How long after solar noon a daily cycle is centred; NaN if it is too faint or too sparse to tell.

    `cycle` has one value for each time of day (`hours`, solar) in each `period`, such as a month. Each period
    gives the phase of its first harmonic, and their median is returned.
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
    phases = np.angle(np.add.reduceat(values * np.exp(1j * angle), starts)[is_telling])
    centre = np.angle(np.exp(1j * phases).sum())
    median = centre + np.median(np.angle(np.exp(1j * (phases - centre))))
    return float(median * 720 / np.pi)


def midday_and_night(hours: np.ndarray, means: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The mean within three hours of solar noon, and of midnight. NaN where there is nothing."""

    def mean(chosen: np.ndarray) -> float:
        return float(np.average(means[chosen], weights=counts[chosen])) if chosen.any() else np.nan

    return mean(np.abs(hours) <= 3), mean(np.abs(hours) >= 9)
