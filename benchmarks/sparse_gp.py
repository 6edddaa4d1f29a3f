"""SparseGP beside GPyTorch's SVGP, at each tower with three years or more. Needs LANDAUDIT_TEST_DATA.

Both learn latent heat from 240 inputs in a tower's first two years, and are scored on the rest. The peer
has the advantage of being stopped at its luckiest moment, in whichever of its settings is quickest there.
"""

import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np
import polars as pl
import torch
from costs import Cost, measure, show
from gpytorch_peers import progress, rmse, train_svgp

from landaudit.lib import SparseGP
from landaudit.lib.benchmark.lags import lag_matrix
from landaudit.lib.regression.problem import Problem

TRAINING_ROWS, FEWEST_SCORED_ROWS = 17_520, 8000
PEER_SETTINGS = ((256, 1024), (128, 512), (64, 512))  # pseudo-inputs, and rows in a batch
PEER_DRAWS, PEER_SECONDS = 3, 2.5
SLACK = 1.01  # a peer has reached our error once it is within 1% of it


def towers() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    study = Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / "towers"
    forcing, observed = (pl.read_parquet(study / f"{name}.parquet") for name in ("forcing", "observations"))
    hours = forcing.join(observed, on=["site", "time"]).sort("site", "time")
    radiation = pl.col("shortwave_down") + pl.col("longwave_down")
    for (site,), tower in hours.group_by("site", maintain_order=True):
        six = tower.select(
            "air_temperature", "specific_humidity", "wind_speed", "pressure", radiation, "precipitation"
        )
        x = lag_matrix(six.to_numpy(), 1, [False] * 5 + [True])
        if (complete := np.isfinite(x).all(axis=1)).sum() >= TRAINING_ROWS + FEWEST_SCORED_ROWS:
            yield site, x[complete], tower["latent_heat"].to_numpy()[complete]


def compare(site: str, inputs: np.ndarray, flux: np.ndarray) -> dict[int, tuple[float, float]]:
    """By our number of pseudo-inputs: the peer's time over ours, and our error over its lowest."""
    (x, later_x), (y, later_y) = (np.split(values, [TRAINING_ROWS]) for values in (inputs, flux))
    problem, found = Problem.standardise(x, y, "cpu"), {}

    def error(model: object) -> float:
        return rmse(later_y, model.predict(later_x)) / later_y.std()

    def draw(setting: tuple[int, int]) -> list[tuple[float, float]]:
        turns = progress(train_svgp(problem, *setting), error)
        return list(takewhile(lambda turn: turn[0] < PEER_SECONDS, turns))

    next(train_svgp(problem, *PEER_SETTINGS[0]))  # loads its code
    settings = [[draw(setting) for _ in range(PEER_DRAWS)] for setting in PEER_SETTINGS]
    lowest = min(np.median([min(e for _, e in turns) for turns in draws]) for draws in settings)
    for n_pseudo in (256, 1000):
        cost, model = measure(SparseGP(n_pseudo, device="cpu").fit, x, y, repeats=3)
        ours = error(model)
        seconds = min(
            np.median([next((at for at, e in turns if e <= SLACK * ours), PEER_SECONDS) for turns in draws])
            for draws in settings
        )
        note = f"{'or more; ' * bool(seconds == PEER_SECONDS)}error {ours:.3f}, its lowest {lowest:.3f}"
        show("Python", f"SparseGP({n_pseudo}) at {site}", cost, "SVGP", Cost(seconds), note)
        found[n_pseudo] = seconds / cost.seconds, ours / lowest
    return found


if __name__ == "__main__":
    torch.manual_seed(0)
    by_tower = [compare(*tower) for tower in towers()]
    for n_pseudo in by_tower[0]:
        speeds, errors = np.quantile([its[n_pseudo] for its in by_tower], [0, 0.5, 1], axis=0).T
        print(f"SparseGP({n_pseudo}), least, median and most: {speeds.round(1)} times as fast")
        print(f"  and {errors.round(3)} times the peer's lowest error")
