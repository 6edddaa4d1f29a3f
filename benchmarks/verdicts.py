"""Time a comparison and a version's trends on synthetic scores: 5 million hourly rows a version.

No other tool gives such verdicts, so the yardstick is what a user would write: join the two versions' rows in
pandas, take the metrics by station, and bootstrap them with SciPy.

    python benchmarks/verdicts.py [STEPS_PER_STATION]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import stats

from landaudit.analysis.comparison import compare
from landaudit.tasks.benchmark.versions import by_month
from landaudit.tasks.monitoring.trends import follow_trends
from landaudit.warehouse import Warehouse
from landaudit.warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS, SCORES
from landaudit.warehouse.tables.inputs import SITES
from landaudit.warehouse.writer import open_writer

N_SITES = 50
N_STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
VERSIONS = {"old": (N_SITES, N_STEPS), "new": (N_SITES, N_STEPS - 48), "fewer-stations": (40, N_STEPS)}


def station_rows(model, site, n_steps):
    times = np.datetime64("2010-01-01T01", "us") + np.arange(n_steps) * np.timedelta64(1, "h")
    observed = np.random.default_rng(site).gamma(2, 40, n_steps)
    rng = np.random.default_rng([site, *model.encode()])
    simulated, nats = observed + rng.normal(0, 30, n_steps), rng.normal(0.5, 1, n_steps).astype(np.float32)
    values = {"time": times, "observed": observed, "simulated": simulated, "is_wet": observed < 15}
    values |= {"observed_anomaly": observed - 80, "simulated_anomaly": simulated - 80}
    values |= dict.fromkeys(("site_prediction", "pooled_prediction"), simulated) | dict.fromkeys(SCORES, nats)
    names = {"model": pl.lit(model), "target": pl.lit("latent_heat"), "site": pl.lit(f"S{site:02}")}
    month = pl.col("time").dt.offset_by("-30m").dt.date().dt.month_start()
    return PAIRS.conform(pl.DataFrame(values).with_columns(**names, month=month, is_forward=False))


def build(folder):
    models = "".join(f'[models.{name}]\npath = "-"\nforcing = "weather"\n' for name in VERSIONS)
    (folder / "landaudit.toml").write_text(
        f'[benchmark]\nstep = "1h"\n[forcing.weather]\npath = "-"\n{models}'
    )
    warehouse = Warehouse(folder)
    with open_writer(warehouse.project) as writer:
        writer.append(
            SITES, pl.DataFrame({"site": [f"S{n:02}" for n in range(N_SITES)], "land_cover": "GRA"})
        )
        for model, (n_sites, n_steps) in VERSIONS.items():
            rows = pl.concat([station_rows(model, site, n_steps) for site in range(n_sites)])
            writer.append(PAIRS, rows)
            writer.append(MONTHLY_SCORES, by_month(rows))
        writer.commit()
    return warehouse


def by_hand(warehouse):
    query = """select site, time, model_nats, anomaly_nats, simulated - observed as error
        from pairs where model = ?"""
    old, new = (warehouse.sql(query, [model]).to_pandas() for model in ("old", "new"))
    by_site = old.merge(new, on=["site", "time"]).drop(columns="time").groupby("site")
    means, spreads = by_site.mean(), by_site[["error_x", "error_y"]].std()
    changes = [means[f"{name}_y"] - means[f"{name}_x"] for name in ("model_nats", "anomaly_nats")]
    changes += [means["error_y"].abs() - means["error_x"].abs(), spreads["error_y"] - spreads["error_x"]]
    return [stats.bootstrap([change], np.mean, rng=0).confidence_interval for change in changes]


def main():
    with tempfile.TemporaryDirectory() as folder:
        warehouse = build(Path(folder))
        state = warehouse.snapshot(), warehouse.project
        cases = {
            "pandas and SciPy, four metrics": lambda: by_hand(warehouse),
            "verdict": lambda: compare(*state, "old", "new", where=False),
            "verdict and breakdown": lambda: compare(*state, "old", "new"),
            "the same, scored again on 40 stations": lambda: compare(*state, "old", "fewer-stations"),
            "trends and the search for a loss": lambda: follow_trends.fn(*state, "new", "latent_heat", False),
        }
        yardstick = None
        for name, case in cases.items():
            began, used = time.perf_counter(), time.process_time()
            case()
            seconds, cpu = time.perf_counter() - began, time.process_time() - used
            yardstick = yardstick or seconds
            print(f"{name:40} {seconds:6.2f} s {cpu:6.2f} CPU s {yardstick / seconds:6.1f} times as fast")


if __name__ == "__main__":
    main()
