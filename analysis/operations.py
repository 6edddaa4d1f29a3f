"""What is really running, which schedules are in force, and which results lag behind."""

from collections.abc import Collection, Mapping
from datetime import datetime

import polars as pl
from cronsim import CronSim

from ..warehouse import Snapshot
from ..warehouse.heartbeat import RUN, SERVE, facts_if_alive
from ..warehouse.manifest import read_manifest
from ..warehouse.project import Project
from ..warehouse.results import current_results
from .wording import listed

KILLED = "killed"
NO_SCHEDULE = "No run is scheduled, because `landaudit serve` is not running."

_RESULTS = {
    "simulate": "the built-in model's output",
    "benchmark": "the scores",
    "monitor": "the verdicts and trends",
    "split": "the split of the missing information",
    "paper": "the results of method `paper`",
    "attribution": "the ranking of inputs",
    "sensitivity": "the sensitivities",
    "conditionals": "the conditionals",
}


def runs(snapshot: Snapshot) -> pl.DataFrame:
    """The rows of `runs`, the latest first. A run whose process died has the status `killed`."""
    rows = snapshot.sql("from runs order by run_id desc")
    is_dead = pl.col("status") == "interrupted"
    if "running" in rows["status"]:
        alive = (facts_if_alive(snapshot.root, RUN) or {}).get("run_id")
        if alive != rows[0, "run_id"] and read_manifest(snapshot.root).number == snapshot.number:
            is_dead |= pl.col("status") == "running"  # it did not simply end after this snapshot
    return rows.with_columns(
        status=pl.when(is_dead & pl.col("finished").is_null()).then(pl.lit(KILLED)).otherwise("status")
    )


def cron_lines(project: Project) -> dict[str, str]:
    """The schedules that the project file turns on, by name."""
    return {name: line for name, line in project.schedules.model_dump().items() if line}


def schedules_in_force(snapshot: Snapshot) -> dict[str, str] | None:
    """The cron lines that `serve` is following now, or None if it is not running."""
    return facts_if_alive(snapshot.root, SERVE)


def next_run_sentence(in_force: Mapping[str, str] | None, now: datetime) -> str:
    if in_force is None:
        return NO_SCHEDULE
    times = [(time, name) for name, line in in_force.items() if (time := next(CronSim(line, now), None))]
    if not times:
        return "`landaudit serve` is running, but every schedule is turned off."
    time, name = min(times)
    return f"The next scheduled run is `{name}`, on {time:%Y-%m-%d} at {time:%H:%M} UTC."


def overdue(snapshot: Snapshot, project: Project, now: datetime) -> list[str]:
    """The schedules whose last due time has passed without a run that reached its end."""
    query = "select command, max(started) from runs where status in ('completed', 'failed') group by command"
    last_run = dict(snapshot.sql(query).iter_rows())
    return [
        name
        for name, line in cron_lines(project).items()
        if name not in last_run or last_run[name] < next(CronSim(line, now, reverse=True))
    ]


def out_of_date_sentences(
    snapshot: Snapshot, project: Project, stages: Collection[str] | None = None
) -> list[str]:
    """Why the results of `stages`, or of any stage, do not match the data or the project file."""
    sentences = []
    marks = snapshot.sql("select stage, run_id from out_of_date order by stage").rows()
    if marks := [(stage, run) for stage, run in marks if stages is None or stage in stages]:
        names = listed([_RESULTS.get(stage, f"the results of `{stage}`") for stage, _ in marks])
        first = min(run for _, run in marks)
        sentences.append(f"Run {first} stored new data or scores, which are not yet part of {names}.")
    if (stages is None or "monitor" in stages) and _has_other_rules(snapshot, project):
        sentences.append(
            "The versions, the baseline or a margin have been changed since the verdicts were given."
        )
    return sentences


def _has_other_rules(snapshot: Snapshot, project: Project) -> bool:
    margins = project.verdicts.model_dump().items()
    return any(
        model not in project.models
        or stored.provenance["baseline"] != project.baseline
        or any(stored.provenance["settings"].get(key, value) != value for key, value in margins)
        for (model,), stored in current_results(snapshot, "comparisons").items()
    )
