"""SEBS's control run against its surrogate run at five real towers, July to September.

Builds a project from the files in LANDAUDIT_TEST_DATA/sebs, runs it, and prints each tower's L2 correlation.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from landaudit.flows.conditionals import conditionals
from landaudit.flows.ingest import ingest
from landaudit.flows.run import execute
from landaudit.lib.physics.evaporation import saturation_pressure
from landaudit.tasks.sources.tables.tabular import read_table
from landaudit.warehouse import Warehouse
from landaudit.warehouse.project import load_project

# The first three have summer medians of their files. The AmeriFlux files give no sensor height or leaf area,
# so those are assumed.
SITES = """\
site,latitude,longitude,utc_offset_hours,elevation_m,land_cover,canopy_height_m,measurement_height_m,leaf_area_index
audubon,31.59,-110.51,-7,,GRA,0.1,2,0.61
brookings,44.35,-96.84,-6,,GRA,0.63,4,2.06
cottonwood,43.95,-101.85,-7,,GRA,0.17,4,0.55
US-ARM,36.61,-97.49,-6,314,CRO,0.25,4,1
US-Tw3,38.12,-121.65,-8,,CRO,0.65,3,3
"""
PROJECT = """\
[sites]
path = "sites.csv"

[observations.towers]
path = "towers.parquet"
clock = "local-standard"

[satellite.sebs]
run = "sebs"
"""
RADIATION = ("shortwave_down", "shortwave_up", "longwave_down", "longwave_up")


def compiled_tower(folder, site):
    names = dict(zip(("SWd", "SWu", "LWd", "LWu"), RADIATION, strict=True))
    names |= {"Tref_K": "air_temperature", "Uref": "wind_speed", "Pref": "pressure", "tkle": "latent_heat"}
    names |= {"qaref": "specific_humidity", "fc": "vegetation_fraction"}
    rows = pl.read_csv(folder / f"tower_{site}.csv.gz", infer_schema=False).rename(names)
    return rows.select(
        pl.col("time").str.to_datetime(), pl.col(*names.values()).cast(float), site=pl.lit(site)
    )


def ameriflux_tower(path, site, suffix, temperature):
    rows = read_table(path, ["TIMESTAMP_START"], text=["TIMESTAMP_END"])
    names = dict(zip(("SW_IN", "SW_OUT", "LW_IN", "LW_OUT"), RADIATION, strict=True))
    names |= {"WS": "wind_speed", "LE": "latent_heat"}
    celsius = rows[temperature].to_numpy()
    vapour = saturation_pressure(celsius) - rows["VPD_PI" + suffix].to_numpy() / 10
    pressure = rows["PA"].to_numpy() if "PA" in rows.columns else 97.6
    return rows.select(
        *(pl.col(theirs + suffix).alias(ours) for theirs, ours in names.items()),
        site=pl.lit(site),
        time=pl.col("TIMESTAMP_END").str.to_datetime("%Y%m%d%H%M"),
        air_temperature=celsius + 273.15,
        pressure=1000 * pressure,
        specific_humidity=0.622 * vapour / (pressure - 0.378 * vapour),
    )


def build_project(data, folder):
    towers = [compiled_tower(data, site) for site in ("audubon", "brookings", "cottonwood")]
    towers += [
        ameriflux_tower(data / "US-ARM_BASE_HH_8-5_summers.csv.gz", "US-ARM", "_1_1_1", "T_SONIC_1_1_1"),
        ameriflux_tower(data / "AMF_US-Tw3_BASE_HH_5-5_2015only.csv.gz", "US-Tw3", "", "TA"),
    ]
    summers = pl.concat(towers, how="diagonal").filter(pl.col("time").dt.month().is_between(7, 9))
    summers.write_parquet(folder / "towers.parquet")
    (folder / "sites.csv").write_text(SITES)
    (folder / "landaudit.toml").write_text(PROJECT)
    return execute(load_project(folder), "run", [ingest, conditionals])


def results(folder):
    return Warehouse(folder).sql(
        """select region as tower, control.n as hours, control.n_components as control_components,
            surrogate.n_components as surrogate_components, round(l2_correlation, 2) as l2_correlation
        from conditional_similarities join mixtures control using (dataset, region)
        join mixtures surrogate using (region)
        where comparison = 'surrogate' and control.kind = 'site' and surrogate.dataset = other order by 1"""
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        build_project(Path(os.environ["LANDAUDIT_TEST_DATA"]) / "sebs", Path(scratch))
        print(results(scratch))
