"""Choosing and fitting a mixture, against scikit-learn's swept over 1 to 30 components by BIC.

The synthetic pairs are drawn here. The real ones are Noah 2.8 against tower latent heat in the `towers`
study, and are left out unless LANDAUDIT_TEST_DATA is set.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from costs import measure, show
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from landaudit.lib import GaussianMixtureMML
from landaudit.lib.mixtures.pixels import summarise

HELD_OUT = 50_000
SIZES = (1_000, 100_000)


def synthetic_pairs(size, rng):
    given = rng.gamma(3, 60, size)
    return np.column_stack([300 * np.tanh(given / 250) + rng.normal(0, 10 + 0.15 * given), given])


def tower_pairs(folder, rng):
    observed, simulated = (
        pl.read_parquet(folder / "studies/towers" / name, columns=["site", "time", "latent_heat"])
        for name in ("observations.parquet", "noah-2.8.parquet")
    )
    pairs = observed.join(simulated, on=["site", "time"]).drop_nulls().sort("site", "time")
    return rng.permutation(pairs.drop("site", "time").to_numpy().astype(float))


def sweep_by_bic(points):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fits = [GaussianMixture(k, random_state=0).fit(points) for k in range(1, 31)]
    return min(fits, key=lambda fit: fit.bic(points))


def main():
    rng = np.random.default_rng(0)
    cases = {"synthetic": synthetic_pairs(HELD_OUT + max(SIZES), rng)}
    if folder := os.environ.get("LANDAUDIT_TEST_DATA"):
        cases["towers"] = tower_pairs(Path(folder), rng)
    GaussianMixtureMML().fit(cases["synthetic"][:100])  # loads or compiles the kernels

    for name, points in cases.items():
        held_out = points[:HELD_OUT]
        for size in SIZES:
            training, repeats = points[HELD_OUT : HELD_OUT + size], 3 if size < 10_000 else 1
            peer_cost, peer = measure(sweep_by_bic, training, repeats=repeats)
            cost, ours = measure(GaussianMixtureMML().fit, training, repeats=repeats)
            scores = f"log score {ours.score(held_out):.3f} against {peer.score(held_out):.3f}"
            show("Python", f"mixture, {size:,} {name} points", cost, "scikit-learn", peer_cost, scores)

    pixels = rng.gamma(3, 60, 1_000_000)
    for label, levels in (("mean and spread", ()), ("with three quantiles", (0.05, 0.5, 0.95))):
        show("Python", f"a million pixels, {label}", measure(summarise, ours.mixture_, pixels, levels)[0])


if __name__ == "__main__":
    main()
