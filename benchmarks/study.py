"""Whole studies through the command: a first run, a rerun, a daily update and the quick commands.

    python benchmarks/study.py scan towers demo      # the first two come from LANDAUDIT_TEST_DATA
    python benchmarks/study.py network               # synthetic: 99 stations, 11 years hourly, 4 versions

Times are wall-clock and include Prefect's start-up. Memory is the peak sum over the command and its children.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from landaudit.lib.twin import generate
from landaudit.warehouse import Warehouse

VERSIONS = ("baseline", "improved", "worse-structure", "degrades")


def timed(folder: Path, label: str, *arguments: str) -> float:
    began, peak = time.perf_counter(), 0
    command = [Path(sys.executable).with_name("landaudit"), *arguments]
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - began
        if process.returncode in (1, 2):
            log.seek(0)
            sys.exit(log.read())
    print(f"  {label:<28}{seconds:7.1f} s {peak / 1e9:6.2f} GB", flush=True)
    return seconds


def show_stages(folder: Path) -> None:
    stages = Warehouse(folder).sql(
        "select stage, seconds from stages where run_id = (select max(run_id) from runs)"
    )
    print("    " + ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in stages.iter_rows()), flush=True)


def write_network(folder: Path, n_sites: int, n_years: int) -> None:
    """The twin experiment's days spread over hours. Half of the sites are towers, and half soil stations."""
    twin, rng = generate(1, n_sites, n_years), np.random.default_rng(1)
    names = np.array([f"S{number:04}" for number in range(n_sites)])
    hours = twin.days[0] + np.arange(24 * len(twin.days)).astype("timedelta64[h]")
    times = pl.Series("time", (hours + 1).astype("datetime64[us]")).dt.replace_time_zone("UTC")
    pl.DataFrame({"site": names, **twin.sites}).write_csv(folder / "sites.csv")
    table = dict(twin.parameters["survey"])
    table |= {f"greenness_{month:02}": values for month, values in enumerate(table.pop("greenness").T, 1)}
    pl.DataFrame({"site": names, **table}).write_csv(folder / "parameters.csv")
    frames: dict[str, list[pl.DataFrame]] = {}
    for site, name in enumerate(names):
        solar = np.arange(len(hours)) + 0.5 + twin.sites["longitude"][site] / 15
        sun = np.maximum(-np.cos(2 * np.pi * solar / 24), 0) * np.pi
        weather = {key: np.repeat(values[site], 24) for key, values in twin.forcing["weather"].items()}
        series = {
            "weather": weather
            | {
                "precipitation": weather["precipitation"] / 4 * (rng.random(len(hours)) < 1 / 6),
                "shortwave_down": np.minimum(weather["shortwave_down"] * sun, 1200),
                "air_temperature": weather["air_temperature"] + 3 * (sun - 1),
                "longwave_down": 4.5e-8 * weather["air_temperature"] ** 4 + rng.normal(0, 10, len(hours)),
                "wind_speed": rng.gamma(3, 1, len(hours)),
                "pressure": rng.normal(98_000, 300, len(hours)),
            }
        }
        for dataset, daily in {
            "observations": twin.observed,
            **{v: twin.simulated[v] for v in VERSIONS},
        }.items():
            top = np.interp(
                np.arange(len(hours)) / 24, np.arange(len(twin.days)), daily["soil_moisture_10cm"][site]
            )
            deep = pl.Series(top, nan_to_null=True).ewm_mean(half_life=24 * 20).to_numpy()
            flux = np.repeat(daily["latent_heat"][site], 24) * sun + rng.normal(0, 5, len(hours))
            soil = {"soil_moisture_10cm": top, "soil_moisture_100cm": deep}
            measured = {"latent_heat": flux} if site % 2 == 0 else soil
            series[dataset] = measured if dataset == "observations" else {"latent_heat": flux, **soil}
        for dataset, columns in series.items():
            digits = {key: 1 if np.nanmax(values) > 10 else 4 for key, values in columns.items()}
            rounded = {key: values.round(digits[key]).astype(np.float32) for key, values in columns.items()}
            frames.setdefault(dataset, []).append(pl.DataFrame({"site": name, "time": times, **rounded}))
    for dataset, parts in frames.items():
        pl.concat(parts, how="diagonal").write_parquet(folder / f"{dataset}.parquet")
    (folder / "landaudit.toml").write_text(
        'synthetic = true\n[benchmark]\nstep = "1h"\n[sites]\npath = "sites.csv"\n'
        '[observations.stations]\npath = "observations.parquet"\n'
        '[forcing.weather]\npath = "weather.parquet"\n'
        '[parameters.survey]\npath = "parameters.csv"\n'
        + "".join(
            f'[models.{v}]\npath = "{v}.parquet"\nforcing = "weather"\nparameters = "survey"\n'
            for v in VERSIONS
        )
    )


def hold_back_last_day(folder: Path) -> dict[Path, pl.DataFrame]:
    """Turn each series file into a folder without its last day, and return that day as further files."""
    text, later = (folder / "landaudit.toml").read_text(), {}
    for file in folder.glob("*.parquet"):
        rows = pl.read_parquet(file)
        stamp = pl.col("time" if "time" in rows.columns else "date")
        is_last = stamp > stamp.max().dt.offset_by("-1d")
        file.with_suffix("").mkdir()
        rows.filter(~is_last).write_parquet(file.with_suffix("") / "archive.parquet")
        later[file.with_suffix("") / "latest.parquet"] = rows.filter(is_last)
        text = text.replace(f'"{file.name}"', f'"{file.stem}"')
        file.unlink()
    (folder / "landaudit.toml").write_text(text)
    return later


def measure(name: str, folder: Path, options: argparse.Namespace) -> None:
    print(name, flush=True)
    if name == "demo":
        timed(folder, "landaudit demo", "demo", ".")
        show_stages(folder)
        return
    if name == "network":
        write_network(folder, options.sites, options.years)
    else:
        for file in (Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / name).iterdir():
            shutil.copyfile(file, folder / file.name)
    later = hold_back_last_day(folder)
    full = timed(folder, "first run", "run")
    show_stages(folder)
    timed(folder, "rerun with nothing new", "run")
    for path, rows in later.items():
        rows.write_parquet(path)
    daily = timed(folder, "one more day", "run")
    show_stages(folder)
    print(f"    a daily update costs {daily / full:.2f} of a first run")
    old, new, *_ = tomllib.loads((folder / "landaudit.toml").read_text())["models"]
    for arguments in (["--help"], ["status"], ["sql", "from efficiencies"], ["compare", old, new]):
        timed(folder, arguments[0], *arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", default=["scan", "towers", "demo", "network"])
    parser.add_argument("--sites", type=int, default=99)
    parser.add_argument("--years", type=int, default=11)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the projects")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for study in options.studies:
            (folder := (options.keep or Path(scratch)) / study).mkdir(parents=True)
            measure(study, folder, options)
