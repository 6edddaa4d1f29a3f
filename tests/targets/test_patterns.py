"""Cycles, flow durations and snow seasons of synthetic series whose answers are known."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from projects import run_stages

from landaudit.analysis import evaluate
from landaudit.dashboard.pages.patterns import PAGE
from landaudit.dashboard.report import ReportCanvas
from landaudit.dashboard.store import Memory, Store
from landaudit.warehouse import Warehouse


class Drawn(ReportCanvas):
    def __init__(self, warehouse):
        super().__init__()
        self.figures = []
        PAGE.draw(self, Store(warehouse.project, Memory(warehouse.snapshot())))

    def figure(self, figure, click=None):
        self.figures.append({trace.name: trace for trace in figure.data})


def scored(folder, step, observed, simulated):
    (folder / "sites.csv").write_text(
        "site,latitude,longitude,utc_offset_hours\nN,45,-110,-7\nS,-37,148,10\n"
    )
    (folder / "landaudit.toml").write_text(
        f'[benchmark]\nstep = "{step}"\n[sites]\npath = "sites.csv"\n'
        '[observations.z]\npath = "z.parquet"\nchecks = []\n[models.y]\npath = "y.parquet"\nchecks = []\n'
    )
    observed.write_parquet(folder / "z.parquet")
    simulated.write_parquet(folder / "y.parquet")
    assert run_stages(folder, "ingest", "benchmark").problems == []
    return Warehouse(folder)


def test_the_daily_cycle_is_on_each_station_s_own_clock(tmp_path):
    ends = np.arange("2020-01-01T01", "2020-05-01T01", dtype="datetime64[h]")
    time = pl.Series(ends.astype("datetime64[ms]")).dt.replace_time_zone("UTC")
    observed = pl.concat(
        pl.DataFrame(
            {"site": site, "time": time, "latent_heat": 10.0 * ((ends.astype(int) + offset - 1) % 24 + 1)}
        )
        for site, offset in (("N", -7), ("S", 10))
    )
    warehouse = scored(tmp_path, "1h", observed, observed.with_columns(pl.col("latent_heat") / 2))
    rows = warehouse.sql(
        "select end_hour, observed, simulated from diurnal_cycles order by site, end_hour"
    ).rows()
    assert rows == [(hour, 10 * hour, 5 * hour) for hour in range(1, 25)] * 2
    _, taylor, daily = Drawn(warehouse).figures
    assert list(daily["Observed"].x) == [hour + 0.5 for hour in range(24)]
    assert (taylor["y"].x[0], taylor["y"].y[0]) == pytest.approx((0.5, 0), abs=1e-6)


def test_flows_and_snow_seasons_in_both_hemispheres(tmp_path):
    days, rng = np.arange("2019-04-01", "2020-10-01", dtype="datetime64[D]"), np.random.default_rng(0)

    def station(site, peak, height, melt_days):
        since = (days - np.datetime64(peak)).astype(int)
        snow = height * np.where(since < 0, 1 + since / 90, 1 - since / melt_days).clip(0)
        flow = (rng.lognormal(size=len(days)) - 0.3).clip(0)
        return pl.DataFrame({"site": site, "date": days, "snow_water_equivalent": snow, "streamflow": flow})

    observed = pl.concat([station("N", "2020-03-15", 400, 40), station("S", "2019-09-20", 300, 30)])
    simulated = pl.concat([station("N", "2020-03-05", 200, 20), station("S", "2019-09-20", 300, 999)])
    warehouse = scored(tmp_path, "1d", observed, simulated)

    seasons = warehouse.sql(
        """select site, water_year, is_whole_winter, columns('observed_'), columns('simulated_')
        from snow_seasons where observed_peak > 0 order by site"""
    )
    assert seasons.rows() == [
        (
            "N",
            2020,
            True,
            400,
            date(2020, 3, 15),
            date(2020, 4, 24),
            200,
            date(2020, 3, 5),
            date(2020, 3, 25),
        ),
        ("S", 2020, True, 300, date(2019, 9, 20), date(2019, 10, 20), 300, date(2019, 9, 20), None),
    ]
    assert warehouse.sql("from snow_seasons where site = 'N' and water_year = 2019")[
        "is_whole_winter"
    ].to_list() == [False]
    curve = warehouse.sql("from flow_duration where site = 'S'")
    for side, rows in (("observed", observed), ("simulated", simulated)):
        flows = rows.filter(site="S")
        expected = np.percentile(flows["streamflow"], 100 - curve["exceeded_percent"].to_numpy())
        assert curve[side].to_numpy() == pytest.approx(expected)
        query = f"""select {side} from seasonal_cycles
            where site = 'S' and target = 'streamflow' and month_of_year = 5"""
        assert warehouse.sql(query).item() == pytest.approx(
            flows.filter(pl.col("date").dt.month() == 5)["streamflow"].mean()
        )
    assert warehouse.sql("from diurnal_cycles").is_empty()
    page = "".join(Drawn(warehouse).pieces)
    assert "Flow-duration curve" in page and "Error of melt-out" in page

    in_memory = evaluate(observed, {"y": simulated})
    drawn = in_memory.figures("streamflow")["Flow-duration curve"].data[0]
    query = "select median(observed) from flow_duration group by exceeded_percent order by exceeded_percent"
    assert drawn.y == pytest.approx(warehouse.sql(query).to_series().to_numpy())
    assert in_memory.sql("select max(observed_melt_out) from snow_seasons").item() == date(2020, 4, 24)
