"""Every feature through every interface, on whole studies.

    python benchmarks/study.py scan towers           # real, from LANDAUDIT_TEST_DATA
    python benchmarks/study.py small network         # synthetic and hourly: 12 sites × 3 years, 99 × 11
    python benchmarks/study.py network --sites 990
    python benchmarks/study.py network --paper

Times are wall-clock. A command's include Prefect's start-up, and a flow's are its stages' in the first run.
Python, SQL and the dashboard are timed on a state that nothing has read yet, with their libraries loaded.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
import polars as pl
from costs import LANDAUDIT, Cost, dashboard_server, measure, run_program, show, watching
from network import write_network

from landaudit.analysis.comparison import compare
from landaudit.warehouse import Warehouse

sys.path.append(str(Path(__file__).parents[1] / "tests" / "dashboard"))
from driver import PAGES, await_page, chromium, open_page, serving

QUERIES = {
    "coverage": "from coverage",
    "efficiencies": "from efficiencies",
    "attribution": "from input_information",
    "comparisons": "from comparisons",
    "trends": "from trends",
    "sensitivities": "from sensitivities",
    "conditionals": "from conditionals",
    "one station's series": "from series where site = (select min(site) from sites) and dataset = '{model}'",
}
_READING_MS = 3000  # on the first page, while the browser loads Plotly
PAIRS_BY_MONTH = "select month, avg(model_nats) from pairs where model = ? group by all"


def run(folder: Path, label: str) -> None:
    cost = run_program(folder, LANDAUDIT, "run")
    show("command", label, cost)
    query = """select stage, seconds, epoch(started) from stages join runs using (run_id)
        where run_id = (select max(run_id) from runs)"""
    elapsed = 0.0
    for stage, seconds, started in Warehouse(folder).sql(query).iter_rows():
        during = [size for at, size in cost.samples.items() if 0 <= at - started - elapsed <= seconds]
        elapsed += seconds
        if seconds > 0.1:
            show("flow", f"  {stage}", Cost(seconds, max(during, default=0)))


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
        show("command", arguments[0], run_program(folder, LANDAUDIT, *arguments))
    show("Python", "compare", measure(compare, warehouse.snapshot(), warehouse.project, old, new)[0])
    for label, query in QUERIES.items():
        show("SQL", label, measure(warehouse.sql, query.format(model=old))[0])
    ours, _ = measure(warehouse.sql, PAIRS_BY_MONTH, [old])
    show("SQL", "pairs by month", ours, "pandas", measure(pairs_by_month_in_pandas, folder, old)[0])


def time_pages(folder: Path) -> None:
    with serving(folder) as address, chromium() as browser:
        page, server = browser.new_page(viewport={"width": 1366, "height": 800}), dashboard_server()
        with watching(server) as cost:
            page.goto(address)
            await_page(page, PAGES[0])
        show("dashboard", PAGES[0], cost)
        page.wait_for_timeout(_READING_MS)
        for title in PAGES[1:]:
            with watching(server) as cost:
                open_page(page, title)
            show("dashboard", title, cost)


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


def time_study(name: str, folder: Path, options: argparse.Namespace) -> None:
    print(name, flush=True)
    if name == "demo":
        show("command", "demo", run_program(folder, LANDAUDIT, "demo", "."))
        return
    if name in ("small", "network"):
        size = (12, 3) if name == "small" else (options.sites, options.years)
        later = write_network(folder, *size, options.seed)
    else:
        for file in (Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / name).iterdir():
            shutil.copyfile(file, folder / file.name)
        later = hold_back_last_day(folder)
    run(folder, "first run")
    if options.paper:
        toml = folder / "landaudit.toml"
        toml.write_text(
            toml.read_text().replace("[benchmark]", '[benchmark]\nmethods = ["held-out", "paper"]')
        )
        run(folder, "with method paper added")
    run(folder, "nothing new")
    for path, rows in later.items():
        rows.write_parquet(path)
    run(folder, "one more day")
    time_questions(folder)
    time_pages(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", default=["scan", "towers", "demo", "small", "network"])
    parser.add_argument("--sites", type=int, default=99)
    parser.add_argument("--years", type=int, default=11)
    parser.add_argument("--seed", type=int, default=7, help="of the synthetic studies; tuning used 1")
    parser.add_argument("--paper", action="store_true", help="add method `paper` after the first run")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the projects")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for study in options.studies:
            (folder := (options.keep or Path(scratch)) / study).mkdir(parents=True)
            time_study(study, folder, options)
