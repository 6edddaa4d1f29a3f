"""A version's efficiencies and skill, from its monthly scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ...lib.benchmark.folds import FEWEST_SITES
from ...lib.benchmark.intervals import independent_units
from ...lib.benchmark.skill import MOMENTS, implausibility, skill_scores
from ...lib.benchmark.split import estimate_shares, estimate_split
from ...warehouse.project.models import Model
from ...warehouse.schema import Table
from ...warehouse.tables.benchmark import EFFICIENCIES, SCORES, SKILL
from .sentences import describe_held_out, describe_unsplit
from .versions import Scorer

_ESTIMATED = [name for name in SCORES if not name.startswith("reference")]
_LEVELS = {"forcing_predictor": "forcing_nats", "parameter_predictor": "parameter_nats"}
_SOURCE_NAMES = {"forcing": "forcing", "parameter": "parameters", "structure": "structure"}
_LEAST_GAIN_NATS = 0.03
_SHARPER_SEASONS = 1.1
"""From the calendar alone, a regression draws the seasons a little more sharply than a few waves do."""


def summarise(monthly: pl.DataFrame, section: Model, scorer: Scorer, step: str) -> dict[Table, pl.DataFrame]:
    """The rows of `efficiencies` and `skill` for one version and target."""
    monthly, (assessment, _, split) = monthly.sort("site", "month", "is_forward"), scorer
    n, nats = monthly["n"].to_numpy(), {name: monthly[name].to_numpy() for name in _ESTIMATED}
    month = monthly["month"].to_numpy().astype("datetime64[M]").astype(np.int64)
    sites, site = np.unique(monthly["site"].to_numpy(), return_inverse=True)
    row: dict[str, Any] = estimate_split(nats, n, independent_units(site, month))
    if (reason := _why_not_split(row, section, scorer, step)) or not split:
        row = {name: value for name, value in row.items() if "_efficiency" not in name}
        row |= {"summary": describe_unsplit(row), "note": reason}
    else:
        evidence, unit = split.evidence.by_unit(sites[site], month)
        shares, (shown, probable, leader) = estimate_shares(nats, n, unit, evidence)
        if leader == "structure" and np.isnan(row["parameter_nats"]):  # it may as well be the parameters
            leader = None
        row |= shares | {
            "is_structure_resolved": "structure" in shown,
            "leading_source": _SOURCE_NAMES.get(leader or ""),
        }
        row |= {
            "summary": describe_held_out(row, shown, probable),
            "note": " ".join(_notes(row, scorer)) or None,
        }

    counts = np.bincount(site, n)
    means = {
        name: np.bincount(site, n * monthly[name].to_numpy()) / counts for name in (*MOMENTS, *_ESTIMATED)
    }
    subject = {name: monthly[name][0] for name in ("model", "target")}
    row |= {
        **subject,
        "method": "held-out",
        "n": int(n.sum()),
        "n_sites": len(sites),
        "warning": implausibility({name: means[name] for name in MOMENTS}, counts),
    }
    skill = {
        **subject,
        "site": sites.tolist(),
        "n": counts,
        **skill_scores(means),
        **{column.name: means[column.name] for column in SKILL.columns if column.name in _ESTIMATED},
    }
    if split and not section.assimilates:
        grouping = assessment.grouping
        groups = [grouping.group_of[name] if grouping.holds_out_sites else None for name in sites]
        for column, level in _LEVELS.items():
            row[column] = split.levels.winner(level)
            skill[column] = [split.levels.winner(level, group) for group in groups]
    return {EFFICIENCIES: pl.DataFrame([row]), SKILL: pl.DataFrame(skill)}


def _why_not_split(row: Mapping[str, Any], section: Model, scorer: Scorer, step: str) -> str | None:
    if section.assimilates:
        return "This version assimilates observations, so its information is not split."
    if step == "1mo":
        return "A split needs a `forcing` and a step of a day or less: months are too few to learn from."
    if not section.forcing:
        return (
            "With a `forcing`, landaudit would also tell whether the forcing, the parameters or the "
            "structure limits this version."
        )
    if not scorer.assessment.grouping.can_hold_out or not row["entropy_nats"] > 0:
        return "A split needs observations that vary, over at least three months."
    if not scorer.split:
        return "The split is not ready yet. It follows the verdict, and the next `landaudit run` finishes it."
    if not row["site_regression_nats"] > _SHARPER_SEASONS * row["climatology_nats"] + _LEAST_GAIN_NATS:
        return (
            f"There is no split, because the forcing {section.forcing!r} adds nothing to what station "
            "and season already tell. It may be a constant or a placeholder, or the record may be too short "
            "to learn from."
        )
    return None


def _notes(row: Mapping[str, Any], scorer: Scorer) -> list[str]:
    notes = []
    if not scorer.assessment.grouping.holds_out_sites:
        notes.append(
            f"Fewer than {FEWEST_SITES} independent sites: time is held out, and parameters get no bound."
        )
    elif np.isnan(row["parameter_nats"]):
        notes.append("This version has no parameters at these sites, so they get no bound.")
    if row["forcing_nats"] > row["entropy_nats"]:
        notes.append("The stations' values overlap so little that the bound passes the sample's entropy.")
    return notes
