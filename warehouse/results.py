"""A result, and the provenance that decides whether it must be computed again."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from .reader import Snapshot
from .schema import Table

Subject = tuple[str, ...]
Provenance = Mapping[str, Any]
"""All that a result's numbers depend on: settings, seed, and the versions of its method and data."""

METHODS = {
    "tables of sites": 3,
    "reading": 3,
    "simulate": 3,
    "benchmark": 3,
    "split": 5,
    "monitor": 3,
    "paper": 2,
    "attribution": 3,
    "sensitivity": 4,
    "emulator": 4,
    "conditionals": 2,
    "sebs": 1,
    "drought": 1,
    "maps": 1,
}
"""Raise a method's version with any change to its numbers or words, and the next run computes them again."""


def to_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def fingerprint(value: Any) -> str:
    """A short hash of anything that JSON can spell."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Result:
    subject: Subject
    provenance: Provenance
    rows: Mapping[Table, pl.DataFrame]


@dataclass(frozen=True)
class StoredResult:
    run_id: int
    provenance: dict[str, Any]

    def changes(self, wanted: Provenance) -> set[str]:
        """The keys of `wanted` that had another value. Further stored keys are notes, and do not count."""
        return {key for key, value in wanted.items() if to_json(self.provenance.get(key)) != to_json(value)}


Tolerance = Callable[[Subject, StoredResult], bool]
"""Whether a result may stand although its data has changed, because the change is small."""


def current_results(snapshot: Snapshot, stage: str) -> dict[Subject, StoredResult]:
    """What a stage has published, by subject."""
    rows = snapshot.sql("select subject, run_id, provenance from current_results where stage = ?", [stage])
    return {tuple(subject): StoredResult(run, json.loads(text)) for subject, run, text in rows.iter_rows()}


def outdated(
    snapshot: Snapshot, stage: str, wanted: Mapping[Subject, Provenance], tolerates: Tolerance | None = None
) -> list[Subject]:
    """The subjects that have no result of the wanted provenance.

    `tolerates` is asked about a result whose provenance differs in the key `data` alone.
    """
    stored = current_results(snapshot, stage)

    def stands(subject: Subject) -> bool:
        changes = stored[subject].changes(wanted[subject])
        return not changes or (
            changes == {"data"} and bool(tolerates and tolerates(subject, stored[subject]))
        )

    return [subject for subject in wanted if subject not in stored or not stands(subject)]


class DataVersions:
    """The last run that changed each stored series, read once for a whole stage."""

    def __init__(self, snapshot: Snapshot) -> None:
        rows = snapshot.sql("select dataset, variable, max(run_id) from changes group by all order by all")
        self._last_change = {(dataset, variable): run for dataset, variable, run in rows.iter_rows()}

    def variables(self, dataset: str) -> list[str]:
        """The variables that a dataset has delivered."""
        return [variable for name, variable in self._last_change if name == dataset]

    def of(self, datasets: Iterable[str], variables: Collection[str]) -> dict[str, int]:
        """The version of each of `datasets` that has any of `variables`."""
        versions = {
            dataset: max((self._last_change.get((dataset, v), 0) for v in variables), default=0)
            for dataset in datasets
        }
        return {dataset: version for dataset, version in versions.items() if version}
