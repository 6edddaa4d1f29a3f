"""A twin experiment: a synthetic world, and model versions that each differ from a baseline in one known way.

The truth is a two-layer bucket model under generated daily weather. The baseline runs nearly that model, on
nearly that weather, with nearly those parameters.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.signal import lfilter

from .benchmark.bins import Bins
from .benchmark.scoring import information, plug_in_entropy
from .physics.evaporation import LATENT_HEAT, makkink, saturation_pressure, top_of_atmosphere
from .twin_drought import rain_factor

Arrays = dict[str, np.ndarray]

PARAMETERS_THAT_MATTER = {
    "soil_moisture_10cm": ("field_capacity", "wilting_point"),
    "latent_heat": ("greenness",),
}
IDLE_PARAMETERS = ("max_snow_albedo", "slope", "roughness")
"""These are in the parameter tables, and no model reads them."""


@dataclass(frozen=True)
class Version:
    planted: str
    forcing: str = "weather"
    parameters: str = "survey"
    structure: str = "one-day-delay"
    expected: tuple[str, str] | None = None
    """The verdict and the cause that landaudit should find."""


VERSIONS = {
    "baseline": Version("nothing"),
    "noisy-forcing": Version("noisier weather", forcing="noisy-weather", expected=("worse", "forcing")),
    "biased-rain": Version("rain halved", forcing="half-rain", expected=("worse", "forcing")),
    "worse-parameters": Version("noisier parameters", parameters="guessed", expected=("worse", "parameters")),
    "worse-structure": Version("a sluggish surface", structure="week-delay", expected=("worse", "structure")),
    "improved": Version(
        "the baseline's delay removed", structure="no-delay", expected=("better", "structure")
    ),
    "degrades": Version("turns sluggish part-way", structure="late-fault", expected=("worse", "structure")),
}


@dataclass(frozen=True)
class Twin:
    """Series are shaped (sites, days), and a monthly parameter (sites, 12)."""

    days: np.ndarray
    sites: Arrays
    observed: Arrays
    satellite: Arrays
    forcing: dict[str, Arrays]
    parameters: dict[str, Arrays]
    simulated: dict[str, Arrays]
    mended: dict[str, list[Arrays]]
    """By version, the true model's output: on true inputs, on its forcing, and with its parameters too."""
    onset: np.datetime64
    """The month in which the version `degrades` begins to."""


def fault_onset(n_years: int = 5) -> np.datetime64:
    """Two thirds of the way through the record."""
    return np.datetime64("2024-12") - 4 * n_years


