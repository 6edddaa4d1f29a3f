"""How series are written, on synthetic values."""

import numpy as np
import polars as pl
import pytest
from deltalake import DeltaTable

from landaudit.warehouse.deliveries import Precedence, StoredDelivery
from landaudit.warehouse.files import Draft
from landaudit.warehouse.pairing import as_times
from landaudit.warehouse.series import SeriesUpdate, store_series
from landaudit.warehouse.tables.inputs import SERIES
from landaudit.warehouse.writer import Writer


def hourly(values, first=0):
    time = as_times((first + np.arange(len(values))) * 3600)
    rows = pl.DataFrame({"time": time, "value": np.asarray(values, float)})
    return rows.with_columns(site=pl.lit("A"), variable=pl.lit("latent_heat"), interval_seconds=3600)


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


def deliver(writer, deliveries, *frames, **options):
    update = SeriesUpdate(Draft(writer), "d", precedence=Precedence(deliveries))
    update.apply([(deliveries[-1].delivery, rows) for rows in frames], **options)
    update.store(writer)
    return list(writer.sql("select value from series order by variable, time")["value"])


def test_a_reply_of_a_service_speaks_only_for_its_own_series(tmp_path):
    writer, runs = Writer(tmp_path, 30), [StoredDelivery("d", "service", n, None, n) for n in (1, 2)]
    pressure = hourly([5, 5, 5]).with_columns(variable=pl.lit("pressure"))
    deliver(writer, runs[:1], hourly([1, 2, 3, 4, 5, 6, 7]), pressure, is_complete=True)
    replies = (hourly([np.nan, 2]), hourly([9, 0, 7], first=4)[[0, 2]])
    assert deliver(writer, runs, *replies, is_complete=True) == [2, 3, 4, 9, 7, 5, 5, 5]


@pytest.mark.parametrize("distances", [(0.1, 0.9), (0.9, 0.1)])
def test_the_nearer_of_two_points_wins_whichever_comes_first(tmp_path, distances):
    writer, deliveries = Writer(tmp_path, 30), []
    for number, km in enumerate(distances, 1):
        deliveries.append(StoredDelivery("d", str(km), 1, None, number, sites=["A"], distances_km=[km]))
        found = deliver(writer, deliveries, hourly([1, np.nan] if km < 0.5 else [7, 8, 9]))
    assert found == [1, 9]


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
