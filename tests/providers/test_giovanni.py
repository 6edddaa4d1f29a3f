"""The Giovanni client, and through it what all clients share."""

import gzip
import logging
from datetime import UTC, datetime

import numpy as np
import pytest
from projects import run_stages
from providers.stand_ins import (
    FIRST,
    HOUR,
    NEW_TOKEN,
    PASSWORD,
    WATER,
    Reply,
    Services,
    giovanni_reply,
    world,
)

from landaudit.tasks.sources.services import client, windows
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import UsageError
from landaudit.warehouse.project import load_project

ONE = {"a": (36.6, -97.5)}
TEN = {f"s{number}": (36 + number, -97.5) for number in range(10)}
JUNE = 'start = 2011-06-01\nend = 2011-06-10\nvariables = ["air_temperature"]'
HOURS_IN_JUNE = 241


def project(folder, server, keys=JUNE, sites=ONE, more=""):
    rows = "".join(f"{site},{north},{east}\n" for site, (north, east) in sites.items())
    (folder / "sites.csv").write_text("site,latitude,longitude\n" + rows)
    (folder / "landaudit.toml").write_text(
        f"""[sites]
        path = "sites.csv"
        [forcing.nldas]
        service = "giovanni"
        product = "forcing"
        base_url = "{server.url}"
        login_url = "{server.url}"
        {keys}
        {more}"""
    )
    return folder


def ingest(folder):
    return " ".join(run_stages(folder, "ingest").problems)


def counts(folder):
    return dict(Warehouse(folder).sql("select site, count(*) from series group by site").iter_rows())


def test_forcing_and_a_model_arrive_in_the_registrys_units(tmp_path, server):
    days = "start = 2011-06-01\nend = 2011-06-02"
    vic = '[models.vic]\nservice = "giovanni"\nproduct = "vic"\nforcing = "nldas"\n'
    vic += f'base_url = "{server.url}"\n{days}'
    sites = {"a": (36.6, -97.49), "twin": (36.51, -97.4), "gulf": WATER, "rome": (42, 12)}
    assert not ingest(project(tmp_path, server, days, sites, vic))
    query = """select variable, value, interval_seconds from series
        where site = 'twin' and time = '2011-06-01 18:00Z'"""
    rows = {variable: rest for variable, *rest in Warehouse(tmp_path).sql(query).iter_rows()}
    truth = {
        name: v[(np.datetime64("2011-06-01T18") - FIRST) // HOUR] for name, v in world(36.6, -97.49).items()
    }
    assert len(rows) == 10
    assert rows["wind_speed"] == [5, 0]
    assert rows["air_temperature"] == pytest.approx([truth["Tair"], 0])
    assert rows["precipitation"] == pytest.approx([truth["Rainf"], 3600])
    assert rows["latent_heat"] == pytest.approx([truth["Qle"], 3600])
    assert rows["soil_moisture_100cm"][0] == pytest.approx(truth["deep"], abs=0.03)
    assert counts(tmp_path) == {"a": 490, "twin": 490}
    assert (
        len(server.requests) == 11 + 2
    )  # one set for the shared cell, and one look at the water for each dataset
    notes = " ".join(Warehouse(tmp_path).sql("select notes from files where notes is not null")["notes"])
    assert "water or masked cell, and left out: gulf" in notes
    assert "left out: rome" in notes


def test_a_run_catches_up_and_takes_revisions_of_the_recent_window(tmp_path, server, monkeypatch):
    project(tmp_path, server, 'start = 2011-11-01\nrevisit_days = 5\nvariables = ["air_temperature"]')
    server.newest = np.datetime64("2011-12-27T12")
    assert not ingest(tmp_path)
    server.newest, server.revision = np.datetime64("2011-12-28T12"), 1.0
    monkeypatch.setattr(windows, "now", lambda: datetime(2012, 1, 1, 12, tzinfo=UTC))
    assert not ingest(tmp_path)
    assert server.requests[-1]["time"] == "2011-12-22T00:00:00/2012-01-01T12:00:00"
    changes = Warehouse(tmp_path).sql("select n_added, n_revised from changes order by run_id").rows()
    assert changes == [(56 * 24 + 13, 0), (24, 5 * 24 + 13)]


def test_a_closed_period_is_not_fetched_again_but_can_be_extended_backwards(tmp_path, server):
    assert not ingest(project(tmp_path, server))
    assert not ingest(tmp_path)
    assert len(server.requests) == 1
    assert not ingest(project(tmp_path, server, JUNE.replace("06-01", "05-22")))
    assert counts(tmp_path) == {"a": HOURS_IN_JUNE + 240}


def test_ranges_keep_to_the_limit_and_are_halved_when_refused(tmp_path, server):
    project(tmp_path, server, JUNE.replace("2011-06-01", "1979-01-01"))
    server.faults[1] = Reply(b"", 400)
    ingest(tmp_path)
    start, end = map(np.datetime64, server.requests[0]["time"].split("/"))
    assert (end - start) // HOUR + 1 == 200_000
    server.most_points = 100
    assert not ingest(project(tmp_path, server))
    assert counts(tmp_path) == {"a": HOURS_IN_JUNE}


def test_passing_failures_are_retried_after_growing_pauses(tmp_path, server, pauses):
    server.faults = {
        1: Reply(b"", 502),
        2: lambda reply: reply._replace(sent=500),
        3: Reply(b"", 500),
        4: Reply(b"", 503, (("Retry-After", "90"),)),
    }
    assert not ingest(project(tmp_path, server))
    assert counts(tmp_path) == {"a": HOURS_IN_JUNE}
    assert [int(seconds) for seconds in pauses] == [1, 2, 4, 90]


@pytest.mark.parametrize("ending", [b"2011-06-01 03:00,29", b"2011-06-02 03:00,", None])
@pytest.mark.parametrize("announces_end", [True, False])
def test_a_reply_that_is_cut_short_is_not_stored_and_is_fetched_again(
    tmp_path, server, ending, announces_end
):
    def cut(reply):
        end = reply.body.index(ending) + len(ending) if ending else reply.body.index(b"2011-06-05 00:00,")
        return Reply(reply.body[:end])

    server.announces_end, server.faults = announces_end, {1: cut, 2: cut}
    assert "air_temperature at a: the reply cannot be used" in ingest(
        project(tmp_path, server, JUNE + "\nretries = 1")
    )
    assert counts(tmp_path) == {}
    assert not ingest(tmp_path)
    assert counts(tmp_path) == {"a": HOURS_IN_JUNE}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Reply(b"", 302, (("Location", "/login"),)), "log in again"),
        (Reply(b'{"error_description":"EULA Acceptance Failure"}', 403), "accept the terms"),
        (Reply(b"", 429), "quota is spent"),
        (Reply(b"", 503, (("Retry-After", "86400"),)), "pause of 86,400 s"),
    ],
)
def test_what_no_retry_can_mend_stops_at_once(tmp_path, server, fault, message):
    server.faults = {1: fault}
    assert message in ingest(project(tmp_path, server, sites=TEN))
    assert len(server.asked("/timeseries")) == 1
    assert counts(tmp_path) == {}


