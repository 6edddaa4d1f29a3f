"""Keep the `alerts` table in step with the conditions, and work out what each address is still owed."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from ...warehouse.tables.monitoring import ALERTS
from .conditions import Condition

Sent = dict[tuple[int, str, str], datetime | None]
"""The `deliveries` table: when each alert's event reached each recipient, or None if it has yet to."""

_MOST_MESSAGES_OF_A_KIND = 20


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
        bodies = [row["message"] + "\nThis has since cleared." * bool(row["cleared"]) for row in rows]
        if len(rows) > _MOST_MESSAGES_OF_A_KIND:  # a folder of bad files must not flood an inbox
            body = "\n".join([*bodies[:_MOST_MESSAGES_OF_A_KIND], "The `alerts` view lists them all."])
            yield Message([row["alert_id"] for row in rows], event, f"{title} ({len(rows)} alerts)", body)
        else:
            for row, body in zip(rows, bodies, strict=True):
                yield Message([row["alert_id"]], event, f"{title}: {row['subject']}", body)