def generate(seed: int = 0, n_sites: int = 30, n_years: int = 5, *, with_drought: bool = False) -> Twin:
    rng = np.random.default_rng(seed)
    # One year more than is shown, to spin up.
    days = np.arange(np.datetime64(f"{2024 - n_years}-01-01"), np.datetime64("2025-01-01"))
    shown = days >= np.datetime64(f"{2025 - n_years}-01-01")
    month = days.astype("datetime64[M]")
    onset = fault_onset(n_years)
    sites = {"latitude": rng.uniform(32.5, 42, n_sites), "longitude": rng.uniform(-117, -82, n_sites)}
    humid = np.clip((sites["longitude"] + 117) / 35 + rng.normal(0, 0.1, n_sites), 0, 1)
    weather, truth = _weather(rng, days, sites["latitude"], humid), _parameters(rng, humid, n_sites)
    if with_drought:
        weather["precipitation"] = weather["precipitation"] * rain_factor(days, sites["longitude"])
    sites["land_cover"] = np.array(["OSH", "GRA", "DBF"])[np.digitize(truth["greenness"].max(1), [0.5, 0.7])]
    forcing = {"weather": _mismeasure(rng, weather, 0.1)}
    forcing["noisy-weather"] = _mismeasure(rng, forcing["weather"], 1)
    forcing["half-rain"] = forcing["weather"] | {"precipitation": forcing["weather"]["precipitation"] / 2}
    parameters = {"survey": _misjudge(rng, truth, 0.3), "guessed": _misjudge(rng, truth, 1.3)}
    delays: dict[str, float | np.ndarray] = {
        "no-delay": 0,
        "one-day-delay": 0.7,
        "week-delay": 7,
        "late-fault": np.where(month < onset, 0.7, 7),
    }

    def run(weather: Arrays, parameters: Arrays, structure: str) -> Arrays:
        return _shown(
            _model(weather, parameters, month, np.broadcast_to(delays[structure], len(days))), shown
        )

    @cache
    def true_model(its_forcing: str, its_parameters: str | None) -> Arrays:
        return run(forcing[its_forcing], parameters[its_parameters] if its_parameters else truth, "no-delay")

    actual = run(weather, truth, "no-delay")
    flux = actual["latent_heat"]
    observed = {
        "soil_moisture_10cm": np.maximum(actual["soil_moisture_10cm"] + rng.normal(0, 0.008, flux.shape), 0),
        "latent_heat": flux + rng.normal(0, 3 + 0.08 * flux),
    }
    is_down = lfilter([0.2], [1, -0.98], rng.normal(size=flux.shape)) > 1.9  # outages last days to weeks
    is_clear = rng.random(flux.shape) < 0.12
    satellite = {
        "latent_heat": 12 + 1.3 * flux**0.92 + rng.normal(0, 6 + 0.15 * flux),
        "vegetation_fraction": truth["greenness"][:, month[shown].astype(int) % 12],
    }
    return Twin(
        days[shown],
        sites,
        {name: np.where(is_down, np.nan, values) for name, values in observed.items()},
        {name: np.where(is_clear, values, np.nan) for name, values in satellite.items()},
        {name: _shown(series, shown) for name, series in forcing.items()},
        parameters,
        {
            name: run(forcing[v.forcing], parameters[v.parameters], v.structure)
            for name, v in VERSIONS.items()
        },
        {
            name: [actual, true_model(v.forcing, None), true_model(v.forcing, v.parameters)]
            for name, v in VERSIONS.items()
        },
        onset,
    )


def true_shares(twin: Twin, version: str, target: str, bin_width: float) -> dict[str, float]:
    """Of the information that a version misses, what is noise and what each of its faults loses."""
    z = twin.observed[target]
    station = np.broadcast_to(np.arange(len(z))[:, None], z.shape).ravel()
    ladder = [outputs[target].ravel() for outputs in (*twin.mended[version], twin.simulated[version])]
    nats = [information(z.ravel(), y, bin_width=bin_width, groups=station) for y in ladder]
    entropy = plug_in_entropy(Bins(bin_width).numbers(z[np.isfinite(z)]))
    shares = -np.diff([entropy, *nats]) / (entropy - nats[-1])
    return dict(zip(("noise", "forcing", "parameters", "structure"), shares.tolist(), strict=True))


def _shown(series: Arrays, shown: np.ndarray) -> Arrays:
    return {name: values[:, shown] for name, values in series.items()}


def _weather(rng: np.random.Generator, days: np.ndarray, latitude: np.ndarray, humid: np.ndarray) -> Arrays:
    """From a dry west with winter rain to a humid east with summer rain, and colder northward."""
    shape, latitude, humid = (len(latitude), len(days)), latitude[:, None], humid[:, None]
    day_of_year = (days - days.astype("datetime64[Y]")).astype(int) + 1
    summer = -np.cos(2 * np.pi * (day_of_year - 15) / 365.25)

    def persistent(memory: float) -> np.ndarray:
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape))

    storminess = 0.9 * persistent(0.4) + 0.4 * persistent(0.98) + (0.7 * humid - 0.45) * summer
    is_wet = storminess > 1.0 - 0.5 * humid
    cloud = 1 / (1 + np.exp(-1.5 * storminess - humid + 0.8))
    celsius = 44 - 0.8 * latitude + (0.3 * latitude + 0.5) * summer + 3.5 * persistent(0.75)
    relative_humidity = np.clip(0.25 + 0.25 * humid + 0.45 * cloud + 0.05 * persistent(0.5), 0.05, 1)
    return {
        "precipitation": is_wet * rng.gamma(0.8, 6 + 6 * humid, shape),
        "air_temperature": celsius + 273.15,
        "specific_humidity": 0.622 * relative_humidity * saturation_pressure(celsius) / 98,
        "shortwave_down": top_of_atmosphere(day_of_year, np.array(12.0), latitude, 24) * (0.76 - 0.5 * cloud),
    }


