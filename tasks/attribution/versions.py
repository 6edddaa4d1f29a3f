"""The task that gives the rows of `input_information` and `ladder` for the versions of one study."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...lib.benchmark.attribution import Contribution, forcing_contributions, parameter_contributions
from ...lib.benchmark.intervals import Estimate
from ...lib.benchmark.ladder import RUNGS, Ladder
from ...lib.benchmark.panel import Panel
from ...lib.benchmark.parameter_columns import parameter_columns, parameter_group
from ...lib.benchmark.parameter_efficiency import efficiency
from ...lib.benchmark.pooled import Parameters
from ...lib.physics.classes import expand_classes
from ...warehouse import Snapshot
from ...warehouse.project import Project
from ...warehouse.schema import Table
from ...warehouse.tables.attribution import INPUT_INFORMATION, LADDER
from ...warehouse.variables import BIN_WIDTHS
from ..benchmark.study import Study
from ..runtime import task

# Regressions at each station need more rows than one across all of them.
_STATION_ROWS, _POOLED_ROWS = 40_000, 16_000

Row = dict[str, Any]


class _Input(NamedTuple):
    kind: str
    name: str
    members: list[str]
    contribution: Contribution


@task(name="attribution")
def attribute(
    snapshot: Snapshot, project: Project, target: str, forcing: str, models: list[str]
) -> dict[str, dict[Table, pl.DataFrame]]:
    """Each version's rows. What does not depend on the version is computed once."""
    study, seed = Study.read(snapshot, project, target, forcing), project.benchmark.seed
    if not study.stations:
        return {model: {} for model in models}
    panel, pooled = (
        Panel.draw(study.stations, study.groups, BIN_WIDTHS[target], size, seed)
        for size in (_STATION_ROWS, _POOLED_ROWS)
    )
    if not panel.fold.any():  # nothing can be held out
        return {model: {} for model in models}
    ladder = Ladder(panel, seed)
    of_forcing = [_row(panel, _Input("forcing", n, [], c)) for n, c in forcing_contributions(panel).items()]
    parameter_sets = {project.models[model].parameters for model in models}
    inputs = {name: _parameters(pooled, study.parameters(name)) for name in parameter_sets}
    tables = {}
    for model in models:
        its_inputs = inputs[project.models[model].parameters]
        rows = [_row(pooled, each) for each in its_inputs]
        if project.models[model].run and its_inputs:
            from .builtin import scores_with_random_others  # most projects need not load the model

            choices = [each.members for each in its_inputs]
            scores = scores_with_random_others(project, model, study, pooled, choices)
            for row, each, nats in zip(rows, its_inputs, scores, strict=True):
                row |= _ends("efficiency", efficiency(pooled, nats, each.contribution.nats_alone))
        by_table = {INPUT_INFORMATION: of_forcing + rows, LADDER: _contests(ladder, study.simulated(model))}
        tables[model] = {
            table: pl.DataFrame(
                [{"model": model, "target": target, **row} for row in its], infer_schema_length=None
            )
            for table, its in by_table.items()
        }
    return tables


def _parameters(panel: Panel, parameters: Mapping[str, Parameters]) -> list[_Input]:
    """Each parameter and each group; none where stations are too few to hold out, or have no parameters."""
    known = {name for its in parameters.values() for name, values in its.items() if np.isfinite(values).any()}
    if not known or not panel.holds_out_sites:
        return []
    parameters = {site: {n: v for n, v in its.items() if n in known} for site, its in parameters.items()}
    with suppress(ValueError):  # classes of another scheme stay numbers, as they are in the benchmark
        parameters = {site: expand_classes(its) for site, its in parameters.items()}
    by_station = zip(panel.stations, panel.rows, strict=True)
    names, values = parameter_columns([(parameters[s.name], s.local_seconds[rows]) for s, rows in by_station])
    members = {("parameter", name): [name] for name in names}
    for name in names:
        members.setdefault(("group", parameter_group(name)), []).append(name)
    found = parameter_contributions(panel, names, values, list(members.values()))
    return [_Input(*key, its, each) for (key, its), each in zip(members.items(), found, strict=True)]


def _row(panel: Panel, each: _Input) -> Row:
    return {
        "kind": each.kind,
        "name": each.name,
        "parameter_group": parameter_group(each.name) if each.kind == "parameter" else None,
        "n": len(panel.site),
        "n_sites": len(panel.stations),
        **_ends("added_nats", each.contribution.added),
        **_ends("lost_nats", each.contribution.lost),
    }


def _contests(ladder: Ladder, simulated: Mapping[str, np.ndarray]) -> Iterator[Row]:
    panel = ladder.panel
    output = panel.gather(lambda s, rows: simulated[s.name][rows] if s.name in simulated else rows * np.nan)
    for rung, rows, nats, rmse in ladder.against(output):
        row: Row = {"rung": rung, "benchmark": RUNGS[rung], "n": int(rows.sum())}
        row |= {"n_sites": len(np.unique(panel.site[rows]))}
        for index, name in enumerate(("benchmark_nats", "model_nats", "difference_nats")):
            row |= _ends(name, nats, index)
        row |= {
            "benchmark_rmse": rmse.value[0],
            "model_rmse": rmse.value[1],
            **_ends("difference_rmse", rmse, 2),
        }
        yield row | {"outcome": "wins" if nats.low[2] > 0 else "loses" if nats.high[2] < 0 else "ties"}


def _ends(name: str, estimate: Estimate, index: int = 0) -> dict[str, float]:
    ends = (float(np.ravel(values)[index]) for values in estimate[:3])
    return dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))
