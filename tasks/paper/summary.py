"""A version's rows under method `paper`, from the regressions of its study."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from ...lib.benchmark.paper import record_steps
from ...lib.benchmark.paper_lags import lag_relevance
from ...lib.benchmark.paper_scores import Paired, Tally, disorder, plug_in_split
from ...lib.benchmark.scoring import information, plug_in_entropy
from ...lib.benchmark.skill import implausibility, skill_scores
from ...warehouse.schema import Table
from ...warehouse.tables.benchmark import EFFICIENCIES
from ...warehouse.tables.paper import PAPER_CHECKS, PAPER_HISTOGRAMS
from ...warehouse.variables import VARIABLES
from ..benchmark.sentences import describe_in_sample
from ..benchmark.study import Study
from ..runtime import task
from .regressions import Keys, Regressions, read_records, record_of
from .stored import count_processes, load


@task(name="result of the paper")
def summarise(regressions: Regressions, model: str, keys: Keys) -> dict[Table, pl.DataFrame]:
    study, bins = regressions.study, regressions.study.bins
    assimilates = study.project.models[model].assimilates
    tally = Tally.of(_paired(regressions, model, keys), study.step_seconds, bins)
    subject = {"model": model, "target": study.target}
    row: dict[str, Any] = {**subject, "method": "paper", "n": 0, "n_sites": 0}
    if tally.n_by_station.sum() < 2:
        row |= {
            "summary": "There is too little data for the paper's recipe.",
            "note": _too_short(regressions),
        }
        return {EFFICIENCIES: pl.DataFrame([row])}

    row |= plug_in_split(tally.cells)
    structure_low = [row.pop(f"structure_nats{end}") for end in ("", "_low", "_high")][1]
    row |= {"n": int(tally.n_by_station.sum()), "n_sites": len(tally.n_by_station)}
    row["is_structure_resolved"] = structure_low > 0
    checks = {
        "tolerance": study.project.benchmark.paper_tolerance,
        # Every station's share of the pooled regression names the same processes.
        **count_processes(study.snapshot, [*keys.at_sites.values(), *islice(keys.pooled.values(), 1)]),
        "is_ordered": not disorder(row),
        **_control(study, keys),
        **{f"{name}_anomaly_correlation": _anomaly_correlation(its) for name, its in tally.moments.items()},
    }
    warnings = [implausibility(tally.moments["model"], tally.n_by_station)]
    if failures := disorder(row):
        warnings.insert(0, f"The ordering fails, so the shares mean nothing: {'; '.join(failures)}.")
    if checks["n_unconverged"]:
        warnings.append(f"{checks['n_unconverged']} fits stopped short of the tolerance.")
    row |= {
        "summary": describe_in_sample(row, assimilates),
        "note": " ".join(_notes(regressions, row, assimilates)) or None,
        "warning": " ".join(filter(None, warnings)) or None,
    }
    histograms = (
        pl.DataFrame({**subject, "predictor": name, **cells.pooled(bins)})
        for name, cells in tally.cells.items()
    )
    return {
        EFFICIENCIES: pl.DataFrame([row]),
        PAPER_CHECKS: pl.DataFrame([subject | checks]),
        PAPER_HISTOGRAMS: pl.concat(histograms),
    }


def summarise_lags(study: Study, keys: Mapping[str, str]) -> pl.DataFrame:
    """Rows of `lag_relevance`."""
    scales = [its for its in load(study.snapshot, "inverse_length_scales", keys).values() if len(its)]
    if not scales:
        return pl.DataFrame()
    curve = lag_relevance(np.array(scales), study.step_seconds // 3600)
    return pl.DataFrame({"target": study.target, "forcing": study.forcing, "n_sites": len(scales), **curve})


def _paired(regressions: Regressions, model: str, keys: Keys) -> Iterator[Paired]:
    """The steps of each record that the version covers, where there are any."""
    study, levels = regressions.study, {"forcing": keys.at_sites, "parameter": keys.pooled}
    for sites in study.batches(regressions.sites):
        batch = study.read(sites)
        simulated = batch.simulated(model)
        fitted = {
            level: load(study.snapshot, "fitted", {site: its[site] for site in sites})
            for level, its in levels.items()
            if its
        }
        for station in batch.stations:
            if station.name in simulated and (record := record_of(study, station)):
                predictions = {"model": simulated[station.name][record.rows]}
                predictions |= {level: its[station.name] for level, its in fitted.items()}
                if (is_paired := np.isfinite(list(predictions.values())).all(0)).any():
                    predictions = {name: values[is_paired] for name, values in predictions.items()}
                    yield Paired(record.observed[is_paired], predictions, record.local_seconds[is_paired])


def _control(study: Study, keys: Keys) -> dict[str, Any]:
    if not keys.controls:
        return {}
    bins, sites = study.bins, sorted(keys.controls)
    z = np.concatenate([record.observed for record in read_records(study, sites)])
    entropy = plug_in_entropy(bins.numbers(z))
    row: dict[str, Any] = {"control_sites": sites, "control_entropy_nats": entropy}
    for name, its in (("real", keys.at_sites), ("meaningless", keys.controls)):
        fitted = load(study.snapshot, "fitted", {site: its[site] for site in sites})
        nats = information(
            z,
            np.concatenate(list(fitted.values())),
            bin_width=bins.width,
            bins_widen_from=bins.widen_from,
            method="paper",
        )
        row |= {f"{name}_nats": nats, f"{name}_efficiency": nats / entropy if entropy > 0 else None}
    return row


def _anomaly_correlation(moments: Mapping[str, np.ndarray]) -> float | None:
    correlations = skill_scores(moments)["anomaly_correlation"]
    return float(np.nanmean(correlations)) if np.isfinite(correlations).any() else None


def _too_short(regressions: Regressions) -> str:
    hours = VARIABLES[regressions.study.target].paper_record_hours
    if regressions.sites:
        return f"The recipe uses a station's earliest {hours:,} hours, and this version has none."
    return f"No station has {hours:,} hours with an observation and 25 complete days of forcing before it."


def _notes(regressions: Regressions, row: Mapping[str, Any], assimilates: bool) -> list[str]:
    notes, hours = [], VARIABLES[regressions.study.target].paper_record_hours
    if assimilates:
        notes.append("This version assimilates observations, so its information is not split.")
    elif np.isnan(row["parameter_nats"]):
        notes.append("Parameters get no bound: that needs a parameter set and at least two stations.")
    if left_out := regressions.n_stations - len(regressions.sites):
        notes.append(
            f"{left_out} of {regressions.n_stations} stations have less than {hours:,} complete hours "
            f"of {regressions.study.target} and are left out."
        )
    if (
        share := row["n"] / len(regressions.sites) / record_steps(hours, regressions.study.step_seconds)
    ) < 0.99:
        notes.append(f"This version covers {share:.0%} of the record, and only that part is scored.")
    return notes
