"""The benchmark's fitted regressions by key: those that are stored, and those that this run adds."""

from collections.abc import Iterable
from typing import Any

import duckdb

from ..tasks.benchmark import stored
from ..warehouse.tables.benchmark import REGRESSIONS
from .run import Run


class Fits:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._all: dict[str, Any] = {}
        self._unstored: dict[str, Any] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._all

    def __getitem__(self, key: str) -> Any:
        return self._all[key]

    def load(self, keys: Iterable[str]) -> None:
        """Fetch those of `keys` that are stored and whole."""
        if wanted := set(keys) - self._all.keys():
            try:
                self._all |= stored.load(self._run.warehouse, wanted)
            except (duckdb.Error, OSError):
                self._run.say("The stored regressions are damaged, and will be trained again.")
                self._run.warehouse.replace(REGRESSIONS)
                self._unstored |= self._all

    def add(self, key: str, fit: Any, counts: bool = True) -> None:
        if key not in self._all:
            self._all[key] = self._unstored[key] = fit
            self._run.regressions_trained += counts

    def store(self) -> None:
        writer = self._run.warehouse
        writer.append(REGRESSIONS, stored.as_rows(self._unstored, writer.run_id))
        self._unstored = {}
