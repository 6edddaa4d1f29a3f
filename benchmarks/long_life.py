"""Files and update time of a small warehouse that gets a day's values every day.

    python benchmarks/long_life.py                  # two simulated years of the daily schedule
    python benchmarks/long_life.py --ingest-only    # only the observations, and no scoring: far quicker

The project is synthetic: four stations with two years of days, whose `latest.csv` files are overwritten.
Updates run in one process and without Prefect's server, whose steady cost would hide any growth. Times are
CPU seconds, as the median of each period.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import polars as pl

from landaudit.flows.pipeline import stage_named
from landaudit.flows.run import console, execute
from landaudit.flows.stages import SCHEDULED
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import history
from landaudit.warehouse.project import load_project

_ARCHIVE_DAYS = 730


def write_project(folder):
    """Returns the rows that are still to come, by the file that they come in."""
    write_demo(folder, n_sites=4, n_years=4, versions=["improved"])
    text, coming = (folder / "landaudit.toml").read_text(), {}
    start = pl.read_parquet(folder / "weather.parquet")["date"].min()
    for file in list(folder.glob("*.parquet")):
        rows = pl.read_parquet(file).with_columns(
            day=(pl.col("date") - start).dt.total_days() - _ARCHIVE_DAYS
        )
        (folder / file.stem).mkdir()
        rows.filter(pl.col("day") < 0).drop("day").write_parquet(folder / file.stem / "archive.parquet")
        coming[folder / file.stem / "latest.csv"] = rows
        text = text.replace(f'"{file.name}"', f'"{file.stem}"')
    (folder / "landaudit.toml").write_text(text)
    return coming


def main(folder, n_days, period, names):
    coming, stages = write_project(folder), [*map(stage_named, names)]
    if names == ["ingest"]:
        coming = {file: rows for file, rows in coming.items() if file.parent.name == "observations"}
    began, seconds, most_files, first = time.time(), [], 0, None
    for day in range(-1, n_days):
        history.time = SimpleNamespace(time=lambda day=day: began + 86_400 * day)
        for file, rows in coming.items():
            if day >= 0 and len(its := rows.filter(day=day)):
                its.drop("day").write_csv(file)
        before = time.process_time()
        run = execute(load_project(folder), "daily", stages)
        assert not run.problems, run.problems
        seconds += [time.process_time() - before] * (day >= 0)
        sizes = [path.stat().st_size for path in (folder / "warehouse").rglob("*") if path.is_file()]
        most_files = max(most_files, len(sizes))
        if day == 6 or (day > 0 and (day + 1) % period == 0):
            usual = statistics.median(seconds)
            first = first or usual
            print(
                f"day {day + 1:4}: up to {most_files:5,} files, {sum(sizes) / 1e6:5.1f} MB, "
                f"{usual:.2f} s an update, {usual / first:.2f} times the first week's",
                flush=True,
            )
            seconds, most_files = [], 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--days", type=int, default=730)
    parser.add_argument("--period", type=int, default=73, help="days in each line of the table")
    parser.add_argument("--ingest-only", action="store_true")
    options = parser.parse_args()
    console.quiet = True
    with tempfile.TemporaryDirectory() as scratch:
        names = ["ingest"] if options.ingest_only else SCHEDULED["daily"]
        main(Path(scratch), options.days, options.period, names)
