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
    baseline: str | None = None
    methods: tuple[Literal["held-out", "paper"], ...] = Field(("held-out",), min_length=1)
    targets: tuple[str, ...] | None = None
    seed: int = Field(0, ge=0, lt=2**31)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    reference_period: tuple[date, date] | None = None
    paper_tolerance: float = Field(0.01, gt=0)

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
