"""Successive sensors, stuck ones, future dates, daytime clocks and lone instants."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landaudit.lib.quality import stuck
from landaudit.lib.quality.daylight import minutes_late, minutes_late_by_day, solar_hours
from landaudit.lib.quality.joints import level_difference
from landaudit.tasks.ingest.future import flag_future
from landaudit.tasks.ingest.review import QualityReview
from landaudit.warehouse.pairing import as_times
from landaudit.warehouse.project.datasets import Series
from landaudit.warehouse.time_series import Extent, SeriesKey, TimeSeries, as_delivered

NEW_YEAR, DAY = 1_577_836_800, 86_400
HOURS = np.arange(24 * 300)
SOIL = 0.2 + 0.08 * np.exp(-(HOURS % 240) / 60)
"""Synthetic: a shower every ten days."""


def csv(hours, **columns):
    return pl.DataFrame({"site": "A", "time": as_times(NEW_YEAR + hours * 3600), **columns}).write_csv()


def reviewed(records, variable="soil_moisture", result="soil_moisture_10cm"):
    """`records` are each sensor's name, depth, hours and error. Returns hours, values and flagged hours."""
    series = {}
    for sensor, depth, hours, error in records:
        zeros = np.zeros(len(hours), np.int32)
        values = SOIL[hours] + error
        series[SeriesKey("A", variable, sensor, depth)] = TimeSeries(
            hours * 3600 * 10**6, zeros, values, zeros, zeros
        )
    extents = {key: Extent(its.size, int(its.time[0]), int(its.time[-1])) for key, its in series.items()}
    site = QualityReview(Series(path="x"), "observations").apply(series, extents)[SeriesKey("A", result)]
    hours = site.time // (3600 * 10**6)
    return hours, site.value, hours[site.flag != 0].tolist()


@pytest.mark.parametrize(
    ("records", "joints"),
    [
        ([("a", 0.05, HOURS[:5000], 0), ("b", 0.05, HOURS[5000:], 0.05)], [5000]),
        ([("a", 0.05, HOURS[:2300], -0.04), ("b", 0.05, HOURS[2000:], 0)], [2000]),
        ([("a", 0.025, HOURS[:2100], 0.03), ("b", 0.05, HOURS[2100:], 0)], [2100]),
        ([("a", 0.05, HOURS[:5000], 0), ("a", 0.1, HOURS[5000:], 0.05)], [5000]),
        ([("a", 0.05, HOURS[:1400], 0.03), ("b", 0.05, HOURS[1400:3100], -0.05),
          ("c", 0.05, HOURS[3100:], 0)],
         [1400, 3100]),
        ([("a", 0.05, np.r_[:3080, 4040:7200], 0), ("b", 0.05, HOURS[3080:4040], 0.05)], [3080, 4040]),
        ([("a", 0.05, HOURS[:5000], 0), ("b", 0.05, HOURS[5000:], 0.05), ("c", 0.1, HOURS, 0)], [5000]),
        ([("a", 0.05, HOURS[:4800], 0), ("b", 0.05, HOURS[4800:], 0)], [4800]),  # changed during a shower
        ([("a", 0.05, HOURS, 0), ("b", 0.05, HOURS[3000:], 0.05)], []),
    ],
)  # fmt: skip
def test_successive_probes_give_the_whole_true_record(records, joints):
    hours, values, flagged = reviewed(records)
    assert hours.tolist() == HOURS.tolist()
    assert values == pytest.approx(SOIL, abs=0.001)
    assert flagged == joints


def test_probes_that_cannot_be_compared_keep_their_levels():
    hours, values, flagged = reviewed([("a", 0.05, HOURS[:4000], 0), ("b", 0.05, HOURS[5000:], 0.05)])
    assert values == pytest.approx(SOIL[hours] + 0.05 * (hours >= 5000))
    assert flagged == [5000]


def test_flux_systems_are_joined_only_if_one_followed_the_other():
    kinds = {"variable": "latent_heat", "result": "latent_heat"}
    assert len(reviewed([("a", None, HOURS[:4000], 0), ("b", None, HOURS[4000:], 9)], **kinds)[0]) == 7200
    assert len(reviewed([("a", None, HOURS[:6000], 0), ("b", None, HOURS[900:], 9)], **kinds)[0]) == 6000


def test_soil_temperature_is_that_of_the_top_probe():
    probes = [("a", 0.5, HOURS, 280), ("b", 0.05, HOURS, 290), ("c", 0.1, HOURS, 285)]
    assert reviewed(probes, "soil_temperature", "soil_temperature")[1] == pytest.approx(SOIL + 290)


