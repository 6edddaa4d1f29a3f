"""The steps between an experiment's tasks: from scores to a selection, and from rows to a result."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from ...lib.sensitivity.design import Design
from ...warehouse import Snapshot
from ...warehouse.errors import InputError
from ...warehouse.results import DataVersions, Provenance, Result
from ...warehouse.tables.sensitivity import EXPERIMENTS, SELECTION
from .analysis import Rows, analyse
from .experiment import ExperimentSetup
from .scores import Scores

_SITES_PER_TASK = 16


def targets_of(snapshot: Snapshot, setup: ExperimentSetup) -> list[str]:
    """What an emulator or the built-in model is screened for: the outputs that are observed, or else all."""
    versions = DataVersions(snapshot)
    if setup.kind == "emulator":
        outputs = [target for target in setup.targets if target in versions.variables(setup.model)]
    else:
        from ...lib.physics.land_model import OUTPUTS

        if lacking := [target for target in setup.keys.targets or () if target not in OUTPUTS]:
            raise InputError(f"the built-in model gives {', '.join(OUTPUTS)}, but no {lacking[0]}")
        outputs = [target for target in setup.targets if target in OUTPUTS]
    observed = [target for target in outputs if versions.of(setup.project.observations, [target])]
    return outputs if setup.keys.targets else observed or outputs


def rounds(setup: ExperimentSetup, sites: list[str], slots: int) -> Iterator[list[list[str]]]:
    """Batches of sites in two rounds: the outlet comes first, since the others share its flow classes."""
    n_outlets = int(bool(setup.keys.outlet))
    for group in (sites[:n_outlets], sites[n_outlets:]):
        size = min(len(group) // slots, _SITES_PER_TASK) or 1
        yield [group[start : start + size] for start in range(0, len(group), size)]


def analyse_targets(setup: ExperimentSetup, design: Design, scores: Mapping[str, Scores]) -> dict[str, Rows]:
    absent = [target for target in setup.keys.targets or () if target not in scores]
    if not scores or absent:
        lacking = " or ".join(absent) or "variable that can be screened"
        raise InputError(f"the model's output has no {lacking} in the scored period")
    return {target: analyse(setup, design, own) for target, own in scores.items()}


def failures_note(design: Design, scores: Mapping[str, Scores]) -> str | None:
    if not (failed := {row: own.causes[row] for own in scores.values() for row in own.failed}):
        return None
    return (
        f"{len(failed)} of {len(design.runs)} runs failed and are left out "
        f"(see `sensitivity_failures`); run {min(failed) + 1}: {failed[min(failed)]}"
    )


def selected_parameters(by_target: Mapping[str, Rows]) -> set[str]:
    return {
        name for rows in by_target.values() for name in rows[SELECTION].filter("is_selected")["parameter"]
    }


def waiting_rows(setup: ExperimentSetup, reason: str) -> dict[str, Rows]:
    row = {"kind": setup.kind, "status": "waiting", "reason": reason}
    return {(setup.keys.targets or [""])[0]: {EXPERIMENTS: pl.DataFrame([row])}}


def as_result(setup: ExperimentSetup, provenance: Provenance, by_target: Mapping[str, Rows]) -> Result:
    frames: dict[Any, list[pl.DataFrame]] = {}
    for target, rows in by_target.items():
        labels = {"experiment": setup.name, "model": setup.model, "target": target or None}
        for table, frame in rows.items():
            if not frame.is_empty():
                labelled = frame.with_columns(pl.lit(value).alias(name) for name, value in labels.items())
                frames.setdefault(table, []).append(table.conform(labelled))
    return Result((setup.name,), provenance, {table: pl.concat(parts) for table, parts in frames.items()})
