"""Synthetic scores for the tests of verdicts and alerts."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from landaudit.analysis.targets import declared_bins
from landaudit.lib.benchmark.intervals import independent_units
from landaudit.lib.monitoring.adjustment import Panel
from landaudit.lib.monitoring.rescoring import anomalies, row_information
from landaudit.lib.monitoring.verdict import Paired, gross_error, judge, measure, verdict_of
from landaudit.lib.twin import generate

JANUARY_2010 = 480


def score_pair(site, times, observed, old, new, bins, step_seconds=86_400):
    """Score two versions from scratch. The rows are sorted by `site`."""
    month = times.astype("datetime64[M]").astype(int)
    unit = independent_units(site, month)
    series = {"observed": observed, "old": old, "new": new}
    departures = anomalies(series, site, times.astype("datetime64[s]").astype(int), step_seconds)
    keys, block = np.unique(site * 10_000 + month, return_inverse=True)
    n, sides = np.bincount(block), []
    for side in ("old", "new"):
        rows = {}
        for kind, score, values in (("", "model_nats", series), ("_anomaly", "anomaly_nats", departures)):
            z, y = values["observed"], values[side]
            rows |= {f"observed{kind}": z, f"simulated{kind}": y, f"cross{kind}": z * y}
            rows |= {f"observed{kind}_squared": z * z, f"simulated{kind}_squared": y * y}
            rows[score] = row_information(z, y, unit, bins)
        sides.append({name: np.bincount(block, values) / n for name, values in rows.items()})
    return Paired(keys // 10_000, keys % 10_000, n * step_seconds / 86_400, *sides)


def verdicts(pairs, bins):
    """The verdict on each target of one comparison, with the default margins."""
    changes = [measure(paired) for paired in pairs]
    margins = [its.margins(0.01, 0.2, own, 0.01) for its, own in zip(changes, bins, strict=True)]
    tested = zip(pairs, judge(changes, margins, 0.05), strict=True)
    return [verdict_of(tests.outcome, (gross_error(paired) or [None])[0]) for paired, tests in tested]


def twin_pairs(twin, old, new):
    """Both targets scored, where `old` and `new` map each to its output."""
    pairs = []
    for target, observed in twin.observed.items():
        site, day = np.nonzero(np.isfinite(observed))
        series = (values[site, day] for values in (observed, old[target], new[target]))
        pairs.append(score_pair(site, twin.days[day], *series, declared_bins(target, 86_400)))
    return pairs, [declared_bins(target, 86_400) for target in twin.observed]


def equal_twins(seeds, n_sites, n_years):
    """For each seed, ten pairs of versions that are equally good. Each side has its own lingering errors.

    From ten stations on, a coin also gives one side a planted fault at each. With fewer, the coin would too
    often give it to the same side everywhere, and the verdict would be true.
    """
    for seed in seeds:
        twin, rng = generate(seed, max(n_sites, 2), n_years), np.random.default_rng(seed)
        twin = replace(twin, observed={target: z[:n_sites] for target, z in twin.observed.items()})
        for other in ["baseline", "worse-parameters", "noisy-forcing", "worse-structure", "biased-rain"] * 2:
            heads, sides = rng.random((len(twin.sites["latitude"]), 1)) < 0.5, [{}, {}]
            for target, good in twin.simulated["baseline"].items():
                bad = twin.simulated[other][target] if n_sites >= 10 else good
                for side, is_bad in zip(sides, (heads, ~heads), strict=True):
                    errors = 0.15 * wandering(rng, good.shape, 0.95)
                    side[target] = np.where(is_bad, bad, good) * np.exp(errors)
            yield twin_pairs(twin, *sides)


def wandering(rng, shape, memory):
    """Noise of unit variance that persists along the last axis."""
    longer = rng.normal(size=(*shape[:-1], shape[-1] + 200))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], longer)[..., 200:]


def steady_panel(rng, n_sites=20, n_months=72, noise=0.1, shared=0.03):
    """Monthly scores of a model that never changes: station levels, seasons, and weather that lingers."""
    months = JANUARY_2010 + np.arange(n_months)
    season = np.sin(2 * np.pi * months / 12) * rng.uniform(0.2, 0.6, (n_sites, 1))
    weather = noise * wandering(rng, (n_sites, n_months), 0.5) + shared * wandering(rng, (n_months,), 0.5)
    return Panel(months, rng.normal(0.5, 0.4, (n_sites, 1)) + season + weather, np.ones((n_sites, n_months)))


def until(panel, n_months):
    return Panel(panel.months[:n_months], panel.values[:, :n_months], panel.weights[:, :n_months])
