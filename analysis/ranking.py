"""Rank all versions of a target, on the station-months that all of them have."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from ..lib.benchmark.station import DAY
from ..lib.monitoring.verdict import GOOD_DIRECTION, METRICS, TESTED, Paired, holm, measure, p_values
from .judging import Judge, Row, estimate_columns
from .shared_steps import MOST_UNEVEN, block_means_of, month_numbers, site_numbers

_KEYS = ["site", "month"]
_LEAST_COMMON = 0.9  # records that differ by one day at their end already lose a whole month


def rank_versions(judge: Judge, target: str, models: Sequence[str]) -> list[Row]:
    """Rows of `ranking`. The range of a rank comes from paired tests of every two versions."""
    models = [model for model in models if (model, target) in judge.n_scored]
    unranked = {model: note for model in models if (note := _why_unranked(judge, model, target))}
    rows: list[Row] = [{"model": model, "target": target, "note": note} for model, note in unranked.items()]
    blocks = _common_blocks(judge, target, [model for model in models if model not in unranked])
    if len(blocks) < 2:
        return rows
    names, first = list(blocks), next(iter(blocks.values()))
    if first.is_empty():
        note = "The versions have no station-month in common."
        return rows + [{"model": model, "target": target, "note": note} for model in names]
    n, n_sites = int(first["n"].sum()), first["site"].n_unique()
    where = (
        site_numbers(first["site"]),
        month_numbers(first["month"]),
        first["n"].to_numpy() * judge.step_seconds / DAY,
    )
    means = [{name: its[name].to_numpy() for name in TESTED} for its in blocks.values()]
    pairs = np.array(list(combinations(range(len(names)), 2)))
    changes = [measure(Paired(*where, means[a], means[b])) for a, b in pairs]
    estimates = np.array([changes[0].old, *(its.new for its in changes[: len(names) - 1])])
    gains = np.array([its.change.value for its in changes]) * GOOD_DIRECTION
    is_shown = (
        np.apply_along_axis(holm, 0, np.array([p_values(its) for its in changes]))
        <= judge.settings.significance
    )
    is_shown &= np.abs(gains) > np.array([judge.margins(its, target) for its in changes])
    is_shown &= changes[0].n_units >= judge.settings.min_units
    # Histograms that were fitted to different records give information that cannot be set side by side.
    sizes = [judge.n_scored[model, target] for model in names]
    is_uneven = max(sizes) > (1 + MOST_UNEVEN) * min(sizes) or n < _LEAST_COMMON * min(sizes)
    for k, metric in enumerate(METRICS):
        merit = estimates[:, 0, k] * GOOD_DIRECTION[k]
        if (is_uneven and metric.endswith("information")) or np.isnan(merit).any():
            continue
        losers, winners = np.where(gains[:, [k]] > 0, pairs, pairs[:, ::-1])[is_shown[:, k]].T
        for i, model in enumerate(names):
            row = {"model": model, "target": target, "metric": metric, "n": n, "n_sites": n_sites}
            row |= estimate_columns("value", estimates[i, :, k].tolist())
            row |= {"rank": 1 + int((merit > merit[i]).sum()), "rank_best": 1 + int((losers == i).sum())}
            rows.append(row | {"rank_worst": len(names) - int((winners == i).sum())})
    return rows


def _why_unranked(judge: Judge, model: str, target: str) -> str | None:
    """A version with gaps would take its hard months out of everyone's scores."""
    gaps, n, settings = judge.gaps_of(model, target), judge.n_scored[model, target], judge.settings
    shares = gaps.shares(n)
    if shares.unusable <= settings.margin_unusable and shares.impossible <= settings.margin_impossible:
        return None
    return f"{gaps.sentence(model, n)} It is not ranked."


def _common_blocks(judge: Judge, target: str, models: Sequence[str]) -> dict[str, pl.DataFrame]:
    """Each version's means in the station-months in which all have the same steps, in one order."""
    own = {model: block_means_of(judge.connection, model, target).sort(_KEYS) for model in models}
    if not own:
        return {}
    is_same = (pl.len() == len(own)) & (pl.col("n").n_unique() == 1)
    is_same &= pl.max("observed_squared").is_close(pl.min("observed_squared"), rel_tol=1e-11)
    common = pl.concat(own.values()).group_by(_KEYS).agg(is_same=is_same).filter("is_same")
    return {
        model: its.join(common, on=_KEYS, how="semi", maintain_order="left") for model, its in own.items()
    }
