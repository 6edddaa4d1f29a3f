"""Small models on real weather and real parameter tables. Which columns each one reads is known."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from landaudit.lib.sensitivity.emulator import weather_memory
from landaudit.lib.sensitivity.evidence import find_support


@dataclass
class Stations:
    names: list
    dates: list
    weather: dict  # (days, stations); a short record is padded
    parameters: dict  # (stations, 1 or 12)

    @classmethod
    def read(cls, folder, table="noah"):
        rows = pl.read_csv(folder / f"parameters-{table}.csv").sort("site")
        records = pl.read_parquet(folder / "forcing.parquet").sort("site", "date").partition_by("site")
        longest = max(map(len, records))
        records_with_month = [own.with_columns(month=pl.col("date").dt.month() - 1) for own in records]
        weather = {
            name: np.column_stack([np.resize(own[name].to_numpy(), longest) for own in records_with_month])
            for name in [*records[0].columns[2:], "month"]
        }
        monthly = [name[:-3] for name in rows.columns if name.endswith("_12")]
        single = rows.drop("site", *(f"{name}_{m:02}" for name in monthly for m in range(1, 13)))
        parameters = {name: single.select(name).to_numpy().astype(float) for name in single.columns}
        parameters |= {name: rows.select(pl.col(rf"^{name}_\d\d$")).to_numpy() for name in monthly}
        return cls(rows["site"].to_list(), [own["date"] for own in records], weather, parameters)

    def daily(self, name):
        """A parameter as (days, stations)."""
        values = self.parameters[name]
        return values[np.arange(len(values)), self.weather["month"] % values.shape[1]]

    def knob(self, name):
        """A parameter scaled to lie between 0 and 1; the middle for None."""
        if name is None:
            return np.full(self.weather["month"].shape, 0.5)
        values = self.daily(name)
        values = np.log(values) if values.min() > 0 and values.max() > 20 * values.min() else values
        return (values - values.min()) / np.ptp(values)

    def cut(self, padded):
        return [padded[: len(dates), index] for index, dates in enumerate(self.dates)]


def _radiation_demand(weather):
    warmth = np.clip((weather["air_temperature"] - 263) / 40, 0, 1)
    return weather["shortwave_down"] * 0.025 * warmth


def _temperature_demand(weather):
    celsius = weather["air_temperature"] - 273.15
    return np.maximum(0.0023 * 11 * (celsius + 17.8) * np.sqrt(weather["air_temperature_range"]), 0)


def plain_bucket(stations):
    """Soil moisture from porosity and wilting point. It never reads field capacity."""
    full, dry = (stations.parameters[name][:, 0] for name in ("porosity", "wilting_point"))
    moisture, series = (full + dry) / 2, []
    for rain, demand in zip(
        stations.weather["precipitation"], _radiation_demand(stations.weather), strict=True
    ):
        wetness = (moisture - dry) / (full - dry)
        moisture = np.clip(moisture + (rain - demand * wetness - 8 * wetness**4) / 300, dry, full)
        series.append(moisture)
    return {"soil_moisture_10cm": np.array(series)}


def bucket(stations, ceiling, drainage, resistance):
    store, moisture, evaporation = np.full(len(stations.names), 0.5), [], []
    weather = stations.weather
    for rain, demand, top, drains, resists in zip(
        weather["precipitation"], _radiation_demand(weather), ceiling, drainage, resistance, strict=True
    ):
        loss = demand * store / (0.5 + 2 * resists)
        store = np.clip(store + (rain - loss - 30**drains * store**3) / (80 + 100 * top), 0, 1)
        moisture.append(0.06 + store * (0.25 + 0.2 * top))
        evaporation.append(28 * loss)
    return {"soil_moisture_10cm": np.array(moisture), "latent_heat": np.array(evaporation)}


def two_layers(stations, cover, holding, leak):
    """Snow, a thin layer over a deep one, and roots. Its evaporation follows temperature, not radiation."""
    snow, upper, lower = np.outer([0, 0.2, 0.22], np.ones(len(stations.names)))
    weather, days = stations.weather, []
    celsius = weather["air_temperature"] - 273.15
    for rain, warmth, demand, green, holds, leaks in zip(
        weather["precipitation"], celsius, _temperature_demand(weather), cover, holding, leak, strict=True
    ):
        snow = snow + rain * (warmth < 0)
        melt = np.minimum(snow, 3 * np.maximum(warmth, 0))
        snow, capacity = snow - melt, 0.2 + 0.15 * holds
        bare = demand * 0.6 * (1 - green) * np.clip((upper - 0.05) / 0.3, 0, 1) ** 2
        roots = demand * (0.1 + green) * np.clip((lower - 0.08) / 0.15, 0, 1)
        upper = upper + (rain * (warmth >= 0) + melt - bare) / 100
        down = np.maximum(0.6 * (upper - capacity), upper - 0.48).clip(0) + 0.03 * (upper - lower)
        upper, lower = upper - down, lower + down / 9 - roots / 900
        lower = np.minimum(lower - 0.002 * 50**leaks * np.maximum(lower - 0.7 * capacity, 0), 0.48)
        days.append((upper, lower, 28 * (bare + roots)))
    names = ("soil_moisture_10cm", "soil_moisture_100cm", "latent_heat")
    return dict(zip(names, np.array(days).transpose(1, 0, 2), strict=True))


def rain_index(stations, memory, floor, uptake):
    """No water balance: a fading sum of rain that humid air preserves, bent into a moisture."""
    index, series, weather = np.full(len(stations.names), 20.0), [], stations.weather
    dryness = np.exp((weather["air_temperature"] - 288) / 16) * 0.008 / (weather["specific_humidity"] + 0.002)
    for rain, dries, keeps, takes in zip(weather["precipitation"], dryness, memory, uptake, strict=True):
        index = index * np.exp(-dries / (8 * 5**keeps)) + np.minimum(rain, 6 * 8**takes)
        series.append(index)
    return {"soil_moisture_10cm": 0.04 + 0.12 * floor + 0.28 * np.tanh(np.array(series) / 60)}


def unlisted_leak(stations, cover, holding, warmth):
    """`two_layers`, with a leak that differs between the stations and is in no table."""
    leak = np.random.default_rng(0).random(len(stations.names)) * np.ones_like(cover)
    warmer = stations.weather | {"air_temperature": stations.weather["air_temperature"] + 6 * (warmth - 0.5)}
    outputs = two_layers(replace(stations, weather=warmer), cover, holding, leak)
    return {"soil_moisture_100cm": outputs["soil_moisture_100cm"]}


def wired(model, stations, seed):
    """Connect up to three columns, drawn by chance, to a model's three knobs.

    Returns its outputs, and for each the columns' true effects: half the mean squared change when a column is
    shuffled among the stations, as a share of the output's variance.
    """
    rng = np.random.default_rng(seed)
    names = [str(name) for name in rng.choice(list(stations.parameters), 3, replace=False)]
    names = [name if rng.random() < 0.75 else None for name in names]
    knobs = [stations.knob(name) for name in names]
    outputs = model(stations, *knobs)
    effects = {target: {} for target in outputs}
    for place, name in enumerate(names):
        if name:
            shuffled = {name: rng.permutation(stations.parameters[name])}
            knob = replace(stations, parameters=stations.parameters | shuffled)
            changed = model(stations, *knobs[:place], knob.knob(name), *knobs[place + 1 :])
            for target, values in outputs.items():
                effects[target][name] = np.mean((changed[target] - values) ** 2) / 2 / values.var()
    return outputs, effects


def selected(stations, output, seed=0, count=None):
    """The groups that hold up, as sets of names, at `count` stations drawn by chance."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(len(stations.names))[:count]
    variables = {name: stations.cut(values) for name, values in stations.weather.items() if name != "month"}
    forcing = [{name: its[k] for name, its in variables.items()} for k in chosen]
    days = [rng.permutation(len(stations.dates[k]))[:600] for k in chosen]
    table = {
        name: its[chosen] for name, its in stations.parameters.items() if np.ptp(its[chosen], axis=0).any()
    }
    found = find_support(
        [weather_memory(own)[its] for own, its in zip(forcing, days, strict=True)],
        [output[its, k] for k, its in zip(chosen, days, strict=True)],
        np.array([[values.mean() for values in own.values()] for own in forcing]),
        list(table.values()),
        seed,
    )
    return [{list(table)[member] for member in support.members} for support in found if support.holds]
