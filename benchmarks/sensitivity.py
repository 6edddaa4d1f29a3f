"""Morris screening beside its peers: python benchmarks/sensitivity.py [analysis likelihood camels memory]

`likelihood` and `camels` need LANDAUDIT_TEST_DATA. `memory` runs only when named: it writes the paper's
volume of synthetic output, which takes 4 GB of scratch disk and a few minutes.
"""

import math
import os
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from costs import LANDAUDIT, measure, run_program, show
from SALib.analyze import morris
from scipy import optimize, stats

from landaudit.lib.physics.land_model import parameter_sets, prepare_weather, simulate
from landaudit.lib.physics.parameters import PARAMETERS
from landaudit.lib.sensitivity.design import morris_design
from landaudit.lib.sensitivity.effects import elementary_effects, summarise_effects
from landaudit.lib.sensitivity.likelihood import LOWER, UPPER
from landaudit.lib.sensitivity.likelihood_search import maximise_likelihood
from landaudit.lib.sensitivity.selection import select
from landaudit.lib.sensitivity.space import ParameterSpace

BOUNDS = {f"p{index}": [0, 1] for index in range(271)}
SPIN_UP_DAYS, SCORED_DAYS = 1826, 2191
CAMELS_PROJECT = """
[sites]
path = "sites.csv"
[observations.gauge]
path = "gauge.csv"
[forcing.daymet]
path = "forcing.csv"
[models.sac-sma]
run = "sac-sma"
forcing = "daymet"
[sensitivity.minam]
model = "sac-sma"
outlet = "13331500"
spin_up_years = 5
multipliers = {capacities = ["uztwm", "uzfwm", "lztwm", "lzfsm", "lzfpm"]}
"""


def analysis() -> None:
    for n_parameters, n_outputs in ((20, 6), (len(BOUNDS), 90)):
        beside_salib(dict(list(BOUNDS.items())[:n_parameters]), n_outputs)


def beside_salib(bounds: dict[str, list[int]], n_outputs: int) -> None:
    """40 trajectories and 1,000 bootstraps."""
    design = morris_design(ParameterSpace(bounds))
    outputs = np.sin(design.runs @ np.random.default_rng(0).normal(0, 0.2, (len(bounds), n_outputs)))
    problem = {"num_vars": len(bounds), "names": list(bounds), "bounds": list(bounds.values())}

    def ours() -> np.ndarray:
        summary = summarise_effects(elementary_effects(design, outputs), design.space.groups)
        select(summary)
        return summary.mu_star

    def theirs() -> np.ndarray:
        found = [morris.analyze(problem, design.runs, y.copy(), 1000, num_levels=100) for y in outputs.T]
        return np.transpose([one["mu_star"] for one in found])

    (own, mine), (peer, reference) = measure(ours, repeats=2), measure(theirs, repeats=2)
    work = f"Morris, {len(bounds)} parameters, {n_outputs} metric-locations"
    show("Python", work, own, "SALib", peer, f"μ* differs by {np.abs(mine - reference).max():.0e}")


def camels_days(basin: str) -> dict[str, np.ndarray]:
    folder = Path(os.environ["LANDAUDIT_TEST_DATA"], "reference/camels-benchmark")
    days = np.genfromtxt(folder / f"{basin}_05_model_output.txt.gz", names=True)[: SPIN_UP_DAYS + SCORED_DAYS]
    dates = np.datetime64("1980-10-01") + np.arange(len(days))
    return {"date": dates} | {name: days[name].copy() for name in days.dtype.names}


def plain_loss(theta: np.ndarray, observed: np.ndarray, simulated: np.ndarray) -> float:
    """The negative log-likelihood in vectorised numpy."""
    beta, xi, sigma0, sigma1, phi, mu_h = theta
    expected = simulated * np.exp(mu_h * simulated)
    errors, sigmas = observed - expected, sigma0 + sigma1 * expected[1:]
    a, b = math.gamma(1.5 * (1 + beta)), math.gamma(0.5 * (1 + beta))
    m = math.gamma(1 + beta) / math.sqrt(a * b)
    stretch = math.sqrt((1 - m * m) * (xi**2 + xi**-2) + 2 * m * m - 1)
    z = m * (xi - 1 / xi) + stretch * (errors[1:] - phi * errors[:-1]) / sigmas
    height = 2 * stretch * math.sqrt(a) / ((1 + beta) * b**1.5 * (xi + 1 / xi))
    tails = (a / b) ** (1 / (1 + beta)) * np.abs(z * np.where(z > 0, 1 / xi, xi)) ** (2 / (1 + beta))
    return np.log(sigmas).sum() + tails.sum() - len(z) * math.log(height)


