"""Parts of method `paper`, converged, beside GPyTorch's SGPR to the same in-sample error.

    python benchmarks/paper.py [pooled]

Each part is the process for the dry steps, nine tenths of a record, on the rows that the method gives it.
`pooled` adds the regression across the towers, on their forcing alone; SGPR then needs about 8 GB.
Needs LANDAUDIT_TEST_DATA.
"""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
import torch
from costs import measure, show
from gpytorch_peers import race, rmse, train_sgpr

from landaudit.lib.benchmark import paper
from landaudit.lib.benchmark.station import Station
from landaudit.lib.regression.problem import Problem
from landaudit.warehouse.project.benchmark import Benchmark
from landaudit.warehouse.variables import VARIABLES

STUDY = Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / "towers"
SITES = ("IT-Amp", "NL-Loo", "US-Syv")


def records(target: str) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The inputs and observations of each tower with a long enough record."""
    forcing, observed = (pl.read_parquet(STUDY / f"{name}.parquet") for name in ("forcing", "observations"))
    hours, found = forcing.join(observed, on=["site", "time"], how="left").sort("site", "time"), {}
    for (site,), tower in hours.group_by("site", maintain_order=True):
        weather = {name: tower[name].to_numpy() for name in forcing.drop("site", "time").columns}
        station = Station(
            site, 3600, tower["time"].dt.epoch("s").to_numpy(), weather, tower[target].to_numpy()
        )
        if record := paper.Record.choose(station, VARIABLES[target].paper_record_hours):
            found[site] = record.inputs(), record.observed
    return found


def compare(label: str, inputs: np.ndarray, observed: np.ndarray, n_pseudo: int) -> None:
    is_dry = inputs[:, 0] <= 0
    x, y = inputs[is_dry, 1:], observed[is_dry]
    ours, process = measure(paper.Effort(Benchmark().paper_tolerance).optimise, x, y, n_pseudo)
    goal = rmse(y, process.posterior.predict(x, np.float64))
    peer = race(train_sgpr(Problem.standardise(x, y, "cpu"), n_pseudo), x, y, goal, 10 * ours.seconds)
    show("Python", f"paper, {label}, {len(x):,} rows", ours, "SGPR", *peer)


if __name__ == "__main__":
    torch.manual_seed(0)
    for target in ("latent_heat", "soil_moisture_10cm"):
        by_site = records(target)
        for name in SITES:
            compare(f"{target} at {name}", *by_site[name], paper.SITE_PSEUDO_INPUTS)
    if "pooled" in sys.argv:
        columns = [np.concatenate(parts) for parts in zip(*by_site.values(), strict=True)]
        rows = np.random.default_rng(0).permutation(len(columns[0]))[: paper.POOLED_ROWS]
        compare(f"{target} pooled", *(column[rows] for column in columns), paper.POOLED_PSEUDO_INPUTS)
