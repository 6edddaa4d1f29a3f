"""Rows of `mixtures` as densities again."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from ...lib.mixtures.mixture import Mixture, l2_correlation
from ...warehouse.tables.conditionals import CONDITIONAL_SIMILARITIES


def as_mixture(row: Mapping[str, Any]) -> Mixture:
    return Mixture.of(row["weights"], row["means"], row["covariances"])


def compare(first: pl.DataFrame, second: pl.DataFrame, comparison: str) -> pl.DataFrame:
    """The L2 correlation of two datasets in each region where both have a fit of their own."""
    others = {row["region"]: row for row in second.iter_rows(named=True) if row["n_components"]}
    rows = [
        {key: row[key] for key in ("dataset", "target", "region")}
        | {"comparison": comparison, "other": other["dataset"]}
        | {"l2_correlation": l2_correlation(_own_part(row), _own_part(other))}
        for row in first.iter_rows(named=True)
        if row["n_components"] and (other := others.get(row["region"]))
    ]
    return CONDITIONAL_SIMILARITIES.conform(pl.DataFrame(rows))


def _own_part(row: Mapping[str, Any]) -> Mixture:
    """Without what was borrowed, which comes last."""
    whole, own = as_mixture(row), slice(row["n_components"])
    return Mixture(whole.weights[own] / row["own_share"], whole.means[own], whole.covariances[own])
