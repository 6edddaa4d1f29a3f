"""What a page reads: the project file, and one state of the warehouse."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import polars as pl

from ..analysis import operations
from ..analysis.comparison import Comparison, compare
from ..analysis.targets import target_bins
from ..lib.benchmark.bins import Bins
from ..warehouse import Snapshot
from ..warehouse.project import Project
from ..warehouse.variables import VARIABLES
from . import words
from .figures.style import Look, version_look
from .stored_project import as_stored

Answer = TypeVar("Answer")

_MOST_ANSWERS = 200
_SITES = """select site, concat_ws(' · ', site, nullif(name, site)) as label, latitude, longitude
    from sites order by site"""


class Memory:
    """A snapshot's recent answers. A snapshot never changes, so they never go stale."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.slot: Callable[[Hashable], list[Any]] = lru_cache(maxsize=_MOST_ANSWERS)(lambda key: [])
        """A list for each key, empty until its answer is put there."""


class Store:
    def __init__(
        self, project: Project, memory: Memory, writing_run: int | None = None, *, is_earlier: bool = False
    ) -> None:
        """`is_earlier` says that later runs have replaced this state."""
        self.snapshot, self.writing_run, self.is_earlier = memory.snapshot, writing_run, is_earlier
        self._memory, self._settings = memory, project.model_dump_json()
        self.project_file = project
        self.project = self.recall("project", lambda: as_stored(project, self.snapshot))

    def recall(self, key: Hashable, work_out: Callable[[], Answer]) -> Answer:
        """What `work_out` gives, remembered until the warehouse or the project file changes."""
        slot = self._memory.slot((self._settings, key))
        if not slot:
            slot.append(work_out())
        return slot[0]

    def sql(self, text: str, *values: Any) -> pl.DataFrame:
        """A query's rows. `values` fill its `?` places, and tuples stand for lists."""
        bound = [list(value) if isinstance(value, tuple) else value for value in values]
        return self.recall((text, values), lambda: self.snapshot.sql(text, bound))

    @cached_property
    def runs(self) -> pl.DataFrame:
        """Every run, the latest first."""
        return operations.runs(self.snapshot)

    @cached_property
    def last_run(self) -> dict[str, Any] | None:
        """The run that left this state. One that is under way counts once it has stored results."""
        latest = self.writing_run or self.sql("select coalesce(max(run_id), 0) from current_results").item()
        shown = self.runs.filter((pl.col("status") != "running") | (pl.col("run_id") == latest))
        return shown.row(0, named=True) if len(shown) else None

    @property
    def stamp(self) -> str:
        if self.last_run is None:
            return "No run has finished yet"
        return f"Run {self.last_run['run_id']} · {words.moment(self.last_run['started'])}"

    @cached_property
    def held_out(self) -> pl.DataFrame:
        """The held-out rows of `efficiencies`, with versions in the project file's order."""
        return self.in_order(self.sql("from efficiencies where method = 'held-out' order by model"))

    def comparison(self, old: str, new: str, *, where: bool) -> Comparison:
        """The stored comparison of two versions, or else one worked out, with its parts if `where`."""
        tables = ("comparisons", "comparison_metrics", "comparison_parts", "cause_steps")
        stored = [self.sql(f"from {table} where baseline = ? and model = ?", old, new) for table in tables]
        if len(stored[0]):
            return Comparison(*stored)
        return self.recall(("compare", old, new, where), lambda: self._compare(old, new, where))

    def _compare(self, old: str, new: str, where: bool) -> Comparison:
        """What a removed version was made of is no longer known, so it can explain no change."""
        declared = self.project_file.models
        models = {name: its for name, its in self.project.models.items() if name in (*declared, old, new)}
        found = compare(
            self.snapshot, self.project.model_copy(update={"models": models}), old, new, where=where
        )
        if old in declared and new in declared:
            return found
        note = "The cause is not known, because the project file no longer describes both versions."
        verdicts = found.verdicts.with_columns(cause=pl.lit(None, pl.String), cause_note=pl.lit(note))
        return replace(found, verdicts=verdicts, steps=found.steps.clear())

    def bins(self, target: str) -> Bins:
        return self.recall(("bins", target), lambda: target_bins(self.snapshot, self.project, target))

    def in_order(self, rows: pl.DataFrame, column: str = "model") -> pl.DataFrame:
        return in_order(rows, column, self.project.models)

    def look(self, name: str) -> Look:
        """A version's colour and line, which follow from its place in the project file."""
        names = [*self.project.models, *self.project.satellite, name]
        return version_look(names.index(name))

    def site_names(self) -> dict[str, str]:
        """Each station's identifier, followed by its name if it has one."""
        return dict(self.sql(_SITES)["site", "label"].iter_rows())

    def placed(self) -> pl.DataFrame:
        """The stations that can be put on a map."""
        return self.sql(_SITES).drop_nulls()


def in_order(rows: pl.DataFrame, column: str, values: Iterable[str]) -> pl.DataFrame:
    """Sort rows by the place of `column` among `values`. Any others come last."""
    places = {value: place for place, value in enumerate(values)}
    order = pl.col(column).replace_strict(places, default=len(places), return_dtype=pl.Int32)
    return rows.sort(order, maintain_order=True)


def with_values(rows: pl.DataFrame, columns: Iterable[str]) -> list[str]:
    """Those of `columns` that are not empty throughout."""
    return [name for name in columns if rows[name].is_not_null().any()]


def target_options(targets: Iterable[str]) -> dict[str, str]:
    """The names of these targets, in the registry's order."""
    present = set(targets)
    return {name: variable.description for name, variable in VARIABLES.items() if name in present}


def named(values: Iterable[str]) -> dict[str, str]:
    """Options that are their own labels."""
    return {value: value for value in values}
