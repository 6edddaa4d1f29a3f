"""One step of the Sacramento soil moisture accounting model (Burnash et al. 1973).

`p` is a record of parameters and `s` a record of stores in mm, both under the National Weather Service's
names: uz and lz are the upper and lower zone; tw tension water; fw, fs and fp free, supplemental and primary
water; a final m is a capacity and a final c its content.
"""

import numpy as np
from numba import njit

STORES = ("uztwc", "uzfwc", "lztwc", "lzfsc", "lzfpc", "adimc")


@njit(cache=True, error_model="numpy")
def sacsma_step(p: np.record, s: np.record, water: float, demand: float, days: float) -> tuple[float, float]:
    """Advance `s` in place, given rain plus melt and evaporative demand. Returns runoff and evaporation."""
    pervious = 1.0 - p.pctim - p.adimp
    from_soil, from_impervious = _evaporate(p, s, demand)

    excess = max(water + s.uztwc - p.uztwm, 0.0)
    s.uztwc += water - excess
    s.adimc += water - excess
    direct, quick, base = _drain(p, s, excess, days)

    runoff = water * p.pctim + p.adimp * direct + pervious * (quick + base / (1.0 + p.side))
    riparian = min((demand - from_soil) * p.riva, runoff)
    s.adimc = max(s.adimc, s.uztwc)
    return runoff - riparian, pervious * from_soil + p.adimp * from_impervious + riparian


@njit(cache=True, error_model="numpy")
def _evaporate(p: np.record, s: np.record, demand: float) -> tuple[float, float]:
    """Take evaporation from the stores. Returns it for the pervious and the variably impervious area."""
    tension_capacity = p.uztwm + p.lztwm
    wanted = demand * s.uztwc / p.uztwm
    upper = min(wanted, s.uztwc)
    unmet = demand - upper
    upper_free = min(unmet, s.uzfwc) if wanted > s.uztwc else 0.0
    s.uztwc -= upper
    s.uzfwc -= upper_free
    unmet -= upper_free
    if s.uztwc * p.uzfwm < s.uzfwc * p.uztwm:
        fullness = (s.uztwc + s.uzfwc) / (p.uztwm + p.uzfwm)
        s.uztwc = p.uztwm * fullness
        s.uzfwc = p.uzfwm * fullness

    lower = min(unmet * s.lztwc / tension_capacity, s.lztwc)
    s.lztwc -= lower
    reserve = p.rserv * (p.lzfsm + p.lzfpm)
    fullness = (s.lztwc + s.lzfsc + s.lzfpc - reserve) / (p.lztwm + p.lzfsm + p.lzfpm - reserve)
    resupply = p.lztwm * fullness - s.lztwc
    if resupply > 0.0:
        from_supplemental = min(resupply, s.lzfsc)
        s.lztwc += resupply
        s.lzfsc -= from_supplemental
        s.lzfpc -= resupply - from_supplemental

    impervious = min(upper + (unmet + upper_free) * (s.adimc - upper - s.uztwc) / tension_capacity, s.adimc)
    s.adimc -= impervious
    return upper + upper_free + lower, impervious


@njit(cache=True, error_model="numpy")
def _drain(p: np.record, s: np.record, excess: float, days: float) -> tuple[float, float, float]:
    """Move free water in slices of at most 5 mm.

    Returns the runoff of the variably impervious area, surface runoff with interflow, and baseflow.
    """
    slices = int(1.0 + 0.2 * (s.uzfwc + excess))
    water = excess / slices
    upper_rate = _share_drained(p.uzk, days / slices)
    supplemental_rate = _share_drained(p.lzsk, days / slices)
    primary_rate = _share_drained(p.lzpk, days / slices)
    lower_capacity = p.lztwm + p.lzfsm + p.lzfpm
    direct = quick = base = 0.0
    for _ in range(slices):
        shed = water * max((s.adimc - s.uztwc) / p.lztwm, 0.0) ** 2
        primary, supplemental = _baseflow(s.lzfpc, primary_rate), _baseflow(s.lzfsc, supplemental_rate)
        s.lzfpc -= primary
        s.lzfsc -= supplemental
        base += primary + supplemental

        overflow = 0.0
        if water + s.uzfwc > 0.01:
            deficit = max(lower_capacity - s.lztwc - s.lzfsc - s.lzfpc, 0.0)
            boost = 1.0 + p.zperc * (deficit / lower_capacity) ** p.rexp
            pull = (p.lzfpm * primary_rate + p.lzfsm * supplemental_rate) * s.uzfwc / p.uzfwm * boost
            percolation = min(pull, s.uzfwc, deficit)
            interflow = (s.uzfwc - percolation) * upper_rate
            s.uzfwc = s.uzfwc - percolation - interflow
            _recharge(p, s, percolation)
            overflow = max(water + s.uzfwc - p.uzfwm, 0.0)
            quick += interflow + overflow
        s.uzfwc += water - overflow

        if water > 0.0:
            shed += overflow * (1.0 - shed / water)
        s.adimc += water - shed
        spill = max(s.adimc - p.uztwm - p.lztwm, 0.0)
        s.adimc -= spill
        direct += shed + spill
    return direct, quick, base


@njit(cache=True)
def _share_drained(daily_share: float, days: float) -> float:
    return daily_share if days == 1.0 else 1.0 - (1.0 - daily_share) ** days


@njit(cache=True)
def _baseflow(content: float, rate: float) -> float:
    flow = content * rate
    return content if content - flow <= 0.0001 else flow


@njit(cache=True, error_model="numpy")
def _recharge(p: np.record, s: np.record, percolation: float) -> None:
    """Share percolation among the three lower stores; the emptier free store gets more."""
    to_tension = min(percolation * (1.0 - p.pfree), p.lztwm - s.lztwc)
    s.lztwc += to_tension
    free = percolation - to_tension
    if free <= 0.0:
        return
    primary_room, supplemental_room = 1.0 - s.lzfpc / p.lzfpm, 1.0 - s.lzfsc / p.lzfsm
    room = primary_room + supplemental_room
    primary_share = min(1.0, 2.0 * p.lzfpm / (p.lzfpm + p.lzfsm) * primary_room / room) if room > 0.0 else 1.0
    to_supplemental = min(free * (1.0 - primary_share), p.lzfsm - s.lzfsc)
    s.lzfsc += to_supplemental
    s.lzfpc += free - to_supplemental
    spill = max(s.lzfpc - p.lzfpm, 0.0)
    s.lzfpc -= spill
    s.lztwc += spill