def test_an_expired_token_keeps_what_came_and_a_rerun_resumes(tmp_path, server):
    server.faults = {3: Reply(b"token first-s3cret has expired", 401)}
    message = ingest(project(tmp_path, server, sites=TEN))
    assert "expired" in message
    assert "s3cret" not in message
    assert set(counts(tmp_path)) == {"s0", "s1"}
    assert not ingest(tmp_path)
    assert server.requests[3]["location"] == server.requests[2]["location"]
    assert len(server.requests) == 3 + 8


def test_a_token_is_renewed_once_and_no_secret_is_shown(tmp_path, server, monkeypatch, caplog, capsys):
    caplog.set_level(logging.DEBUG, "httpx")
    caplog.set_level(logging.DEBUG, "httpcore")
    monkeypatch.setenv("EARTHDATA_USERNAME", "someone")
    monkeypatch.setenv("EARTHDATA_PASSWORD", PASSWORD)
    server.faults = {3: Reply(b"", 401), 6: Reply(f"bad: {NEW_TOKEN}".encode(), 400), 8: Reply(b"", 401)}
    message = ingest(project(tmp_path, server, sites=TEN))
    assert "HTTP 400 (bad: ***)" in message
    assert "expired" in message
    assert len(server.asked("find_or_create_token")) == 1
    assert server.requests[4]["authorization"] == f"Bearer {NEW_TOKEN}"
    assert set(counts(tmp_path)) == {"s0", "s1", "s2", "s4"}
    stored = [Warehouse(tmp_path).sql(f"from {table}").write_json() for table in ("files", "runs")]
    assert "s3cret" not in str([stored, caplog.text, capsys.readouterr()])


def test_a_token_does_not_follow_a_redirect_to_another_server(tmp_path, server):
    other = Services()
    server.faults = {1: Reply(b"", 302, (("Location", f"{other.url}/login"),))}
    ingest(project(tmp_path, server))
    other.close()
    assert [request["authorization"] for request in other.requests] == [None]


def test_without_a_login_nothing_is_asked(tmp_path, server, monkeypatch):
    monkeypatch.delenv("EARTHDATA_TOKEN")
    assert "Set EARTHDATA_TOKEN" in ingest(project(tmp_path, server))
    assert not server.requests


def test_a_service_that_is_down_is_given_up_after_three_series(tmp_path, server):
    server.faults = dict.fromkeys(range(1, 99), Reply(b"", 503))
    assert "seems to be down" in ingest(project(tmp_path, server, JUNE + "\nretries = 1", TEN))
    assert len(server.requests) == 6


def test_an_empty_or_oversized_reply_is_named(tmp_path, server, monkeypatch):
    monkeypatch.setattr(client, "MOST_PARSED_BYTES", 1024**2)
    server.faults = {1: Reply(b""), 2: Reply(bytes(2 * 1024**2))}
    message = ingest(project(tmp_path, server, JUNE + "\nretries = 0", TEN))
    assert "s0: the reply cannot be used: it is empty" in message
    assert "s1: the reply is larger than 1 MiB" in message
    assert len(counts(tmp_path)) == 8


