"""Ingest beside pandas, in one process and without Prefect's server: python benchmarks/ingest.py

The 20-year BASE file is one real year of US-Tw3 (51 columns), repeated under new time stamps. pandas does the
same job, with the quicker of its two parsers: long rows with their keys, in UTC and the registry's units,
flagged where they are filled or out of range, written to Parquet. landaudit also checks the soil probes and
the clock, derives each site's one value from its sensors, and keeps its records.
"""

import gzip
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from costs import measure, show

from landaudit.flows.ingest import ingest
from landaudit.flows.run import Run, console
from landaudit.tasks.sources.stations.tower_names import BASE_NAME, NAMES
from landaudit.warehouse import Warehouse
from landaudit.warehouse.project import load_project
from landaudit.warehouse.variables import VARIABLES
from landaudit.warehouse.writer import open_writer

DATA = Path(os.environ["LANDAUDIT_TEST_DATA"])
STAMPS = ["TIMESTAMP_START", "TIMESTAMP_END"]
COLUMN = rf"({BASE_NAME})(?:_PI)?(?:_F)?((?:_\d+)*)"
TO_OURS = {"degC": (1, 273.15), "kPa": (1000, 0), "hPa": (100, 0), "percent": (0.01, 0)}
PROJECT = """
[sites]
path = "sites.csv"
[observations.tower]
path = "base"
format = "ameriflux"
"""


def write_base(path, first, n_rows):
    lines = gzip.decompress((DATA / "sebs/AMF_US-Tw3_BASE_HH_5-5_2015only.csv.gz").read_bytes()).decode()
    header, *rows = [line for line in lines.splitlines() if line.strip() and not line.startswith("#")]
    values = [row.split(",", 2)[2] for row in rows]
    edges = np.datetime64(first, "ms") + np.arange(n_rows + 1) * np.timedelta64(30, "m")
    stamps = pl.Series(edges).dt.to_string("%Y%m%d%H%M").to_list()
    body = (f"{stamps[i]},{stamps[i + 1]},{values[i % len(values)]}\n" for i in range(n_rows))
    path.write_text(f"# Site: US-Tw3\n# Version: 5-5\n{header}\n" + "".join(body))


def take_in(folder):
    project = load_project(folder)
    with open_writer(project) as writer:
        run = Run(project, writer)
        ingest(run)
        writer.commit()
    assert not run.problems, run.problems


def with_pandas(base, engine):
    """The same rows, written once to one Parquet file."""
    with base.open() as file:
        headings = [next(file) for _ in range(3)][-1].strip().split(",")
    wanted = [name for name in headings if re.fullmatch(COLUMN, name)]
    wide = pd.read_csv(base, header=2, usecols=[*STAMPS, *wanted], na_values=["-9999"], engine=engine)
    start, end = map(moments, (wide[name] for name in STAMPS))
    end_utc, seconds = (end + pd.Timedelta(hours=8)).dt.tz_localize("UTC"), (end - start).dt.seconds
    series = {}
    for name in wanted:
        base_name, position = re.fullmatch(COLUMN, name).groups()
        variable, unit = NAMES[base_name]
        scale, shift = TO_OURS.get(unit, (1, 0))
        values, key = wide[name] * scale + shift, (variable, name if position else None)
        measured = series.get(key, (values * np.nan if name.endswith("_F") else values,))[0]
        series[key] = measured.fillna(values), measured.isna()
    vapour = 610.8 * np.exp(17.27 * wide["TA"] / (wide["TA"] + 237.3)) * wide["RH"] / 100
    humidity = 0.622 * vapour / (wide["PA"] * 1000 - 0.378 * vapour)
    series["specific_humidity", None] = humidity, humidity.isna()
    labels = {"variable": sorted({v for v, _ in series}), "sensor": [s for _, s in series if s]}
    parts = []
    for (variable, sensor), (values, is_filled) in series.items():
        is_outside = ~values.between(VARIABLES[variable].lowest, VARIABLES[variable].highest)
        flags = np.select([is_filled, is_outside], [0, 1], -1).astype(np.int8)
        columns = {
            "site": constant("US-Tw3", ["US-Tw3"], len(wide)),
            "variable": constant(variable, labels["variable"], len(wide)),
            "sensor": constant(sensor, labels["sensor"], len(wide)),
            "time": end_utc,
            "interval_seconds": seconds,
            "value": values,
            "flag": pd.Categorical.from_codes(flags, ["gap-filled", "range"]),
        }
        parts.append(pd.DataFrame(columns, copy=False)[values.notna()])
    rows = pd.concat(parts, ignore_index=True)
    rows.to_parquet(base.parents[1] / "peer.parquet", index=False)
    return len(rows)


def moments(stamps):
    """From YYYYMMDDHHMM, by arithmetic, which is several times quicker than parsing them as text."""
    days = pd.to_datetime(stamps // 10_000, format="%Y%m%d")
    return days + pd.to_timedelta(stamps // 100 % 100 * 60 + stamps % 100, unit="min")


def constant(label, labels, length):
    return pd.Categorical.from_codes(np.full(length, labels.index(label) if label else -1, np.int8), labels)


def main(folder):
    def empty(project):
        return lambda: shutil.rmtree(project / "warehouse", ignore_errors=True)

    (folder / "base").mkdir()
    (folder / "landaudit.toml").write_text(PROJECT)
    (folder / "sites.csv").write_text("site,latitude,longitude,utc_offset_hours\nUS-Tw3,38.12,-121.65,-8\n")
    base = folder / "base/AMF_US-Tw3_BASE_HH_5-5.csv"
    write_base(base, "2000-01-01", 7305 * 48)
    peers = [measure(with_pandas, base, engine, repeats=3) for engine in ("c", "pyarrow")]
    peer, n_rows = min(peers, key=lambda result: result[0].seconds)
    ours, _ = measure(take_in, folder, before=empty(folder), repeats=3)
    stored = Warehouse(folder).sql("select count(*) from series where source != 'derived'").item()
    assert stored == n_rows, (stored, n_rows)
    show("Python", f"ingest, a 20-year BASE file, {n_rows / 1e6:.1f} million values", ours, "pandas", peer)
    show("Python", "  nothing new", measure(take_in, folder, repeats=3)[0])
    write_base(folder / "base/latest.csv", "2020-01-01", 48)
    show("Python", "  one more day", measure(take_in, folder)[0])
    towers = Path(shutil.copytree(DATA / "studies/towers", folder / "towers", copy_function=shutil.copyfile))
    towers.chmod(0o700)
    ours, _ = measure(take_in, towers, before=empty(towers), repeats=3)
    show("Python", "ingest, the towers study of 5 million values", ours)


if __name__ == "__main__":
    console.quiet = True
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
