"""A twin experiment: synthetic satellite latent heat assimilated into the built-in SAC-SMA.

The weather is real, from the `scan` study in LANDAUDIT_TEST_DATA. The truth is one more member of the
ensemble, with its own daily errors of precipitation and demand. The first year teaches each filter the
satellite's errors; the second is assimilated and scored, on the forecast before each day's update.
"""

import os
from pathlib import Path

import numpy as np
import polars as pl

from landaudit.lib import GaussianMixtureMML
from landaudit.lib.mixtures.filter import generalised_update, kalman_update
from landaudit.lib.mixtures.mixture import Mixture
from landaudit.lib.physics import land_model
from landaudit.lib.physics.sacsma import STORES

MEMBERS, SITES, YEAR = 200, 12, 365
SCORED = ("soil_moisture_10cm", "soil_moisture_100cm", "latent_heat")
SATELLITES = {
    "unbiased, 5 W/m² noise": lambda flux, rng: flux + rng.normal(0, 5, flux.shape),
    "unbiased, 20 W/m² noise": lambda flux, rng: flux + rng.normal(0, 20, flux.shape),
    "curved, 10% noise": lambda flux, rng: 14 * np.sqrt(flux + 1) * rng.lognormal(0, 0.1, flux.shape),
}


def read_weather(study):
    """The first stations with two years of forcing that has no gap."""
    forcing = pl.read_parquet(study / "forcing.parquet").with_columns(pl.col("date").cast(pl.Date))
    spell = (pl.col("date").cast(pl.Int32) - pl.int_range(pl.len())).alias("spell")
    forcing = (
        forcing.drop_nulls(["precipitation", "air_temperature"]).sort("site", "date").with_columns(spell)
    )
    forcing = forcing.filter(pl.len().over("site", "spell") >= 2 * YEAR).drop("spell")
    forcing = forcing.group_by("site", maintain_order=True).head(2 * YEAR).head(SITES * 2 * YEAR)
    sites = pl.read_csv(study / "sites.csv").join(forcing, on="site", how="semi").sort("site")
    series = {name: forcing[name].to_numpy().reshape(len(sites), -1) for name in forcing.columns[1:]}
    ends = series.pop("date") + 1
    return land_model.prepare_weather(series, ends, step_hours=24, latitude=sites["latitude"].to_numpy())


def run(weather, members, seed, update=None):
    """Forecasts as (day, output, member, site). `update` changes the stores daily in the second year."""
    errors, rng = np.random.default_rng(seed), np.random.default_rng(seed + 1)
    parameters = land_model.parameter_sets({"pxadj": np.ones((members, len(weather.steps)))})
    states, forecasts = land_model.spin_up(weather, parameters), []
    for day in range(2 * YEAR):
        for name, spread in (("pxadj", 0.7), ("peadj", 0.1)):
            parameters[name] = errors.lognormal(-(spread**2) / 2, spread, parameters.shape)
        states, outputs = land_model.advance(states, weather, parameters, day)
        forecasts.append([outputs[name] for name in SCORED])
        for site in range(states.shape[1] if update and day >= YEAR else 0):
            stores = states[:, site, : len(STORES)]
            stores[:] = update(stores, outputs["latent_heat"][:, site], day, site, rng)
    return np.array(forecasts)


def filters(true_flux, satellite):
    training = np.column_stack([true_flux[:YEAR].ravel(), satellite[:YEAR].ravel()])
    joint = GaussianMixtureMML().fit(training).mixture_
    slope, intercept = np.polyfit(*training.T, 1)
    rescaled = (satellite - intercept) / slope  # the usual linear bias correction
    noise = np.var((rescaled - true_flux)[:YEAR])

    def ordinary(stores, predicted, day, site, rng):
        return kalman_update(stores, predicted, rescaled[day, site], noise, rng)

    def generalised(stores, predicted, day, site, rng):
        return generalised_update(stores, predicted, joint.given(satellite[day, site]), rng)

    def exact(stores, predicted, day, site, rng):
        # Each member predicts the satellite's value, errors included, and that value is observed exactly.
        sensed = joint.conditional(predicted, columns=[0]).sample(rng)
        return generalised_update(stores, sensed, Mixture.of(1, satellite[day, site], 1e-9), rng)

    return {"ensemble Kalman": ordinary, "generalised": generalised, "generalised, exact": exact}


def report(label, forecasts, truth):
    forecasts, truth = forecasts[YEAR:], truth[YEAR:]
    errors = np.sqrt(((forecasts.mean(axis=2) - truth) ** 2).mean(axis=(0, 2)))
    low, high = np.quantile(forecasts[:, 1], [0.05, 0.95], axis=1)
    covered = np.mean((low <= truth[:, 1]) & (truth[:, 1] <= high))
    print(f"{label:46}{errors[0]:10.4f}{errors[1]:10.4f}{errors[2]:10.2f}{covered:12.0%}")


def main():
    weather = read_weather(Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies/scan")
    truth = run(weather, 1, seed=0)[:, :, 0]
    print(
        f"{len(weather.steps)} stations, {MEMBERS} members. RMSE, and how often the 90% range holds 100 cm."
    )
    print(f"{'':46}{'10 cm':>10}{'100 cm':>10}{'W/m²':>10}{'coverage':>12}")
    report("open loop", run(weather, MEMBERS, seed=10), truth)
    for name, observe in SATELLITES.items():
        satellite = observe(truth[:, 2], np.random.default_rng(20))
        for method, update in filters(truth[:, 2], satellite).items():
            report(f"{name}: {method}", run(weather, MEMBERS, seed=10, update=update), truth)


if __name__ == "__main__":
    main()
