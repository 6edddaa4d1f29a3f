import pickle
from datetime import UTC, date, datetime

import polars as pl
import pytest

from landaudit.warehouse.files import write_files
from landaudit.warehouse.project import load_project
from landaudit.warehouse.tables.benchmark import PAIRS
from landaudit.warehouse.writer import matching, open_writer


@pytest.fixture
def writer(tmp_path):
    (tmp_path / "landaudit.toml").write_text("")
    with open_writer(load_project(tmp_path)) as writer:
        yield writer


def pairs(model, *months):
    rows = [{"month": date(2020, m, 1), "time": datetime(2020, m, 2, tzinfo=UTC)} for m in months]
    return pl.DataFrame(rows).with_columns(
        model=pl.lit(model), target=pl.lit("t"), site=pl.lit("s"), model_nats=0.5
    )


def test_files_from_another_process_show_once_added(writer):
    elsewhere = pickle.loads(pickle.dumps(writer))
    rows = pl.concat([pairs("a/b 1%41", 1, 2), pairs("2024", 3)])
    files = pickle.loads(pickle.dumps(write_files(elsewhere, PAIRS, rows)))
    assert (len(files), writer.sql("from pairs").height) == (2, 0)
    writer.add_files(PAIRS, files)
    assert writer.sql("from pairs order by time").equals(PAIRS.conform(rows))


def test_replacing_recent_months_reads_no_earlier_file(writer):
    old, split, new, other = (
        write_files(writer, PAIRS, rows)[0]
        for rows in (pairs("a", 1, 2), pairs("a", 3, 4), pairs("a", 5), pairs("b", 5))
    )
    writer.add_files(PAIRS, [old, split, new, other])
    whole = {file.name: writer.root.get(f"pairs/{file.name}") for file in (old, new, other)}
    for name in whole:
        writer.root.put(f"pairs/{name}", b"unreadable")
    writer.replace(PAIRS, where=f"{matching(model='a', target='t')} and month >= '2020-04-01'")
    for name, data in whole.items():
        writer.root.put(f"pairs/{name}", data)
    left = writer.sql("select model, month(month) from pairs order by all").rows()
    assert left == [("a", 1), ("a", 2), ("a", 3), ("b", 5)]


def test_bytes_outside_any_table(writer):
    writer.root.put(".scratch/a/x", b"1")
    writer.root.put(".scratch2/x", b"2")
    assert pickle.loads(pickle.dumps(writer)).root.get(".scratch/a/x") == b"1"
    for _ in range(2):
        writer.root.delete_folder(".scratch")
    with pytest.raises(FileNotFoundError):
        writer.root.get(".scratch/a/x")
    assert writer.root.get(".scratch2/x") == b"2"
