"""The `monitor` stage: verdicts and trends for what has changed, then alerts, whether or not anything has."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from ..analysis.causes import Lineage
from ..tasks.monitoring import conditions
from ..tasks.monitoring.alerts import Sent, owed, reconcile
from ..tasks.monitoring.feeds import stale_feeds
from ..warehouse.errors import UsageError, suggest
from ..warehouse.results import Result, Subject, fingerprint, outdated
from ..warehouse.tables.monitoring import ALERTS, DELIVERIES
from .run import Run

if TYPE_CHECKING:
    from ..tasks.monitoring.recipients import Recipient

METHOD_VERSION = 2
"""Raise this with any change to the numbers or words of verdicts and trends."""

_MOST_FAILURES = 3  # one message that a service refuses must not hold up the rest, nor a dead service the run

Scores = dict[str, dict[str, str]]
"""The benchmark's current `result_id`, by version and target."""


def monitor(run: Run) -> None:
    scores: Scores = defaultdict(dict)
    query = """select subject[1], subject[2], result_id from current_results
        semi join efficiencies using (result_id) where stage = 'benchmark'"""
    for model, target, result_id in run.warehouse.sql(query).iter_rows():
        if model in run.project.models:
            scores[model][target] = result_id
    for work in (_compare_versions, _follow_trends):
        _attempt(run, work, scores)
    recipients = _recipients(run)
    now = datetime.now(UTC)
    alerts = _update_alerts(run, now)
    _deliver(run, alerts, recipients, now)


def _attempt(run: Run, work: Callable[[Run, Scores], None], scores: Scores) -> None:
    """A fault here must not silence the alerts, one of which will tell of it."""
    try:
        with run.warehouse.all_or_nothing():
            work(run, scores)
    except Exception as error:
        run.fail(f"monitor: {type(error).__name__}: {error}")


def _compare_versions(run: Run, scores: Scores) -> None:
    writer, project, baseline = run.warehouse, run.project, run.project.baseline or ""
    lineage = Lineage(writer, project)
    sites = fingerprint(writer.sql("select site, latitude, land_cover from sites order by site").rows())
    wanted: dict[Subject, dict[str, Any]] = {}
    for model in project.models:
        targets = sorted(scores[model].keys() & scores[baseline].keys())
        if model == baseline or not targets:
            continue
        causes = {t: lineage.cause(baseline, model, [m for m in scores if t in scores[m]]) for t in targets}
        involved = {baseline, model, *(step.to_model for cause in causes.values() for step in cause.steps)}
        wanted[(model,)] = {
            "method_version": METHOD_VERSION,
            "settings": project.verdicts.model_dump(),
            "baseline": baseline,
            "scores": {name: scores[name] for name in involved},
            "causes": causes,
            "sites": sites,
        }
    results = []
    if due := outdated(writer, "comparisons", wanted):
        from ..tasks.monitoring.verdicts import judge_version  # scipy would slow a run with nothing to do

        done = run.map(judge_version, [(writer, project, baseline, *s) for s in due], "Comparing versions")
        results = [Result(subject, wanted[subject], rows) for subject, rows in zip(due, done, strict=True)]
    writer.publish("comparisons", results, keep=wanted)


def _follow_trends(run: Run, scores: Scores) -> None:
    writer, project, baseline = run.warehouse, run.project, run.project.baseline or ""
    wanted: dict[Subject, dict[str, Any]] = {
        (model, target): {
            "method_version": METHOD_VERSION,
            "settings": project.alerts.model_dump(include={"loss_nats", "loss_rmse", "loss_months"}),
            "baseline": baseline,
            "scores": {name: scores[name].get(target) for name in (baseline, model)},
        }
        for model in project.models
        for target in scores[model]
    }
    results = []
    if due := outdated(writer, "trends", wanted):
        from ..tasks.monitoring.trends import follow_trends

        losing = set(writer.sql("select model, target from skill_losses").rows())
        done = run.map(follow_trends, [(writer, project, *s, s in losing) for s in due], "Following trends")
        results = [Result(subject, wanted[subject], rows) for subject, rows in zip(due, done, strict=True)]
    writer.publish("trends", results, keep=wanted)


def _recipients(run: Run) -> list["Recipient"]:
    recipients = []
    for number, address in enumerate(run.project.alerts.notify, 1):
        from ..tasks.monitoring.recipients import Recipient  # only projects that use Apprise wait for it

        try:
            recipients.append(Recipient(number, address))
        except UsageError as error:
            run.fail(str(error))
    return recipients


def _update_alerts(run: Run, now: datetime) -> pl.DataFrame:
    writer = run.warehouse
    for name in sorted(run.project.alerts.feeds.keys() - run.project.series.keys()):
        run.fail(f"[alerts] feeds: no dataset is named {name!r}; {suggest(name, run.project.series)}.")
    found = [
        *conditions.worse_versions(writer),
        *conditions.skill_losses(writer),
        *stale_feeds(writer, run.project, now),
        *conditions.refused_files(writer),
        *conditions.failed_runs(writer, writer.run_id, run.faults),
    ]
    before = writer.sql("from alerts order by alert_id")
    alerts = reconcile(before, found, writer.run_id, now)
    if alerts.rows() != before.rows():
        writer.replace(ALERTS, alerts)
    return alerts


def _deliver(run: Run, alerts: pl.DataFrame, recipients: list["Recipient"], now: datetime) -> None:
    writer = run.warehouse
    sent: Sent = {(a, event, to): time for a, event, to, time in writer.sql("from deliveries").iter_rows()}

    def record() -> None:
        rows = [(*key, time) for key, time in sent.items()]
        writer.replace(DELIVERIES, pl.DataFrame(rows, DELIVERIES.conform().schema, orient="row"))
        writer.commit()

    for recipient in recipients:
        cleared_at = now if run.project.alerts.notify_cleared else None
        if not (messages := list(owed(alerts, sent, recipient.digest, cleared_at))):
            continue
        keys = [[(number, m.event, recipient.digest) for number in m.alert_ids] for m in messages]
        sent |= {key: None for its in keys for key in its}
        record()  # whoever is told of an alert can see it, and the results behind it
        try:
            failures = 0
            for message, its in zip(messages, keys, strict=True):
                if recipient.send(message.title, message.body, message.event == "cleared"):
                    sent |= dict.fromkeys(its, datetime.now(UTC))
                elif (failures := failures + 1) == _MOST_FAILURES:
                    break
        finally:
            record()
        if failures:
            run.say(f"Alerts did not all reach {recipient.name}. The next run will send them again.")
