"""The section that describes a version of a model."""

from typing import Literal

from .datasets import Series


class Model(Series):
    forcing: str
    parameters: str | None = None
    structure: str | None = None
    assimilates: bool = False
    run: Literal["sac-sma"] | None = None
