"""A version's efficiencies and skill, from its monthly scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ...lib.benchmark.assessment import Assessment
from ...lib.benchmark.folds import FEWEST_SITES
from ...lib.benchmark.intervals import independent_units
from ...lib.benchmark.skill import MOMENTS, implausibility, skill_scores
from ...lib.benchmark.split import estimate_split
from ...warehouse.project.models import Model
from ...warehouse.schema import Table
from ...warehouse.tables.benchmark import EFFICIENCIES, SCORES, SKILL

_ESTIMATED = [name for name in SCORES if not name.startswith("reference")]
_LEVELS = {"forcing_predictor": "forcing_nats", "parameter_predictor": "parameter_nats"}


def summarise(monthly: pl.DataFrame, section: Model, assessment: Assessment) -> dict[Table, pl.DataFrame]:
    """The rows of `efficiencies` and `skill` for one version and target."""
    monthly = monthly.sort("site", "month", "is_forward")
    n, nats = monthly["n"].to_numpy(), {name: monthly[name].to_numpy() for name in _ESTIMATED}
    month = monthly["month"].to_numpy().astype("datetime64[M]").astype(np.int64)
    unit = independent_units(monthly["site"].rank("dense").to_numpy(), month)
    row: dict[str, Any] = estimate_split(nats, n, unit)
    row["is_structure_resolved"] = row["structure_share_low"] > 0

    sites, site = np.unique(monthly["site"].to_numpy(), return_inverse=True)
    counts = np.bincount(site, n)
    means = {
        name: np.bincount(site, n * monthly[name].to_numpy()) / counts for name in (*MOMENTS, *_ESTIMATED)
    }
    subject = {name: monthly[name][0] for name in ("model", "target")}
    levels = {} if section.assimilates else _LEVELS
    row |= {
        **subject,
        **{column: assessment.winner(level) for column, level in levels.items()},
        "method": "held-out",
        "n": int(n.sum()),
        "n_sites": len(sites),
        "summary": describe(row, section.assimilates),
        "note": " ".join(_notes(row, section, assessment)) or None,
        "warning": implausibility({name: means[name] for name in MOMENTS}, counts),
    }
    skill = {
        **subject,
        "site": sites.tolist(),
        "n": counts,
        **skill_scores(means),
        **{column.name: means[column.name] for column in SKILL.columns if column.name in _ESTIMATED},
        **{column: [assessment.winner(level, site) for site in sites] for column, level in levels.items()},
    }
    return {EFFICIENCIES: pl.DataFrame([row]), SKILL: pl.DataFrame(skill)}


def describe(row: Mapping[str, Any], assimilates: bool = False) -> str:
    """Where the uncertainty lies, in one sentence, from the estimates of a row of `efficiencies`."""
    if np.isnan(row["model_nats"]):
        return "There is too little data to hold any out."
    if not row["entropy_nats"] > 0:
        return "The observations all fall in one bin, so there is nothing to explain."
    supplied = f"The model supplies {max(row['model_nats'], 0) / row['entropy_nats']:.0%} of the information"
    if assimilates or np.isnan(row["forcing_share"]):
        return f"{supplied}; the rest is not split."
    is_apart = not np.isnan(row["parameter_share"])
    structure = "the structure" if is_apart else "parameters and structure together"
    shares = {"the forcing": row["forcing_share"], "the parameters": row["parameter_share"]}
    if row["is_structure_resolved"]:
        shares[structure] = row["structure_share"]
    ranked = sorted((item for item in shares.items() if not np.isnan(item[1])), key=lambda item: -item[1])
    first, *others = (
        f"{share:.0%} {'lies ' * (rank == 0)}in {name}" for rank, (name, share) in enumerate(ranked)
    )
    listed = f"{', '.join([first, *others[:-1]])} and {others[-1]}" if others else first
    unresolved = "" if row["is_structure_resolved"] else "; structure not resolved"
    return f"{supplied}; of the rest, {listed}{unresolved}."


def _notes(row: Mapping[str, Any], section: Model, assessment: Assessment) -> list[str]:
    notes = []
    if section.assimilates:
        notes.append("This version assimilates observations, so its information is not split.")
    elif assessment.predictors.time_folds:
        notes.append(
            f"Fewer than {FEWEST_SITES} independent sites: time is held out, and parameters get no bound."
        )
    elif not assessment.predictors.correction:
        notes.append("This version has no parameters at these sites, so they get no bound.")
    if row["forcing_nats"] > row["entropy_nats"]:
        notes.append("The stations' values overlap so little that the bound passes the sample's entropy.")
    return notes
