"""Which parameters are worth calibrating (Smith et al. 2022): the top-X% rule and the multiplier test."""

from dataclasses import dataclass

import numpy as np

from .effects import EffectSummary

PERCENTS = np.arange(1, 101)


@dataclass(frozen=True)
class Selection:
    """Arrays of (groups, metrics), NaN where μ* is unknown; `cutoff` is by metric."""

    cutoff: np.ndarray
    is_selected: np.ndarray
    rank: np.ndarray  # 1 is the largest μ*; ties share the better rank
    rank_bin: np.ndarray  # for the rank map: tenths of the parameters that have any effect; NaN for none
    entry_percent: np.ndarray  # the smallest X that selects it; NaN if none does


def select(summary: EffectSummary, top_percent: int = 10) -> Selection:
    """Select whatever may be as large as the top `top_percent` of the parameters that have any effect.

    The union over metrics and locations at any X is whatever has an `entry_percent` of at most X.
    """
    mu_star = summary.mu_star
    has_effect = mu_star > 0
    active = has_effect.sum(axis=0)
    descending = -np.sort(-mu_star, axis=0)
    places = np.maximum(-(-active * PERCENTS[:, None] // 100), 1)
    cutoffs = np.where(active > 0, np.take_along_axis(descending, places - 1, axis=0), np.nan)
    too_high = sum(summary.high < cutoff for cutoff in cutoffs)
    entry_percent = np.where(has_effect, 1 + too_high, np.nan)
    ahead = [np.searchsorted(-known, -own) for known, own in zip(descending.T, mu_star.T, strict=True)]
    rank = np.where(np.isnan(mu_star), np.nan, 1 + np.transpose(ahead))
    rank_bin = np.where(has_effect, np.ceil(rank / np.maximum(np.ceil(active / 10), 1)), np.nan)
    return Selection(cutoffs[top_percent - 1], entry_percent <= top_percent, rank, rank_bin, entry_percent)


def multiplier_test(members: EffectSummary, cutoff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether one multiplier can stand for a set of parameters: a verdict by metric, and who is large.

    It can only when all are large enough to be selected and all their intervals overlap.
    """
    is_large = (members.high >= cutoff) & (members.mu_star > 0)
    are_alike = members.low.max(axis=0) <= members.high.min(axis=0)
    verdict = np.select(
        [
            np.isnan(members.mu_star).any(axis=0),
            is_large.all(axis=0) & are_alike,
            is_large.all(axis=0),
            is_large.any(axis=0),
        ],
        ["too few runs", "one multiplier", "calibrate each", "calibrate the large"],
        "none is large",
    )
    return verdict, is_large
