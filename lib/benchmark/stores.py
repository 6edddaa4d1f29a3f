"""A small daily model of snow, soil and river, whose settings `store_fit.py` fits to a target."""

import numba
import numpy as np

_SHIFTS = {"offset": 0.2, "lag": 0.2, "turning_point": 1.5, "melting_point": 1.5, "melt_season": 0.2}
_SOIL = {"capacity": 0.5, "spill": 0.5, "loss": 0.3, "loss_bend": 0.5, "drain": 0.5, "drain_bend": 0.5}
_RIVER = {"quick_flow": 0.5, "slow_part": 0.7, "slow_flow": 0.5}
_FACTORS = {"gain": 0.3, "turning_width": 0.3, "melt": 0.4, "delay": 0.5, **_SOIL, **_RIVER}
_NAMES = [*_SHIFTS, *_FACTORS]
SPREADS = np.array([*_SHIFTS.values(), *_FACTORS.values()])
"""How much each setting may be expected to differ between stations. A factor is given by its logarithm."""
GAIN, OFFSET = _NAMES.index("gain"), _NAMES.index("offset")

_ALWAYS = ["gain", "lag", "turning_point", "melting_point", "melt"]
_FITTED = {
    "snow": [*_ALWAYS, "turning_width", "melt_season"],
    "soil": [*_ALWAYS, "offset", "delay", *_SOIL],
    "flow": [*_ALWAYS, "delay", *_SOIL, *_RIVER],
}
KINDS = tuple(_FITTED)

# With a fixed number of trials side by side in one record, the compiler works on them all at once.
_TRIALS = 16
_SETTINGS = np.dtype([(name, float, _TRIALS) for name in _NAMES])
_STATE = np.dtype(
    [(name, float, _TRIALS) for name in ("snow", "held", "wet", "quick", "slow", "water", "now", "before")]
)


def fitted_settings(kind: str) -> np.ndarray:
    """Which settings matter to this kind of target."""
    return np.array([_NAMES.index(name) for name in _FITTED[kind]])


def run_stores(weather: np.ndarray, settings: np.ndarray, kind: str, n_days: int) -> np.ndarray:
    """The target on the last `n_days` of each window, by window, day and trial; NaN without weather.

    `weather` is by window and day: the fall, degrees Celsius, the season and the evaporative demand.
    `settings` are by window, setting and trial, in spreads from a usual station's.
    """
    n_trials, values = settings.shape[2], np.zeros((len(settings), len(_NAMES), _TRIALS))
    values[..., :n_trials] = settings * SPREADS[:, None]
    values[:, len(_SHIFTS) :] = np.exp(np.clip(values[:, len(_SHIFTS) :], -25, 25))
    out = np.full((len(weather), n_days, _TRIALS), np.nan, np.float32)
    _run(
        weather,
        values.ravel().view(_SETTINGS),
        np.zeros(len(weather), _STATE),
        kind != "snow",
        kind == "flow",
        out,
    )
    return out[..., :n_trials]


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _run(
    weather: np.ndarray,
    settings: np.ndarray,
    states: np.ndarray,
    has_soil: bool,
    has_river: bool,
    out: np.ndarray,
) -> None:
    n_days = out.shape[1]
    for window in range(len(weather)):
        its, state = settings[window], states[window]
        state.wet[:] = 0.5
        for day in range(n_days - weather.shape[1], n_days):
            fall, celsius, summer, demand = weather[window, day - n_days]
            if np.isnan(fall + celsius):
                continue
            for t in range(_TRIALS):
                coldness = (1 + its.turning_point[t] - celsius) / (4 * its.turning_width[t])
                frozen = fall * min(max(0.5 + coldness, 0.0), 1.0)
                warmth = max(1 + its.melt_season[t] * summer, 0.0) * max(celsius - its.melting_point[t], 0.0)
                melt = min(state.snow[t] + frozen, 3 * its.melt[t] * warmth)
                state.snow[t] += frozen - melt
                state.before[t], state.now[t], state.water[t] = (
                    state.now[t],
                    state.snow[t],
                    fall - frozen + melt,
                )
            if has_soil:
                for t in range(_TRIALS):
                    arriving = (state.held[t] + state.water[t]) / (1 + 0.1 * its.delay[t])
                    state.held[t] += state.water[t] - arriving
                    wet, capacity = state.wet[t], 80 * its.capacity[t]
                    filled = min(wet + arriving / capacity * (1 - _bent(wet, its.spill[t]) ** 3), 1.0)
                    lost = min(
                        0.7 * its.loss[t] * demand / capacity * _bent(filled, its.loss_bend[t]), filled
                    )
                    left = (filled - lost) / (
                        1 + 0.3 * its.drain[t] * _bent(filled - lost, its.drain_bend[t]) ** 4
                    )
                    state.water[t] = arriving - (left + lost - wet) * capacity
                    state.now[t] = state.wet[t] = left
            if has_river:
                for t in range(_TRIALS):
                    sinking = state.water[t] / (1 + 5 / its.slow_part[t])
                    quick, slow = state.quick[t] + state.water[t] - sinking, state.slow[t] + sinking
                    state.quick[t] = quick / (1 + its.quick_flow[t] / 2)
                    state.slow[t] = slow / (1 + its.slow_flow[t] / 30)
                    state.now[t] = quick - state.quick[t] + slow - state.slow[t]
            if day >= 0:
                for t in range(_TRIALS):
                    lagged = max(state.now[t] + its.lag[t] * (state.before[t] - state.now[t]), 0.0)
                    out[window, day, t] = its.gain[t] * (lagged + its.offset[t])


@numba.njit(inline="always", error_model="numpy")
def _bent(fullness: float, bend: float) -> float:
    """A curve from 0 to 1, which is straight for a `bend` of 1."""
    return fullness / (fullness + bend * (1 - fullness))
