"""Each regression on one CPU core and on a CUDA GPU, with synthetic data: the time, and the error reached."""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from landaudit.lib import SparseGP
from landaudit.lib.benchmark.memory import StationMemory
from landaudit.lib.benchmark.per_site import SiteRegression
from landaudit.lib.benchmark.sequences import OBSERVED, Sequences

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from benchmark.worlds import Faults, make_world


def sparse_process(n_rows, n_pseudo, tolerance):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows + 2000, 240)).astype(np.float32)
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * rng.normal(size=len(x))

    def fit(device):
        model = SparseGP(n_pseudo, tolerance=tolerance, device=device).fit(x[:n_rows], y[:n_rows])
        return f"held-out error {np.std(y[n_rows:] - model.predict(x[n_rows:])) / y.std():.3f} of the spread"

    return fit


def network(stations):
    sample = Sequences.join([Sequences.sample(station, len(stations), 0, {}) for station in stations])
    z = sample.targets[OBSERVED]

    def fit(device):
        predicted = StationMemory.fit(sample, device=device).predict(sample, device)
        return f"held-out error {np.nanstd(z - predicted) / np.nanstd(z):.3f} of the spread"

    return fit


def station_processes(stations):
    return lambda device: f"{len([SiteRegression.fit(s, device=device) for s in stations])} stations"


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU.")
    torch.set_num_threads(1)
    hourly = make_world(0, "latent_heat", Faults(), step_hours=1, n_sites=30, n_years=3).stations
    jobs = {
        "SparseGP's fast fit, 17,520 rows": sparse_process(17_520, 1000, None),
        "Its converged fit, 17,520 rows": sparse_process(17_520, 1000, 0.01),
        "Its converged fit, 100,000 rows": sparse_process(100_000, 2000, 0.01),
        "The network, 30 hourly stations": network(hourly),
        "The stations' processes": station_processes(hourly[:10]),
    }
    print(torch.cuda.get_device_name())
    for device in ("cuda", "cpu"):
        sparse_process(2000, 200, None)(device)  # loads the libraries and compiles
        for name, fit in jobs.items():
            began = time.perf_counter()
            outcome = fit(device)
            print(f"  {device:<5}{name:<36}{time.perf_counter() - began:8.2f} s  {outcome}", flush=True)
