"""What is wrong now. An alert is open for as long as its condition is found."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime

from ...warehouse import Snapshot
from ...warehouse.project import Project
from ...warehouse.project.datasets import SERVICES
from .condition import Condition
from .feeds import stale_feeds

_SCORE_NAMES = {"reference_nats": "information", "reference_anomaly_nats": "anomaly information"}
_MOST_PROBLEMS = 5

_JUDGED = {
    "worse version": "select distinct model, target from comparisons",
    "unusable output": "select distinct model, target from trends",
    "loss of skill": "select distinct model, target from trends",
}
_NOT_JUDGED = "The latest run could not check this again, so the earlier finding stands. "

_RUNS = """select run_id, command, status = 'interrupted' and finished is null, status = 'interrupted',
        message, coalesce(names, []), coalesce(failed, [])
    from runs left join (select run_id, list(stage) as names, list(stage) filter (status = 'failed') as failed
        from stages group by run_id) using (run_id)
    order by run_id"""


def current_conditions(
    snapshot: Snapshot, project: Project, run_id: int, faults: Sequence[str] | None, now: datetime
) -> list[Condition]:
    """`run_id` is the run in progress, and `faults` are its problems other than refused files.

    They are None while it has work ahead. Alerts of failed runs then stay as they are.
    """
    return [
        *worse_versions(snapshot),
        *unusable_output(snapshot),
        *worse_droughts(snapshot),
        *skill_losses(snapshot),
        *not_judged_again(snapshot, project),
        *stale_feeds(snapshot, project, now),
        *refused_files(snapshot),
        *(_open(snapshot, "failed run") if faults is None else failed_runs(snapshot, run_id, faults)),
    ]


def _open(snapshot: Snapshot, kind: str) -> list[Condition]:
    query = "select kind, subject, message, onset from alerts where kind = ? and cleared is null order by all"
    return [Condition(*row) for row in snapshot.sql(query, [kind]).iter_rows()]


def worse_versions(snapshot: Snapshot) -> Iterator[Condition]:
    query = (
        "select model, baseline, target, reason, cause from comparisons where verdict = 'worse' order by all"
    )
    for model, baseline, target, reason, cause in snapshot.sql(query).iter_rows():
        reason = reason.removeprefix("Worse: ")
        yield Condition.of(
            "worse version",
            f"{model}, {target}",
            f"{model} is worse than {baseline} for {target}: {reason} Cause: {cause}.",
            f"keep {baseline} in use for now. Run `{shlex.join(['landaudit', 'compare', baseline, model])}` "
            "to see at which stations and in which seasons the new version loses.",
        )


def unusable_output(snapshot: Snapshot) -> Iterator[Condition]:
    query = "select model, target, message from output_gaps where is_serious order by all"
    for model, target, message in snapshot.sql(query).iter_rows():
        advice = "find why the model gives no usable value at those steps, and deliver its output again."
        yield Condition.of("unusable output", f"{model}, {target}", message, advice)


def worse_droughts(snapshot: Snapshot) -> Iterator[Condition]:
    query = """select model, baseline, target, string_agg(reason, ' ' order by reference)
        from drought_comparisons where verdict = 'worse' group by all order by all"""
    for model, baseline, target, reasons in snapshot.sql(query).iter_rows():
        yield Condition.of(
            "worse drought",
            f"{model}, {target}",
            f"{model} gives worse drought categories than {baseline} from {target}. {reasons}",
            f"run `{shlex.join(['landaudit', 'compare', baseline, model])}` to see at which stations and in "
            "which seasons the categories differ.",
        )


def skill_losses(snapshot: Snapshot) -> Iterator[Condition]:
    for row in snapshot.sql("from skill_losses order by model, target").iter_rows(named=True):
        if row["score"] == "rmse":
            change = f"its root-mean-square error (RMSE) is up by {row['loss']:.0%}"
        else:
            change = f"its {_SCORE_NAMES[row['score']]} is down by {row['loss']:.2f} nats"
        yield Condition.of(
            "loss of skill",
            f"{row['model']}, {row['target']}",
            f"{row['model']} has lost skill for {row['target']} since {row['onset']:%Y-%m}: {change}, "
            f"measured against {row['baseline'] or 'its own history'}.",
            f"find out what changed around {row['onset']:%Y-%m} in the model, in its forcing or at the "
            "stations. The Trends page of `landaudit dashboard` shows the score month by month.",
            row["onset"],
        )


def not_judged_again(snapshot: Snapshot, project: Project) -> Iterator[Condition]:
    """Open alerts about a version that has no result now, as after a failed benchmark. No news is no cure."""
    chosen = project.benchmark.targets
    for kind, query in _JUDGED.items():
        judged = {f"{model}, {target}" for model, target in snapshot.sql(query).iter_rows()}
        for _, subject, message, onset in _open(snapshot, kind):
            model, _, target = subject.rpartition(", ")
            is_wanted = model in project.models and (not chosen or target in chosen)
            is_own_baseline = kind == "worse version" and model == project.baseline
            if subject not in judged and is_wanted and not is_own_baseline:
                yield Condition(kind, subject, _NOT_JUDGED + message.removeprefix(_NOT_JUDGED), onset)


def refused_files(snapshot: Snapshot) -> Iterator[Condition]:
    query = "select dataset, path, cause from files where status = 'refused' order by all"
    for dataset, path, cause in snapshot.sql(query).iter_rows():
        if path in SERVICES:
            problem = f"{dataset} could not all be fetched from the service {path}: {cause}."
            advice = "mend the cause if it lies on your side. The next run asks the service again."
        else:
            problem = f"{path} ({dataset}) was refused: {cause}."
            advice = (
                "correct the file or its section in landaudit.toml, or remove the file. Then run "
                "`landaudit run`. What was stored before is still there."
            )
        yield Condition.of("refused file", f"{dataset}, {path}", problem, advice)


def failed_runs(snapshot: Snapshot, run_id: int, its_faults: Sequence[str]) -> Iterator[Condition]:
    """One condition for each monitored command whose last run failed, until its work is done cleanly.

    `run_id` is the run in progress. A refused file fails no stage, so it does not count here.
    """
    failures: dict[str, tuple[str, set[str]]] = {}
    for number, command, is_killed, is_cut_short, message, names, failed in snapshot.sql(_RUNS).iter_rows():
        stages, faults = set(names), message.splitlines() if failed and message else []
        if number == run_id:
            faults = list(its_faults)
        elif is_killed:
            faults = ["It was killed before it finished."]
        if faults and stages & {"monitor", "alerts"}:
            more = [f"And {len(faults) - _MOST_PROBLEMS} more."] * (len(faults) > _MOST_PROBLEMS)
            text = "\n".join([f"Run {number} ({command}) failed.", *faults[:_MOST_PROBLEMS], *more])
            failures[command] = text, set(failed) or stages
        elif not faults and not is_cut_short:
            failures.pop(command, None)
            failures = {
                name: (text, left - stages) for name, (text, left) in failures.items() if left - stages
            }
    for command, (text, _) in failures.items():
        yield Condition.of(
            "failed run",
            command,
            text,
            "mend the cause and repeat that run. Until then, some results are missing or out of date; "
            "`landaudit status` shows the present state.",
        )
