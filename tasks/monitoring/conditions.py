"""What is wrong now. An alert is open for as long as its condition is found."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from ...warehouse import Snapshot

_SCORE_NAMES = {"reference_nats": "information", "reference_anomaly_nats": "anomaly information"}
_MOST_PROBLEMS = 5

_RUNS = """select run_id, command, status = 'interrupted' and finished is null, status = 'interrupted',
        message, coalesce(names, []), coalesce(failed, [])
    from runs left join (select run_id, list(stage) as names, list(stage) filter (status = 'failed') as failed
        from stages group by run_id) using (run_id)
    order by run_id"""


class Condition(NamedTuple):
    kind: str
    subject: str
    message: str
    onset: date | None = None


def worse_versions(snapshot: Snapshot) -> Iterator[Condition]:
    query = (
        "select model, baseline, target, reason, cause from comparisons where verdict = 'worse' order by all"
    )
    for model, baseline, target, reason, cause in snapshot.sql(query).iter_rows():
        reason = reason.removeprefix("Worse: ")
        message = f"{model} is worse than {baseline} for {target}: {reason} Cause: {cause}."
        yield Condition("worse version", f"{model}, {target}", message)


def skill_losses(snapshot: Snapshot) -> Iterator[Condition]:
    for row in snapshot.sql("from skill_losses order by model, target").iter_rows(named=True):
        if row["score"] == "rmse":
            change = f"its RMSE is up by {row['loss']:.0%}"
        else:
            change = f"its {_SCORE_NAMES[row['score']]} is down by {row['loss']:.2f} nats"
        message = (
            f"{row['model']} has lost skill for {row['target']} since {row['onset']:%Y-%m}: {change}, "
            f"measured against {row['baseline'] or 'its own history'}."
        )
        yield Condition("loss of skill", f"{row['model']}, {row['target']}", message, row["onset"])


def refused_files(snapshot: Snapshot) -> Iterator[Condition]:
    query = "select dataset, path, cause from files where status = 'refused' order by all"
    for dataset, path, cause in snapshot.sql(query).iter_rows():
        yield Condition("refused file", f"{dataset}, {path}", f"{path} ({dataset}) was refused: {cause}.")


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
        if faults and "monitor" in stages:
            more = [f"And {len(faults) - _MOST_PROBLEMS} more."] * (len(faults) > _MOST_PROBLEMS)
            text = "\n".join([f"Run {number} ({command}) failed.", *faults[:_MOST_PROBLEMS], *more])
            failures[command] = text, set(failed) or stages
        elif not faults and not is_cut_short:
            failures.pop(command, None)
            failures = {
                name: (text, left - stages) for name, (text, left) in failures.items() if left - stages
            }
    for command, (text, _) in failures.items():
        yield Condition("failed run", command, text)
