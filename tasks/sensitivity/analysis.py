"""From one target's scores to the rows of the sensitivity tables."""

import numpy as np
import polars as pl

from ...lib.sensitivity.design import TINY_MOVE, Design
from ...lib.sensitivity.effects import elementary_effects, summarise_effects
from ...lib.sensitivity.scoring import CALIBRATION_METRICS
from ...lib.sensitivity.selection import multiplier_test, select
from ...lib.sensitivity.sobol import sobol_indices
from ...warehouse.errors import InputError
from ...warehouse.schema import Table
from ...warehouse.tables.sensitivity import EXPERIMENTS, FAILURES, MULTIPLIERS, SELECTION, SENSITIVITIES
from .experiment import ExperimentSetup
from .scores import Scores

Rows = dict[Table, pl.DataFrame]


def analyse(setup: ExperimentSetup, design: Design, scores: Scores) -> Rows:
    """Rows without the experiment, model and target."""
    keys, space, runs = setup.keys, design.space, len(design.runs)
    usable = {key: values for key, values in scores.columns.items() if 2 * np.isfinite(values).sum() >= runs}
    if not usable:
        example = min(scores.causes.items(), default=None)
        raise InputError(
            f"{len(scores.failed)} of the design's {runs} runs failed or have no output, too many to analyse"
            + (f"; run {example[0] + 1}: {example[1]}" if example else "")
        )
    effects = elementary_effects(design, np.column_stack(list(usable.values())))
    summary = summarise_effects(effects, space.groups, resamples=keys.resamples, seed=keys.seed)
    selection = select(summary, keys.top_percent)
    labels = pl.DataFrame(list(usable), ["location", "metric"], orient="row")
    tiny = (np.abs(design.moves) < TINY_MOVE).sum(axis=0)
    groups = pl.DataFrame(
        {"parameter": space.group_names, "n_tiny_moves": [tiny[g].sum() for g in space.groups]}
    )
    arrays = {
        "mu_star": summary.mu_star,
        "mu_star_low": summary.low,
        "mu_star_high": summary.high,
        "mu": summary.mu,
        "sigma": summary.sigma,
        "n_effects": summary.count,
        "cutoff": np.broadcast_to(selection.cutoff, summary.mu_star.shape),
        "rank": selection.rank,
        "rank_bin": selection.rank_bin,
        "is_selected": selection.is_selected,
        "entry_percent": selection.entry_percent,
    }
    is_calibration = pl.col("metric").is_in(CALIBRATION_METRICS)
    sensitivities = (
        groups.join(labels, how="cross", maintain_order="left_right")
        .hstack([pl.Series(name, values.ravel(), nan_to_null=True) for name, values in arrays.items()])
        .with_columns(
            kind=pl.lit(setup.kind),
            purpose=pl.when(is_calibration).then(pl.lit("calibration")).otherwise(pl.lit("decision")),
            is_gauged=pl.col("location").is_in(list(scores.gauged)),
        )
    )
    verdicts = []
    for multiplier, members in keys.multipliers.items():
        alone = [[space.names.index(member)] for member in members]
        own = summarise_effects(effects, alone, resamples=keys.resamples, seed=keys.seed)
        verdict, is_large = multiplier_test(own, selection.cutoff)
        large = pl.Series(
            [np.array(members)[column].tolist() for column in is_large.T], dtype=pl.List(pl.String)
        )
        verdicts.append(labels.with_columns(multiplier=pl.lit(multiplier), verdict=verdict, large=large))

    locations = set(labels["location"])
    notes = list(scores.notes)
    if lost := {site for sites in scores.failed.values() for site in sites} - locations:
        notes.append(f"most runs failed at {', '.join(sorted(lost))}, which is left out")
    overview = {
        "kind": setup.kind,
        "status": "complete",
        "reason": "; ".join(notes) or None,
        "n_parameters": len(space.names),
        "n_runs": runs,
        "n_failed_runs": len(scores.failed),
        "n_locations": len(locations),
        "n_gauged": len(locations & scores.gauged),
        "top_percent": keys.top_percent,
    }
    failures = [
        {"run": row + 1, "n_locations": len(sites), "reason": scores.causes[row]}
        for row, sites in sorted(scores.failed.items())
    ]
    return {
        EXPERIMENTS: pl.DataFrame([overview]),
        SENSITIVITIES: sensitivities,
        SELECTION: _unions(sensitivities),
        MULTIPLIERS: pl.concat(verdicts) if verdicts else pl.DataFrame(),
        FAILURES: pl.DataFrame(failures),
    }


def sobol_rows(setup: ExperimentSetup, names: list[str], scores: Scores) -> pl.DataFrame:
    """Sobol indices of the groups `names` from the scores of their own design."""
    rows = []
    for (location, metric), values in scores.columns.items():
        indices, samples = sobol_indices(values, len(names), setup.keys.seed)
        rows += [
            (name, metric, location, *own, samples) for name, own in zip(names, indices.tolist(), strict=True)
        ]
    columns = "parameter metric location first_order first_order_margin total total_margin n_samples"
    return pl.DataFrame(rows, columns.split(), orient="row")


def _unions(sensitivities: pl.DataFrame) -> pl.DataFrame:
    """Each parameter over all metrics and locations."""
    selected, is_decision = pl.col("is_selected"), pl.col("purpose") == "decision"

    def any_where(condition: pl.Expr) -> pl.Expr:
        return pl.when(condition.any()).then((selected & condition).any())

    share = pl.col("mu_star") / pl.col("mu_star").max().over("location", "metric")
    return (
        sensitivities.with_columns(share=share.fill_nan(None))
        .group_by("kind", "parameter", maintain_order=True)
        .agg(
            importance=pl.col("share").filter(is_decision).mean(),
            is_selected=(selected & is_decision).any(),
            is_selected_by_calibration=any_where(~is_decision),
            is_selected_at_gauges=any_where(is_decision & pl.col("is_gauged")),
            n_locations_selected=pl.col("location").filter(selected & is_decision).n_unique(),
        )
        .with_columns(
            rank=pl.col("importance").rank("min", descending=True),
            is_missed_by_calibration=selected & ~pl.col("is_selected_by_calibration"),
            is_missed_by_gauges=selected & ~pl.col("is_selected_at_gauges"),
        )
    )
