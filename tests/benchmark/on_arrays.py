"""The whole held-out method on arrays, without a warehouse."""

from dataclasses import replace

import numpy as np

from landaudit.lib.benchmark.assessment import Assessment, fit_cycles, paired_columns, stacked
from landaudit.lib.benchmark.bins import Bins
from landaudit.lib.benchmark.evidence import Evidence
from landaudit.lib.benchmark.folds import site_folds
from landaudit.lib.benchmark.levels import Levels
from landaudit.lib.benchmark.memory import PooledMemory, StationMemory
from landaudit.lib.benchmark.per_site import Calibration, SiteRegression
from landaudit.lib.benchmark.pooled import Correction, PooledRegression, Sample
from landaudit.lib.benchmark.predictors import (
    Control,
    ParameterRegressions,
    StationPredictions,
    VersionRegressions,
)
from landaudit.lib.benchmark.sequences import Sequences
from landaudit.lib.benchmark.split import estimate_shares, estimate_split


def scores_and_evidence(stations, parameters, simulated, bins, device="cpu", kind=""):
    """Each station's mean scores and number of steps, and the evidence for the split."""
    stations = [replace(s, observed=bins.evened(s.observed), kind=kind, bins=bins) for s in stations]
    simulated, bins = {site: bins.evened(y) for site, y in simulated.items()}, Bins(bins.width)
    groups, count = {s.name: s.name for s in stations}, len(stations)
    folds, outputs = site_folds(groups), [(s, simulated[s.name]) for s in stations]
    cycles = {s.name: fit_cycles(s, y) for s, y in outputs}
    tables = {s.name: paired_columns(s, y, cycles[s.name]) for s, y in outputs}
    assessment = Assessment.fit(tables, cycles, groups, bins)

    sequences = Sequences.join([Sequences.sample(s, count, 0, {"model": y}) for s, y in outputs])
    sample = Sample.join([Sample.of(s, parameters[s.name], count, simulated=y) for s, y in outputs])
    memory = StationMemory.fit(sequences, device=device)
    pooled = ParameterRegressions(
        PooledRegression.fit(sample, folds, device=device),
        PooledMemory.fit(sequences, parameters, folds, device=device),
        parameters,
    )
    calibrations = {s.name: Calibration.fit(s, y) for s, y in outputs}
    own = VersionRegressions(calibrations, Correction.fit(sample, folds, device=device))
    control = Control(
        StationMemory.fit_one_fold(sequences, "model", device=device),
        PooledMemory.fit(sequences, parameters, folds, "model", device=device),
    )
    for s, y in outputs:
        predictions = StationPredictions(s, SiteRegression.fit(s, device=device), memory, device)
        tables[s.name] |= predictions.beside(y, own, pooled)
        tables[s.name] |= predictions.emulated(y, control, pooled)

    grouping = assessment.grouping
    levels = Levels.fit(stacked(tables, grouping), assessment.histograms["model_nats"])
    evidence = Evidence.measure(
        tables, grouping, bins, stations[0].step_seconds, remembers_a_season=kind == "snow"
    )
    scores = [
        assessment.score(site, table) | levels.score(table, grouping.of(site, table["local_seconds"]))
        for site, table in tables.items()
    ]
    means = {name: np.array([its[name].mean() for its in scores]) for name in scores[0] if "nats" in name}
    return means, np.array([len(table["observed"]) for table in tables.values()]), evidence


def split_from(means, n, evidence):
    """The row of `efficiencies` as far as the split fills it, with the `named` sources and the `leader`."""
    totals, unit = evidence.by_unit(np.array(evidence.sites), np.zeros(len(n), int))
    shares, (shown, probable, leader) = estimate_shares(means, n, unit, totals)
    named = sorted([*shown, *probable], key=lambda source: -shares[f"{source}_share"])
    return estimate_split(means, n, unit) | shares | {"named": named, "shown": shown, "leader": leader}
