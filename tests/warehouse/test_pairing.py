from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landaudit.warehouse.errors import InputError
from landaudit.warehouse.pairing import as_times, observation_sources, read_observations, read_steps, to_step
from landaudit.warehouse.project import load_project
from landaudit.warehouse.series import store_series
from landaudit.warehouse.series_slices import read_usable
from landaudit.warehouse.tables.inputs import SERIES, SITES
from landaudit.warehouse.writer import open_writer

HOUR, DAY = 3600, 86_400


def onto(step, ends, interval, values, is_sum=False):
    return to_step(np.array(ends), np.full(len(ends), interval), np.array(values, float), step, is_sum)[1]


def test_half_hours_make_an_hour_only_together():
    assert onto(HOUR, [1800, 3600, 5400], 1800, [1, 3, 9]) == pytest.approx([2, np.nan], nan_ok=True)


@pytest.mark.parametrize(("hours", "mean", "total"), [(24, 2, 48), (20, 2, np.nan), (19, np.nan, np.nan)])
def test_a_mean_needs_most_of_its_day_and_a_sum_all(hours, mean, total):
    day = (DAY, HOUR * np.arange(1, hours + 1), HOUR, [2] * hours)
    assert [*onto(*day), *onto(*day, is_sum=True)] == pytest.approx([mean, total], nan_ok=True)


def test_an_instant_belongs_to_the_step_that_it_ends():
    ends = HOUR * np.arange(1, 8)
    assert onto(3 * HOUR, ends, 0, range(7)) == pytest.approx([1, 4, np.nan], nan_ok=True)


def test_rain_that_came_by_the_hour_and_by_the_day_counts_once():
    ends, intervals = HOUR * np.arange(1, 49), np.full(48, HOUR)
    intervals[23] = DAY
    rain = np.where(intervals == DAY, 12, 0.5)
    assert to_step(ends, intervals, rain, DAY, is_sum=True)[1] == pytest.approx([12, 12])


@given(st.lists(st.floats(0, 100), min_size=48, max_size=48), st.sampled_from([HOUR, 3 * HOUR, DAY]))
def test_sums_keep_their_total(values, step):
    assert onto(step, 1800 * np.arange(1, 49), 1800, values, is_sum=True).sum() == pytest.approx(sum(values))


@pytest.fixture
def stored(tmp_path):
    sections = "".join(f'[observations.{name}]\npath = "x"\n' for name in ("first", "second"))
    (tmp_path / "landaudit.toml").write_text(sections)
    project = load_project(tmp_path)
    times = [datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(1, 49)]
    hours = pl.DataFrame({"time": times, "value": np.arange(1.0, 49)})
    hours = hours.with_columns(variable=pl.lit("latent_heat"), interval_seconds=HOUR)
    with open_writer(project) as writer:
        writer.append(SITES, pl.DataFrame({"site": ["west", "utc"], "utc_offset_hours": [-6, None]}))
        store_series(writer, "first", hours.with_columns(site=pl.lit("west")), "file")
        both = hours.with_columns(value=100.0).join(pl.DataFrame({"site": ["west", "utc"]}), how="cross")
        store_series(writer, "second", both, "file")
        yield writer, project


def test_a_day_is_the_local_one_and_the_first_dataset_wins(stored):
    sources = observation_sources(*stored, "latent_heat")
    observed = read_observations(stored[0], sources, "latent_heat", DAY, ["west", "utc"])
    assert observed["west"].values["latent_heat"] == pytest.approx([np.nan, 18.5, np.nan], nan_ok=True)
    assert as_times(observed["west"].end_seconds)[1] == datetime(2020, 1, 2, 6, tzinfo=UTC)
    assert observed["utc"].values["latent_heat"] == pytest.approx([100, 100])


def test_values_coarser_than_the_step_are_refused(stored):
    with pytest.raises(InputError, match=r"'first' has latent_heat every 1 h at west"):
        read_steps(stored[0], "first", ["latent_heat"], 1800)


@pytest.mark.parametrize("since", [None, datetime(2020, 1, 20, tzinfo=UTC)])
@pytest.mark.parametrize("sites", [None, ["b", "é", "absent"]])
def test_slices_hold_what_sql_finds_in_files_of_any_order(stored, sites, since):
    writer, rng, n = stored[0], np.random.default_rng(0), 900
    rows = pl.DataFrame(
        {
            "site": rng.choice(["a", "b", "é", "z" * 100], n),
            "time": as_times(1_577_836_800 + HOUR * rng.permutation(n)),
            "value": np.where(rng.random(n) < 0.1, np.nan, rng.random(n)),
            **{name: [None if x < 0.8 else "x" for x in rng.random(n)] for name in ("flag", "sensor")},
        }
    ).with_columns(dataset=pl.lit("a/b c"), variable=pl.lit("latent_heat"), interval_seconds=HOUR)
    for part in rows.iter_slices(400):
        writer.append(SERIES, part)
    query = """select site, list(epoch(time)::bigint order by time), list(value order by time) from series
        where dataset = 'a/b c' and flag is null and sensor is null and value is not null
        and ($sites::text[] is null or site in $sites::text[]) and (time < $since::timestamptz) is not true
        group by site"""
    expected = writer.sql(query, {"sites": sites, "since": since}).sort("site").rows()
    found = read_usable(writer, "a/b c", "latent_heat", sites, since)
    assert [(site, its.ends.tolist(), its.values.tolist()) for site, its in sorted(found.items())] == expected
    assert len(expected) == (2 if sites else 4)


def test_one_coarse_station_costs_the_others_nothing(stored):
    times = as_times(DAY * np.arange(1, 4))
    days = pl.DataFrame({"time": times, "site": "utc", "variable": "latent_heat", "value": 1.0})
    store_series(stored[0], "first", days.with_columns(interval_seconds=DAY), "daily.csv")
    for sites, expected in ((None, ["west"]), (["utc"], [])):
        assert list(read_steps(stored[0], "first", ["latent_heat"], HOUR, sites=sites)) == expected


def test_a_reading_at_a_neighbouring_zones_midnight_belongs_to_the_day_that_has_ended(stored):
    times = as_times(DAY * np.arange(1, 4) + 7 * HOUR)  # 01:00 at the station
    rows = pl.DataFrame({"time": times, "site": "west", "variable": "snow_depth", "value": [1.0, 2, 3]})
    store_series(stored[0], "first", rows.with_columns(interval_seconds=0), "file")
    steps = read_steps(stored[0], "first", ["snow_depth"], DAY)["west"]
    assert (steps.first, list(steps.values["snow_depth"])) == (0, [1, 2, 3])
