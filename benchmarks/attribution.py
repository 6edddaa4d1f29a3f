"""Add-one and drop-one information of each parameter at SCAN stations, beside a scikit-learn loop."""

import os
from pathlib import Path

import numpy as np
import polars as pl
from costs import measure, show
from sklearn.linear_model import Ridge
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from landaudit.lib.benchmark.attribution import parameter_contributions
from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.panel import Excerpt, Panel, sampled_rows
from landaudit.lib.benchmark.station import DAY, Station

STUDY = Path(os.environ["LANDAUDIT_TEST_DATA"]) / "studies" / "scan"
TARGET = "soil_moisture_10cm"


def read_stations():
    forcing = pl.read_parquet(STUDY / "forcing.parquet")
    observed = pl.read_parquet(STUDY / "observations.parquet").select("site", "date", TARGET)
    stations = []
    for (site,), rows in forcing.join(observed, ["site", "date"], how="left").group_by("site"):
        days = rows.sort("date").upsample("date", every="1d")
        seconds = days["date"].dt.epoch("s").to_numpy() + DAY // 2
        weather = {name: days[name].cast(pl.Float32).to_numpy() for name in forcing.columns[2:]}
        stations.append(Station(site, DAY, seconds, weather, days[TARGET].to_numpy()))
    return sorted(stations, key=lambda station: station.name)


def peer(panel, values):
    """One cross-validated ridge and one plug-in histogram for each subset, with no intervals."""
    weather = np.nan_to_num(panel.transferable)
    ridge, folds = make_pipeline(StandardScaler(), Ridge(0.5 * len(values))), PredefinedSplit(panel.fold)
    alone = np.vstack([np.eye(values.shape[1], dtype=bool), np.zeros(values.shape[1], bool)])
    for kept in (*alone, *~alone):
        predicted = cross_val_predict(ridge, np.hstack([weather, values[:, kept]]), panel.observed, cv=folds)
        mutual_info_score((panel.observed // 0.01).astype(int), (predicted // 0.01).astype(int))


def time_attribution(stations, n_rows):
    n_usable = sum(len(station.usable) for station in stations)
    excerpts = [Excerpt.of(station, sampled_rows(station, n_rows, n_usable)) for station in stations]
    panel = Panel(excerpts, {station.name: station.name for station in stations}, Bins(0.01))
    table = pl.read_csv(STUDY / "parameters-noah.csv").sort("site").drop("site", r"^greenness_\d+$")
    values = table.to_numpy().astype(np.float32)[panel.site]
    arguments = panel, table.columns, values, [[name] for name in table.columns]
    parameter_contributions(*arguments)  # loads the compiled code
    ours, theirs = measure(parameter_contributions, *arguments)[0], measure(peer, panel, values)[0]
    work = f"attribution, {table.width} parameters, {len(values):,} rows"
    show("Python", work, ours, "scikit-learn", theirs)


if __name__ == "__main__":
    for size in (16_000, 160_000):
        time_attribution(read_stations(), size)
