"""The built-in land model: SNOW-17 over SAC-SMA, for many sites and parameter sets at once.

    weather = prepare_weather(forcing, time, step_hours=24, latitude=latitudes)
    parameters = parameter_sets({"soil_class": [3, 9], "vegetation_class": [10, 4]})
    simulate(weather, parameters)["soil_moisture_10cm"]  # (sets, sites, steps)

A filter keeps its own states: `spin_up` makes them, `advance` moves them one step and `soil_moisture` says
what a probe would read. The parameters `pxadj` and `peadj` perturb each member's forcing.
"""

from collections.abc import Sequence

import numpy as np
from numba import njit

from ..threads import map_on_threads
from .evaporation import LATENT_HEAT
from .parameters import parameter_faults, parameter_sets
from .routing import route
from .sacsma import STORES, sacsma_step
from .snow17 import LAG_SLOTS, PACK, snow17_step, snow_water
from .soil_layers import layer_moisture
from .weather import Weather, prepare_weather

__all__ = [
    "OUTPUTS",
    "STATES",
    "Weather",
    "advance",
    "parameter_sets",
    "prepare_weather",
    "simulate",
    "soil_moisture",
    "spin_up",
]

OUTPUTS = ("soil_moisture_10cm", "soil_moisture_100cm", "latent_heat", "streamflow", "snow_water_equivalent")
STATES = (*STORES, *PACK, *(f"lagged_{slot}" for slot in range(LAG_SLOTS)))
STATE_RECORD = np.dtype([(name, float) for name in (*STORES, *PACK)] + [("lagged", float, LAG_SLOTS)])
SPIN_UP_YEARS = 3
_STEPS_PER_JOB = 100_000


