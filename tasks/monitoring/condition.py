"""Something that is wrong, in the words that its alert will carry."""

from datetime import date
from typing import NamedTuple

NEXT_STEP = "What to do: "

_NAT = (
    "A nat is the unit of information: one nat (1.44 bits) narrows the range of likely observed values "
    "by a factor of 2.7, and 0.1 nats narrows it by about 10%."
)


class Condition(NamedTuple):
    kind: str
    subject: str
    message: str
    onset: date | None = None

    @classmethod
    def of(cls, kind: str, subject: str, problem: str, advice: str, onset: date | None = None) -> "Condition":
        """The problem, what a nat is if it speaks of them, and on the last line what to do."""
        lines = [problem, *[_NAT] * (" nats" in problem), NEXT_STEP + advice]
        return cls(kind, subject, "\n".join(lines), onset)
