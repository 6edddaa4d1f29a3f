"""What is known of a model's files besides what their attributes say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TypeVar

import numpy as np

from .formulas import Formulas

Value = TypeVar("Value")


@dataclass(frozen=True)
class Convention:
    """Where a field is a mapping by pattern, the first pattern that a variable's name matches counts."""

    formulas: Formulas = field(default_factory=dict)
    stamps: Mapping[str, str] = field(default_factory=dict)
    """By pattern, what a time means."""
    step: int | None = None
    """For files that do not show their own."""
    units: Mapping[str, str] = field(default_factory=dict)
    """By pattern, where the file's own is empty or does not say enough."""

    totals: str | None = None
    """Whether all its amounts are running totals: as the key of that name."""
    periods: Mapping[str, int] = field(default_factory=dict)
    """By pattern, the seconds that an amount stands for, however far apart the times are."""
    doubt: str | None = None
    """Why its amounts cannot be read without further keys."""
    run_start: int | None = None
    starts_at_zero: bool = False
    """Whether running totals are surely zero at `run_start`, and not carried over from an earlier run."""

    bottoms_m: np.ndarray | None = None
    """The soil layers' lower edges, as the file gives them."""
    usual_bottoms_m: np.ndarray | None = None
    snow_levels: Mapping[str, int] = field(default_factory=dict)
    """By dimension, how many levels come before the soil."""
    tile_shares: str | None = None
    """The variable that holds each tile's share of its cell."""


def matching(by_pattern: Mapping[str, Value], name: str) -> Value | None:
    return next((value for pattern, value in by_pattern.items() if fnmatchcase(name, pattern)), None)
