"""The `sensitivity` stage: recompute each experiment whose inputs have changed."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..lib.sensitivity.design import Design
from ..tasks.runtime import CORES, flow
from ..tasks.sensitivity import design_files
from ..tasks.sensitivity.analysis import Rows, analyse, sobol_rows
from ..tasks.sensitivity.command import command_version, output_paths, run_command
from ..tasks.sensitivity.design_files import SobolDesign, sobol_design
from ..tasks.sensitivity.plan import Outputs, Plan, plans
from ..tasks.sensitivity.scores import Scores, Scoring, likelihood_sites, score_outputs
from ..warehouse.errors import InputError, LandauditError
from ..warehouse.pairing import observation_sources
from ..warehouse.parameters import parameters_version
from ..warehouse.project.sensitivity import SCREENED_TARGETS
from ..warehouse.results import METHODS, DataVersions, Result, StoredResult, current_results, fingerprint
from ..warehouse.tables.sensitivity import EXPERIMENTS, SELECTION, SOBOL
from ..warehouse.variables import WEATHER
from .ingest import ingest
from .pipeline import run_as_subflows
from .run import Run
from .simulate import model_provenance

STAGE = "sensitivity"
EMULATOR_TOLERANCE = 0.05
"""The share of its data that must be new or revised before an emulator is trained again."""
_SITES_PER_TASK = 16


def sensitivity(run: Run, only: str | None = None) -> None:
    """Bring every experiment up to date, or compute `only` that one afresh."""
    wanted, stored, results = plans(run.project), current_results(run.warehouse, STAGE), []
    for name, plan in wanted.items():
        if only not in (None, name):
            continue
        try:
            before, provenance = stored.get((name,)), _provenance(run, plan)
            if only or not (before and _is_current(run, plan, before, provenance)):
                by_target = _compute(run, plan, is_first=before is None, is_asked_for=only is not None)
                results += [] if by_target is None else [_result(plan, provenance, by_target)]
        except LandauditError as error:
            run.fail(f"sensitivity.{name}: {error}")
    run.warehouse.publish(STAGE, results, keep=[(name,) for name in wanted])


@flow(name="landaudit-experiment", flow_run_name="{name}")
def analyze_experiment(folder: str, name: str) -> None:
    """Take in new observations, then compute one experiment."""
    stage = update_wrapper(partial(sensitivity, only=name), sensitivity)
    run_as_subflows(folder, "sensitivity analyze", [ingest, stage])


def _provenance(run: Run, plan: Plan) -> dict[str, Any]:
    project, keys = run.project, plan.keys
    provenance: dict[str, Any] = {
        "method": METHODS["emulator" if plan.kind == "emulator" else STAGE],
        "settings": keys.model_dump(exclude_unset=True),
        "step_seconds": plan.step_seconds,
    }
    observed = [*(keys.targets or SCREENED_TARGETS), "nitrogen"]
    reads = dict.fromkeys(project.observations, observed)
    clocks = run.warehouse.sql("select site, utc_offset_hours from sites order by site").rows()
    gauges = None
    if plan.kind != "emulator":
        gauges = [observation_sources(run.warehouse, project, variable) for variable in observed]
    provenance["sites"] = fingerprint([clocks, gauges])
    if plan.kind == "emulator":
        model = project.models[plan.model]
        reads = {plan.model: observed, model.forcing: list(WEATHER)}
        provenance["parameters"] = parameters_version(run.warehouse, model.parameters)
    elif plan.kind == "built-in":
        reads[project.models[plan.model].forcing] = list(WEATHER)
        provenance["model"] = model_provenance(run, plan.model) | {"forcing_version": None}
    elif keys.command:
        provenance["outputs"] = command_version(plan)
    else:
        provenance["outputs"] = design_files.files_version(project.folder, design_files.output_files(plan))
    # Days after the scored period change nothing.
    last = min(keys.end or date.max, date.max - timedelta(days=2)) + timedelta(days=2)
    query = "select max(run_id) from changes where dataset = ? and variable in ? and first < ?::date"
    provenance["data"] = [
        [name, run.warehouse.sql(query, [name, v, last]).item()] for name, v in reads.items()
    ]
    return provenance


def _is_current(run: Run, plan: Plan, before: StoredResult, provenance: dict[str, Any]) -> bool:
    if before.is_from(provenance):
        return True
    earlier = before.provenance["data"]
    is_only_newer = before.is_from(provenance | {"data": earlier}) and list(dict(earlier)) == list(
        dict(provenance["data"])
    )
    if plan.kind != "emulator" or run.retrain or not is_only_newer:
        return False
    query = """select sum(n_added + n_revised) filter (run_id > $run) / sum(n_added) filter (run_id <= $run)
        from changes where dataset = $dataset having bool_or(run_id > $run)"""
    shares = [
        run.warehouse.sql(query, {"dataset": name, "run": version or 0}).rows() for name, version in earlier
    ]
    return all(share is not None and share < EMULATOR_TOLERANCE for rows in shares for (share,) in rows)


def _compute(run: Run, plan: Plan, is_first: bool, is_asked_for: bool) -> dict[str, Rows] | None:
    """Rows by target, or None to leave the stored result as it is."""
    versions = DataVersions(run.warehouse)
    if plan.kind == "emulator":
        from ..tasks.sensitivity.emulator import screen_emulator

        targets = [t for t in plan.keys.targets or SCREENED_TARGETS if t in versions.variables(plan.model)]
        (by_target,) = run.map(screen_emulator, [(run.warehouse, plan, targets)], f"Emulating {plan.model}")
        return by_target
    if plan.kind == "built-in":
        from ..tasks.sensitivity.builtin import BuiltInOutputs

        observed = [t for t in SCREENED_TARGETS if versions.of(run.project.observations, [t])]
        chosen, design = plan.keys.targets or observed or SCREENED_TARGETS, plan.design()
        return _screen(
            run,
            plan,
            design,
            lambda runs, _: BuiltInOutputs(run.warehouse, plan, chosen, design.space.names, runs),
        )
    if plan.keys.command:
        with _scratch(plan) as scratch:
            design = plan.design()
            return _screen(
                run, plan, design, lambda *runs: _command_outputs(run, plan, design, scratch, *runs)
            )
    if files := design_files.output_files(plan):
        with _scratch(plan) as scratch:
            return _screen_files(run, plan, files, scratch)
    plan.design()  # a mistake in the section should not wait for the outputs
    reason = f"there are no outputs in {design_files.outputs_location(plan)}"
    if is_asked_for:
        raise InputError(f"{reason}; run the parameter sets of `landaudit sensitivity design` first")
    waiting = {EXPERIMENTS: pl.DataFrame([{"kind": plan.kind, "status": "waiting", "reason": reason}])}
    return {(plan.keys.targets or [""])[0]: waiting} if is_first else None


def _screen(
    run: Run,
    plan: Plan,
    design: Design,
    answer: Callable[[np.ndarray, int], Outputs],
    sobol: SobolDesign | None = None,
) -> dict[str, Rows]:
    """Morris, then Sobol on what it selected. `answer` takes parameter sets and the first one's run number.

    A user who makes the runs has already run the Sobol design, if any: that is `sobol`.
    """
    scores = _score(run, plan, answer(design.runs, 1), calibrate=True)
    absent = [target for target in plan.keys.targets or SCREENED_TARGETS if target not in scores]
    if not scores or (absent and plan.keys.targets):
        raise InputError(f"the model's output has no {' or '.join(absent)} in the scored period")
    by_target = {target: analyse(plan, design, own) for target, own in scores.items()}
    if failed := {row: own.causes[row] for own in scores.values() for row in own.failed}:
        run.say(
            f"sensitivity.{plan.name}: {len(failed)} of {len(design.runs)} runs failed and are left out "
            f"(see `sensitivity_failures`); run {min(failed) + 1}: {failed[min(failed)]}"
        )

    selected = {
        name for rows in by_target.values() for name in rows[SELECTION].filter("is_selected")["parameter"]
    }
    if plan.sobol_samples and selected and (plan.kind == "built-in" or plan.keys.command):
        sobol = sobol_design(plan, design, selected)
    if sobol:
        names = design.space.group_names
        scores = _score(run, plan, answer(sobol.runs, len(design.runs) + 1), calibrate=False)
        for target in scores.keys() & by_target.keys():
            by_target[target][SOBOL] = sobol_rows(plan, [names[g] for g in sobol.groups], scores[target])
    return by_target


def _score(run: Run, plan: Plan, outputs: Outputs, calibrate: bool) -> dict[str, Scores]:
    """Every location's metrics by target: the outlet's first, since the others share its classes."""
    sites = plan.chosen_sites(outputs.sites)
    scoring = Scoring(likelihood_sites(run.warehouse, plan, sites) if calibrate else None)
    description = f"Screening {plan.name}" if calibrate else f"Sobol indices of {plan.name}"
    by_target: dict[str, Scores] = defaultdict(Scores)
    n_outlets, is_local = int(bool(plan.keys.outlet)), plan.kind == "outside"
    for group in (sites[:n_outlets], sites[n_outlets:]):
        size = min(len(group) // (CORES if is_local else run.slots), _SITES_PER_TASK) or 1
        batches = [group[start : start + size] for start in range(0, len(group), size)]
        calls = [(run.warehouse, plan, outputs, batch, scoring) for batch in batches]
        for found in run.map(score_outputs, calls, description, local=is_local):
            for target, scores in found.items():
                by_target[target].extend(scores)
        scoring = replace(scoring, outlet_classes={t: its.outlet_classes for t, its in by_target.items()})
    return dict(by_target)


def _screen_files(run: Run, plan: Plan, files: list[Path], scratch: Path) -> dict[str, Rows]:
    from ..tasks.sensitivity.outside import OutputStore, OutsideOutputs

    design, sobol = design_files.recorded_design(plan), design_files.recorded_sobol_design(plan)
    total = len(design.runs) + (len(sobol.runs) if sobol else 0)
    run.say(f"Reading the outputs of {plan.name} ({len(files)} files)")
    store = OutputStore(plan, run.warehouse.sql("from sites"), files, total, scratch)
    has_sobol = max(store.runs_seen, default=0) > len(design.runs)
    return _screen(
        run,
        plan,
        design,
        lambda runs, first: OutsideOutputs(store, range(first, first + len(runs)), {}),
        sobol if has_sobol else None,
    )


def _command_outputs(
    run: Run, plan: Plan, design: Design, scratch: Path, runs: np.ndarray, first: int
) -> Outputs:
    from ..tasks.sensitivity.outside import OutputStore, OutsideOutputs

    names = design.space.names
    paths = output_paths(plan, names, runs, first)
    due = [number for number, path in paths.items() if not path.exists()]
    calls = [(plan, names, runs[number - first], number, paths[number]) for number in due]
    outcomes = zip(run.map(run_command, calls, f"Running {plan.name}", local=True), due, strict=True)
    problems = {number: problem for problem, number in outcomes if problem}
    (folder := scratch / str(first)).mkdir()
    files = [path for path in paths.values() if path.exists()]
    store = OutputStore(plan, run.warehouse.sql("from sites"), files, first + len(runs) - 1, folder)
    return OutsideOutputs(store, range(first, first + len(runs)), problems)


@contextmanager
def _scratch(plan: Plan) -> Iterator[Path]:
    """Beside the warehouse, since the system's temporary folder is often held in memory."""
    folder = plan.project.warehouse_folder / ".sensitivity"
    shutil.rmtree(folder, ignore_errors=True)  # a killed run's; we hold the lock
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def _result(plan: Plan, provenance: dict[str, Any], by_target: dict[str, Rows]) -> Result:
    frames: dict[Any, list[pl.DataFrame]] = {}
    for target, rows in by_target.items():
        labels = {"experiment": plan.name, "model": plan.model, "target": target or None}
        for table, frame in rows.items():
            if not frame.is_empty():
                labelled = frame.with_columns(pl.lit(value).alias(name) for name, value in labels.items())
                frames.setdefault(table, []).append(table.conform(labelled))
    return Result((plan.name,), provenance, {table: pl.concat(parts) for table, parts in frames.items()})
