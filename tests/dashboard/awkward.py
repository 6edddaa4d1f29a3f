"""A small synthetic project with hostile names, and with every kind of result that the demo lacks."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from landaudit.tasks.demo import write_demo

SCRIPT = "<img src=x onerror=document.title=1337></script>"
MARKDOWN = "![x](/leak) **b** $a$ %{x} '\""
FORMULA = "=1+1"
SITE = f"{FORMULA}&{SCRIPT}"
SITE_NAME = f"<a href='/leak'>{MARKDOWN}</a>"
BAD_FILE = "<b>bad.csv"
BOTH = "2024"

_MORE = f"""
[models.{json.dumps(SCRIPT)}]
path = "noisy-forcing.parquet"
forcing = "noisy-weather"
parameters = "survey"
structure = "one-day-delay"

[models.{BOTH}]  # differs in two things, and the version above lies between it and the baseline
path = "worse-structure.parquet"
forcing = "noisy-weather"
parameters = "survey"
structure = {json.dumps(MARKDOWN)}

[models.{json.dumps(MARKDOWN)}]
run = "sac-sma"
forcing = "weather"

[sensitivity.{json.dumps(FORMULA)}]
model = {json.dumps(MARKDOWN)}
targets = ["latent_heat"]
sites = [{json.dumps(SITE)}, "TWIN-02"]
ungauged = ["TWIN-02"]
parameters = ["uztwm", "lztwm", "uzfwm", "pfree"]
multipliers = {{ tension = ["uztwm", "lztwm"] }}
trajectories = 4
top_percent = 50
sobol_samples = 16
likelihood_sites = []

[observations.tower]
path = "tower.csv"

[observations.broken]
path = {json.dumps(BAD_FILE)}

[satellite.sebs]
run = "sebs"
"""


def write_awkward(folder):
    write_demo(folder, n_sites=6, n_years=3, versions=["noisy-forcing", "worse-structure"])
    renamed = pl.col("site").replace("TWIN-01", SITE)
    for file in folder.glob("*.parquet"):
        rows = pl.read_parquet(file).with_columns(renamed)
        if file.stem == "observations":
            impossible = pl.when(pl.int_range(pl.len()) % 97 == 0).then(1.7)
            rows = rows.with_columns(soil_moisture_10cm=impossible.otherwise("soil_moisture_10cm"))
        rows.write_parquet(file)
    pl.read_csv(folder / "survey.csv").with_columns(renamed).write_csv(folder / "survey.csv")
    sites = pl.read_csv(folder / "sites.csv").with_columns(
        renamed, pl.col("name").replace("Synthetic station 1", SITE_NAME), land_cover=pl.lit(SCRIPT)
    )
    tower = {"site": "tower", "latitude": 40.0, "longitude": -90.0, "utc_offset_hours": -6}
    tower |= {"canopy_height_m": 0.5, "measurement_height_m": 3, "leaf_area_index": 2}
    pl.concat([sites, pl.DataFrame([tower])], how="diagonal").write_csv(folder / "sites.csv")
    _write_tower(folder / "tower.csv")
    (folder / BAD_FILE).write_text(f"{SCRIPT}\n1\n")

    file = folder / "landaudit.toml"
    start = file.read_text().partition("[models.noisy-forcing]")[0]
    settings = '[benchmark]\nmethods = ["held-out", "paper"]\npaper_tolerance = 0.5'
    file.write_text(start.replace("[benchmark]", settings) + _MORE)


def _write_tower(path, hours=400):
    rng = np.random.default_rng(0)
    radiation = rng.uniform(200, 600, hours)
    start = datetime(2024, 6, 1, tzinfo=UTC)
    series = {
        "time": [(start + timedelta(hours=hour)).isoformat() for hour in range(hours)],
        "latent_heat": 0.6 * radiation + rng.normal(0, 20, hours),
        "net_radiation": radiation,
        "longwave_up": rng.normal(490, 5, hours),
    }
    steady = {"air_temperature": 300, "specific_humidity": 0.0116, "pressure": 97000, "wind_speed": 3}
    steady |= {"vegetation_fraction": 0.6, "longwave_down": 380}
    pl.DataFrame(series).with_columns(site=pl.lit("tower"), **steady).write_csv(path)
