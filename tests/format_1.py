"""Compare a warehouse with the figures that an earlier release gave of it."""

import hashlib

import polars as pl
import pytest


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
