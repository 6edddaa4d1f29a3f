"""The `alerts` stage: find what is wrong now, whether or not anything has changed, and tell of it."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

import polars as pl

from ..tasks.monitoring import conditions
from ..tasks.monitoring.alerts import Sent, owed, reconcile
from ..tasks.monitoring.feeds import stale_feeds
from ..warehouse.errors import UsageError, suggest
from ..warehouse.tables.monitoring import ALERTS, DELIVERIES
from .run import Run

if TYPE_CHECKING:
    from ..tasks.monitoring.recipients import Recipient

_MOST_FAILURES = 3  # one message that a service refuses must not hold up the rest, nor a dead service the run


def alerts(run: Run) -> None:
    recipients, now = _recipients(run), datetime.now(UTC)
    _deliver(run, _update_alerts(run, now), recipients, now)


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
    ]
    if "alerts" in run.stages_ahead:  # whether this run fails is not known yet
        query = "select kind, subject, message from alerts where kind = 'failed run' and cleared is null"
        found += [conditions.Condition(*row) for row in writer.sql(query).iter_rows()]
    else:
        found += conditions.failed_runs(writer, writer.run_id, run.faults)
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
        run.journal.commit()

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
