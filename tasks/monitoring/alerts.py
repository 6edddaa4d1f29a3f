"""Keep the `alerts` table in step with the conditions, and send each address what it is still owed."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from ...warehouse.tables.monitoring import ALERTS, DELIVERIES
from .condition import NEXT_STEP, Condition
from .recipients import Recipient

Sent = dict[tuple[int, str, str], datetime | None]
"""The `deliveries` table: when each alert's event reached each recipient, or None if it has yet to."""

_MOST_MESSAGES_OF_A_KIND = 20
_MOST_FAILURES = 3  # one message that a service refuses must not hold up the rest, nor a dead service the run


class Message(NamedTuple):
    alert_ids: list[int]
    event: str
    title: str
    body: str


def reconcile(
    alerts: pl.DataFrame, conditions: Iterable[Condition], run_id: int, now: datetime
) -> pl.DataFrame:
    """Raise an alert for each new condition, and clear those whose condition has gone."""
    present = {(condition.kind, condition.subject): condition._asdict() for condition in conditions}
    rows = alerts.sort("alert_id").to_dicts()
    for row in rows:
        if row["cleared"] is None:
            row |= present.pop((row["kind"], row["subject"]), {"cleared": now})
    for number, condition in enumerate(present.values(), len(rows) + 1):
        rows.append({"alert_id": number, **condition, "raised": now, "run_id": run_id})
    return pl.DataFrame(rows, schema=ALERTS.conform().schema)


def owed(alerts: pl.DataFrame, sent: Sent, recipient: str, cleared_at: datetime | None) -> Iterator[Message]:
    """Open alerts that the recipient has not had, and whatever failed to reach it before.

    With `cleared_at`, also word of those that it has had and that were cleared at that time.
    """
    due: list[tuple[str, dict[str, Any]]] = []
    for row in alerts.sort("kind", "alert_id").iter_rows(named=True):
        raised, cleared = ((row["alert_id"], event, recipient) for event in ("raised", "cleared"))
        if not sent.get(raised):
            if row["cleared"] is None or raised in sent:
                due.append(("raised", row))
        elif not sent.get(cleared) and (cleared in sent or (cleared_at and row["cleared"] == cleared_at)):
            due.append(("cleared", row))
    due.sort(key=lambda item: item[0])
    for (event, kind), group in groupby(due, lambda item: (item[0], item[1]["kind"])):
        rows = [row for _, row in group]
        title = f"landaudit: {kind}{' cleared' * (event == 'cleared')}"
        bodies = ["This has since cleared.\n" * bool(row["cleared"]) + row["message"] for row in rows]
        if len(rows) > _MOST_MESSAGES_OF_A_KIND:  # a folder of bad files must not flood an inbox
            lines = [body.partition(NEXT_STEP)[0].strip() for body in bodies[:_MOST_MESSAGES_OF_A_KIND]]
            lines += [f"{NEXT_STEP}run `landaudit sql 'from alerts'` to read each alert with its advice."]
            numbers = [row["alert_id"] for row in rows]
            yield Message(numbers, event, f"{title} ({len(rows)} alerts)", "\n".join(lines))
        else:
            for row, body in zip(rows, bodies, strict=True):
                # Nothing is left to do about an alert that has cleared.
                text = body.partition(NEXT_STEP)[0].strip() if row["cleared"] else body
                yield Message([row["alert_id"]], event, f"{title}: {row['subject']}", text)


def deliver(
    alerts: pl.DataFrame,
    deliveries: pl.DataFrame,
    recipients: Iterable[Recipient],
    cleared_at: datetime | None,
    record: Callable[[pl.DataFrame], None],
) -> list[str]:
    """Send what is owed, and return what the user should know. `record` stores the new `deliveries`."""
    sent: Sent = {(number, event, to): time for number, event, to, time in deliveries.iter_rows()}

    def save() -> None:
        rows = [(*key, time) for key, time in sent.items()]
        record(pl.DataFrame(rows, DELIVERIES.conform().schema, orient="row"))

    remarks = []
    for recipient in recipients:
        if not (messages := list(owed(alerts, sent, recipient.digest, cleared_at))):
            continue
        keys = [[(number, m.event, recipient.digest) for number in m.alert_ids] for m in messages]
        tried_before = set(sent)
        sent |= {key: None for its in keys for key in its}
        save()  # whoever is told of an alert can see it, and the results behind it
        failures = 0
        try:
            for message, its in zip(messages, keys, strict=True):
                outcome = recipient.send(message.title, message.body, message.event == "cleared")
                # A service that takes messages and never answers would get the same one on every run.
                if outcome == "unanswered" and tried_before.issuperset(its):
                    outcome = "accepted"
                    remarks.append(
                        f"Again no answer came from {recipient.name}, so the alert is not sent a third "
                        "time. Check that it has arrived."
                    )
                if outcome == "accepted":
                    sent |= dict.fromkeys(its, datetime.now(UTC))
                elif (failures := failures + 1) == _MOST_FAILURES:
                    break
        finally:
            save()
        if failures:
            remarks.append(f"Alerts did not all reach {recipient.name}. The next run will send them again.")
    return list(dict.fromkeys(remarks))
