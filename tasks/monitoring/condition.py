"""Something that is wrong, in the words that its alert will carry."""

from datetime import date
from typing import NamedTuple

from ...analysis.wording import NAT

NEXT_STEP = "What to do: "


class Condition(NamedTuple):
    kind: str
    subject: str
    message: str
    onset: date | None = None

    @classmethod
    def of(cls, kind: str, subject: str, problem: str, advice: str, onset: date | None = None) -> "Condition":
        """The problem, what a nat is if it speaks of them, and on the last line what to do."""
        lines = [problem, *[NAT] * (" nats" in problem), NEXT_STEP + advice]
        return cls(kind, subject, "\n".join(lines), onset)
