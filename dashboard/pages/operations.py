"""What has run, what came in, and what runs next?"""

from datetime import UTC, datetime

import polars as pl
from cronsim import CronSim

from ...analysis import operations
from .. import markup, words
from ..canvas import Canvas, Page
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.style import GREY, LOSS, faded
from ..store import Store

_MOST_ROWS = 100
_FEW_ROWS = 15
_FILES = """select section, dataset, path, status, cause, notes, n_values, bytes, read_at
    from files order by read_at desc, dataset, path"""


def draw(canvas: Canvas, store: Store) -> None:
    if store.runs.is_empty():
        canvas.empty("Nothing has run yet.")
        _schedules(canvas, store)
        return
    files = store.sql(_FILES)
    if len(refused := files.filter(status="refused")):
        with canvas.card(
            f"Refused files ({len(refused):,})", "Nothing was taken from these. Mend them and run again."
        ):
            listed = refused.head(_MOST_ROWS)["dataset", "path", "cause"].rows()
            canvas.html(
                markup.entries(
                    (markup.join([markup.strong(path), markup.lesser(name)]), cause, "")
                    for name, path, cause in listed
                )
            )
            _rest(canvas, refused, "refused-files")
    _runs(canvas, store)
    with canvas.row():
        _timings(canvas, store)
        _schedules(canvas, store)
    taken = files.filter(pl.col("status") != "refused")
    with canvas.card(
        f"Ingested files ({len(taken):,})",
        "The latest readings first. An archived file has gone, and its data stays.",
    ):
        if taken.is_empty():
            canvas.empty("No file has been ingested.", "landaudit ingest")
            return
        rows = (
            [
                markup.join([row["path"], row["notes"] and markup.lesser(row["notes"])]),
                row["dataset"],
                markup.state(row["status"]),
                row["n_values"],
                words.moment(row["read_at"]),
            ]
            for row in taken.head(_MOST_ROWS).to_dicts()
        )
        canvas.html(
            markup.table(
                ["File", "Dataset", "Status", "Values", "Read"], rows, is_whole=len(taken) <= _FEW_ROWS
            )
        )
        _rest(canvas, taken.drop("cause"), "files")


def _runs(canvas: Canvas, store: Store) -> None:
    rows = [
        [
            str(run["run_id"]),
            markup.join([run["command"], run["message"] and markup.lesser(run["message"][:1000])]),
            markup.state("this report's run" if run["run_id"] == store.writing_run else run["status"]),
            words.moment(run["started"]),
            run["finished"]
            and markup.figures(words.duration((run["finished"] - run["started"]).total_seconds())),
            run["regressions_trained"],
        ]
        for run in store.runs.head(_MOST_ROWS).to_dicts()
    ]
    with canvas.card(
        "Runs", "Data, scores and verdicts appear together. The slower results follow, stage by stage."
    ):
        canvas.html(
            markup.table(
                ["Run", "Command", "Status", "Started", "Took", "Regressions trained"],
                rows,
                is_whole=len(rows) <= _FEW_ROWS,
            )
        )
        _rest(canvas, store.runs, "runs")


def _timings(canvas: Canvas, store: Store) -> None:
    stages = store.sql("from stages where status <> 'planned'")
    timed = store.runs.join(stages, on="run_id", how="semi", maintain_order="left").head(_MOST_ROWS)
    if timed.is_empty():
        return
    with canvas.card("Time by stage"):
        options = {str(run): f"{run} · {command}" for run, command in timed["run_id", "command"].rows()}
        rows = stages.filter(run_id=int(canvas.choose("run", "Run", options)))
        # A stage may come twice in a run, as `alerts` does.
        rows = rows.group_by("stage", maintain_order=True).agg(pl.sum("seconds"), pl.max("status"))
        labels = [
            words.capital(stage) + " (failed)" * (status == "failed")
            for stage, status in rows["stage", "status"].rows()
        ]
        colours = [LOSS if status == "failed" else faded(GREY, 0.7) for status in rows["status"]]
        canvas.figure(bars.bars(labels, [Estimates("Seconds", rows, "seconds", colours)], "Time (s)"))


def _schedules(canvas: Canvas, store: Store) -> None:
    in_force, now = operations.schedules_in_force(store.snapshot), datetime.now(UTC)
    rows = []
    for name, written in store.project.schedules.model_dump().items():
        line = written if in_force is None else in_force.get(name, "")
        times = CronSim(line, now) if line else None
        when = [times.explain(), markup.lesser(markup.code(line))] if times else ["Off"]
        if line != written:
            when.append(markup.lesser("The project file has another line, which is not in force yet."))
        upcoming = words.moment(next(times, None) if times else None)
        if times and in_force is None:
            upcoming = "Not scheduled"
        rows.append([words.capital(name), markup.join(when), upcoming])
    with canvas.card("Schedules", markup.with_code(operations.next_run_sentence(in_force, now))):
        canvas.html(markup.table(["Schedule", "When (UTC)", "Next"], rows))


def _rest(canvas: Canvas, rows: pl.DataFrame, name: str) -> None:
    if len(rows) > _MOST_ROWS:
        canvas.note(f"The latest {_MOST_ROWS} of {len(rows):,}.")
    canvas.download(rows, name)


PAGE = Page("Operations", "schedule", "Runs, files and schedules.", draw)
