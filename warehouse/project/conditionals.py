"""The `[satellite.NAME]` and `[conditionals]` sections."""

from .datasets import Series
from .section import Section


class Satellite(Series):
    pass


class Conditionals(Section):
    pass
