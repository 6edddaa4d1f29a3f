"""The section that describes a version of a model."""

from typing import Literal, Self

from pydantic import model_validator

from .datasets import Series


class Model(Series):
    forcing: str | None = None
    """Without it there is everything but the split."""
    parameters: str | None = None
    parameter_label: str | None = None
    """Names the parameters where no table shows them, such as "calibrated", so that a cause can be told."""
    structure: str | None = None
    assimilates: bool = False
    run: Literal["sac-sma"] | None = None

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.run and not self.forcing:
            raise ValueError("the built-in model needs `forcing`")
        return self
