"""The section that describes a version of a model."""

from typing import Literal

from .datasets import Series


class Model(Series):
    forcing: str
    parameters: str | None = None
    parameter_label: str | None = None
    """Names the parameters where no table shows them, such as "calibrated", so that a cause can be told."""
    structure: str | None = None
    assimilates: bool = False
    run: Literal["sac-sma"] | None = None
