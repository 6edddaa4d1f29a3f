"""The SQL page's queries can read the warehouse, and do nothing else."""

import hashlib
import socket
import sys
from datetime import UTC, datetime

import polars as pl
import pytest

from landaudit.warehouse import Warehouse
from landaudit.warehouse.export import to_csv, to_json_rows
from landaudit.warehouse.guarded import LONGEST_QUERY, Limits, QueryRefused, guarded_sql
from landaudit.warehouse.tables.inputs import SITES
from landaudit.warehouse.writer import open_writer


@pytest.fixture
def snapshot(tmp_path):
    (tmp_path / "landaudit.toml").touch()
    (tmp_path / "secret.csv").write_text("word\nhunter2\n")
    warehouse = Warehouse(tmp_path)
    with open_writer(warehouse.project) as writer:
        writer.append(SITES, pl.DataFrame({"site": ["A", "it's"], "latitude": [10.0, 20.0]}))
        writer.commit()
    return warehouse.snapshot()


def contents(folder):
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in folder.rglob("*") if file.is_file()}


def test_views_are_read(snapshot):
    found = guarded_sql(snapshot, "select site, latitude * 2 from sites where site <> 'it''s'; -- the first")
    assert (found.rows.rows(), found.is_cut) == ([("A", 20)], False)
    assert "latitude" in guarded_sql(snapshot, "describe sites").rows["column_name"]
    assert {"pairs", "sites"} <= set(guarded_sql(snapshot, "show tables").rows["name"])


@pytest.mark.parametrize(
    "query",
    [
        "with a as (copy (select 1) to '{stored}' (use_tmp_file false)) select count(*) from sites",
        "copy sites to '{folder}/out.csv'",
        "select 1; copy sites to '{stored}'",
        "attach '{folder}/new.duckdb'",
        "from sites, '{folder}/secret.csv'",
        "from sites, read_text('{folder}/secret.csv')",
        "select (select content from system.main.READ_BLOB('{stored}')) from sites",
        "from sites, enable_logging(storage = 'file', storage_path = '{stored}')",
        "from query('from read_text(''{folder}/secret.csv'')')",
        "set enable_external_access = true",
        "install httpfs",
    ],
)
def test_nothing_is_written_and_no_other_file_is_read(snapshot, tmp_path, query):
    before = contents(tmp_path)
    with pytest.raises(QueryRefused) as refusal:
        guarded_sql(snapshot, query.format(stored=snapshot.files(SITES)[0], folder=tmp_path))
    assert "hunter2" not in str(refusal.value) and "Traceback" not in str(refusal.value)
    assert contents(tmp_path) == before


def test_no_connection_is_opened(snapshot):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        with pytest.raises(QueryRefused):
            guarded_sql(snapshot, f"from 'http://127.0.0.1:{listener.getsockname()[1]}/rows.csv'")
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_endless_rows_are_cut(snapshot):
    found = guarded_sql(snapshot, "from sites, range(1000000000000)", Limits(rows=50))
    assert (len(found.rows), found.is_cut) == (50, True)


@pytest.mark.parametrize(
    ("query", "limits", "message"),
    [
        (
            "select max(hash(range)) from sites, range(1000000000000)",
            Limits(seconds=0.3),
            "after 0.3 seconds",
        ),
        ("select list(range) from sites, range(1000000000)", Limits(memory_mb=50), "50 MB"),
        ("select repeat(site, 1000) from sites, range(10000)", Limits(result_mb=1), "larger than 1 MB"),
        ("select " + "1," * LONGEST_QUERY, Limits(), "longer than"),
        ("select " + "(" * 5000 + "1" + ")" * 5000, Limits(), "."),
        ("selec 1", Limits(), "syntax error"),
        ("select nothing from sites", Limits(), '"nothing" not found'),
        ("select 'infinity'::date", Limits(), "Cast it to text"),
        (" ", Limits(), "Only a single SELECT"),
    ],
    ids=["time", "memory", "size", "length", "nesting", "syntax", "column", "date", "blank"],
)
def test_a_refusal_names_its_cause(snapshot, query, limits, message):
    with pytest.raises(QueryRefused, match=message) as refusal:
        guarded_sql(snapshot, query, limits)
    assert "Traceback" not in str(refusal.value)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_memory_that_duckdb_does_not_count_is_limited_too(snapshot):
    with pytest.raises(QueryRefused, match="50 MB"):
        guarded_sql(snapshot, "select length(repeat(site, 900000000)) from sites", Limits(memory_mb=50))


def test_unusual_types_can_be_downloaded(snapshot):
    query = """select interval 2 month as span, [1, 2] as list, 'a'::blob as blob, sum(3::bigint) as total,
        '2020-01-02 03:00+01'::timestamptz as time, '=1+1' as "=a", null as nothing from sites"""
    rows = guarded_sql(snapshot, query).rows
    assert rows.row(0) == ("2 months", "[1, 2]", "a", 6, datetime(2020, 1, 2, 2, tzinfo=UTC), "=1+1", None)
    assert to_csv(rows).count("'=") == 2
    assert '"total":6' in to_json_rows(rows)
