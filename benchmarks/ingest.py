"""Ingest beside pandas, in one process and without Prefect's server: python benchmarks/ingest.py

The 20-year BASE file is one real year of US-Tw3 (51 columns), repeated under new time stamps.
"""

import gzip
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from costs import measure, show

from landaudit.flows.ingest import ingest
from landaudit.flows.run import Run, console
from landaudit.warehouse.project import load_project
from landaudit.warehouse.writer import open_writer

DATA = Path(os.environ["LANDAUDIT_TEST_DATA"])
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


def with_pandas(base):
    pd.read_csv(base, skiprows=2, na_values=[-9999]).to_parquet(base.parents[1] / "peer.parquet")


def main(folder):
    def empty(project):
        return lambda: shutil.rmtree(project / "warehouse", ignore_errors=True)

    (folder / "base").mkdir()
    (folder / "landaudit.toml").write_text(PROJECT)
    (folder / "sites.csv").write_text("site,latitude,longitude,utc_offset_hours\nUS-Tw3,38.12,-121.65,-8\n")
    base = folder / "base/AMF_US-Tw3_BASE_HH_5-5.csv"
    write_base(base, "2000-01-01", 7305 * 48)
    peer, _ = measure(with_pandas, base, repeats=3)
    ours, _ = measure(take_in, folder, before=empty(folder), repeats=3)
    show("Python", "ingest, a 20-year BASE file", ours, "pandas", peer)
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
