"""Runs, and the index of what they computed."""

from ..schema import RESULT_ID, RUN_ID, Column, Table

RUNS = Table(
    "runs",
    "A run",
    (
        Column("run_id", "bigint", "Number of the run, counting from 1"),
        Column("command", "text", "What was asked for"),
        Column("started", "timestamptz", "When it began"),
        Column("finished", "timestamptz", "When it ended; null while running or if it was killed"),
        Column("status", "text", "`running`, `completed`, `failed` or `interrupted`"),
        Column("regressions_trained", "bigint", "Benchmark regressions that were fitted, not reused"),
        Column("message", "text", "What went wrong, one line for each problem"),
        Column("code_version", "text", "Version of landaudit"),
        Column("snapshot", "bigint", "The warehouse as the run left it, for `sql --run`"),
    ),
)

STAGES = Table(
    "stages",
    "A stage of a run",
    (
        RUN_ID,
        Column("stage", "text", "Name of the stage"),
        Column("seconds", "double", "Time taken"),
        Column("status", "text", "`completed`, `failed`, or `planned` if its run has not finished"),
    ),
)

OUT_OF_DATE = Table(
    "out_of_date",
    "A stage that has not run since the data or the scores behind its results changed",
    (
        Column("stage", "text", "Name of the stage"),
        Column("run_id", "bigint", "The first run that made such a change"),
    ),
)

_RESULT_COLUMNS = (
    RESULT_ID,
    RUN_ID,
    Column("stage", "text", "The stage that computed it"),
    Column("subject", "text[]", "What it is about, such as a version and a target"),
    Column("fingerprint", "text", "Hash of `provenance`; the result is reused while this holds"),
    Column("provenance", "text", "JSON: the data versions, settings, seed and method version behind it"),
)

RESULTS = Table("results", "A computed result", _RESULT_COLUMNS)
CURRENT_RESULTS = Table("current_results", "The latest result of a subject in the project", _RESULT_COLUMNS)
