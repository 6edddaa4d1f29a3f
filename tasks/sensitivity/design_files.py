"""The parameter sets of an outside model on disk: a CSV for the user, and a record for the analysis."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ...lib.sensitivity.design import Design
from ...lib.sensitivity.sobol import sobol_runs
from ...warehouse.errors import InputError, UsageError
from ...warehouse.export import to_csv
from ...warehouse.results import fingerprint, to_json
from ..ingest.ledger import find_files
from ..sources.tables.table import PATTERNS
from .experiment import USUAL_SOBOL_SAMPLES, ExperimentSetup

DESIGN_KEYS = {"parameters", "ordered", "sum_to_one", "trajectories", "levels", "starts", "seed"}


@dataclass(frozen=True)
class SobolDesign:
    groups: list[int]
    runs: np.ndarray


def outputs_location(setup: ExperimentSetup) -> Path:
    return setup.project.folder / setup.keys.outputs if setup.keys.outputs else setup.folder / "outputs"


def output_files(setup: ExperimentSetup) -> list[Path]:
    """What the user's runs have left so far."""
    own = {setup.folder / name for name in ("design.csv", "sobol-design.csv")}
    patterns = tuple(pattern for pattern in PATTERNS if pattern != "*.dat")  # a model's own working files
    found = files_at(setup, setup.keys.outputs or str(outputs_location(setup)), patterns)
    return [path for path in found if path not in own]


def files_at(setup: ExperimentSetup, location: str, patterns: tuple[str, ...]) -> list[Path]:
    try:
        return sorted(
            find_files(setup.project.folder, location, patterns, setup.project.warehouse_folder).values()
        )
    except InputError:  # there are none
        return []


def files_version(folder: Path, files: list[Path]) -> str:
    """Changes when any of the files does, but not when the whole folder is moved."""
    names = [str(file).removeprefix(str(folder)) for file in files]
    return fingerprint([names, [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]])


def write_design(setup: ExperimentSetup) -> tuple[Path, range]:
    """Write `design.csv`. Outputs made for another design stop this, since they would be misread."""
    record = setup.folder / "design.npz"
    if record.exists() and not output_files(setup):
        for stale in (record, setup.folder / "sobol-design.npz", setup.folder / "sobol-design.csv"):
            stale.unlink(missing_ok=True)
    design = recorded_design(setup)
    setup.folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(record, values=design.values, steps=design.steps, settings=_settings(setup))
    path = record.with_suffix(".csv")
    return path, write_runs(path, design.space.names, design.runs, 1)


def recorded_design(setup: ExperimentSetup) -> Design:
    """The design that was handed out, so that a newer sampler cannot part it from its outputs."""
    design, record = setup.design(), setup.folder / "design.npz"
    if not record.exists():
        return design
    with np.load(record) as saved:
        if saved["settings"].item() != _settings(setup):
            raise InputError(
                f"its parameters or sampling have changed since {record.with_suffix('.csv')} was written, so "
                f"the outputs in {outputs_location(setup)} do not match. Undo the change, or move them away "
                "and write a new design"
            )
        return Design(design.space, saved["values"], saved["steps"])


def sobol_design(setup: ExperimentSetup, design: Design, selected: Collection[str]) -> SobolDesign:
    groups = [index for index, name in enumerate(design.space.group_names) if name in selected]
    samples = setup.sobol_samples or USUAL_SOBOL_SAMPLES
    return SobolDesign(groups, sobol_runs(design.space, groups, samples, setup.keys.seed))


def write_sobol_design(setup: ExperimentSetup, selected: Collection[str]) -> tuple[Path, range]:
    """Write `sobol-design.csv`, whose run numbers carry on from the Morris design's.

    The first one written stands until the Morris design is replaced, since its runs may be under way.
    """
    design, path = recorded_design(setup), setup.folder / "sobol-design.csv"
    if not set(selected) & set(design.space.group_names):
        raise UsageError(f"Nothing is selected yet: run `landaudit sensitivity analyze {setup.name}` first")
    sobol = recorded_sobol_design(setup) or sobol_design(setup, design, selected)
    setup.folder.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path.with_suffix(".npz"), groups=sobol.groups, runs=sobol.runs)
    return path, write_runs(path, design.space.names, sobol.runs, len(design.runs) + 1)


def recorded_sobol_design(setup: ExperimentSetup) -> SobolDesign | None:
    if not (record := setup.folder / "sobol-design.npz").exists():
        return None
    with np.load(record) as saved:
        return SobolDesign(saved["groups"].tolist(), saved["runs"])


def write_runs(path: Path, names: list[str], runs: np.ndarray, first_run: int) -> range:
    frame = pl.DataFrame(runs, schema=names, orient="row").with_row_index("run", first_run)
    path.write_text(to_csv(frame), encoding="utf-8")
    return range(first_run, first_run + len(runs))


def _settings(setup: ExperimentSetup) -> str:
    return to_json([list(setup.keys.parameters), setup.keys.model_dump(include=DESIGN_KEYS)])
