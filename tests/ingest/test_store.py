"""The replacement rule, on synthetic deliveries."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from deltalake import DeltaTable
from hypothesis import given, settings
from hypothesis import strategies as st

from landaudit.warehouse.pairing import as_times
from landaudit.warehouse.series import Delivered, store_deliveries, store_series
from landaudit.warehouse.tables.inputs import SERIES
from landaudit.warehouse.writer import Writer

RECOUNT = """select dataset, site, variable, sensor, depth_m, source = 'derived', flag, min(time), max(time),
    count(*), sum(interval_seconds)::bigint from series group by all order by all"""

keys = st.tuples(st.sampled_from("AB"), st.sampled_from(["latent_heat", "pressure"]), st.integers(0, 5))
contents = st.tuples(st.sampled_from([None, 1.0, 2.0]), st.sampled_from([None, None, "provider: S"]))
delivery = st.tuples(st.sampled_from("xyz"), st.dictionaries(keys, contents, min_size=1, max_size=12))
batches = st.lists(
    st.lists(delivery, min_size=1, max_size=2, unique_by=lambda d: d[0]), min_size=2, max_size=4
)


def frame(values):
    sites, variables, hours = zip(*values, strict=True)
    numbers, flags = zip(*values.values(), strict=True)
    columns = {"site": sites, "variable": variables, "time": as_times(np.array(hours) * 3600)}
    typed = {"value": pl.Series(numbers, dtype=float), "flag": pl.Series(flags, dtype=str)}
    return pl.DataFrame(columns | typed).with_columns(interval_seconds=3600)


def hourly(values, first=0):
    time = as_times((first + np.arange(len(values))) * 3600)
    rows = pl.DataFrame({"time": time, "value": np.asarray(values, float)})
    return rows.with_columns(site=pl.lit("A"), variable=pl.lit("latent_heat"), interval_seconds=3600)


def check_against_a_dictionary(runs):
    model = {}
    with tempfile.TemporaryDirectory() as folder:
        writer = Writer(Path(folder), 30)
        for batch in runs:
            before = {key: value[:2] for key, value in model.items()}
            for source, values in batch:
                for site, variable, hour in list(model):
                    hours = [h for s, _, h in values if s == site]
                    if (
                        model[site, variable, hour][2] == source
                        and hours
                        and min(hours) <= hour <= max(hours)
                    ):
                        del model[site, variable, hour]
                model |= {
                    key: (*content, source) for key, content in values.items() if content[0] is not None
                }
            changes = store_deliveries(
                writer, "d", [Delivered(frame(values), source) for source, values in batch]
            )
            with writer.connect("series, sensors") as connection:
                query = "select site, variable, epoch(time)::int // 3600, value, flag, source from series"
                assert sorted(connection.sql(query).pl().rows()) == sorted((*k, *v) for k, v in model.items())
                assert (
                    connection.sql("from sensors order by all").pl().rows()
                    == connection.sql(RECOUNT).pl().rows()
                )
            differing = {}
            for key in sorted(before.keys() | model.keys()):
                if before.get(key, ()) != model.get(key, ())[:2]:
                    differing.setdefault(key[:2], []).append(key[2])
            spans = changes.select("site", "variable", pl.col("first", "last").dt.epoch("s") // 3600).rows()
            assert sorted(spans) == [(*key, hours[0], hours[-1]) for key, hours in differing.items()]


@settings(max_examples=8)
@given(batches)
def test_any_deliveries_follow_the_rule_and_are_recorded_exactly(runs):
    check_against_a_dictionary(runs)


@pytest.mark.long
@settings(max_examples=100)
@given(batches)
def test_many_deliveries_follow_the_rule(runs):
    check_against_a_dictionary(runs)


def test_an_append_keeps_the_old_files_and_a_repeat_writes_nothing(tmp_path):
    writer = Writer(tmp_path, 30)
    store_series(writer, "d", hourly(range(100)), "s")
    files = set(writer.files(SERIES))
    changes = store_series(writer, "d", hourly(range(90, 124), first=90), "s")
    assert files < set(writer.files(SERIES))
    assert changes["n_added", "n_revised"].rows() == [(24, 0)]
    versions = dict(writer.versions)
    assert store_series(writer, "d", hourly(range(124)), "s").is_empty()
    assert writer.versions == versions


def test_after_one_revision_the_next_leaves_the_distant_past_alone(tmp_path):
    writer = Writer(tmp_path, 30)
    store_series(writer, "d", hourly(np.zeros(120_000)), "s")
    store_series(writer, "d", hourly([1], first=119_990), "s")
    largest = max(writer.files(SERIES), key=lambda file: len(pl.read_parquet(file)))
    store_series(writer, "d", hourly([2], first=119_980), "s")
    assert largest in writer.files(SERIES)
    assert writer.sql("select count(*), sum(value) from series").row(0) == (120_000, 3)


def test_a_reply_of_a_service_speaks_only_for_its_own_series(tmp_path):
    writer = Writer(tmp_path, 30)
    pressure = hourly([5, 5, 5]).with_columns(variable=pl.lit("pressure"))
    store_deliveries(
        writer, "d", [Delivered(rows, "s", True) for rows in (hourly([1, 2, 3, 4, 5]), pressure)]
    )
    pieces = (hourly([np.nan, 2]), hourly([9], first=4))
    store_deliveries(writer, "d", [Delivered(rows, "s", True) for rows in pieces])
    assert list(writer.sql("select value from series order by variable, time")["value"]) == [
        2,
        3,
        4,
        9,
        5,
        5,
        5,
    ]


@pytest.mark.parametrize("name", ["2024", "a b/c%20=é'*?"])
def test_odd_names_survive_revision_compaction_and_vacuum(tmp_path, name):
    writer = Writer(tmp_path / "my warehouse", 30)
    for first in (0, 1, 2):
        store_series(writer, name, hourly([first, first], first), "s")
    delta = DeltaTable(writer.root / "series")
    delta.optimize.compact()
    writer.versions["series"] = delta.version()
    store_series(writer, name, hourly([7], 3), "s")
    DeltaTable(writer.root / "series").vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert writer.sql("select dataset, value from series order by time").rows() == [
        (name, v) for v in (0, 1, 2, 7)
    ]
