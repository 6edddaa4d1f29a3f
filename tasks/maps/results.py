"""A map as rows for the warehouse."""

from typing import Any

import numpy as np
import polars as pl

from ...lib.drought.cells import MEASURES
from ...lib.drought.reach import share_in
from ...warehouse.schema import Table
from ...warehouse.tables.drought import MAP_AREAS, MAP_CELLS, MAP_SUMMARIES
from .differences import Maps, TargetMap


def summary(maps: Maps, its: TargetMap) -> dict[str, Any]:
    """A row of `map_summaries`, without its file. NaN stands for null."""
    cells = _whole_year(its)
    area = np.where(cells["n_days"] > 0, maps.grid.areas, 0)
    change = area * cells["rms_difference"] ** 2

    def mean(values: np.ndarray) -> float:
        is_known = ~np.isnan(values)
        return float(np.average(values[is_known], weights=area[is_known])) if is_known.any() else np.nan

    return {
        **_keys(maps, its),
        "first": its.days[0].item(),
        "last": its.days[-1].item(),
        "n_days": len(its.days),
        "n_cells": int((cells["n_days"] > 0).sum()),
        "n_changed_cells": int((cells["rms_difference"] > 0).sum()),
        "mean_difference": mean(cells["mean_difference"]),
        "rms_difference": mean(cells["rms_difference"] ** 2) ** 0.5,
        "category_differs": mean(cells["category_differs"]),
        "n_stations": int(its.reach.stations.sum()),
        "do_stations_observe": its.do_stations_observe,
        "near_km": maps.near_km,
        "far_share": share_in(change, ~its.reach.is_near),
        "unlike_share": share_in(change, ~its.reach.is_alike),
        "unseen_share": share_in(change, its.reach.is_unseen),
        "unseen_area_share": share_in(area, its.reach.is_unseen),
    }


def area_shares(its: TargetMap) -> np.ndarray:
    """Shaped (old and new, days, no drought and D0 to D4): shares of the area that has a category."""
    ranked = its.found.areas.sum(2, keepdims=True)
    return its.found.areas / np.where(ranked > 0, ranked, np.nan)


def stored_rows(maps: Maps, file: str) -> dict[Table, pl.DataFrame]:
    cells, areas = [], []
    places = {
        "latitude": maps.grid.latitude.ravel(),
        "longitude": (maps.grid.longitude.ravel() + 180) % 360 - 180,
    }
    for its in maps.targets:
        keys, measures = _keys(maps, its), _whole_year(its)
        is_unseen = pl.Series(its.reach.is_unseen).set(pl.Series(measures.pop("n_days") == 0), None)
        cells.append(pl.DataFrame({**keys, **places, **measures, "is_unseen": is_unseen}))
        for version, shares in zip((maps.grid.name, maps.new), area_shares(its), strict=True):
            or_worse = {f"d{k}": shares[:, k + 1 :].sum(1) for k in range(shares.shape[1] - 1)}
            areas.append(
                pl.DataFrame({**keys, "version": version, "date": its.days, **or_worse}).drop_nans("d0")
            )
    summaries = pl.DataFrame([summary(maps, its) | {"file": file} for its in maps.targets])
    return {MAP_SUMMARIES: summaries, MAP_CELLS: pl.concat(cells), MAP_AREAS: pl.concat(areas)}


def _keys(maps: Maps, its: TargetMap) -> dict[str, Any]:
    return {"baseline": maps.grid.name, "model": maps.new, "target": its.target}


def _whole_year(its: TargetMap) -> dict[str, np.ndarray]:
    return dict(zip(MEASURES, its.found.measures[..., 0].T, strict=True))