def test_a_replaced_probe_is_joined_as_its_values_arrive(project):
    for name, hours, error in (
        ("old", HOURS[:5000], 0),
        ("new", HOURS[5000:5100], 0.05),
        ("new", HOURS[5100:], 0.05),
    ):
        project.write(
            f"data/{hours[0]}.csv", csv(hours, sensor=name, depth_m=0.05, soil_moisture=SOIL[hours] + error)
        )
        assert project.ingest() == ""
    layer = project.column("select value from series where variable = 'soil_moisture_10cm' order by time")
    assert layer == pytest.approx(SOIL, abs=0.001)
    assert project.column("select message from findings") == [
        "soil_moisture_10cm at A changes sensor on 2020-07-27: old 5cm to new 5cm, "
        "a step of +0.05 m³/m³ removed."
    ]


def test_a_daily_sensor_that_is_stuck_for_months_is_flagged(project):
    daily = SOIL[::24].round(3)
    daily[100:190] = 0.25
    for days in (np.arange(140), np.arange(140, 300)):
        project.write(
            f"data/{days[0]}.csv", csv(24 * days, soil_moisture_10cm=daily[days], precipitation=0.0)
        )
        project.ingest()
    assert project.rows("select variable, flags from coverage where n_flagged > 0") == [
        ("soil_moisture_10cm", "90 stuck")
    ]
    assert "between 2020-04-10 and 2020-07-08" in project.column("select message from findings")[0]


def test_a_dry_season_in_whole_percents_is_not_stuck():
    days = np.arange(200)
    assert not stuck.stuck_values(days * DAY, (0.04 + 0.2 * np.exp(-days / 25)).round(2)).any()


@settings(max_examples=40, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 150), st.booleans()), min_size=3, max_size=9), st.floats(0, 1))
def test_a_stuck_verdict_needs_only_the_values_within_reach(runs, place):
    values = np.concatenate([n + np.arange(days) * moves for n, (days, moves) in enumerate(runs)])
    seconds, at = np.arange(len(values)) * DAY, int(place * (len(values) - 1))
    near = np.abs(seconds - seconds[at]) <= stuck.REACH_SECONDS
    piecewise = stuck.stuck_values(seconds[near], values[near])[seconds[near] == seconds[at]]
    assert piecewise == stuck.stuck_values(seconds, values)[at]


@pytest.mark.parametrize(
    ("role", "days_ahead", "flags"),
    [
        ("observations", [-1, 1, 5, 16000], [None, None, "future", "future"]),
        ("forcing", [-1, 0, 16000], [None, None, "future"]),
        ("forcing", [-1, 0, 1, 2, 3, 4, 5], [None] * 7),
        ("models", [16000, 16001], [None, None]),
    ],
)
def test_dates_are_judged_by_when_they_arrived(role, days_ahead, flags):
    arrived = datetime(2001, 1, 1, tzinfo=UTC)
    times = pl.DataFrame({"time": [arrived + timedelta(days=days) for days in days_ahead]})
    rows = as_delivered(times, site="A", variable="latent_heat", value=1.0, interval_seconds=DAY)
    assert flag_future(rows, arrived, role)["flag"].to_list() == flags


@pytest.mark.parametrize(
    ("first", "last", "hours_late"), [(7, 18, 10), (7, 18, 0), (9, 18, 0), (7, 16, -1), (7, 10, 10)]
)
def test_the_clock_of_a_daytime_record(project, capsys, first, last, hours_late):
    hours = np.arange(24 * 152, 24 * 182)  # June, when the sun keeps mean time
    hours = hours[np.isin((hours - 6) % 24, range(first, last + 1))]
    sun = 800 * np.maximum(0.3 + 0.7 * np.cos((hours - 0.5 - 97.5 / 15 - 12) * np.pi / 12), 0)
    project.write("data/a.csv", csv(hours + hours_late, shortwave_down=sun))
    project.ingest()
    is_morning_only = last == 10
    assert ("clock check was skipped at A (2020)" in capsys.readouterr().err) == is_morning_only
    expected = [60 * hours_late] if hours_late and not is_morning_only else []
    assert project.column("select value from findings") == pytest.approx(expected, abs=5)


@pytest.mark.parametrize(("step", "n_lines"), [("1d", 1), ("1h", 0)])
def test_one_instant_a_day_against_daily_means_is_named(project, capsys, step, n_lines):
    project.write("data/a.csv", csv(np.arange(18, 240, 24), latent_heat=np.arange(10.0)))
    project.write("m.csv", csv(np.arange(240), latent_heat=np.arange(240.0)))
    others = '[forcing.f]\npath = "m.csv"\n[models.m]\npath = "m.csv"\nforcing = "f"'
    project.section(f'path = "data"\nstep = "instant"\n{others}\n[benchmark]\nstep = "{step}"')
    project.ingest()
    said = capsys.readouterr().err.count("obs: latent_heat has only one or two instants a day at one station")
    assert said == len(project.rows("from findings where kind = 'instant'")) == n_lines


