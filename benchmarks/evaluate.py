"""Time `evaluate` against the packages `scores` and `pytesmo`, and `landaudit score`, on synthetic stations.

All start from the same xarray objects, of ten years of days with a tenth of the observations missing, and
give bias, RMSE, unbiased RMSE, correlation, KGE, NSE and the ratio of standard deviations at each station.

    python benchmarks/evaluate.py [STATIONS ...]
"""

import sys
import tempfile

import numpy as np
import pandas as pd
import xarray as xr
from costs import LANDAUDIT, measure, run_program, show
from pytesmo import metrics
from scores import continuous

from landaudit.analysis import evaluate

DAYS = pd.date_range("2010-01-01", "2019-12-31")
SCORES = ["bias", "rmse", "ubrmse", "correlation", "kge", "nse", "std_ratio"]


def stations(count):
    """Observations, and two versions."""
    rng, places = np.random.default_rng(0), {"site": [f"S{n:04}" for n in range(count)], "time": DAYS}
    truth = rng.gamma(4, 15, (count, len(DAYS))) * (1 + 0.6 * np.sin(np.arange(len(DAYS)) / 58.1))
    series = [np.where(rng.random(truth.shape) < 0.1, np.nan, truth)]
    series += [truth + rng.normal(3, error, truth.shape) for error in (20, 15)]
    return [xr.DataArray(values, places, name="latent_heat", attrs={"units": "W/m2"}) for values in series]


def with_landaudit(observed, simulated):
    return evaluate(observed, {"model": simulated}).skill


def with_scores(observed, simulated):
    """KGE's parts give the correlation and the ratio, and the unbiased RMSE follows from the others."""
    bias = continuous.additive_bias(simulated, observed, preserve_dims="site")
    rmse = continuous.rmse(simulated, observed, preserve_dims="site")
    parts = continuous.kge(simulated, observed, preserve_dims="site", include_components=True)
    nse = continuous.nse(simulated, observed, preserve_dims="site")
    return np.transpose(
        [bias, rmse, np.sqrt(rmse**2 - bias**2), parts["rho"], parts["kge"], nse, parts["alpha"]]
    )


def with_pytesmo(observed, simulated):
    """It takes one station's pairs at a time, without NaN. It has no KGE, which is made from its parts."""
    rows = []
    for z, y in zip(*(its.values for its in xr.align(observed, simulated, copy=False)), strict=True):
        is_paired = ~np.isnan(z + y)
        z, y = z[is_paired], y[is_paired]
        bias, rmse, r, ratio = (
            metrics.bias(y, z),
            metrics.rmsd(y, z),
            metrics.pearson_r(y, z),
            y.std() / z.std(),
        )
        kge = 1 - np.sqrt((r - 1) ** 2 + (ratio - 1) ** 2 + (bias / z.mean()) ** 2)
        rows.append([bias, rmse, np.sqrt(rmse**2 - bias**2), r, kge, metrics.nash_sutcliffe(z, y), ratio])
    return np.array(rows)


def time_skill(count):
    observed, simulated, _ = stations(count)
    repeats = max(3000 // count, 5)
    ours, skill = measure(with_landaudit, observed, simulated, repeats=repeats)
    for name, peer in (("scores", with_scores), ("pytesmo", with_pytesmo)):
        theirs, expected = measure(peer, observed, simulated, repeats=repeats)
        np.testing.assert_allclose(skill[SCORES].to_numpy(), expected, rtol=1e-7)
        show(
            "Python",
            f"seven scores, {count:,} stations",
            ours,
            name,
            theirs,
            f"({1000 * ours.seconds:.2f} ms)",
        )


def time_command(count=50):
    with tempfile.TemporaryDirectory() as folder:
        files = ["towers.nc", "old.nc", "new.nc"]
        for name, array in zip(files, stations(count), strict=True):
            array.to_netcdf(f"{folder}/{name}")
        show(
            "command",
            f"score, two versions, {count} stations",
            run_program(folder, LANDAUDIT, "score", *files),
        )


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or [10, 1000]):
        time_skill(size)
    time_command()
