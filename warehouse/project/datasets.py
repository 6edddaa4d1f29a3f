"""The sections that say where data comes from."""

from typing import Literal

from .section import Section


class Sites(Section):
    path: str


class Parameters(Section):
    path: str


class Series(Section):
    path: str | None = None
    format: str = "table"


class Model(Series):
    forcing: str
    parameters: str | None = None
    structure: str | None = None
    assimilates: bool = False
    run: Literal["sac-sma"] | None = None
