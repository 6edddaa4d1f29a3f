"""A version's rows under method `paper`, from the regressions of its study."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ...lib.benchmark.intervals import independent_units
from ...lib.benchmark.paper import Fit
from ...lib.benchmark.paper_lags import lag_relevance
from ...lib.benchmark.paper_scores import disorder, occupied_cells, plug_in_split, station_moments
from ...lib.benchmark.scoring import bin_numbers, information, plug_in_entropy
from ...lib.benchmark.skill import implausibility, skill_scores
from ...lib.benchmark.station import months
from ...warehouse.project.datasets import Model
from ...warehouse.schema import Table
from ...warehouse.tables.benchmark import EFFICIENCIES
from ...warehouse.tables.paper import PAPER_CHECKS, PAPER_HISTOGRAMS
from ...warehouse.variables import BIN_WIDTHS
from ..benchmark.summary import describe
from .regressions import Plan


def summarise(
    plan: Plan,
    model: str,
    section: Model,
    at_sites: Mapping[str, Fit],
    controls: Mapping[str, Fit],
    pooled: Fit | None,
) -> dict[Table, pl.DataFrame]:
    """A version that assimilates comes with no regressions, and gets no split."""
    subject = {"model": model, "target": plan.study.target}
    row: dict[str, Any] = {**subject, "method": "paper", "n": 0, "n_sites": 0}
    columns = _paired_columns(plan, model, at_sites, pooled)
    if not columns:
        row |= {"summary": "There is too little data for the paper's recipe.", "note": _too_short(plan)}
        return {EFFICIENCIES: pl.DataFrame([row])}

    z, seconds, site = (columns.pop(name) for name in ("observed", "local_seconds", "site"))
    site, bin_width = np.unique(site, return_inverse=True)[1], BIN_WIDTHS[plan.study.target]
    levels = {f"{name}_nats": values for name, values in columns.items()}
    row |= plug_in_split(z, levels, independent_units(site, months(seconds)), bin_width)
    structure_low = [row.pop(f"structure_nats{end}") for end in ("", "_low", "_high")][1]
    row |= {"n": len(z), "n_sites": int(site.max()) + 1, "is_structure_resolved": structure_low > 0}
    step = plan.study.step_seconds
    moments = {name: station_moments(z, values, seconds, site, step) for name, values in columns.items()}
    fits = [*at_sites.values(), *([pooled] if pooled else [])]
    checks = {
        "tolerance": plan.effort.tolerance,
        "n_regressions": sum(fit.n_processes for fit in fits),
        "n_unconverged": sum(fit.n_unconverged for fit in fits),
        "is_ordered": not disorder(row),
        **_control(plan, at_sites, controls),
        **{f"{name}_anomaly_correlation": _anomaly_correlation(its) for name, its in moments.items()},
    }
    warnings = [implausibility(moments["model"], np.bincount(site))]
    if failures := disorder(row):
        warnings.insert(0, f"The ordering fails, so the shares mean nothing: {'; '.join(failures)}.")
    if checks["n_unconverged"]:
        warnings.append(f"{checks['n_unconverged']} fits stopped short of the tolerance.")
    row |= {
        "summary": f"{describe(row, section.assimilates).removesuffix('.')} (in-sample).",
        "note": " ".join(_notes(plan, row, section)) or None,
        "warning": " ".join(filter(None, warnings)) or None,
    }
    histograms = (
        pl.DataFrame({**subject, "predictor": name, **occupied_cells(z, values, bin_width)})
        for name, values in columns.items()
    )
    return {
        EFFICIENCIES: pl.DataFrame([row]),
        PAPER_CHECKS: pl.DataFrame([subject | checks]),
        PAPER_HISTOGRAMS: pl.concat(histograms),
    }


def summarise_lags(plan: Plan, forcing: str, fits: Mapping[str, Fit]) -> pl.DataFrame:
    """Rows of `lag_relevance`."""
    scales = [fit.inverse_length_scales for fit in fits.values() if fit.n_processes]
    if not scales:
        return pl.DataFrame()
    curve = lag_relevance(np.array(scales), plan.study.step_seconds // 3600)
    return pl.DataFrame({"target": plan.study.target, "forcing": forcing, "n_sites": len(scales), **curve})


def _paired_columns(
    plan: Plan, model: str, at_sites: Mapping[str, Fit], pooled: Fit | None
) -> dict[str, np.ndarray]:
    """The steps of the records that the version covers; nothing if they are fewer than two."""
    if not (records := plan.records):
        return {}
    simulated = plan.whole.simulated(model)
    columns = {
        "observed": np.concatenate([record.observed for record in records.values()]),
        "local_seconds": np.concatenate([record.local_seconds for record in records.values()]),
        "site": np.repeat(np.arange(len(records)), [len(record.rows) for record in records.values()]),
        "model": np.concatenate(
            [simulated[s][r.rows] if s in simulated else r.rows * np.nan for s, r in records.items()]
        ),
    }
    if at_sites:
        columns["forcing"] = np.concatenate([at_sites[site].fitted for site in records])
    if pooled:
        columns["parameter"] = pooled.fitted
    is_paired = np.all([np.isfinite(values) for values in columns.values()], axis=0)
    return {name: values[is_paired] for name, values in columns.items()} if is_paired.sum() > 1 else {}


def _control(plan: Plan, at_sites: Mapping[str, Fit], controls: Mapping[str, Fit]) -> dict[str, Any]:
    if not controls:
        return {}
    bin_width = BIN_WIDTHS[plan.study.target]
    z = np.concatenate([plan.records[site].observed for site in controls])
    entropy = plug_in_entropy(bin_numbers(z, bin_width))
    row: dict[str, Any] = {"control_sites": list(controls), "control_entropy_nats": entropy}
    for name, fits in (("real", at_sites), ("meaningless", controls)):
        fitted = np.concatenate([fits[site].fitted for site in controls])
        nats = information(z, fitted, bin_width=bin_width, method="paper")
        row |= {f"{name}_nats": nats, f"{name}_efficiency": nats / entropy if entropy > 0 else None}
    return row


def _anomaly_correlation(moments: Mapping[str, np.ndarray]) -> float | None:
    correlations = skill_scores(moments)["anomaly_correlation"]
    return float(np.nanmean(correlations)) if np.isfinite(correlations).any() else None


def _too_short(plan: Plan) -> str:
    if plan.records:
        return f"The recipe uses a station's earliest {plan.hours:,} hours, and this version has none."
    return (
        f"No station has {plan.hours:,} hours with an observation and 25 complete days of forcing before it."
    )


def _notes(plan: Plan, row: Mapping[str, Any], section: Model) -> list[str]:
    notes = []
    if section.assimilates:
        notes.append("This version assimilates observations, so its information is not split.")
    elif np.isnan(row["parameter_nats"]):
        notes.append("Parameters get no bound: that needs a parameter set and at least two stations.")
    if left_out := len(plan.whole.stations) - len(plan.records):
        notes.append(
            f"{left_out} of {len(plan.whole.stations)} stations have less than {plan.hours:,} complete hours "
            f"of {plan.study.target} and are left out."
        )
    if (share := row["n"] / sum(len(record.rows) for record in plan.records.values())) < 0.99:
        notes.append(f"This version covers {share:.0%} of the record, and only that part is scored.")
    return notes
