"""Real series against values that were worked out with numpy, outside landaudit."""

import polars as pl
import pytest
from projects import copy_study, run_stages

from landaudit.warehouse import Warehouse

VIC = """[sites]
path = "sites.csv"
[observations.monitor]
path = "monitor.parquet"
[models.vic]
path = "vic.parquet"
[drought]
climatology = [1980-01-01, 2007-12-31]
"""
SKILL = """select rank_correlation, detection, false_alarm_ratio from drought_skill
    where model = ? and target = 'soil_moisture_100cm' and reference = 'monitor'"""


def test_nldas_vic(real_data, tmp_path):
    folder = real_data / "drought"
    sites = pl.read_csv(folder / "sites-basins.csv")
    sites.write_csv(tmp_path / "sites.csv")
    water = pl.read_parquet(folder / "nldas-vic.parquet")
    water.select("site", "date", soil_moisture_100cm=pl.col("soil_water_mm") / 2048).write_parquet(
        tmp_path / "vic.parquet"
    )
    maps = pl.read_parquet(folder / "usdm-basins.parquet")
    maps.select("site", "date", drought_category="category").write_parquet(tmp_path / "monitor.parquet")
    (tmp_path / "landaudit.toml").write_text(VIC)
    assert run_stages(tmp_path, "ingest", "drought").problems == []
    warehouse = Warehouse(tmp_path)
    query = """select percentile, category from drought
        where site = 'USGS-06311000' and date in ('2002-07-16', '2014-07-15') order by date"""
    assert warehouse.sql(query).rows() == [(pytest.approx(5800 / 141), -1), (pytest.approx(600 / 141), 3)]
    assert warehouse.sql(SKILL, ["vic"]).row(0) == pytest.approx((0.38, 0.44, 0.46), abs=0.005)


def test_scan_against_county_files(real_data, tmp_path):
    folder = copy_study(real_data, "scan", tmp_path)
    counties = pl.read_csv(real_data / "drought/sites-scan.csv").select("site", "fips")
    pl.read_csv(folder / "sites.csv").join(counties, on="site").write_csv(folder / "sites.csv")
    maps = pl.read_parquet(real_data / "drought/usdm-scan.parquet").join(counties, on="site")
    maps.select(
        pl.col("date").dt.to_string("%Y%m%d").alias("MapDate"),
        pl.col("fips").alias("FIPS"),
        (100 - 100 * pl.col("d0")).alias("None"),
        *((100 * pl.col(f"d{k}")).alias(f"D{k}") for k in range(5)),
    ).unique().write_csv(folder / "counties.csv", float_precision=2)
    with (folder / "landaudit.toml").open("a") as file:
        # The check values rank every record that has 50 values, and some of the stations have two years.
        file.write('\n[observations.usdm]\npath = "counties.csv"\nformat = "usdm"\n')
        file.write('[drought]\nwindow_days = 31\nmin_years = 2\ntargets = ["soil_moisture_100cm"]\n')
    assert run_stages(folder, "ingest", "drought").problems == []
    expected = {"scan": (0.33, 0.30, 0.48), "noah-2.8": (0.41, 0.34, 0.43), "noah-mp": (0.45, 0.36, 0.40)}
    for name, values in expected.items():
        assert Warehouse(folder).sql(SKILL, [name]).row(0) == pytest.approx(values, abs=0.0055)
