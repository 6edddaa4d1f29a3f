"""SparseGP beside GPyTorch at the Blodgett tower, on 240 real inputs. Needs LANDAUDIT_TEST_DATA."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import torch
from costs import measure, show
from gpytorch_peers import NOISE, SGPR, initial_length_scale, race, random_rows, rmse, train_sgpr, train_svgp

from landaudit.lib import SparseGP
from landaudit.lib.benchmark.lags import lag_matrix
from landaudit.lib.regression.objective import Parameters
from landaudit.lib.regression.problem import Problem
from landaudit.lib.regression.products import product

YEAR = 8_760
SIZES = ((2_000, 200), (2 * YEAR, 1_000))  # rows and pseudo-inputs


def blodgett() -> tuple[np.ndarray, np.ndarray]:
    """Inputs and latent heat. The first two years are for training; no setting was chosen on the fourth."""
    study = Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / "towers"
    forcing, observed = (pl.read_parquet(study / f"{name}.parquet") for name in ("forcing", "observations"))
    tower = forcing.filter(site="US-Blo").join(observed, on=["site", "time"]).sort("time")
    radiation = pl.col("shortwave_down") + pl.col("longwave_down")
    six = tower.select(
        "air_temperature", "specific_humidity", "wind_speed", "pressure", radiation, "precipitation"
    )
    x = lag_matrix(six.to_numpy(), 1, [False] * 5 + [True])
    complete = np.flatnonzero(np.isfinite(x).all(axis=1))
    return x[complete], tower["latent_heat"].to_numpy()[complete]


def compare_one_step(problem: Problem, n_pseudo: int) -> None:
    one, (n_rows, n_inputs) = torch.ones(1, 1, 1), problem.x.shape
    length_scales = one.expand(1, 1, n_inputs) * initial_length_scale(problem.x)
    start = Parameters(random_rows(problem.x, n_pseudo)[None], length_scales, one, one * NOISE)

    def step() -> object:
        solution = problem.solve(start, keep_chunks=True)
        return solution.objective(), solution.gradient()

    ours, peer = measure(step, repeats=7)[0], measure(SGPR(problem, n_pseudo).backward, repeats=4)[0]
    square = torch.randn(1, 2048, 2048)
    peak = 2 * 2048**3 / measure(product, square, square, repeats=5)[0].seconds
    # Four triangular or symmetric products at half price and one full one, and two with the inputs.
    rate = 2 * n_rows * n_pseudo * (3 * n_pseudo + 2 * n_inputs) / ours.seconds
    share = f"{rate / peak:.0%} of the matrix-product peak of {peak / 1e9:.0f} GFLOPS"
    show("Python", f"SparseGP's step, {n_rows:,} rows, {n_pseudo:,} pseudo-inputs", ours, "SGPR", peer, share)


def compare_held_out(x: np.ndarray, y: np.ndarray, n_pseudo: int, held_out: tuple[np.ndarray, ...]) -> None:
    ours, model = measure(SparseGP(n_pseudo, device="cpu").fit, x, y, repeats=3)
    problem, work = Problem.standardise(x, y, "cpu"), "  the fit, to the same held-out error"
    finish = *held_out, rmse(held_out[1], model.predict(held_out[0])), 80 * ours.seconds
    show("Python", work, ours, "SGPR", *race(train_sgpr(problem, n_pseudo), *finish))
    # Minibatches make SVGP's time a matter of luck.
    draws = [race(train_svgp(problem, n_pseudo), *finish) for _ in range(7)]
    draws.sort(key=lambda draw: draw[0].seconds)
    cost, ending = draws[3]
    spread = f"the median of 7 draws, from {draws[0][0].seconds:.1f} to {draws[-1][0].seconds:.1f} s"
    show("Python", work, ours, "SVGP", cost, f"{ending}; {spread}")


if __name__ == "__main__":
    torch.manual_seed(0)
    inputs, flux = blodgett()
    fourth_year = inputs[3 * YEAR : 4 * YEAR], flux[3 * YEAR : 4 * YEAR]
    for size, pseudo_inputs in SIZES:
        rows = np.sort(np.random.default_rng(0).permutation(2 * YEAR)[:size])
        compare_one_step(Problem.standardise(inputs[rows], flux[rows], "cpu"), pseudo_inputs)
        compare_held_out(inputs[rows], flux[rows], pseudo_inputs, fourth_year)
