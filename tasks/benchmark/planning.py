"""What the benchmark must do for each version, and what it may keep.

A stored result names its fits. `training` has the key of the version's own histograms. `split` has the key of
its split once that is done, and the run that trained the regressions which the study's versions share.
Those are named by the result of the stage `training`.
"""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ...warehouse import Snapshot
from ...warehouse.results import METHODS, Provenance, StoredResult, current_results
from .drift import Drift
from .subjects import Subjects

BENCHMARK, TRAINING = "benchmark", "training"


@dataclass
class VersionsDue:
    """The work for the versions of one target and forcing."""

    to_assess: list[str] = field(default_factory=list)
    to_extend: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Those whose fits still serve, each with its stored provenance."""
    since: datetime | None = None
    """The earliest step that these must score again."""


def scores_provenance(subjects: Subjects, model: str, target: str) -> dict[str, Any]:
    settings, data = subjects.settings(model, target), subjects.data(model, target)
    return {"method": METHODS["benchmark"], "settings": settings, "data": data}


def training_provenance(subjects: Subjects, target: str, forcing: str) -> dict[str, Any]:
    return {"method": METHODS["split"], "settings": subjects.study_settings(target, forcing)}


def usable_training(
    snapshot: Snapshot, subjects: Subjects, target: str, forcing: str, retrain: bool
) -> dict[str, Any] | None:
    """The record of a study's shared regressions, unless its settings or its data have moved on."""
    stored = current_results(snapshot, TRAINING).get((target, forcing))
    if not stored or stored.changes(training_provenance(subjects, target, forcing)):
        return None
    drift = Drift.since(snapshot, subjects.study_series(target, forcing), stored.provenance["run"])
    return None if drift.calls_for_training(retrain) else stored.provenance


def has_split(provenance: Provenance, training: Provenance | None) -> bool:
    """Whether a version's stored split rests on these shared regressions."""
    split = provenance.get("split")
    return bool(split and training and split["regressions_run"] == training["run"])


def versions_due(
    snapshot: Snapshot,
    subjects: Subjects,
    target: str,
    stored: Mapping[str, StoredResult | None],
    training: Provenance | None,
    retrain: bool,
) -> VersionsDue:
    due, firsts = VersionsDue(), []
    for model, result in stored.items():
        changes = result.changes(scores_provenance(subjects, model, target)) if result else {"all"}
        if not result or changes - {"data"}:
            due.to_assess.append(model)
            continue
        shared = subjects.study_series(target, subjects.project.benchmark_forcing(model))
        own = model, subjects.outputs[model, target]
        trained = result.provenance["training"]["run"]
        if (result.provenance["split"] and not has_split(result.provenance, training)) or (
            (changes or retrain)
            and any(Drift.since(snapshot, s, trained).calls_for_training(retrain) for s in (shared, [own]))
        ):
            due.to_assess.append(model)
        elif changes:
            due.to_extend[model] = result.provenance
            firsts.append(Drift.since(snapshot, [*shared, own], result.run_id).first)
    due.since = min(filter(None, firsts), default=None)
    return due


def shared_keys(training: Provenance) -> list[str]:
    pooled = [key for keys in training["pooled"].values() for key in keys]
    return [*training["sites"].values(), training["memory"], *pooled]


def own_keys(provenance: Provenance) -> list[str]:
    return [provenance[part]["key"] for part in ("training", "split") if provenance.get(part)]


def keys_needed(provenance: Provenance, training: Provenance | None) -> set[str]:
    """Of all the fits that score a version."""
    if not (split := provenance["split"]) or not training:
        return set(own_keys(provenance))
    return {
        *own_keys(provenance),
        *training["sites"].values(),
        training["memory"],
        *training["pooled"].get(split["parameters"], []),
    }


def sites_served(provenance: Provenance, training: Provenance | None) -> Set[str]:
    """The stations that a version's fits know."""
    own = provenance["training"]["last_seconds"].keys()
    return own & training["sites"].keys() if provenance["split"] and training else own


def keys_in_use(snapshot: Snapshot) -> Collection[str]:
    results, trainings = (current_results(snapshot, stage).values() for stage in (BENCHMARK, TRAINING))
    shared = (
        shared_keys(each.provenance)
        for each in trainings
        if each.provenance.get("method") == METHODS["split"]
    )
    return {key for keys in (*shared, *(own_keys(result.provenance) for result in results)) for key in keys}
