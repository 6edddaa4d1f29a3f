"""Time from a click to a fully drawn page, in headless Chromium, on a large synthetic warehouse.

    python benchmarks/dashboard.py [--stations 100] [--years 11] [--keep DIR]

A twin experiment of ten daily stations and four versions goes through every stage. Its stations are then
copied, and each day is spread over 24 noisy hours, straight into the warehouse. The numbers on the pages mean
nothing; the amount of data behind them is real. `--keep` saves the warehouse for the next time.
"""

import argparse
import statistics
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from costs import Cost, dashboard_server, show, watching

from landaudit.flows.pipeline import EVERYTHING
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse
from landaudit.warehouse.schema import Table, relations
from landaudit.warehouse.tables.benchmark import PAIRS
from landaudit.warehouse.tables.inputs import SERIES
from landaudit.warehouse.writer import matching, open_writer

sys.path[:0] = [str(Path(__file__).parents[1] / "tests" / name) for name in ("", "dashboard")]
from driver import PAGES, await_page, chromium, serving  # noqa: E402
from projects import run_stages  # noqa: E402

TARGET = "latent_heat"
SEED_STATIONS = 10
ROUNDS = 3
VIEWS = [
    *((title, "") for title in PAGES),
    ("Trends", "by=run"),
    ("Uncertainty", "view=benchmarks"),
    ("Uncertainty", "view=inputs"),
    ("Stations", "site=TWIN-03&version=degrades&period=2024-06&focus=series"),
    ("Compare", "against=improved&version=degrades"),
]
_STATION_COLUMNS = ("site", "location", "part", "region")
_FOLLOW = "href => { history.pushState({}, '', href); dispatchEvent(new PopStateEvent('popstate')) }"


def build(folder, stations, years):
    write_demo(
        folder, n_sites=SEED_STATIONS, n_years=years, versions=["noisy-forcing", "improved", "degrades"]
    )
    file = folder / "landaudit.toml"
    file.write_text(file.read_text().replace("[benchmark]", f'[benchmark]\ntargets = ["{TARGET}"]'))
    assert run_stages(folder, *EVERYTHING).problems == []
    file.write_text(file.read_text().replace('step = "1d"', 'step = "1h"'))
    project, copies = Warehouse(folder).project, range(stations // SEED_STATIONS)
    with open_writer(project) as writer:
        for table in relations().values():
            if isinstance(table, Table) and table.name in writer.versions and not table.partition_by:
                _copy_stations(writer, table, copies)
        spread = [(PAIRS, matching(model=model, target=TARGET)) for model in project.models]
        for table, where in [*spread, (SERIES, matching(dataset="stations", variable=TARGET))]:
            days = writer.sql(f"from {table.name} where {where} order by site, time")
            writer.replace(table, None, where)
            for copy in copies:
                writer.append(table, _hourly(_renamed(days, ["site"], copy), copy))
        writer.commit()


def _copy_stations(writer, table, copies):
    columns = [column.name for column in table.columns if column.name in _STATION_COLUMNS]
    if not columns:
        return
    rows = writer.sql(f"from {table.name}{'_history' * table.is_result}")
    if "n" in rows.columns:
        rows = rows.with_columns(pl.col("n") * 24)
    of_a_station = rows.filter(pl.any_horizontal(pl.col(columns).str.starts_with("TWIN-")))
    writer.replace(table, pl.concat([rows, *(_renamed(of_a_station, columns, copy) for copy in copies[1:])]))


def _renamed(rows, columns, copy):
    if "latitude" in rows.columns:
        rows = rows.with_columns(pl.col("latitude") + 0.6 * copy, pl.col("longitude") + 0.9 * copy)
    return rows.with_columns(pl.col(columns).str.replace("TWIN-", f"TWIN{copy or ''}-"))


def _hourly(days, seed):
    hours = days[np.repeat(np.arange(len(days)), 24)]
    earlier = pl.Series(np.tile(np.arange(23, -1, -1), len(days))) * timedelta(hours=1)
    rng = np.random.default_rng(seed)
    # Noise in every number, since repeated values would compress to nothing and be read too quickly.
    numbers = [name for name, kind in hours.schema.items() if kind.is_float()]
    hours = hours.with_columns(pl.col(name) * (0.7 + 0.6 * rng.random(len(hours))) for name in numbers)
    hours = hours.with_columns(pl.col("time") - earlier)
    return hours.with_columns(interval_seconds=3600) if "interval_seconds" in hours.columns else hours


def visit_all(page):
    """The cost of drawing each view. Another page always comes before it, so nothing on screen is reused."""
    costs, server = {}, dashboard_server()
    for title, query in VIEWS:
        if page.locator(".page-heading h1").inner_text() == title:
            page.evaluate(_FOLLOW, "./operations")
            await_page(page, "Operations")
        with watching(server) as costs[title, query]:
            page.evaluate(_FOLLOW, f"./{title.lower() if title != PAGES[0] else ''}?{query}")
            await_page(page, title)
        assert page.get_by_test_id("stException").count() == 0, (title, query)
    return costs


def measure(folder):
    warehouse = Warehouse(folder)
    size = warehouse.sql("select count(distinct site), count(distinct model), count(*) from pairs").row(0)
    print("{} synthetic stations, {} versions, {:,} scored hours".format(*size))
    first, again = [], []
    with serving(folder) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 800})
        page.goto(address)
        await_page(page, "Overview")
        visit_all(page)
        for _ in range(ROUNDS):
            with open_writer(warehouse.project) as writer:
                writer.commit()  # a new state, of which the server remembers nothing
            first.append(visit_all(page))
            again.append(visit_all(page))
    print(f"Medians of {ROUNDS} first visits after a run, on a warm server")
    for view in VIEWS:
        seconds, later = (statistics.median(its[view].seconds for its in rounds) for rounds in (first, again))
        cost = Cost(seconds, max(its[view].peak for its in first))
        show("dashboard", " ".join(view)[:50], cost, note=f"then {later:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stations", type=int, default=100, choices=range(10, 1001, 10), metavar="N")
    parser.add_argument("--years", type=int, default=11)
    parser.add_argument("--keep", type=Path, metavar="DIR")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        if not (folder / "landaudit.toml").exists():
            build(folder, options.stations, options.years)
        measure(folder)


if __name__ == "__main__":
    main()
