"""The `[satellite.NAME]` and `[conditionals]` sections."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from .datasets import Series
from .section import Section

SEBS_KEYS = {"inputs", "emissivity", "hours", "temperature_error_k", "draws"}


class Satellite(Series):
    run: Literal["sebs"] | None = None
    """`"sebs"` computes latent heat from the towers' own measurements, in place of reading a `path`."""
    inputs: tuple[str, ...] | None = Field(None, min_length=1)
    """The datasets that SEBS reads, in order of preference. Default: all observations, then all forcing."""
    emissivity: float = Field(0.98, ge=0.8, le=1)
    """The surface's emissivity, for SEBS."""
    hours: tuple[float, float] = (9, 17)
    """The first and last hour of the day for which SEBS is run, in local standard time."""
    temperature_error_k: float = Field(1.5, gt=0, le=20)
    """The standard deviation of the error that SEBS's surrogate run adds to the surface temperature."""
    draws: int = Field(10, ge=1, le=100)
    """How many such errors the surrogate run draws for each hour."""

    @model_validator(mode="after")
    def _suits_sebs(self) -> Self:
        if self.run is None and (stray := self.model_fields_set & SEBS_KEYS):
            raise ValueError(f'`{min(stray)}` applies only with run = "sebs"')
        if not 0 <= self.hours[0] <= self.hours[1] - 1 <= 23:
            raise ValueError("`hours` must be a start and an end from 0 to 24, at least an hour apart")
        return self


class Conditionals(Section):
    min_pairs: int = Field(30, ge=10)
    """The fewest pairs of values from which a region gets a fit of its own."""
    vegetation_edges: tuple[float, ...] = Field((0.3, 0.6), max_length=9)
    """The vegetation fractions at which one band ends and the next begins."""
    overpass_minutes: float = Field(30, ge=0, le=180)
    """How far in time a station's value may lie from a satellite's overpass."""
    refit_fraction: float = Field(0.05, ge=0, le=1)
    """The share of a site's pairs that must change before a large dataset is fitted again. With 0, any change
    is enough."""

    @field_validator("vegetation_edges")
    @classmethod
    def _rise(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if not all(high - low >= 0.001 for low, high in pairwise([0, *edges, 1])):
            raise ValueError("give rising fractions between 0 and 1, such as [0.3, 0.6]")
        return edges
