"""Scores of conditionals on sites or days that their fit never saw, beside a linear Gaussian fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .classes import ALL
from .mixture import Mixture
from .regions import Region, Regionalisation, RegionFit, narrowest_fitted
from .sampling import Pairs

SITE_FOLDS = 5
DAY_FOLDS = 3
_SCORED_PER_FOLD = {"all": 2000, "class": 200, "site": 150}


@dataclass(frozen=True)
class Calibration:
    """Means over held-out pairs. A lower CRPS and a higher log score (the log density, in nats) are better.

    `fit` is "mixture", "linear", or for the region `all` also "by class": each pair in its narrowest class.
    `rank_histogram` is the share of observations in each tenth of their predicted distribution.
    """

    region: str
    held_out: str
    fit: str
    n: int
    crps: float
    log_score: float
    coverage_50: float
    coverage_90: float
    rank_histogram: list[float]


def linear_gaussian(pairs: Pairs, rows: np.ndarray) -> Mixture:
    """One Gaussian, whose conditional is the least-squares line with a constant spread."""
    points, mass = pairs.points(rows), np.repeat(pairs.stands_for[rows], pairs.simulated.shape[1])
    mean = mass @ points / mass.sum()
    offsets = points - mean
    covariance = (mass * offsets.T) @ offsets / (mass.sum() - 1)
    covariance[0, 0] *= 1 + 1e-9  # keeps the spread positive on an exact line
    return Mixture(np.ones(1), mean[None], covariance[None])


def calibrate(study: Regionalisation) -> list[Calibration]:
    """Classes are scored on unseen sites and sites on unseen days; with one site, all are scored on days."""
    pairs = study.pairs
    classes = [region for region in study.regions if region.kind != "site"]
    sites = [region for region in study.regions if region.kind == "site"]
    found = []
    if len(sites) > 1:
        found = _cross_validate(study, "sites", _site_folds(pairs), classes, classes)
    scored = {row.region for row in found}
    remaining = [region for region in study.regions if region.name not in scored]
    needed = {name for region in remaining for name in (region.name, *region.wider)}
    fitted = [region for region in study.regions if region.name in needed]
    return found + _cross_validate(study, "days", _day_folds(pairs.day), fitted, remaining)


def _site_folds(pairs: Pairs) -> np.ndarray:
    """Sites are dealt out in order of size, so that folds are about equal."""
    sizes = np.bincount(pairs.site, pairs.stands_for).round()
    return (np.argsort(np.argsort(-sizes, kind="stable")) % SITE_FOLDS)[pairs.site]


def _day_folds(day: np.ndarray) -> np.ndarray:
    """Runs of up to 30 days go together, since a day's neighbours give it away."""
    numbers = (day - day.min()).astype(np.int64)
    has_pairs = np.bincount(numbers) > 0
    length = np.clip(has_pairs.sum() // (5 * DAY_FOLDS), 1, 30)
    return ((has_pairs.cumsum() - 1) // length % DAY_FOLDS)[numbers]


def _cross_validate(
    study: Regionalisation,
    held_out: str,
    folds: np.ndarray,
    fitted: Sequence[Region],
    scored: Sequence[Region],
) -> list[Calibration]:
    scores = defaultdict(list)
    for fold in range(folds.max() + 1):
        unseen = folds == fold
        if study.obstacle(np.flatnonzero(~unseen)):
            continue
        for key, mixture, rows, weight in _trials(study, study.fit(fitted, ~unseen), scored, unseen):
            predicted = mixture.conditional(study.pairs.simulated[rows, 0])
            observed = study.pairs.observed[rows]
            found = [predicted.crps(observed), predicted.log_density(observed), predicted.cdf(observed)]
            scores[key].append([*found, np.full(rows.size, weight)])
    return [_summary(name, held_out, fit, *np.hstack(parts)) for (name, fit), parts in scores.items()]


def _trials(
    study: Regionalisation, fits: dict[str, RegionFit], scored: Sequence[Region], unseen: np.ndarray
) -> Iterator[tuple[tuple[str, str], Mixture, np.ndarray, float]]:
    """Each fit with a sample of the unseen pairs it answers for, and how many pairs each stands for."""
    for region in scored:
        held = region.rows[unseen[region.rows]]
        rows, fit = held[: _SCORED_PER_FOLD[region.kind]], fits[region.name]
        if not rows.size:
            continue
        weight = study.pairs.count(held) / rows.size
        yield (region.name, "mixture"), fit.mixture, rows, weight
        yield (region.name, "linear"), linear_gaussian(study.pairs, fit.rows), rows, weight
        if region.kind == "all":
            for names, members in study.lineages:
                members = members[unseen[members] & (members <= rows[-1])]
                if members.size:
                    yield (ALL, "by class"), fits[narrowest_fitted(names, fits)].mixture, members, weight


def _summary(
    region: str,
    held_out: str,
    fit: str,
    crps: np.ndarray,
    logs: np.ndarray,
    ranks: np.ndarray,
    mass: np.ndarray,
) -> Calibration:
    shares = mass / mass.sum()
    from_median = np.abs(ranks - 0.5)
    means = [float(shares @ values) for values in (crps, logs, from_median <= 0.25, from_median <= 0.45)]
    histogram = np.bincount(np.minimum(ranks * 10, 9).astype(int), shares, minlength=10)
    return Calibration(
        region, held_out, fit, ranks.size, means[0], means[1], means[2], means[3], histogram.tolist()
    )