def test_a_reply_that_is_packed_twice_is_not_unpacked(tmp_path, server):
    server.faults = {1: Reply(gzip.compress(gzip.compress(b"x")), 200, (("Content-Encoding", "gzip, gzip"),))}
    assert "packed in a way that was not asked for" in ingest(project(tmp_path, server))


def test_static_maps_are_fetched_again_only_for_other_stations(tmp_path, server):
    maps = f'[parameters.maps]\nservice = "giovanni"\nbase_url = "{server.url}"'
    for sites, n_requests in ((ONE, 2), (ONE, 2), (ONE | {"b": (36.8, -97.4)}, 4)):
        assert not ingest(project(tmp_path, server, sites=sites, more=maps))
        assert len(server.asked("/NLDAS_")) == n_requests
        assert set(Warehouse(tmp_path).sql("from parameters")["site"]) == set(sites)


def model(folder, server, keys=""):
    days = "start = 2011-06-01\nend = 2011-06-01"
    section = '[models.m]\nservice = "giovanni"\nproduct = "mosaic"\nforcing = "nldas"\n'
    more = f'{section}base_url = "{server.url}"\n{days}\n{keys}'
    sites = dict(list(TEN.items())[:2])
    return project(folder, server, f'{days}\nvariables = ["pressure"]', sites, more)


@pytest.mark.parametrize("keys", ["", 'variables = ["soil_moisture_100cm", "latent_heat"]'])
def test_a_variable_that_a_model_lacks_is_named_once_and_the_others_come(tmp_path, server, keys):
    server.unserved = {"SoilM_0_100cm", "Qle"}
    problems = ingest(model(tmp_path, server, keys))
    notes = str(Warehouse(tmp_path).sql("select notes from files").rows())
    assert "so soil_moisture_100cm is left out" in (problems if keys else notes)
    assert "token" not in problems
    assert bool(problems) == bool(keys)
    assert [r["data"].endswith(("0_100cm", "Qle")) for r in server.requests].count(True) == 2
    query = (
        "select value from series where variable = 'latent_heat' and time = '2011-06-01 18:00Z' order by site"
    )
    hour = (np.datetime64("2011-06-01T18") - FIRST) // HOUR
    from_evaporation = Warehouse(tmp_path).sql(query)["value"].to_list()
    assert from_evaporation == pytest.approx(
        [world(north, -97.4375)["Qle"][hour] for north in (36, 37)], 1e-5
    )


def test_minutes_of_server_errors_are_waited_out(tmp_path, server, pauses):
    server.faults = dict.fromkeys(range(1, 10), Reply(b'{"message":"Internal server error"}', 500))
    assert not ingest(project(tmp_path, server))
    assert 240 < sum(pauses) < 300
    assert counts(tmp_path) == {"a": HOURS_IN_JUNE}


@pytest.mark.parametrize("n_rows", [0, 5])
@pytest.mark.parametrize("end_line", [b"", b"end_time,\n", b"end_time,NaT\n"])
def test_a_reply_without_values_needs_no_end_time(tmp_path, server, n_rows, end_line):
    times = np.datetime64("2011-06-01T00") + np.arange(n_rows) * HOUR
    empty = giovanni_reply(
        "NLDAS_FORA0125_H", "Tair", "K", (36.0625, -97.4375), times, [-9999] * n_rows, False
    )
    server.faults = {1: Reply(end_line + empty)}
    assert not ingest(project(tmp_path, server, sites=dict(list(TEN.items())[:2])))
    assert (counts(tmp_path), len(server.requests)) == ({"s1": HOURS_IN_JUNE}, 2)
    assert "s0" in Warehouse(tmp_path).sql("select notes from files where dataset = 'nldas'").item()


def test_a_name_of_the_grib_era_is_answered_with_the_new_one(tmp_path, server):
    project(tmp_path, server, 'start = 2011-06-01\ncolumns = { soil_moisture_10cm = "SOILM0-10cm" }')
    assert "version 2.0 calls it SoilM_0_10cm" in ingest(tmp_path)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('product = "noah"\nstart = 2011-01-01\nbase_url = "http://example.invalid"', "use https"),
        (
            'product = "noah"\nstart = 2011-01-01\nbase_url = "https://me:s3cret@example.invalid"',
            "environment",
        ),
        ("start = 2011-01-01", "needs `product`"),
        ('product = "noah"', "needs `start`"),
        ('product = "noah"\nstart = 2011-01-01\nend = 2010-01-01', "comes after"),
    ],
)
def test_mistakes_in_the_section_are_found_on_loading(tmp_path, keys, message):
    (tmp_path / "landaudit.toml").write_text(f'[forcing.f]\nservice = "giovanni"\n{keys}')
    with pytest.raises(UsageError, match=message) as error:
        load_project(tmp_path)
    assert "s3cret" not in str(error.value)
