"""Read a stored parameter set."""

import re

import numpy as np

from .reader import Snapshot

_MONTHLY = re.compile(r"(.+)_(0[1-9]|1[0-2])")


def read_parameters(snapshot: Snapshot, dataset: str) -> dict[str, dict[str, np.ndarray]]:
    """By site and name: one value, or twelve for a monthly climatology. NaN where a site lacks one."""
    rows = snapshot.sql("select site, parameter, value from parameters where dataset = ?", [dataset])
    values = {(site, column): value for site, column, value in rows.iter_rows() if value is not None}
    present = set(rows["parameter"])
    columns: dict[str, list[str]] = {}
    for column in sorted(present):
        match = _MONTHLY.fullmatch(column)
        months = [f"{match[1]}_{month:02}" for month in range(1, 13)] if match else []
        if match and present.issuperset(months) and match[1] not in present:
            columns[match[1]] = months
        else:
            columns[column] = [column]
    return {
        site: {name: np.array([values.get((site, c), np.nan) for c in its]) for name, its in columns.items()}
        for site in sorted(set(rows["site"]))
    }


def parameters_version(snapshot: Snapshot, dataset: str | None) -> str | None:
    """A hash of a parameter set's content."""
    query = """select md5(string_agg(concat_ws('|', site, parameter, value), ';' order by site, parameter))
        from parameters where dataset = ?"""
    return dataset and snapshot.sql(query, [dataset]).item()
