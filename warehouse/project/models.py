"""The section that describes a version of a model."""

from typing import Literal, Self

from pydantic import model_validator

from .datasets import Series


class Model(Series):
    forcing: str | None = None
    """The `[forcing]` dataset that the version ran on. Without it, its missing information is not split."""
    parameters: str | None = None
    """The `[parameters]` set that it ran with. Without it, parameters and structure are not told apart."""
    parameter_label: str | None = None
    """A label for parameters that no table shows, such as `"calibrated"`, so that they can be named as the
    cause of a change."""
    structure: str | None = None
    """A label for its code and options, so that they can be named as the cause of a change."""
    assimilates: bool = False
    """Whether it has seen observations. If it has, its missing information is not split."""
    run: Literal["sac-sma"] | None = None
    """`"sac-sma"` runs the built-in model, in place of reading a `path`."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.run and not self.forcing:
            raise ValueError("the built-in model needs `forcing`")
        return self
