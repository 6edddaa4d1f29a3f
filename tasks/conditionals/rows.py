"""Fit every region of a set of pairs, and lay the results out as table rows."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from ...lib.mixtures.calibration import calibrate
from ...lib.mixtures.classes import ALL
from ...lib.mixtures.drift import yearly_drift
from ...lib.mixtures.mixture import l2_correlation
from ...lib.mixtures.regions import Region, Regionalisation, RegionFit
from ...warehouse.schema import Table
from ...warehouse.tables.conditionals import (
    CONDITIONAL_CALIBRATION,
    CONDITIONAL_POINTS,
    CONDITIONAL_SIMILARITIES,
    CONDITIONALS,
    MIXTURES,
)

_CURVE_POINTS = {"all": 101, "class": 31, "site": 31}
_DRAWN_PAIRS = {"all": 1000, "class": 150, "site": 150}
_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def fit_rows(study: Regionalisation, dataset: str, target: str) -> dict[Table, pl.DataFrame]:
    fits = study.fit(study.regions)
    each = [(study, region, fits[region.name]) for region in study.regions]
    densities = [_density(*arguments) for arguments in each]
    curves = [_curve(region, fit, row) for (_, region, fit), row in zip(each, densities, strict=True)]
    frames = {
        MIXTURES: pl.DataFrame(densities, infer_schema_length=None),
        CONDITIONALS: pl.concat(curves),
        CONDITIONAL_POINTS: pl.concat(_points(study, region) for region in study.regions),
        CONDITIONAL_CALIBRATION: pl.DataFrame([vars(row) for row in calibrate(study)]),
        CONDITIONAL_SIMILARITIES: pl.DataFrame(list(_similarities(study, fits)), infer_schema_length=None),
    }
    labels = {"dataset": pl.lit(dataset), "target": pl.lit(target)}
    return {
        table: table.conform(rows.with_columns(**labels) if len(rows) else None)
        for table, rows in frames.items()
    }


def _density(study: Regionalisation, region: Region, fit: RegionFit) -> dict[str, Any]:
    given, observed = study.pairs.simulated[fit.rows], study.pairs.observed[fit.rows]
    return {
        "region": region.name,
        "kind": region.kind,
        "site": region.site,
        "n": study.pairs.count(region.rows),
        "n_sites": np.count_nonzero(np.bincount(study.pairs.site[region.rows])),
        "own_share": fit.own_share,
        "borrowed_from": fit.borrowed_from,
        "n_components": len(fit.own or ()),
        "given_min": given.min(),
        "given_max": given.max(),
        "observed_min": observed.min(),
        "observed_max": observed.max(),
        "vegetation_edges": list(study.vegetation_edges),
        **{name: getattr(fit.mixture, name).ravel().tolist() for name in ("weights", "means", "covariances")},
    }


def _curve(region: Region, fit: RegionFit, density: Mapping[str, Any]) -> pl.DataFrame:
    given = np.linspace(density["given_min"], density["given_max"], _CURVE_POINTS[region.kind])
    found = fit.mixture.conditional(given)
    quantiles = dict(zip(_QUANTILES, found.quantiles(list(_QUANTILES.values())), strict=True))
    columns = {"given": given, "mean": found.mean, "std": found.std, "entropy_nats": found.entropy()}
    return pl.DataFrame({"region": [region.name] * given.size, **columns, **quantiles})


def _points(study: Regionalisation, region: Region) -> pl.DataFrame:
    pairs, rows = study.pairs, region.rows[: _DRAWN_PAIRS[region.kind]]
    sites = [pairs.site_names[index] for index in pairs.site[rows]]
    columns = {"site": sites, "given": pairs.simulated[rows, 0], "observed": pairs.observed[rows]}
    return pl.DataFrame({"region": [region.name] * rows.size, **columns})


def _similarities(study: Regionalisation, fits: Mapping[str, RegionFit]) -> Iterator[dict[str, Any]]:
    for year, earlier, value in yearly_drift(study):
        yield {
            "region": ALL,
            "comparison": "year",
            "other": str(earlier),
            "year": year,
            "l2_correlation": value,
        }
    # Classes are useful where they differ from each other more than their members differ from them.
    own = {name: fit.own for name, fit in fits.items() if fit.own}
    covers = sorted(own.keys() & set(study.pairs.land_covers) - {ALL})
    within = [(name, lender) for name in own if (lender := fits[name].borrowed_from)]
    for name, other in [*combinations(covers, 2), *within]:
        value = l2_correlation(own[name], own[other])
        yield {"region": name, "comparison": "region", "other": other, "l2_correlation": value}
