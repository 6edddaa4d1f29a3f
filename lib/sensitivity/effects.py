"""Elementary effects and their summary with bootstrap intervals, for many metrics at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .design import Design

FEWEST_EFFECTS = 2


@dataclass(frozen=True)
class EffectSummary:
    """Arrays of (groups, metrics). With fewer than two effects the estimates are NaN."""

    mu_star: np.ndarray
    low: np.ndarray  # 5% quantile of the bootstrap
    high: np.ndarray  # 95%
    mu: np.ndarray  # NaN for a constrained set, whose members' signs do not add up
    sigma: np.ndarray  # likewise
    count: np.ndarray  # the effects behind the estimate; for a set, those of its poorest member


def elementary_effects(design: Design, metrics: np.ndarray) -> np.ndarray:
    """Effects (parameters, trajectories, metrics) from `metrics` (runs, metrics), over each real move.

    A metric that is not finite marks a failed run: the effects into and out of it are NaN.
    """
    trajectories, length, _ = design.values.shape
    if len(metrics) != trajectories * length:
        raise ValueError(f"the design has {trajectories * length} runs, but the outputs have {len(metrics)}")
    scores = np.where(np.isfinite(metrics), metrics, np.nan).reshape(trajectories, length, -1)
    changes = np.diff(scores, axis=1)[np.arange(trajectories), design.steps.T]
    return changes / design.moves.T[..., None]


def summarise_effects(
    effects: np.ndarray, groups: Sequence[Sequence[int]], *, resamples: int = 1000, seed: int = 0
) -> EffectSummary:
    """μ* with its 90% interval, μ and σ. Each parameter is resampled alone; a group is its members' mean.

    The bootstrap is balanced (every effect is drawn equally often), so its mean is μ* itself.
    """
    shape = len(groups), effects.shape[2]
    mu_star, low, high, mu, sigma = (np.full(shape, np.nan) for _ in range(5))
    count = np.zeros(shape, dtype=int)
    for row, members in enumerate(groups):
        means = sum(_resampled_means(np.abs(effects[i]), resamples, (seed, i)) for i in members) / len(
            members
        )
        means = np.sort(means, axis=1)  # vectorised, and several times faster than np.quantile's partition
        low[row], high[row] = _sorted_quantile(means, 0.05), _sorted_quantile(means, 0.95)
        counts = np.isfinite(effects[members]).sum(axis=1)
        count[row] = counts.min(axis=0)
        is_known = count[row] >= FEWEST_EFFECTS
        known = effects[members][..., is_known]
        mu_star[row, is_known] = np.nanmean(np.abs(known), axis=1).mean(axis=0)
        if len(members) == 1:
            mu[row, is_known] = np.nanmean(known[0], axis=0)
            sigma[row, is_known] = np.nanstd(known[0], axis=0, ddof=1)
    # Rounding must not leave μ* outside its interval when all effects are equal.
    return EffectSummary(mu_star, np.minimum(low, mu_star), np.maximum(high, mu_star), mu, sigma, count)


def _resampled_means(sizes: np.ndarray, resamples: int, seed: tuple[int, int]) -> np.ndarray:
    """(metrics, resamples) from one parameter's |effects|: one product serves equally complete metrics."""
    counts = np.isfinite(sizes).sum(axis=0)
    if counts.min() == len(sizes):
        return sizes.T @ _resampling_weights(len(sizes), resamples, seed)
    means = np.full((sizes.shape[1], resamples), np.nan)
    for count in np.unique(counts[counts >= FEWEST_EFFECTS]):
        chosen = sizes.T[counts == count]
        known = chosen[np.isfinite(chosen)].reshape(-1, count)
        means[counts == count] = known @ _resampling_weights(count, resamples, seed)
    return means


def _resampling_weights(count: int, resamples: int, seed: tuple[int, int]) -> np.ndarray:
    draws = np.random.default_rng(seed).permutation(np.repeat(np.arange(count), resamples))
    cells = draws.reshape(count, resamples) * resamples + np.arange(resamples)
    return np.bincount(cells.ravel(), minlength=count * resamples).reshape(count, resamples) / count


def _sorted_quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    position = share * (ordered.shape[1] - 1)
    below, above = ordered[:, int(np.floor(position))], ordered[:, int(np.ceil(position))]
    return below + (position % 1) * (above - below)
