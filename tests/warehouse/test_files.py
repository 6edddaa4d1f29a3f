import pickle
from datetime import UTC, date, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landaudit.warehouse.files import write_files
from landaudit.warehouse.tables.benchmark import PAIRS, REGRESSIONS
from landaudit.warehouse.writer import Writer, matching, open_writer


@pytest.fixture
def writer(project):
    with open_writer(project) as writer:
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


def test_replacing_recent_months_rewrites_no_earlier_file(writer):
    old, split, new, other = (
        write_files(writer, PAIRS, rows)[0]
        for rows in (pairs("a", 1, 2), pairs("a", 3, 4), pairs("a", 5), pairs("b", 5))
    )
    writer.add_files(PAIRS, [old, split, new, other])
    writer.replace(PAIRS, where=f"{matching(model='a', target='t')} and month >= '2020-04-01'")
    kept = [
        any(path.endswith(file.name) for path in writer.files(PAIRS)) for file in (old, split, new, other)
    ]
    assert kept == [True, False, False, True] and len(writer.files(PAIRS)) == 3
    left = writer.sql("select model, month(month) from pairs order by all").rows()
    assert left == [("a", 1), ("a", 2), ("a", 3), ("b", 5)]


KEYS = st.sampled_from(["a", "b", "c", "x" * 200 + "1", "x" * 200 + "2", "é"])
CONDITIONS = st.recursive(
    st.builds("key {} '{}'".format, st.sampled_from(["=", "<>", ">="]), KEYS)
    | st.builds("key {} ('{}', '{}')".format, st.sampled_from(["in", "not in"]), KEYS, KEYS)
    | st.builds("run_id {} {}".format, st.sampled_from(["=", "<", ">="]), st.integers(0, 2)),
    lambda inner: st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or"]), inner),
    max_leaves=3,
)
ROWS = st.lists(st.tuples(st.none() | KEYS, st.none() | st.integers(0, 2)), min_size=1, max_size=3)


@given(st.lists(ROWS, min_size=1, max_size=4), CONDITIONS)
def test_replacing_deletes_the_rows_that_sql_finds_and_no_others(tmp_path_factory, files, where):
    writer = Writer(tmp_path_factory.mktemp("warehouse"), 1)
    for number, rows in enumerate(files):
        frame = pl.DataFrame(rows, ["key", "run_id"], orient="row")
        if number % 2:
            writer.add_files(REGRESSIONS, write_files(writer, REGRESSIONS, frame))
        else:
            writer.append(REGRESSIONS, frame)
    expected = writer.sql(f"from regressions where ({where}) is not true order by all")
    writer.replace(REGRESSIONS, where=where)
    assert writer.sql("from regressions order by all").equals(expected)


def test_bytes_outside_any_table(writer):
    writer.root.put(".scratch/a/x", b"1")
    writer.root.put(".scratch2/x", b"2")
    assert pickle.loads(pickle.dumps(writer)).root.get(".scratch/a/x") == b"1"
    for _ in range(2):
        writer.root.delete_folder(".scratch")
    with pytest.raises(FileNotFoundError):
        writer.root.get(".scratch/a/x")
    assert writer.root.get(".scratch2/x") == b"2"
