"""Read the outputs of a model that ran elsewhere: a series table with a `run` column, or a file per run.

Files come run by run and the analysis goes site by site, so the values pass through a scratch file per site
and target. Memory holds one batch of a file, or one site.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ...warehouse.errors import InputError
from ...warehouse.pairing import DAY, to_step
from ...warehouse.project.datasets import Series
from ...warehouse.variables import VARIABLES
from ..ingest.plausibility import Plausibility
from ..sources.base import Context, File
from ..sources.clock import usual_interval
from ..sources.tables import table
from .experiment import Ensemble, ExperimentSetup

_ROWS_PER_BATCH = 1_000_000
_AFTER_RUN = re.compile(r"run[ _-]?(\d{1,9})", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(\d{1,9})\D*$")


class OutputStore:
    """The values of `files` for runs 1 to `most_runs`, sorted by site and target into `scratch`."""

    def __init__(
        self,
        setup: ExperimentSetup,
        sites: pl.DataFrame,
        files: Sequence[Path],
        most_runs: int,
        scratch: Path,
    ) -> None:
        keys = setup.keys
        self.setup, self._most_runs, self._scratch = setup, most_runs, scratch
        self.problems: dict[int, str] = {}
        self.runs_seen: set[int] = set()
        self.blocks: dict[tuple[str, str], list[tuple[np.ndarray, np.ndarray]]] = {}
        self._files: dict[tuple[str, str], Path] = {}
        self._arrays: dict[bytes, np.ndarray] = {}
        self._intervals: dict[str, int] = {}
        self._offsets = dict(sites.select("site", pl.col("utc_offset_hours").fill_null(0) * 3600).iter_rows())
        # The table reader keeps a sensor's series apart from its neighbours', which is just what a run needs.
        renames = dict(keys.columns)
        section = Series(
            path="outputs",
            columns={"sensor": renames.pop("run", "run")} | renames,
            **keys.model_dump(include={"ignore", "missing", "sheet", "units", "clock", "time_format"}),
        )
        self._context = Context(section, sites, "models", setup.project.folder)
        refused = {}
        for path in files:
            try:
                self._take(path)
            except InputError as error:
                refused[path] = error
        for path, cause in refused.items():
            # One run's own unreadable file is what a crash leaves behind; any other is a mistake.
            run = _run_in_name(path) or 0
            if len(files) == 1 or run in self.runs_seen or not 1 <= run <= most_runs:
                raise InputError(f"{path}: {cause}")
            self.problems[run] = f"{path.name}: {cause}"

    def read(self, site: str, target: str, runs: range) -> Ensemble | None:
        """The scored steps of `runs`, at the benchmark's step."""
        blocks = self.blocks[site, target]
        ends = np.unique(np.concatenate(list({id(times): times for _, times in blocks}.values())))
        values = np.full((len(runs), len(ends)), np.nan)
        with self._files[site, target].open("rb") as stream:
            for numbers, times in blocks:
                block = np.fromfile(stream, count=len(numbers) * len(times)).reshape(len(numbers), -1)
                is_wanted = (numbers >= runs.start) & (numbers < runs.stop)
                rows = numbers[is_wanted] - runs.start
                cells = rows if len(times) == len(ends) else np.ix_(rows, np.searchsorted(ends, times))
                earlier, block = values[cells], block[is_wanted]
                if (clashes := (np.abs(earlier - block) > 0).any(axis=1)).any():
                    run = numbers[is_wanted][clashes][0]
                    raise InputError(f"run {run} has two different values of {target} at {site} for one time")
                values[cells] = np.fmax(earlier, block)
        steps, values = self._at_step(site, target, ends, values)
        is_kept = self.setup.is_scored(steps) & ~np.isnan(values).all(axis=0)
        if not is_kept.any():
            return None
        return Ensemble(site, target, steps[is_kept], values if is_kept.all() else values[:, is_kept])

    def _at_step(
        self, site: str, target: str, ends: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        step = self.setup.step_seconds
        interval = self._intervals[site] or usual_interval(ends) or 0
        if interval > step:
            raise InputError(
                f"the outputs at {site} come every {interval / 3600:g} h, too coarse for the [benchmark] "
                f"step of {step / 3600:g} h"
            )
        ends = ends + (round(self._offsets.get(site, 0)) if step == DAY else 0)
        if interval == step:
            return (ends - step // 2 - 1) // step, values
        intervals = np.full(len(ends), interval)
        grids = [to_step(ends, intervals, run, step, VARIABLES[target].is_sum) for run in values]
        return grids[0][0] + np.arange(len(grids[0][1])), np.array([grid for _, grid in grids])

    def _take(self, path: Path) -> None:
        frames = (rows for part in _parts(File.at(path)) for rows in table.read(part, self._context).frames())
        ranges = Plausibility(self._context.keys)

        def checked(frame: pl.DataFrame) -> pl.DataFrame:
            frame = ranges.without_rounding(frame)
            ranges.check()
            return frame

        for rows in (batch for frame in frames for batch in checked(frame).iter_slices(_ROWS_PER_BATCH)):
            if rows["sensor"].null_count() < len(rows):
                self._keep(rows, _run_numbers(rows))
            elif (run := _run_in_name(path)) is not None:
                self._keep(rows, run)
            else:
                raise InputError("it has no column 'run', and no run number in its name")

    def _keep(self, rows: pl.DataFrame, run: pl.Series | int) -> None:
        rows = rows.select(
            "site", "variable", "interval_seconds", "value", pl.col("time").dt.epoch("s"), run=run
        )
        for number in rows.select(low=pl.col("run").min(), high=pl.col("run").max()).row(0):
            if not 1 <= number <= self._most_runs:
                raise InputError(f"it has run {number}, but the design's runs are 1 to {self._most_runs}")
        wanted = self.setup.targets
        for (site, target), part in rows.partition_by("site", "variable", as_dict=True).items():
            if target not in wanted:
                continue
            numbers, row = _distinct(part["run"].to_numpy())
            ends, column = _distinct(part["time"].to_numpy())
            values = part["value"].to_numpy()
            block = np.full((len(numbers), len(ends)), np.nan)
            block[row, column] = values
            if (np.abs(block[row, column] - values) > 0).any():
                raise InputError(f"one run has two different values of {target} at {site} for one time")
            block[np.isinf(block)] = np.nan
            self.blocks.setdefault((site, target), []).append((self._shared(numbers), self._shared(ends)))
            self._intervals[site] = self._intervals.get(site) or part["interval_seconds"][0]
            self.runs_seen.update(numbers.tolist())
            file = self._files.setdefault((site, target), self._scratch / str(len(self._files)))
            with file.open("ab") as stream:
                stream.write(block.data)

    def _shared(self, numbers: np.ndarray) -> np.ndarray:
        """One copy of equal arrays: runs nearly always share their times, and sites their runs."""
        content = numbers.astype(np.int64).tobytes()
        return self._arrays.setdefault(content, np.frombuffer(content, np.int64))


class OutsideOutputs:
    """Some consecutive runs of a store."""

    def __init__(self, store: OutputStore, runs: range, problems: dict[int, str]) -> None:
        self._store, self._runs = store, runs
        self.sites = sorted({site for site, _ in store.blocks})
        causes = store.problems | problems
        self._failures = {
            run - runs.start: causes.get(run, "no output") for run in runs if run not in store.runs_seen
        }
        if len(self._failures) == len(runs):
            raise InputError(f"all {len(runs)} runs failed; run {runs.start}: {self._failures[0]}")

    def at(self, site: str) -> Iterator[Ensemble]:
        for target in self._store.setup.targets:
            if (site, target) in self._store.blocks and (found := self._store.read(site, target, self._runs)):
                yield replace(found, causes=self._failures)


def _parts(file: File) -> Iterator[File]:
    """The table reader holds all runs of a site together, so a large Parquet file goes to it in parts."""
    if not (file.path and file.matches(["*.parquet", "*.pq"])):
        yield file
        return
    try:
        with pq.ParquetFile(file.path, pre_buffer=False, buffer_size=1 << 20) as parquet:
            if parquet.metadata.num_rows <= _ROWS_PER_BATCH:
                yield file
                return
            for batch in parquet.iter_batches(_ROWS_PER_BATCH):
                content = io.BytesIO()
                pl.DataFrame(batch).write_parquet(content, compression="uncompressed", statistics=False)
                yield File.of(file.name, content.getvalue())
    except pa.ArrowException as error:
        raise InputError(f"it cannot be read as Parquet: {error}") from None


def _run_in_name(path: Path) -> int | None:
    """The number after "run" in a file's name, else the last in its name, else the last in its folder's."""
    name = Path(File.at(path).name).stem
    found = _AFTER_RUN.search(name) or _LAST_NUMBER.search(name) or _LAST_NUMBER.search(path.parent.name)
    return int(found[1]) if found else None


def _run_numbers(rows: pl.DataFrame) -> pl.Series:
    labels = rows["sensor"].unique().cast(pl.String)
    numbers = labels.str.extract(r"^(?:[^\d.-]*[^\d.]\-|[^\d.-]*)(\d{1,9})(?:\.0*)?$").cast(pl.Int64)
    if numbers.has_nulls():
        raise InputError(f"column 'run' has {labels.filter(numbers.is_null())[0]!r}, which is no run number")
    return rows["sensor"].replace_strict(labels, numbers)


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, but without sorting what is already in order."""
    if values[0] == values[-1] and (values == values[0]).all():
        return values[:1], np.zeros(len(values), int)
    if (np.diff(values) > 0).all():
        return values, np.arange(len(values))
    distinct = np.sort(np.unique(values, sorted=False))
    return distinct, np.searchsorted(distinct, values)
