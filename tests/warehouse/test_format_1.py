"""A format-1 warehouse opens whole, for ever. Never write `format-1.tar.xz` again.

It holds a synthetic project after three runs of landaudit 0.1.0, the `figures` of every view as that release
gave them, and in `further/` the project's files with one more day.
"""

import hashlib
import shutil

import polars as pl
import pytest
from projects import run_stages

from landaudit.flows.pipeline import SCHEDULED
from landaudit.warehouse import Warehouse


def figures(column):
    """A float's last digits depend on the order of summing, so those columns get sums and others a hash."""
    if column.dtype.is_float():
        values = column.cast(pl.Float64).drop_nulls()
        return [len(values), values.sum(), values.abs().sum()]
    return [hashlib.sha256(repr(sorted(map(str, column.to_list()))).encode()).hexdigest()[:12]]


def assert_as_recorded(snapshot, recorded):
    for view, columns in recorded.items():
        rows = snapshot.sql(f"from {view}")
        for name, expected in columns.items():
            near = expected if isinstance(expected[0], str) else pytest.approx(expected, rel=1e-9, abs=1e-9)
            assert figures(rows[name]) == near, f"{view}.{name}"


def test_every_view_is_as_released_and_a_further_day_runs(released):
    folder, recorded = released
    warehouse = Warehouse(folder)
    assert_as_recorded(warehouse.snapshot(), recorded)
    series, last = warehouse.sql("from series"), warehouse.sql("select max(time) from pairs").item()

    shutil.copytree(folder.with_name("further"), folder, dirs_exist_ok=True)
    assert run_stages(folder, *SCHEDULED["daily"]).problems == []
    assert series.join(warehouse.sql("from series"), series.columns, "anti", nulls_equal=True).is_empty()
    assert (warehouse.sql("select max(time) from pairs").item() - last).days == 1
    assert warehouse.sql("select sum(n) = (select count(*) from pairs) from skill").item()
    assert_as_recorded(warehouse.snapshot(run_id=3), recorded)
