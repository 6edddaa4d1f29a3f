"""The `[satellite.NAME]` and `[conditionals]` sections."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from .datasets import Series
from .section import Section

SEBS_KEYS = {"inputs", "emissivity", "hours", "temperature_error_k", "draws"}


class Satellite(Series):
    run: Literal["sebs"] | None = None
    inputs: tuple[str, ...] | None = Field(None, min_length=1)
    """Datasets that SEBS reads, in order of preference. Default: all observations, then all forcing."""
    emissivity: float = Field(0.98, ge=0.8, le=1)
    hours: tuple[float, float] = (9, 17)
    """The part of the local standard day for which SEBS is run."""
    temperature_error_k: float = Field(1.5, gt=0, le=20)
    draws: int = Field(10, ge=1, le=100)

    @model_validator(mode="after")
    def _suits_sebs(self) -> Self:
        if self.run is None and (stray := self.model_fields_set & SEBS_KEYS):
            raise ValueError(f'`{min(stray)}` applies only with run = "sebs"')
        if not 0 <= self.hours[0] <= self.hours[1] - 1 <= 23:
            raise ValueError("`hours` must be a start and an end from 0 to 24, at least an hour apart")
        return self


class Conditionals(Section):
    min_pairs: int = Field(30, ge=10)
    vegetation_edges: tuple[float, ...] = Field((0.3, 0.6), max_length=9)
    overpass_minutes: float = Field(30, ge=0, le=180)
    """How far a station's value may lie from an overpass."""
    refit_fraction: float = Field(0.05, ge=0, le=1)
    """Share of a site's pairs that must have changed before a large set of pairs is fitted again."""

    @field_validator("vegetation_edges")
    @classmethod
    def _rise(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if not all(high - low >= 0.001 for low, high in pairwise([0, *edges, 1])):
            raise ValueError("give rising fractions between 0 and 1, such as [0.3, 0.6]")
        return edges