def test_a_row_dated_2072_is_flagged_and_named(project, capsys):
    project.write("data/a.csv", "site,date,latent_heat\nA,2020-01-01,5\nA,2020-01-02,6\nA,2072-01-03,7\n")
    project.ingest()
    assert project.column("select flag from series order by time") == [None, None, "future"]
    assert "latent_heat at A has dates in the future" in capsys.readouterr().err


def test_an_ismn_station_keeps_the_hours_of_all_its_probes(project):
    for name, depths, hours in (("Hydra", (0, 0.05), HOURS[:2100]), ("5TM", (0.05, 0.05), HOURS[2100:])):
        stamps = as_times(NEW_YEAR + hours * 3600).dt.strftime("%Y/%m/%d %H:%M")
        lines = (f"{stamp} {value:.4f} G M" for stamp, value in zip(stamps, SOIL[hours], strict=True))
        file = f"data/NET_NET_Hill_sm_{depths[0]:f}_{depths[1]:f}_{name}_20200101_20201231.stm"
        project.write(
            file, "\n".join([f"NET NET Hill 40.0 -88.0 200.0 {depths[0]} {depths[1]} {name}", *lines])
        )
    project.section('path = "data"\nformat = "ismn"')
    assert project.ingest() == ""
    query = "select n, n_flagged from coverage where variable = 'soil_moisture_10cm'"
    assert project.rows(query) == [(len(HOURS), 1)]


@pytest.mark.parametrize(
    ("study", "time", "least_found"), [("bondville", "time", 0.8), ("scan", "date", 0.2)]
)
def test_real_probes_with_a_planted_change_of_level(real_data, study, time, least_found):
    """Each record is cut at random times. `pytest -s` prints the figures that the manual gives."""
    (file,) = (real_data / "studies" / study).glob("observations.*")
    rows = pl.read_parquet(file) if file.suffix == ".parquet" else pl.read_csv(file, try_parse_dates=True)
    rows = rows.drop_nulls("soil_moisture_10cm").sort("site", time)
    random, found = np.random.default_rng(1), []
    for _, its in rows.group_by("site", maintain_order=True):
        times, values = its[time].dt.epoch("s").to_numpy(), its["soil_moisture_10cm"].to_numpy()
        for cut in random.integers(100, len(times) - 100, 1000 // rows["site"].n_unique()):
            old, new = slice(cut - 100, cut), slice(cut, cut + 100)
            found.append(
                [level_difference(times[old], values[old], times[new], values[new] + d) for d in (0, 0.05)]
            )
    errors = np.abs(np.array(found, float) - [0, 0.05])
    right, left, wrong = (each.mean(axis=0) for each in (errors < 0.01, np.isnan(errors), errors > 0.02))
    print(f"{len(errors)} cuts, steps of 0 and 0.05: right {right}, not compared {left}, wrong {wrong}")
    assert right[1] > least_found
    assert wrong[0] < 0.01
    assert wrong[1] < 0.1


def test_real_sunshine_without_its_nights_tells_the_time_as_the_whole_day_does(real_data):
    folder, differences = real_data / "studies/towers", []
    weather = pl.read_parquet(folder / "forcing.parquet").with_columns(
        middle=pl.col("time") - timedelta(minutes=30)
    )
    middle = pl.col("middle").dt
    cycles = weather.group_by("site", year=middle.year(), month=middle.month(), hour=middle.hour()).agg(
        pl.max("shortwave_down"), pl.len()
    )
    longitudes = dict(pl.read_csv(folder / "sites.csv")["site", "longitude"].iter_rows())
    for (site, _), cycle in cycles.filter(pl.col("len") >= 5).group_by("site", "year"):
        month, sun = cycle["month"].cast(int).to_numpy(), cycle["shortwave_down"].to_numpy()
        hours = solar_hours(cycle["hour"].to_numpy() + 0.5, month * 30.4 - 15, longitudes[site])
        by_day = (hours > -4) & (hours < 6)
        differences.append(
            minutes_late_by_day(hours[by_day], sun[by_day], month[by_day], 50)
            - minutes_late(hours, sun, month, 50)
        )
    print(f"{len(differences)} site-years, at most {np.abs(differences).max():.0f} minutes apart")
    assert np.abs(differences).max() < 20
