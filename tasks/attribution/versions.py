"""The task that gives the rows of `input_information` and `ladder` for the versions of one study."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ...analysis.judging import estimate_columns
from ...lib.benchmark.attribution import Contribution, forcing_contributions, parameter_contributions
from ...lib.benchmark.folds import sketch
from ...lib.benchmark.intervals import Estimate
from ...lib.benchmark.ladder import RUNGS, Ladder
from ...lib.benchmark.panel import Excerpt, Panel, sampled_rows
from ...lib.benchmark.parameter_columns import parameter_columns, parameter_group
from ...lib.benchmark.parameter_efficiency import efficiency
from ...lib.benchmark.pooled import Parameters
from ...warehouse import Snapshot
from ...warehouse.project import Project
from ...warehouse.schema import Table
from ...warehouse.tables.attribution import INPUT_INFORMATION, LADDER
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
    study = Study.open(snapshot, project, target, forcing)
    panel, pooled, simulated = _draw_panels(study, models)
    if not panel.stations or not panel.fold.any():  # nothing can be held out
        return {model: {} for model in models}
    ladder = Ladder(panel, project.benchmark.seed)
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
            scores = scores_with_random_others(study, model, pooled, choices)
            for row, each, nats in zip(rows, its_inputs, scores, strict=True):
                row |= _ends("efficiency", efficiency(pooled, nats, each.contribution.nats_alone))
        by_table = {INPUT_INFORMATION: of_forcing + rows, LADDER: _contests(ladder, simulated[model])}
        tables[model] = {
            table: pl.DataFrame(
                [{"model": model, "target": target, **row} for row in its], infer_schema_length=None
            )
            for table, its in by_table.items()
        }
    return tables


def _draw_panels(study: Study, models: list[str]) -> tuple[Panel, Panel, dict[str, list[np.ndarray]]]:
    """The larger panel and the smaller, and each version's output at each station of the larger."""
    sketches, n_usable = [], 0
    for station in (station for some in study.slices() for station in some.stations):
        sketches.append(sketch(station))
        n_usable += len(station.usable)
    larger, smaller, seed = [], [], study.project.benchmark.seed
    simulated: dict[str, list[np.ndarray]] = {model: [] for model in models}
    for some in study.slices():
        rows = {s.name: sampled_rows(s, _STATION_ROWS, n_usable, seed) for s in some.stations}
        larger += [Excerpt.of(s, rows[s.name]) for s in some.stations]
        smaller += [Excerpt.of(s, sampled_rows(s, _POOLED_ROWS, n_usable, seed)) for s in some.stations]
        for model in models:
            y = some.simulated(model)
            simulated[model] += [y[site][its] if site in y else its * np.nan for site, its in rows.items()]
    groups, bins = study.groups(sketches), study.bins
    return Panel(larger, groups, bins), Panel(smaller, groups, bins), simulated


def _parameters(panel: Panel, parameters: Mapping[str, Parameters]) -> list[_Input]:
    """Each parameter and each group; none where stations are too few to hold out, or have no parameters."""
    parameters = {station.name: parameters[station.name] for station in panel.stations}
    known = {name for its in parameters.values() for name, values in its.items() if np.isfinite(values).any()}
    if not known or not panel.holds_out_sites:
        return []
    parameters = {site: {n: v for n, v in its.items() if n in known} for site, its in parameters.items()}
    names, values = parameter_columns([(parameters[s.name], s.local_seconds) for s in panel.stations])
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


def _contests(ladder: Ladder, simulated: list[np.ndarray]) -> Iterator[Row]:
    panel = ladder.panel
    for rung, rows, nats, rmse in ladder.against(np.concatenate(simulated)):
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
    return estimate_columns(name, (float(np.ravel(values)[index]) for values in estimate))