def best_of_slsqp(observed: np.ndarray, simulated: np.ndarray) -> float:
    starts = stats.qmc.scale(stats.qmc.LatinHypercube(6, rng=0).random(200), LOWER, UPPER)
    with warnings.catch_warnings(action="ignore"):
        fits = [
            optimize.minimize(
                plain_loss, x, (observed, simulated), "SLSQP", bounds=optimize.Bounds(LOWER, UPPER)
            )
            for x in starts
        ]
    return -np.nanmin([fit.fun for fit in fits])


def likelihood() -> None:
    """Four random parameter sets on each of two basins, one at a time, so that both sides use one core."""
    rng, cases = np.random.default_rng(11), []
    for basin in ("13331500", "07373000"):
        days = camels_days(basin)
        forcing = {
            "precipitation": days["RAIM"],
            "potential_evaporation": days["PET"],
            "air_temperature": 290,
        }
        drawn = {name: rng.uniform(*p.typical, (4, 1)) for name, p in PARAMETERS.items() if p.typical}
        weather = prepare_weather(forcing, days["date"] + 1, step_hours=24, latitude=45)
        flows = simulate(weather, parameter_sets(drawn))["streamflow"][:, 0, SPIN_UP_DAYS:]
        cases += [(days["OBS_RUN"][SPIN_UP_DAYS:], flow) for flow in flows]
    maximise_likelihood(cases[0][0], cases[0][1][None])  # compiles
    own, mine = measure(lambda: np.array([maximise_likelihood(o, s[None])[0][0] for o, s in cases]))
    peer, reference = measure(lambda: np.array([best_of_slsqp(o, s) for o, s in cases]))
    work = f"likelihood's maximum, {len(cases)} runs of {SCORED_DAYS:,} days"
    show("Python", work, own, "SLSQP × 200", peer, f"higher by {np.round(mine - reference, 2)}")


def write_camels_project(folder: Path) -> None:
    days = pl.DataFrame(camels_days("13331500")).with_columns(site=pl.lit("13331500"))
    days.select("site", "date", streamflow="OBS_RUN").write_csv(folder / "gauge.csv")
    weather = {
        "precipitation": "PRCP",
        "potential_evaporation": "PET",
        "air_temperature": pl.col("TAIR") + 273.15,
    }
    days.select("site", "date", **weather).write_csv(folder / "forcing.csv")
    (folder / "sites.csv").write_text("site,latitude,longitude,elevation_m\n13331500,45.62,-117.73,1800\n")
    (folder / "landaudit.toml").write_text(CAMELS_PROJECT)


def analyze(folder: Path, name: str, work: str) -> None:
    show("command", f"sensitivity, {work}", run_program(folder, LANDAUDIT, "sensitivity", "analyze", name))


def camels() -> None:
    with TemporaryDirectory() as folder:
        write_camels_project(Path(folder))
        analyze(Path(folder), "minam", "SAC-SMA on a CAMELS basin")


def write_paper_sized_project(folder: Path, trajectories: int = 40) -> None:
    dates = np.datetime64("2004-10-01") + np.arange(SCORED_DAYS)
    rng = np.random.default_rng(0)
    flow, sites = rng.lognormal(size=SCORED_DAYS), [f"hill-{index}" for index in range(15)]
    pl.DataFrame({"site": sites, "latitude": 39.5, "longitude": -76.7}).write_csv(folder / "sites.csv")
    pl.DataFrame({"site": sites[0], "date": dates, "streamflow": flow}).write_csv(folder / "gauge.csv")
    (folder / "landaudit.toml").write_text(
        '[sites]\npath = "sites.csv"\n[observations.gauge]\npath = "gauge.csv"\n[sensitivity.paper]\n'
        f'outputs = "out.parquet"\noutlet = "hill-0"\nlikelihood_sites = []\ntrajectories = {trajectories}\n'
        "[sensitivity.paper.parameters]\n" + "".join(f"{name} = [0, 1]\n" for name in BOUNDS)
    )
    runs = morris_design(ParameterSpace(BOUNDS), trajectories=trajectories).runs
    gains = np.exp((runs - 0.5) @ rng.normal(0, 0.05, (271, 15)))
    one = pl.DataFrame({"site": np.repeat(sites, SCORED_DAYS), "date": np.tile(dates, 15)})

    def output(run: int) -> pl.DataFrame:
        return one.with_columns(run=run + 1, streamflow=np.outer(gains[run], flow).ravel().astype(np.float32))

    with pq.ParquetWriter(
        folder / "out.parquet", output(0).to_arrow().schema, use_dictionary=["site", "date", "run"]
    ) as writer:
        for start in range(0, len(runs), 16):
            writer.write_table(pl.concat(map(output, range(start, start + 16))).to_arrow())


def memory() -> None:
    with TemporaryDirectory() as folder:
        write_paper_sized_project(Path(folder))
        analyze(Path(folder), "paper", "10,880 runs × 15 locations × 6 years")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (analysis, likelihood, camels, memory)}
    for chosen in sys.argv[1:] or ["analysis", "likelihood", "camels"]:
        parts[chosen]()
