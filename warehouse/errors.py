"""Failures that a user can mend. The command prints their message, with no traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class LandauditError(Exception):
    """A run or a query could not be carried out."""

    exit_code = 1


class InputError(LandauditError):
    """Data that cannot be used. The message names the file or dataset, and the cause."""


class UsageError(LandauditError):
    """A mistake in the project file or on the command line."""

    exit_code = 2


class Busy(LandauditError):
    """Another run holds the writer's lock."""


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first few of `names`, for a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def suggest(name: str, known: Iterable[str]) -> str:
    """Name the known word that is nearest to a mistyped one, as the end of a message."""
    spellings = {word.lower(): word for word in known}
    nearest = get_close_matches(name.lower(), spellings, n=1, cutoff=0.6)
    if spellings and not nearest:
        return f"the known ones are {listed(sorted(spellings.values()))}"
    return f"the nearest known one is {spellings[nearest[0]]!r}" if nearest else "there are none"
