"""One step of the SNOW-17 temperature-index snow model (Anderson 1973, 2006).

`p` is a record of parameters under the National Weather Service's names, with melt factors per 6 hours, and
`s` a record of the pack. Water is in mm, temperatures in °C and pressure in hPa.
"""

import math

import numpy as np
from numba import njit

PACK = (
    "ice",
    "liquid",
    "heat_deficit",
    "temperature_index",
    "peak_water",  # of this accumulation season
    "curve_water",  # where the pack left its depletion curve when fresh snow fell
    "curve_cover",
    "full_cover_water",  # the fresh snow hides all the ground down to this
    "draining",
)
LAG_SLOTS = 7  # meltwater takes at most 5.33 hours to pass through the pack
CURVE_POINTS = 11


def melt_season(day: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """Where the melt factor stands on each date, between its winter minimum (0) and summer maximum (1)."""
    day = np.asarray(day, "datetime64[D]")
    # Counted from the last 21 March, or in the south from the last 21 September.
    spring_month = np.where(latitude < 0, 8, 2)
    months = (day - 20).astype("datetime64[M]").astype(int)
    spring = (months - (months - spring_month) % 12).astype("datetime64[M]").astype("datetime64[D]") + 20
    days = (day - spring).astype(int)
    season = 0.5 + 0.5 * np.sin(2 * np.pi * days / 366)
    # Beyond 54° the sun is too low for the factor to rise before spring.
    polar = np.interp(days, [-3, 37, 147, 187], [0, 1, 1, 0], period=365)
    return np.where(np.abs(latitude) < 54, season, season * polar)


@njit(cache=True, error_model="numpy")
def snow17_step(
    p: np.record,
    s: np.record,
    precipitation: float,
    temperature: float,
    pressure: float,
    season: float,
    hours: float,
) -> float:
    """Advance `s` in place. Returns the rain and meltwater that reach the soil."""
    surface = min(temperature, 0.0)
    is_snowing = temperature <= p.pxtemp
    snow = precipitation * p.scf if is_snowing else 0.0
    rain = 0.0 if is_snowing else precipitation
    if snow > 0.0:
        _accumulate(s, snow, surface, hours)
    if s.ice == 0.0:
        return rain
    ground_melt = p.daygm * hours / 24.0
    if s.ice <= ground_melt:
        return rain + _vanish(s)

    periods = hours / 6.0
    melt_factor = p.mfmin + season * (p.mfmax - p.mfmin)
    cooling = p.nmf * periods * melt_factor / p.mfmax * (s.temperature_index - surface)
    memory = (1.0 - p.tipm) ** periods
    s.temperature_index = min(temperature + memory * (s.temperature_index - temperature), 0.0)
    melt = 0.0125 * rain * max(temperature, 0.0)
    if rain > 0.25 * hours:
        melt = max(melt + _storm_melt(p.uadj * periods, temperature, pressure, hours), 0.0)
    else:
        melt += melt_factor * periods * max(temperature - p.mbase, 0.0)

    cover = _cover(p, s)
    melt *= cover
    ground_ice, ground_liquid = cover * ground_melt, cover * ground_melt * s.liquid / s.ice
    s.ice -= ground_ice
    s.liquid -= ground_liquid
    if melt >= s.ice:
        return rain + ground_ice + ground_liquid + _vanish(s)
    s.ice -= melt
    deficit = max(s.heat_deficit + cover * cooling, 0.0) - surface * snow / 160.0
    s.heat_deficit = min(deficit, 0.33 * s.ice)
    excess = _retain(p, s, melt + cover * rain)
    _delay(s, excess, hours)
    outflow = _release(s, cover, hours)
    _cover(p, s)  # moves the pack along its depletion curve
    return outflow + ground_ice + ground_liquid + (1.0 - cover) * rain


@njit(cache=True)
def snow_water(s: np.record) -> float:
    """All the water in the pack, including meltwater on its way down."""
    total = s.ice + s.liquid + s.draining
    for slot in range(LAG_SLOTS):
        total += s.lagged[slot]
    return total


@njit(cache=True)
def _accumulate(s: np.record, snow: float, surface: float, hours: float) -> None:
    water = s.ice + s.liquid
    if water >= s.full_cover_water:
        s.curve_water = min(s.curve_water, water)
    s.full_cover_water = min(s.full_cover_water, water) + 0.75 * snow
    s.ice += snow
    if water + snow >= 3.0 * s.curve_water:  # so much fresh snow starts a new season
        s.peak_water = water + snow
    if snow > 1.5 * hours:
        s.temperature_index = surface


@njit(cache=True)
def _storm_melt(wind: float, temperature: float, pressure: float, hours: float) -> float:
    """Energy balance under overcast air at 90% humidity: longwave, condensation and sensible heat."""
    vapour = 0.9 * 2.7489e8 * math.exp(-4278.63 / (temperature + 242.792))
    longwave = 0.0612 * hours * ((0.01 * (temperature + 273.0)) ** 4 - 55.55)
    return longwave + 8.5 * wind * (vapour - 6.11 + 0.00057 * pressure * temperature)


@njit(cache=True, error_model="numpy")
def _cover(p: np.record, s: np.record) -> float:
    """The share of the ground under snow."""
    water = s.ice + s.liquid
    s.peak_water = max(s.peak_water, water)
    complete = min(s.peak_water, p.si)
    if water >= complete:
        s.curve_water = s.full_cover_water = water
        return 1.0
    if water <= s.curve_water:
        position = (CURVE_POINTS - 1) * water / complete
        point = min(int(position), CURVE_POINTS - 2)
        s.curve_cover = p.adc[point] + (p.adc[point + 1] - p.adc[point]) * (position - point)
        s.curve_water = s.full_cover_water = water
        return max(s.curve_cover, 0.05)
    if water >= s.full_cover_water:
        return 1.0
    fresh = (water - s.curve_water) / (s.full_cover_water - s.curve_water)
    return max(s.curve_cover + (1.0 - s.curve_cover) * fresh, 0.05)


@njit(cache=True)
def _retain(p: np.record, s: np.record, water: float) -> float:
    """Refreeze water against the heat deficit and hold what the ice can. Returns the rest."""
    room = p.plwhc * (s.ice + s.heat_deficit) - s.liquid
    excess = water - s.heat_deficit - room
    # A pack that has shrunk below its liquid content also refreezes from that content.
    frozen = s.heat_deficit if excess >= 0.0 else min(water, s.heat_deficit)
    excess = max(excess, 0.0)
    s.ice += frozen
    s.heat_deficit -= frozen
    s.liquid += water - frozen - excess
    if s.heat_deficit == 0.0:
        s.temperature_index = 0.0
    return excess


@njit(cache=True, error_model="numpy")
def _delay(s: np.record, excess: float, hours: float) -> None:
    """Queue excess water: a trickle through deep snow waits longest."""
    if excess < 0.1 or s.ice < 1.0:
        s.lagged[0] += excess
        return
    parts = max(int((4.0 * excess) ** 0.3 + 0.5), 1)
    for part in range(parts):
        depth_ratio = 0.005 * hours * s.ice * parts / (excess * (part + 0.5))
        steps = 5.33 * (1.0 - math.exp(-depth_ratio)) / hours
        slot = int(steps)
        s.lagged[slot] += (1.0 - steps + slot) * excess / parts
        s.lagged[slot + 1] += (steps - slot) * excess / parts


@njit(cache=True, error_model="numpy")
def _release(s: np.record, cover: float, hours: float) -> float:
    """Pass the water that is due through a linear reservoir, hour by hour. Returns the outflow."""
    due = s.lagged[0]
    for slot in range(LAG_SLOTS - 1):
        s.lagged[slot] = s.lagged[slot + 1]
    s.lagged[LAG_SLOTS - 1] = 0.0
    held = s.draining + due
    left = 0.0
    if held >= 0.1:
        inflow, inches = due / hours, 25.4 * cover
        kept = 1.0 - 1.0 / (5.0 * math.exp(-500.0 * inflow / inches / (s.ice / inches) ** 1.3) + 1.0)
        left = s.draining
        for _ in range(int(hours)):
            left = (left + inflow) * kept
    s.draining = left if left > 0.001 else 0.0
    return held - s.draining


@njit(cache=True)
def _vanish(s: np.record) -> float:
    water = snow_water(s)
    s.ice = s.liquid = s.heat_deficit = s.temperature_index = s.draining = 0.0
    s.peak_water = s.curve_water = s.curve_cover = s.full_cover_water = 0.0
    for slot in range(LAG_SLOTS):
        s.lagged[slot] = 0.0
    return water
