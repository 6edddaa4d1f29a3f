"""A result, and the provenance that decides whether it must be computed again."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from .reader import Snapshot
from .schema import Table

Subject = tuple[str, ...]


def to_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def fingerprint(value: Any) -> str:
    """A short hash of anything that JSON can spell."""
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Result:
    subject: Subject
    provenance: Mapping[str, Any]
    """All that the numbers depend on: data versions, settings, seed and the method's version."""
    rows: Mapping[Table, pl.DataFrame]


@dataclass(frozen=True)
class StoredResult:
    run_id: int
    provenance: dict[str, Any]

    def is_from(self, provenance: Mapping[str, Any]) -> bool:
        return to_json(self.provenance) == to_json(provenance)


def current_results(snapshot: Snapshot, stage: str) -> dict[Subject, StoredResult]:
    """What a stage has published, by subject."""
    rows = snapshot.sql("select subject, run_id, provenance from current_results where stage = ?", [stage])
    return {tuple(subject): StoredResult(run, json.loads(text)) for subject, run, text in rows.iter_rows()}


def outdated(snapshot: Snapshot, stage: str, wanted: Mapping[Subject, Mapping[str, Any]]) -> list[Subject]:
    """The subjects that have no result of the wanted provenance."""
    stored = current_results(snapshot, stage)
    return [s for s, provenance in wanted.items() if s not in stored or not stored[s].is_from(provenance)]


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