def simulate(
    weather: Weather,
    parameters: np.ndarray,
    *,
    outputs: Sequence[str] = OUTPUTS,
    states: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Each output in the registry's unit, shaped (sets, sites, steps), and NaN where the forcing has a gap.

    Soil moisture is the mean of the step's start and end, and snow water is that at its end.
    Without `states` the run starts from `spin_up`. Raises `ValueError` for impossible parameters.
    """
    parameters = _checked(weather, parameters)
    records = _as_records(spin_up(weather, parameters) if states is None else states, parameters)
    series = _series(weather, parameters, records, weather.first, weather.stop, outputs)
    if "streamflow" in series:
        for member, site in np.argwhere((parameters["route_scale"] > 0) & (weather.stop > 0)):
            p, flow = parameters[member, site], series["streamflow"][member, site]
            span = slice(weather.first[site], weather.stop[site])
            flow[span] = route(flow[span], p["route_shape"], p["route_scale"], weather.step_hours / 24)
    for values in series.values():
        np.copyto(values, np.nan, where=~weather.steps["is_trusted"])
    return series


def spin_up(weather: Weather, parameters: np.ndarray, years: int = SPIN_UP_YEARS) -> np.ndarray:
    """States (sets, sites, STATES) after repeating each site's first year, from half-full stores."""
    parameters = _checked(weather, parameters)
    states = np.zeros((*parameters.shape, len(STATES)))
    states[..., : len(STORES)] = _capacities(parameters) / 2
    records = _as_records(states, parameters)
    stop = np.minimum(weather.first + weather.steps_per_year, weather.stop)
    # A part of a year does not lead back to its own start: a winter would pile up snow with each repeat.
    has_year = stop - weather.first == weather.steps_per_year
    for _ in range(years):
        _series(weather, parameters, records, weather.first, np.where(has_year, stop, weather.first), ())
    return _as_floats(records)


def advance(
    states: np.ndarray, weather: Weather, parameters: np.ndarray, step: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The states after one step of the weather, and that step's outputs (sets, sites), without routing.

    Stores that an update has pushed outside their capacity are brought back first.
    """
    parameters = np.broadcast_to(parameters, states.shape[:-1]).copy()
    records = _as_records(states, parameters)
    one = Weather(
        weather.steps[:, step : step + 1].copy(),
        np.zeros_like(weather.first),
        ((weather.first <= step) & (step < weather.stop)).astype(weather.stop.dtype),
        weather.step_hours,
    )
    series = _series(one, parameters, records, one.first, one.stop, OUTPUTS)
    outputs = {name: np.where(one.steps["is_trusted"], v, np.nan)[..., 0] for name, v in series.items()}
    return _as_floats(records), outputs


def soil_moisture(states: np.ndarray, parameters: np.ndarray, depth_m: float) -> np.ndarray:
    """Volumetric moisture from the surface to `depth_m` that the states stand for, shaped (sets, sites)."""
    parameters = np.broadcast_to(parameters, states.shape[:-1]).copy()
    records = _as_records(states, parameters)
    return _moistures(parameters.ravel(), records.ravel(), 1000.0 * depth_m).reshape(parameters.shape)


def _checked(weather: Weather, parameters: np.ndarray) -> np.ndarray:
    faults = parameter_faults(parameters)
    if faults.any():
        raise ValueError(f"impossible parameters: {faults[faults != ''][0]}")
    return np.broadcast_to(parameters, (len(parameters), len(weather.steps))).copy()


def _capacities(p: np.ndarray) -> np.ndarray:
    stores = [p["uztwm"], p["uzfwm"], p["lztwm"], p["lzfsm"], p["lzfpm"], p["uztwm"] + p["lztwm"]]
    return np.stack(stores, axis=-1)


def _as_records(states: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """A copy of the states that the compiled model can change, with every store inside its capacity."""
    states = np.array(np.broadcast_to(states, (*parameters.shape, len(STATES))), dtype=float, order="C")
    if not np.isfinite(states).all():
        raise ValueError("states must be finite")
    stores = states[..., : len(STORES)]
    np.clip(stores, 0, _capacities(parameters), out=stores)
    records = states.view(STATE_RECORD)[..., 0]
    for name in ("ice", "liquid", "heat_deficit", "draining", "lagged"):
        np.maximum(records[name], 0, out=records[name])
    return records


def _as_floats(records: np.ndarray) -> np.ndarray:
    return records[..., None].view(float)


def _series(
    weather: Weather,
    parameters: np.ndarray,
    states: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    outputs: Sequence[str],
) -> dict[str, np.ndarray]:
    unknown = set(outputs) - set(OUTPUTS)
    if unknown:
        raise ValueError(f"the built-in model gives {', '.join(OUTPUTS)}, not {min(unknown)}")
    slots = np.array([list(outputs).index(name) if name in outputs else -1 for name in OUTPUTS])
    series = np.empty((len(outputs), *parameters.shape, weather.steps.shape[1]))
    shared = weather.steps, first, stop, float(weather.step_hours), parameters, states, slots, series
    share = max(_STEPS_PER_JOB // max(weather.steps.shape[1], 1), 1)
    map_on_threads(lambda start: _run(start, start + share, *shared), range(0, parameters.size, share))
    return dict(zip(outputs, series, strict=True))


@njit(cache=True, nogil=True)
def _run(
    first_column: int,
    stop_column: int,
    steps: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    hours: float,
    parameters: np.ndarray,
    states: np.ndarray,
    slots: np.ndarray,
    series: np.ndarray,
) -> None:
    for column in range(first_column, min(stop_column, parameters.size)):
        member, site = divmod(column, parameters.shape[1])
        p, s = parameters[member, site], states[member, site]
        _run_column(steps[site], first[site], stop[site], hours, p, s, slots, series[:, member, site])


@njit(cache=True)
def _run_column(
    steps: np.ndarray,
    first: int,
    stop: int,
    hours: float,
    p: np.record,
    s: np.record,
    slots: np.ndarray,
    series: np.ndarray,
) -> None:
    shallow, deep = layer_moisture(p, s, 100.0), layer_moisture(p, s, 1000.0)
    for step in range(first, stop):
        now = steps[step]
        water = snow17_step(
            p, s, p.pxadj * now.precipitation, now.temperature, now.pressure, now.season, hours
        )
        runoff, evaporation = sacsma_step(p, s, water, p.peadj * now.demand, hours / 24.0)
        if slots[0] >= 0:
            before, shallow = shallow, layer_moisture(p, s, 100.0)
            series[slots[0], step] = 0.5 * (before + shallow)
        if slots[1] >= 0:
            before, deep = deep, layer_moisture(p, s, 1000.0)
            series[slots[1], step] = 0.5 * (before + deep)
        if slots[2] >= 0:
            series[slots[2], step] = evaporation * LATENT_HEAT / (3600.0 * hours)
        if slots[3] >= 0:
            series[slots[3], step] = runoff
        if slots[4] >= 0:
            series[slots[4], step] = snow_water(s)


@njit(cache=True)
def _moistures(parameters: np.ndarray, states: np.ndarray, depth_mm: float) -> np.ndarray:
    moisture = np.empty(len(states))
    for index in range(len(states)):
        moisture[index] = layer_moisture(parameters[index], states[index], depth_mm)
    return moisture
