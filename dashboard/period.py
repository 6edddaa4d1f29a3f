"""The stretch of time that a series shows, as the address spells it."""

from calendar import monthrange
from datetime import date, datetime
from typing import NamedTuple, Self

from . import words

_THROUGH = ".."
_YEARS = range(1000, 9000)  # leaves room for a figure's margins within what `datetime` can hold


class Period(NamedTuple):
    first: date
    last: date
    """The last day that it includes."""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """From `2005`, `2005-07`, `2005-07-04`, or two of these with `..` between them."""
        ends = [_days_of(part) for part in text.split(_THROUGH, 1)]
        days = [day for end in ends for day in end]
        return cls(min(days), max(days)) if all(ends) else None

    @property
    def spelt(self) -> str:
        return f"{self.first}{_THROUGH}{self.last}"

    @property
    def label(self) -> str:
        return f"{words.day(self.first)} to {words.day(self.last)}"


def _days_of(text: str) -> tuple[date, ...]:
    """The first and last day of a year, month or day. Nothing if `text` is none of these."""
    parts = text.count("-")
    try:
        first = datetime.strptime(text, "%Y-%m-%d"[: 2 + 3 * parts]).date()
    except ValueError:
        return ()
    if first.year not in _YEARS:
        return ()
    last = first if parts else first.replace(month=12)
    return first, last if parts == 2 else last.replace(day=monthrange(last.year, last.month)[1])
