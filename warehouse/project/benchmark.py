"""The `[benchmark]` section."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from ..errors import suggest
from ..variables import possible_targets
from .section import Section

MONTH = 2_629_746
"""The seconds of a mean month. As a step, it stands for calendar months."""
STEP_SECONDS = {"1h": 3600, "3h": 10800, "1d": 86400, "1mo": MONTH}


class Benchmark(Section):
    step: Literal["1h", "3h", "1d", "1mo"] = "1d"
    """The time step at which observations and model output are paired."""
    baseline: str | None = None
    """The version that the others are compared with. Default: the first in the file."""
    methods: tuple[Literal["held-out", "paper"], ...] = Field(("held-out",), min_length=1)
    """How the missing information is split. Verdicts and trends need `held-out`."""
    targets: tuple[str, ...] | None = None
    """The variables to score. Default: all that a version and the observations both have, except weather."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The start of the random numbers. The same input and seed give the same results."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where regressions are trained. `auto` takes a GPU if there is one."""
    reference_period: tuple[date, date] | None = None
    """The first and last date of the period against which trends measure information. Default: each station's
    first two years."""
    paper_tolerance: float = Field(0.1, gt=0)
    """Method `paper` ends a fit when it improves by less than this, in nats for each row."""

    @property
    def step_seconds(self) -> int:
        return STEP_SECONDS[self.step]

    @field_validator("targets")
    @classmethod
    def _known_targets(cls, targets: tuple[str, ...]) -> tuple[str, ...]:
        for target in targets:
            if target not in (known := possible_targets()):
                raise ValueError(f"unknown target {target!r}; {suggest(target, known)}")
        return tuple(dict.fromkeys(targets))

    @field_validator("reference_period")
    @classmethod
    def _runs_forward(cls, period: tuple[date, date]) -> tuple[date, date]:
        if period[0] >= period[1]:
            raise ValueError("the first date must come before the second")
        return period

    @model_validator(mode="after")
    def _methods_suit_the_step(self) -> Self:
        if self.step == "1mo" and "paper" in self.methods:
            raise ValueError('the method "paper" needs a step of a day or less')
        return self