def _mismeasure(rng: np.random.Generator, weather: Arrays, size: float) -> Arrays:
    """Errors in every amount, and for large `size` also storms that are missed or a day or two out."""
    shape = weather["precipitation"].shape

    def factor(spread: float) -> np.ndarray:
        return rng.lognormal(-((size * spread) ** 2) / 2, size * spread, shape)

    elsewhen = np.roll(weather["precipitation"], 2, axis=1)
    rain = np.where(rng.random(shape) < 0.4 * size**2, elsewhen, weather["precipitation"])
    return {
        "precipitation": np.minimum(rain * factor(0.9), 250),
        "air_temperature": weather["air_temperature"] + rng.normal(0, 2.5 * size, shape),
        "specific_humidity": np.minimum(weather["specific_humidity"] * factor(0.2), 0.035),
        "shortwave_down": np.minimum(weather["shortwave_down"] * factor(0.3), 450),
    }


def _parameters(rng: np.random.Generator, humid: np.ndarray, count: int) -> Arrays:
    clay = rng.random(count)
    peak = np.clip(0.3 + 0.15 * humid + 0.55 * rng.random(count), 0, 1)[:, None]
    growth = np.exp(-(((np.arange(12) - rng.uniform(4, 7.5, (count, 1))) / 2.5) ** 2))
    return {
        "field_capacity": 0.2 + 0.18 * clay + rng.normal(0, 0.02, count),
        "wilting_point": 0.04 + 0.11 * clay + rng.uniform(-0.02, 0.02, count),
        "drainage_rate": rng.uniform(0.4, 0.6, count),
        "greenness": peak * (0.25 + 0.75 * growth),
        **{name: rng.uniform(0.1, 0.9, count) for name in IDLE_PARAMETERS},
    }


def _misjudge(rng: np.random.Generator, truth: Arrays, size: float) -> Arrays:
    """Errors of `size` times each parameter's spread over the stations."""
    judged = {
        name: np.clip(values + rng.normal(0, size * values.std(0), values.shape), 0.02, 1)
        for name, values in truth.items()
    }
    judged["field_capacity"] = np.maximum(judged["field_capacity"], judged["wilting_point"] + 0.05)
    return judged


def _model(weather: Arrays, p: Mapping[str, np.ndarray], month: np.ndarray, delay_days: np.ndarray) -> Arrays:
    """Buckets of 10 and 90 cm. The structural fault is a surface that feels rain and sun late."""
    demand = 1.2 * makkink(weather["air_temperature"] - 273.15, weather["shortwave_down"], np.array(98.0), 24)
    drive = np.stack([weather["precipitation"], demand])
    depth = np.array([[100.0], [900.0]])
    capacity = (p["field_capacity"] - p["wilting_point"]) * depth
    water, felt = 0.6 * capacity, drive[..., 0]
    moisture, evaporation = np.empty((2, *demand.shape))
    for day, of_year in enumerate(month.astype(int) % 12):
        felt = felt + (drive[..., day] - felt) / (1 + delay_days[day])
        green = p["greenness"][:, of_year]
        water[0] += felt[0]
        runoff = np.maximum(water[0] - capacity[0] - 12, 0)
        water += [-runoff, 0.6 * runoff]
        loss = felt[1] * np.array([0.3 + 0.1 * green, 0.8 * green]) * np.minimum(water / capacity / 0.7, 1)
        loss = np.minimum(loss, water)
        water -= loss
        moisture[:, day], evaporation[:, day] = p["wilting_point"] + water[0] / depth[0], loss.sum(0)
        drained = p["drainage_rate"] * np.maximum(water - capacity, 0)
        water += [-drained[0], drained[0] - drained[1]]
    return {"soil_moisture_10cm": moisture, "latent_heat": evaporation * LATENT_HEAT / 86_400}
