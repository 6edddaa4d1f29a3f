"""Files and update time of a small warehouse that gets a day's values every day.

    python benchmarks/long_life.py                  # two simulated years of the daily schedule
    python benchmarks/long_life.py --ingest-only    # only the observations, and no scoring: far quicker

The project is synthetic: four stations with two years of days, whose `latest.csv` files are overwritten.
Updates run in one process and without Prefect's server, whose steady cost would hide any growth. Times are
CPU seconds, as the median of each period. The first update is repeated in each period, on a copy of the
young warehouse, so that both times are taken under the same load.
"""

import argparse
import shutil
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
from landaudit.warehouse import history, writer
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
        coming[f"{file.stem}/latest.csv"] = rows
        text = text.replace(f'"{file.name}"', f'"{file.stem}"')
    (folder / "landaudit.toml").write_text(text)
    return coming


def update(folder, coming, day, stages):
    """The CPU seconds that it takes."""
    for name, rows in coming.items():
        if day >= 0 and len(its := rows.filter(day=day)):
            its.drop("day").write_csv(folder / name)
    before = time.process_time()
    run = execute(load_project(folder), "daily", stages)
    assert not run.problems, run.problems
    return time.process_time() - before


def main(scratch, n_days, period, names):
    folder, stages, began = scratch / "project", [*map(stage_named, names)], time.time()
    # Delta lists a removed file for a week by the real clock. A simulated week takes about this long.
    writer._PROPERTIES["delta.deletedFileRetentionDuration"] = "interval 40 seconds"
    coming = write_project(folder)
    if names == ["ingest"]:
        coming = {name: rows for name, rows in coming.items() if name.startswith("observations")}
    update(folder, coming, -1, stages)
    young = shutil.copytree(folder, scratch / "young")
    seconds, firsts, most_files = [], [], 0
    for day in range(n_days):
        if (day + 1) % (period // 5) == 0:
            history.time = time
            firsts.append(update(again := shutil.copytree(young, scratch / "again"), coming, 0, stages))
            shutil.rmtree(again)
        history.time = SimpleNamespace(time=lambda day=day: began + 86_400 * day)
        seconds.append(update(folder, coming, day, stages))
        sizes = [path.stat().st_size for path in (folder / "warehouse").rglob("*") if path.is_file()]
        most_files = max(most_files, len(sizes))
        if (day + 1) % period == 0:
            usual = statistics.median(seconds)
            print(
                f"day {day + 1:4}: up to {most_files:5,} files, {sum(sizes) / 1e6:5.1f} MB, {usual:.2f} s an "
                f"update, {usual / statistics.median(firsts):.2f} times the first",
                flush=True,
            )
            seconds, firsts, most_files = [], [], 0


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
