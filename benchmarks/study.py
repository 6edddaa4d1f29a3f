"""Every feature through every interface, on whole studies.

    python benchmarks/study.py scan towers           # real, from LANDAUDIT_TEST_DATA
    python benchmarks/study.py small network         # synthetic and hourly: 12 sites × 3 years, 99 × 11
    python benchmarks/study.py network --sites 990

Times are wall-clock. A command's include Prefect's start-up, and a flow's are its stages' in the first run.
Python, SQL and the dashboard are timed on a state that nothing has read yet, with their libraries loaded.
Memory is the peak sum over a process and its children.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import psutil
from network import write_network

from landaudit.analysis.comparison import compare
from landaudit.warehouse import Warehouse

sys.path.append(str(Path(__file__).parents[1] / "tests" / "dashboard"))
from driver import PAGES, await_page, chromium, open_page, serving

LANDAUDIT = Path(sys.executable).with_name("landaudit")
QUERIES = {
    "coverage": "from coverage",
    "efficiencies": "from efficiencies",
    "attribution": "from input_information",
    "comparisons": "from comparisons",
    "trends": "from trends",
    "sensitivities": "from sensitivities",
    "conditionals": "from conditionals",
    "one station's series": "from series where site = (select min(site) from sites) and dataset = '{model}'",
    "pairs by month": "select month, avg(model_nats) from pairs where model = '{model}' group by all",
}


def show(interface: str, label: str, seconds: float, peak: float | None = None) -> None:
    memory = f"{peak / 1e9:6.2f} GB" if peak else ""
    print(f"  {interface:<10}{label:<30}{seconds:8.2f} s {memory}", flush=True)


def watch(folder: Path, interface: str, label: str, *command: str | Path) -> dict[float, int]:
    """Run and time a program. Returns its memory by the time of day."""
    began, memory = time.perf_counter(), {}
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                memory[time.time()] = sum(p.memory_info().rss for p in [process, *process.children(True)])
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        if process.returncode not in (0, 3, 4):  # the last two are verdicts
            log.seek(0)
            sys.exit(log.read())
    show(interface, label, time.perf_counter() - began, max(memory.values()))
    return memory


def run(folder: Path, label: str) -> None:
    memory = watch(folder, "command", label, LANDAUDIT, "run")
    query = """select stage, seconds, epoch(started) from stages join runs using (run_id)
        where run_id = (select max(run_id) from runs)"""
    elapsed = 0.0
    for stage, seconds, started in Warehouse(folder).sql(query).iter_rows():
        during = [size for at, size in memory.items() if 0 <= at - started - elapsed <= seconds]
        elapsed += seconds
        if seconds > 0.1:
            show("flow", f"  {stage}", seconds, max(during, default=0))


def timed(interface: str, label: str, work) -> None:
    began = time.perf_counter()
    work()
    show(interface, label, time.perf_counter() - began)


def pairs_by_month_in_pandas(folder: Path, model: str) -> None:
    files = folder / "warehouse" / "pairs" / f"model={model}"
    pd.read_parquet(files, columns=["month", "model_nats"]).groupby("month").mean()


def time_questions(folder: Path) -> None:
    warehouse = Warehouse(folder)
    old, new, *_ = warehouse.project.models
    pl.DataFrame({"latent_heat": pl.int_range(1_000_000, eager=True) % 300}).write_parquet(
        folder / "x.parquet"
    )
    condition = ["condition", "x.parquet", "-o", "y.parquet", "--dataset", old, "--target", "latent_heat"]
    commands = [["ingest"], ["status"], ["sql", "from efficiencies"], ["compare", old, new]]
    commands += [["report", "--output", "report.html"]]
    commands += [condition] * bool(len(warehouse.sql("from conditionals where target = 'latent_heat'")))
    for arguments in commands:
        watch(folder, "command", arguments[0], LANDAUDIT, *arguments)
    timed("Python", "compare", lambda: compare(warehouse.snapshot(), warehouse.project, old, new))
    for label, query in QUERIES.items():
        timed("SQL", label, partial(warehouse.sql, query.format(model=old)))
    timed("peer", "the last in pandas", partial(pairs_by_month_in_pandas, folder, old))
    with serving(folder) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 800})
        timed("dashboard", "first visit", lambda: (page.goto(address), await_page(page, PAGES[0])))
        for title in [*PAGES[1:], PAGES[0]]:
            timed("dashboard", title, partial(open_page, page, title))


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
        watch(folder, "command", "demo", LANDAUDIT, "demo", ".")
        return
    if name in ("small", "network"):
        size = (12, 3) if name == "small" else (options.sites, options.years)
        later = write_network(folder, *size, options.seed)
    else:
        for file in (Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / name).iterdir():
            shutil.copyfile(file, folder / file.name)
        later = hold_back_last_day(folder)
    run(folder, "first run")
    run(folder, "nothing new")
    for path, rows in later.items():
        rows.write_parquet(path)
    run(folder, "one more day")
    time_questions(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", default=["scan", "towers", "demo", "small", "network"])
    parser.add_argument("--sites", type=int, default=99)
    parser.add_argument("--years", type=int, default=11)
    parser.add_argument("--seed", type=int, default=7, help="of the synthetic studies; tuning used 1")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the projects")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for study in options.studies:
            (folder := (options.keep or Path(scratch)) / study).mkdir(parents=True)
            measure(study, folder, options)
