"""The `sensitivity` stage: recompute each experiment whose inputs have changed."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..lib.sensitivity.design import Design
from ..tasks.runtime import CORES
from ..tasks.sensitivity import design_files, screening
from ..tasks.sensitivity.analysis import Rows, sobol_rows
from ..tasks.sensitivity.command import output_paths, run_command
from ..tasks.sensitivity.design_files import SobolDesign, sobol_design
from ..tasks.sensitivity.experiment import ExperimentSetup, Outputs, experiment_setups
from ..tasks.sensitivity.provenance import emulator_stands, provenance_of
from ..tasks.sensitivity.scores import Scores, Scoring, likelihood_sites, score_outputs
from ..tasks.simulation_plan import model_provenance
from ..warehouse.errors import InputError, LandauditError
from ..warehouse.results import Result, current_results
from ..warehouse.tables.sensitivity import SOBOL
from .run import Run

STAGE = "sensitivity"


def sensitivity(run: Run, only: str | None = None) -> None:
    """Bring every experiment up to date, or compute `only` that one afresh."""
    experiments, results = experiment_setups(run.project), []
    if only and len(experiments) > 1:
        run.left_partial.add(STAGE)
    for name, setup in experiments.items():
        try:
            if only in (None, name) and (result := _update(run, setup, is_asked_for=only is not None)):
                results.append(result)
        except LandauditError as error:
            run.fail(f"sensitivity.{name}: {error}")
    run.warehouse.publish(STAGE, results, keep=[(name,) for name in experiments])


def _update(run: Run, setup: ExperimentSetup, is_asked_for: bool) -> Result | None:
    subject, wanted = (setup.name,), provenance_of(run.warehouse, setup)
    if setup.kind == "built-in":
        wanted["model"] = model_provenance(run.warehouse, run.project, setup.model) | {
            "forcing_version": None
        }
    if not is_asked_for and not run.outdated(
        STAGE,
        {subject: wanted},
        lambda _, stored: setup.kind == "emulator" and emulator_stands(run.warehouse, stored, wanted),
    ):
        return None
    if setup.kind != "outside" or setup.keys.command or design_files.output_files(setup):
        return screening.as_result(setup, wanted, _compute(run, setup))
    setup.design()  # a mistake in the section should not wait for the outputs
    reason = f"there are no outputs in {design_files.outputs_location(setup)}"
    if is_asked_for:
        raise InputError(f"{reason}; run the parameter sets of `landaudit sensitivity design` first")
    if subject in current_results(run.warehouse, STAGE):  # its outputs have been archived
        return None
    return screening.as_result(setup, wanted, screening.waiting_rows(setup, reason))


def _compute(run: Run, setup: ExperimentSetup) -> dict[str, Rows]:
    if setup.kind == "emulator":
        from ..tasks.sensitivity.emulator import screen_emulator

        call = (run.warehouse, setup, screening.targets_of(run.warehouse, setup))
        (by_target,) = run.map(screen_emulator, [call], f"Emulating {setup.model}")
        return by_target
    if setup.kind == "built-in":
        from ..tasks.sensitivity.builtin import BuiltInOutputs

        design, targets = setup.design(), screening.targets_of(run.warehouse, setup)
        outputs = partial(BuiltInOutputs, run.warehouse, setup, targets, design.space.names)
        return _screen(run, setup, design, lambda runs, _: outputs(runs))
    with _scratch(setup) as scratch:
        if not setup.keys.command:
            return _screen_files(run, setup, design_files.output_files(setup), scratch)
        design = setup.design()
        return _screen(run, setup, design, partial(_command_outputs, run, setup, design, scratch))


def _screen(
    run: Run,
    setup: ExperimentSetup,
    design: Design,
    answer: Callable[[np.ndarray, int], Outputs],
    sobol: SobolDesign | None = None,
) -> dict[str, Rows]:
    """Morris, then Sobol on what it selected. `answer` takes parameter sets and the first one's run number.

    A user who makes the runs has already run the Sobol design, if any: that is `sobol`.
    """
    scores = _score(run, setup, answer(design.runs, 1), calibrate=True)
    by_target = screening.analyse_targets(setup, design, scores)
    if note := screening.failures_note(design, scores):
        run.say(f"sensitivity.{setup.name}: {note}")
    selected = screening.selected_parameters(by_target)
    if setup.sobol_samples and selected and (setup.kind == "built-in" or setup.keys.command):
        sobol = sobol_design(setup, design, selected)
    if sobol:
        names = design.space.group_names
        scores = _score(run, setup, answer(sobol.runs, len(design.runs) + 1), calibrate=False)
        for target in scores.keys() & by_target.keys():
            by_target[target][SOBOL] = sobol_rows(setup, [names[g] for g in sobol.groups], scores[target])
    return by_target


def _score(run: Run, setup: ExperimentSetup, outputs: Outputs, calibrate: bool) -> dict[str, Scores]:
    """Every location's metrics by target: the outlet's first, since the others share its classes."""
    sites = setup.chosen_sites(outputs.sites)
    scoring = Scoring(likelihood_sites(run.warehouse, setup, sites) if calibrate else None)
    description = f"Screening {setup.name}" if calibrate else f"Sobol indices of {setup.name}"
    by_target: dict[str, Scores] = defaultdict(Scores)
    is_local = setup.kind == "outside"
    for batches in screening.rounds(setup, sites, CORES if is_local else run.slots):
        calls = [(run.warehouse, setup, outputs, batch, scoring) for batch in batches]
        for found in run.map(score_outputs, calls, description, local=is_local):
            for target, scores in found.items():
                by_target[target].extend(scores)
        scoring = replace(scoring, outlet_classes={t: its.outlet_classes for t, its in by_target.items()})
    return dict(by_target)


def _screen_files(run: Run, setup: ExperimentSetup, files: list[Path], scratch: Path) -> dict[str, Rows]:
    from ..tasks.sensitivity.outside import OutputStore, OutsideOutputs

    design, sobol = design_files.recorded_design(setup), design_files.recorded_sobol_design(setup)
    total = len(design.runs) + (len(sobol.runs) if sobol else 0)
    run.say(f"Reading the outputs of {setup.name} ({len(files)} files)")
    store = OutputStore(setup, run.warehouse.sql("from sites"), files, total, scratch)
    has_sobol = max(store.runs_seen, default=0) > len(design.runs)
    return _screen(
        run,
        setup,
        design,
        lambda runs, first: OutsideOutputs(store, range(first, first + len(runs)), {}),
        sobol if has_sobol else None,
    )


def _command_outputs(
    run: Run, setup: ExperimentSetup, design: Design, scratch: Path, runs: np.ndarray, first: int
) -> Outputs:
    from ..tasks.sensitivity.outside import OutputStore, OutsideOutputs

    names = design.space.names
    paths = output_paths(setup, names, runs, first)
    due = [number for number, path in paths.items() if not path.exists()]
    calls = [(setup, names, runs[number - first], number, paths[number]) for number in due]
    outcomes = zip(run.map(run_command, calls, f"Running {setup.name}", local=True), due, strict=True)
    problems = {number: problem for problem, number in outcomes if problem}
    (folder := scratch / str(first)).mkdir()
    files = [path for path in paths.values() if path.exists()]
    store = OutputStore(setup, run.warehouse.sql("from sites"), files, first + len(runs) - 1, folder)
    return OutsideOutputs(store, range(first, first + len(runs)), problems)


@contextmanager
def _scratch(setup: ExperimentSetup) -> Iterator[Path]:
    """Beside the warehouse, since the system's temporary folder is often held in memory."""
    folder = setup.project.warehouse_folder / ".sensitivity"
    shutil.rmtree(folder, ignore_errors=True)  # a killed run's; we hold the lock
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
