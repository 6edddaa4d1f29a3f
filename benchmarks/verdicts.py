"""Time a comparison and a version's trends on synthetic scores at 50 hourly stations.

No other tool gives such verdicts, so the yardstick is what a user would write: join the two versions' rows in
pandas, take the metrics by station, and bootstrap them with SciPy.

    python benchmarks/verdicts.py [STEPS_PER_STATION ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from costs import measure, show
from scipy import stats

from landaudit.analysis.comparison import compare
from landaudit.analysis.pairs import by_month
from landaudit.tasks.monitoring.trends import follow_trends
from landaudit.warehouse import Warehouse
from landaudit.warehouse.tables.benchmark import MONTHLY_SCORES, PAIRS, SCORES
from landaudit.warehouse.tables.inputs import SITES
from landaudit.warehouse.writer import open_writer

N_SITES = 50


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


def build(folder, n_steps):
    versions = {"old": (N_SITES, n_steps), "new": (N_SITES, n_steps - 48), "fewer-stations": (40, n_steps)}
    models = "".join(f'[models.{name}]\npath = "-"\nforcing = "weather"\n' for name in versions)
    (folder / "landaudit.toml").write_text(
        f'[benchmark]\nstep = "1h"\n[forcing.weather]\npath = "-"\n{models}'
    )
    warehouse = Warehouse(folder)
    with open_writer(warehouse.project) as writer:
        writer.append(
            SITES, pl.DataFrame({"site": [f"S{n:02}" for n in range(N_SITES)], "land_cover": "GRA"})
        )
        for model, (n_sites, length) in versions.items():
            rows = pl.concat([station_rows(model, site, length) for site in range(n_sites)])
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


def time_verdicts(folder, n_steps):
    warehouse = build(folder, n_steps)
    state, size = (warehouse.snapshot(), warehouse.project), f"{N_SITES * n_steps:,} steps"
    peer, _ = measure(by_hand, warehouse)
    ours, _ = measure(lambda: compare(*state, "old", "new", where=False))
    show("Python", f"verdict, {size}", ours, "pandas, SciPy", peer)
    show("Python", "  with its breakdown", measure(compare, *state, "old", "new")[0])
    show("Python", "  scored again on 40 stations", measure(compare, *state, "old", "fewer-stations")[0])
    show("Python", f"trends, {size}", measure(follow_trends.fn, *state, "new", "latent_heat", False)[0])


if __name__ == "__main__":
    for steps in map(int, sys.argv[1:] or [100_000, 10_000]):
        with tempfile.TemporaryDirectory() as scratch:
            time_verdicts(Path(scratch), steps)
