"""Method `paper`'s fit, beside the same likelihood under GPyTorch's autograd, to the same value.

Each fit is a tower's process for the dry steps, nine tenths of its record, on one core as in a run.
Needs LANDAUDIT_TEST_DATA. `benchmarks/study.py network --paper` times a whole study.
"""

import os
from pathlib import Path

import numpy as np
import polars as pl
import torch
from costs import Cost, measure, show
from gpytorch_peers import progress, train_fitc

from landaudit.lib.benchmark import paper
from landaudit.lib.benchmark.station import Station
from landaudit.lib.regression.converge import converge
from landaudit.lib.regression.problem import Problem
from landaudit.warehouse.project.benchmark import Benchmark
from landaudit.warehouse.variables import VARIABLES

STUDY = Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / "towers"
FITS = {"latent_heat": "US-Blo", "soil_moisture_10cm": "IT-Amp"}
SLACK, MOST_TIMES = 0.01, 11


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


def compare(label: str, inputs: np.ndarray, observed: np.ndarray) -> None:
    is_dry, n_pseudo = inputs[:, 0] <= 0, paper.SITE_PSEUDO_INPUTS
    problem = Problem.standardise(inputs[is_dry, 1:], observed[is_dry], "cpu")
    with torch.no_grad():
        ours, optimum = measure(converge, problem, n_pseudo, Benchmark().paper_tolerance, 0)
    goal = float(optimum.solution.objective())
    turns = progress(
        train_fitc(problem, n_pseudo), lambda model: float(problem.solve(model.as_ours()).objective())
    )
    seconds, value = next((at, v) for at, v in turns if v <= goal + SLACK or at > MOST_TIMES * ours.seconds)
    note = f"{'or more; ' * (value > goal + SLACK)}{goal:.3f} nats a row, and it {value:.3f}"
    show("Python", f"paper, {label}, {len(problem.x):,} rows", ours, "autograd", Cost(seconds), note)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    for target, site in FITS.items():
        compare(f"{target} at {site}", *records(target)[site])
