"""What a run stores about itself: its row of `runs`, its timings, and which stages are out of date."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import polars as pl

from ..warehouse.manifest import read_manifest
from ..warehouse.tables import bookkeeping
from ..warehouse.tables.bookkeeping import OUT_OF_DATE, RUNS
from ..warehouse.writer import Writer
from .stages import STAGES


class Journal:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._row: dict[str, Any] = {"run_id": writer.run_id, "code_version": version("landaudit")}
        self._stages: list[dict[str, Any]] = []
        self._out_of_date: dict[str, int] = dict(writer.sql("select stage, run_id from out_of_date").rows())
        self._stored_marks, self._committed = dict(self._out_of_date), dict(writer.versions)

    def begin(self, command: str, stages: Sequence[str]) -> None:
        planned = [{"run_id": self._writer.run_id, "stage": name, "status": "planned"} for name in stages]
        self._writer.append(bookkeeping.STAGES, pl.DataFrame(planned))
        self._store_row(command=command, started=datetime.now(UTC), status="running")

    def note_timing(self, name: str, seconds: float, has_failed: bool) -> None:
        status = "failed" if has_failed else "completed"
        self._stages.append(
            {"run_id": self._writer.run_id, "stage": name, "seconds": seconds, "status": status}
        )

    def note_finished(self, name: str, versions_before: Mapping[str, int], is_partial: bool) -> None:
        """A stage is up to date now, and those with results from what it has changed are not."""
        written = {table for table, n in self._writer.versions.items() if n != versions_before.get(table)}
        if behind := {other: stage for other, stage in STAGES.items() if written.intersection(stage.reads)}:
            shown = set(self._writer.sql("select distinct stage from current_results")["stage"])
            for other, stage in behind.items():
                if shown.intersection([other, *stage.results]):
                    self._out_of_date.setdefault(other, self._writer.run_id)
        if name in STAGES and not (is_partial and STAGES[name].keeps_old_results):
            self._out_of_date.pop(name, None)

    def commit(self, tidy: bool = False) -> None:
        """Show readers the work so far, together with the list of what it has left out of date."""
        writer = self._writer
        if self._out_of_date != self._stored_marks:
            writer.replace(
                OUT_OF_DATE, pl.DataFrame([{"stage": s, "run_id": n} for s, n in self._out_of_date.items()])
            )
            self._stored_marks = dict(self._out_of_date)
        if tidy:
            writer.replace(bookkeeping.STAGES, pl.DataFrame(self._stages), f"run_id = {writer.run_id}")
            writer.tidy()
        elif writer.versions != self._committed:
            writer.commit()
        self._committed = dict(writer.versions)

    def end(self, status: str, problems: Sequence[str], regressions_trained: int) -> None:
        if status == "interrupted":  # such as new scores that have no verdicts yet
            self._writer.versions = read_manifest(self._writer.root).versions
        self._store_row(
            status=status,
            finished=datetime.now(UTC),
            message="\n".join(dict.fromkeys(problems)) or None,
            regressions_trained=regressions_trained,
            snapshot=self._writer.number + 1,
        )

    def _store_row(self, **columns: Any) -> None:
        writer = self._writer
        self._row |= columns
        # We hold the lock, so any other run that is still marked as running was killed.
        others = writer.sql("from runs where run_id <> ? order by run_id", [writer.run_id])
        others = others.with_columns(pl.col("status").replace("running", "interrupted"))
        writer.replace(RUNS, pl.concat([RUNS.conform(others), RUNS.conform(pl.DataFrame([self._row]))]))
        writer.commit()
        self._committed = dict(writer.versions)
