"""The `alerts` stage: find what is wrong now, whether or not anything has changed, and tell of it."""

from datetime import UTC, datetime

import polars as pl

from ..tasks.monitoring.alerts import deliver, reconcile
from ..tasks.monitoring.conditions import current_conditions
from ..tasks.monitoring.feeds import unknown_feeds
from ..tasks.monitoring.recipients import recipients_of
from ..warehouse.tables.monitoring import ALERTS, DELIVERIES
from .run import Run


def alerts(run: Run) -> None:
    writer, project, now = run.warehouse, run.project, datetime.now(UTC)
    recipients, problems = recipients_of(project.alerts.notify)
    for problem in (*problems, *unknown_feeds(writer, project)):
        run.fail(problem)
    faults = None if "alerts" in run.stages_ahead else run.faults
    before = writer.sql("from alerts order by alert_id")
    after = reconcile(
        before, current_conditions(writer, project, writer.run_id, faults, now), writer.run_id, now
    )
    if after.rows() != before.rows():
        writer.replace(ALERTS, after)

    def record(deliveries: pl.DataFrame) -> None:
        writer.replace(DELIVERIES, deliveries)
        run.journal.commit()

    cleared_at = now if project.alerts.notify_cleared else None
    for remark in deliver(after, writer.sql("from deliveries"), recipients, cleared_at, record):
        run.say(remark)
