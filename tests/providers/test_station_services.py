"""The AWDB, USCRN, ARM Live and USGS clients."""

import logging
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import run_stages
from providers.stand_ins import FIRST, HOUR, LOGIN_PAGE, Reply, Services, place_of, world

from landaudit.tasks.sources.services import awdb
from landaudit.tasks.sources.services.windows import Wanted
from landaudit.warehouse import Warehouse
from landaudit.warehouse.project.datasets import Series

JULY = "start = 2010-07-01\nend = 2010-07-04"


def ingest(folder, server, service, keys, role="observations"):
    (folder / "landaudit.toml").write_text(
        f'[{role}.d]\nservice = "{service}"\nbase_url = "{server.url}"\n{keys}'
    )
    return " ".join(run_stages(folder, "ingest").problems)


def rows(folder, query):
    return Warehouse(folder).sql(query).rows()


def truth(place, name, time):
    return world(*place)[name][(np.datetime64(time) - FIRST) // HOUR]


@given(
    st.integers(0, 400), st.integers(0, 400), st.integers(0, 400), st.integers(24, 2000), st.integers(0, 40)
)
def test_pieces_always_join_on_to_what_is_held(before, length, after, hours, revisit):
    start = datetime(2010, 1, 1, tzinfo=UTC)
    first = start + timedelta(days=before / 4)
    last = first + timedelta(days=length / 4)
    end = last.date() + timedelta(days=after)
    keys = Series(path="x", start=date(2010, 1, 1), end=end, revisit_days=revisit)
    pieces = Wanted.of(keys, (first, last)).pieces(timedelta(hours=hours))
    hour = timedelta(hours=1)
    for low, high in pieces:
        assert low <= last + hour
        assert high >= first - hour
        assert high - low < hours * hour
        first, last = min(first, low), max(last, high)
    assert first <= start + 25 * hour
    assert last.date() >= end


def test_awdb_stations_keep_their_own_clocks_and_all_their_sensors(tmp_path, server):
    assert not ingest(tmp_path, server, "awdb", f'stations = ["*:KS:SCAN"]\n{JULY}')
    assert rows(tmp_path, "select site, utc_offset_hours, elevation_m from sites order by site") == [
        ("SCAN-1", -6, 304.8),
        ("SCAN-2", -8, 304.8),
    ]
    assert [request["beginDate"] for request in server.asked("/data")] == [
        "2010-06-30 18:00",
        "2010-06-30 16:00",
    ]
    query = """select value from series where site = 'SCAN-2' and time = '2010-07-02 20:00Z'
        and (sensor like 'SMS:-2:%' or variable = 'soil_moisture_10cm') order by sensor"""
    top = truth(place_of(2), "top", "2010-07-02T20")
    assert np.ravel(rows(tmp_path, query)) == pytest.approx([top, top + 0.1, top], abs=1e-5)


def test_awdb_forcing_is_the_stations_weather(tmp_path, server):
    assert not ingest(tmp_path, server, "awdb", f'stations = ["1:KS:SCAN"]\n{JULY}', "forcing")
    values = dict(rows(tmp_path, "select variable, value from series where time = '2010-07-02 18:00Z'"))
    assert set(values) == {
        "precipitation",
        "air_temperature",
        "specific_humidity",
        "relative_humidity",
        "shortwave_down",
        "wind_speed",
    }
    assert values["air_temperature"] == pytest.approx(truth(place_of(1), "Tair", "2010-07-02T18"), abs=1e-3)
    assert values["wind_speed"] == pytest.approx(4.4704)
    assert len(server.asked("/data")) == 1


def test_awdb_serves_days_when_the_step_is_a_day(tmp_path, server):
    assert not ingest(tmp_path, server, "awdb", f'stations = ["1:KS:SCAN"]\nstep = "1d"\n{JULY}')
    assert server.requests[-1]["duration"] == "DAILY"
    assert rows(tmp_path, "select n from coverage where variable = 'soil_moisture_10cm'") == [(5,)]


@pytest.mark.parametrize("step", ["", 'step = "1d"'])
def test_snotel_gives_snow_water_and_depth(tmp_path, server, step):
    keys = f'stations = ["1:CO:SNTL"]\nvariables = ["snow_water_equivalent", "snow_depth"]\n{step}\n{JULY}'
    assert not ingest(tmp_path, server, "awdb", keys)
    assert server.requests[-1]["elements"] == "WTEQ,SNWD"
    assert rows(tmp_path, "select distinct site, variable, sensor, value from series order by all") == [
        ("SNTL-1", "snow_depth", None, pytest.approx(1.016)),
        ("SNTL-1", "snow_water_equivalent", None, pytest.approx(254)),
    ]


def test_awdb_keeps_to_the_limit_and_resumes_after_a_failure(tmp_path, server, monkeypatch):
    monkeypatch.setattr(awdb, "MOST_VALUES", 11 * 30)
    keys = f'stations = ["1:KS:SCAN", "3:KS:SCAN"]\nretries = 0\nrevisit_days = 0\n{JULY}'
    server.faults = {5: lambda reply: Reply(reply.body[:-200])}
    assert "1:KS:SCAN: the reply cannot be used: it is cut short" in ingest(tmp_path, server, "awdb", keys)
    query = "select site, n from coverage where variable = 'soil_moisture_100cm' order by site"
    assert rows(tmp_path, query) == [("SCAN-1", 58), ("SCAN-3", 97)]
    server.requests.clear()
    server.faults.clear()
    assert not ingest(tmp_path, server, "awdb", keys)
    assert rows(tmp_path, query) == [("SCAN-1", 97), ("SCAN-3", 97)]
    assert [(r["stationTriplets"], r["beginDate"]) for r in server.asked("/data")] == [
        ("1:KS:SCAN", "2010-07-02 18:00"),
        ("1:KS:SCAN", "2010-07-03 23:00"),
    ]


def test_awdb_revisions_replace_the_recent_window(tmp_path, server):
    keys = 'stations = ["1:KS:SCAN"]\nstart = 2011-12-20\nrevisit_days = 2'
    assert not ingest(tmp_path, server, "awdb", keys)
    server.revision = 1.0
    assert not ingest(tmp_path, server, "awdb", keys)
    query = "select n_added, n_revised from changes where variable = 'soil_moisture_10cm' order by run_id"
    assert rows(tmp_path, query) == [(11 * 24 + 13, 0), (0, 2 * 24 + 13)]


def test_an_awdb_element_that_failed_is_fetched_alone_next_time(tmp_path, server):
    keys, server.failing_element = f'stations = ["1:KS:SCAN"]\n{JULY}', "SMS:-40:1"
    assert "could not be read" in ingest(tmp_path, server, "awdb", keys)
    server.failing_element = None
    assert not ingest(tmp_path, server, "awdb", keys)
    assert server.requests[-1]["elements"] == "SMS:-40:1"
    assert rows(tmp_path, "select count(*) from series where sensor = 'SMS:-40:1'") == [(97,)]


def test_awdb_names_unknown_stations_pages_and_empty_replies(tmp_path, server):
    server.faults = {4: Reply(LOGIN_PAGE), 5: Reply(b"[]")}
    message = ingest(tmp_path, server, "awdb", f'stations = ["1:KS:SCNA", "1:KS:SCAN", "2:KS:SCAN"]\n{JULY}')
    assert "no station '1:KS:SCNA'" in message
    assert "1:KS:SCAN: a web page came in place of data" in message
    assert rows(tmp_path, "select count(*) from series") == [(0,)]


def test_uscrn_fetches_each_year_once_and_then_only_the_newest(tmp_path, server):
    keys = 'stations = ["KS_Plains_6_N", "KS_Nowhere_1_E", "../x"]\nstart = 2010-12-01\nretries = 1'
    server.newest = np.datetime64("2011-03-01T00")
    server.faults = {2: lambda reply: Reply(reply.body[: reply.body.index(b"53974 20100601")])}
    message = ingest(tmp_path, server, "uscrn", keys)
    assert "KS_Nowhere_1_E: USCRN has no file" in message
    assert "../x: this is not a station's name" in message
    assert "KS_Plains" not in message
    query = "select site, n from coverage where variable = 'soil_moisture_10cm'"
    assert rows(tmp_path, query) == [("USCRN-53974", 90 * 24 + 1)]
    server.requests.clear()
    server.faults.clear()
    server.newest += 24
    assert not ingest(tmp_path, server, "uscrn", keys.replace(', "KS_Nowhere_1_E", "../x"', ""))
    assert [request["path"] for request in server.requests] == ["/2011/CRNH0203-2011-KS_Plains_6_N.txt"]
    assert rows(tmp_path, query) == [("USCRN-53974", 91 * 24 + 1)]


def test_arm_live_resumes_and_keeps_its_token_out_of_sight(tmp_path, server, caplog, capsys):
    caplog.set_level(logging.DEBUG, "httpx")
    keys = f'datastreams = ["sgp30ebbrE39.b1", "sgp30ecorE39.b1"]\nretries = 0\nrevisit_days = 0\n{JULY}'
    server.faults = {
        4: lambda reply: Reply(reply.body[:-40]),
        8: Reply(b"This data file is not available for immediate download."),
    }
    message = ingest(tmp_path, server, "arm-live", keys)
    assert "sgp30ebbrE39.b1.20100703.000000.nc is not available" in message
    assert "the NetCDF file is damaged or cut short" in message
    assert "sgp30ecorE39.b1.20100702.000000.nc is not available" in message
    query = (
        "select sensor, count(*), min(value) from series where sensor is not null group by all order by all"
    )
    assert rows(tmp_path, query) == [("30ebbr", 144, 100), ("30ecor", 144, 90)]
    assert not ingest(tmp_path, server, "arm-live", keys)
    assert rows(tmp_path, query)[0] == ("30ebbr", 192, 100)
    assert "someone%3A***" in caplog.text
    assert "s3cret" not in str([message, rows(tmp_path, "from files"), caplog.text, capsys.readouterr()])


def test_days_that_arm_lists_but_cannot_give_hold_up_no_others_and_are_asked_for_again(tmp_path, server):
    keys = 'datastreams = ["sgp30ebbrE39.b1"]\nstart = 2010-07-01\nend = 2010-07-07'
    replies = [Reply(b"", 404), Reply(b"", 500), Reply(b""), Reply(b"", 403), Reply(LOGIN_PAGE)]
    server.bad_files = {f"2010070{day}": reply for day, reply in enumerate(replies, 2)}
    query = "select count(*) // 48 from series where sensor = '30ebbr'"
    message = ingest(tmp_path, server, "arm-live", keys)
    assert all(day in message for day in server.bad_files)
    assert rows(tmp_path, query) == [(2,)]

    server.bad_files, server.requests = {"20100703": Reply(b"", 500)}, []
    assert not ingest(tmp_path, server, "arm-live", keys)
    assert [request["file"][23] for request in server.asked("/saveData")] == list("23456")
    assert rows(tmp_path, query) == [(6,)]
    assert "20100703" in rows(tmp_path, "select notes from files")[0][0]


def test_arm_live_with_a_wrong_token_says_so(tmp_path, server, monkeypatch):
    monkeypatch.setenv("ARM_TOKEN", "wrong-s3cret")
    message = ingest(tmp_path, server, "arm-live", f'datastreams = ["sgp30ebbrE13.b1"]\n{JULY}')
    assert "Check ARM_USERNAME and ARM_TOKEN" in message
    assert "s3cret" not in message


MM_PER_CFS_DAY_AND_SQUARE_MILE = 0.03719 * 25.4
"""One cubic foot per second for a day covers a square mile to 0.03719 inches."""


def test_usgs_flow_is_a_depth_over_the_basin_whatever_the_pages(tmp_path, server, monkeypatch):
    monkeypatch.setenv("API_USGS_PAT", "usgs-s3cret")
    server.most_points = 2
    keys = 'stations = ["USGS-01013510", "01013500", "01013599", "1013510"]\n'
    keys += "start = 2010-07-01\nend = 2010-07-05"
    message = ingest(tmp_path, server, "usgs", keys)
    assert "'1013510' is not a gauge" in message
    assert "USGS-01013599: the USGS has no such gauge" in message
    assert "area" in message.partition("USGS-01013500: ")[2].partition("USGS-01013599")[0]
    found = rows(tmp_path, "select site, strftime(time, '%d %H'), value, flag from series order by time")
    assert found == [
        (
            "USGS-01013510",
            f"0{day + 1} 06",
            pytest.approx(day / 10 * MM_PER_CFS_DAY_AND_SQUARE_MILE, 1e-4),
            "gap-filled" if day == 3 else None,
        )
        for day in (1, 2, 3, 5)
    ]
    assert {request["key"] for request in server.requests} == {"usgs-s3cret"}


def test_usgs_gauges_share_one_request_to_catch_up_and_resume_after_the_limit(tmp_path, server):
    keys = 'stations = ["01013510", "01013520"]\nstart = 2011-12-10\nrevisit_days = 2'
    server.newest, server.faults = np.datetime64("2011-12-20T00"), {3: Reply(b"", 429)}
    assert "set API_USGS_PAT" in ingest(tmp_path, server, "usgs", keys)
    assert not ingest(tmp_path, server, "usgs", keys)
    server.newest, server.revision, server.requests, server.faults = server.newest + 48, 100.0, [], {}
    assert not ingest(tmp_path, server, "usgs", keys)
    assert [(r["monitoring_location_id"], r["time"]) for r in server.requests] == [
        ("USGS-01013510,USGS-01013520", "2011-12-19/2011-12-31")
    ]
    query = "select count(*), max(value) from series where site = 'USGS-01013520'"
    assert rows(tmp_path, query) == [(13, pytest.approx(122 / 20 * MM_PER_CFS_DAY_AND_SQUARE_MILE, 1e-4))]


def test_a_gauge_takes_the_projects_name_and_area(tmp_path, server):
    (tmp_path / "sites.csv").write_text("site,latitude,longitude,area_km2\ncreek,43.2,-89.35,2.589988\n")
    keys = f'stations = ["01013510"]\nsite = "creek"\n{JULY}\n[sites]\npath = "sites.csv"'
    assert not ingest(tmp_path, server, "usgs", keys)
    first = rows(tmp_path, "select site, hour(time), value from series order by time limit 1")
    assert first == [("creek", 6, pytest.approx(MM_PER_CFS_DAY_AND_SQUARE_MILE, 1e-4))]


def test_the_usgs_key_does_not_follow_a_redirect_to_another_server(tmp_path, server, monkeypatch):
    monkeypatch.setenv("API_USGS_PAT", "usgs-s3cret")
    other = Services()
    server.faults = {1: Reply(b"", 302, (("Location", f"{other.url}/login"),))}
    ingest(tmp_path, server, "usgs", f'stations = ["01013510"]\n{JULY}')
    other.close()
    assert [request["key"] for request in other.requests] == [None]
