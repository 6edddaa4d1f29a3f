"""Which stretches of time a service must fetch, given what the warehouse holds."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

import polars as pl

from ....warehouse.project.datasets import Series

HOUR, DAY = timedelta(hours=1), timedelta(days=1)

Span = tuple[datetime, datetime]
"""The first and the last time, both included."""


def now() -> datetime:
    return datetime.now(UTC).replace(minute=0, second=0, microsecond=0)


def period(keys: Series) -> Span:
    """From the start of the day `start` to the end of the day `end`, in UTC, and no later than now."""
    today = now()
    start = datetime.combine(keys.start or today, time(), UTC)
    return start, min(datetime.combine(min(keys.end or today.date(), today.date()), time(), UTC) + DAY, today)


def span_of(held: pl.DataFrame) -> Span | None:
    first, last = held.select(pl.min("first"), pl.max("last")).row(0)
    return None if first is None else (first, last)


@dataclass(frozen=True)
class Wanted:
    """What is missing before the held stretch, and what is new or may be revised after it.

    Each is fetched outwards from what is held, so a failure never leaves a hole that the next run would miss.
    """

    earlier: Span | None
    later: Span | None

    @classmethod
    def of(cls, keys: Series, held: Span | None, available: Span | None = None) -> "Wanted":
        start, end = period(keys)
        if available:
            start, end = max(start, available[0]), min(end, available[1])
        if start > end:
            return cls(None, None)
        if held is None:
            return cls(None, (start, end))
        # Whole days, so that series which end within hours of each other share their requests.
        first, last = (moment.replace(hour=0, minute=0, second=0) for moment in held)
        revisit = timedelta(days=keys.revisit_days)
        is_closed = held[1] >= end - DAY and end < now() - revisit - DAY
        resume = max(last - revisit, min(start, last), first)
        return cls(
            (start, min(first + DAY, held[1])) if held[0] - start > DAY + HOUR else None,
            None if is_closed or resume > end else (resume, end),
        )

    def pieces(self, length: timedelta) -> list[Span]:
        """In the order in which to fetch them. None has more than `length` of hourly values."""
        return [*_split(self.earlier, length)[::-1], *_split(self.later, length)]


def _split(span: Span | None, length: timedelta) -> list[Span]:
    if span is None:
        return []
    starts = (span[0] + number * length for number in range((span[1] - span[0]) // length + 1))
    return [(start, min(start + length - HOUR, span[1])) for start in starts]
