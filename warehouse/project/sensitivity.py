"""The `[sensitivity.NAME]` sections."""

from .section import Section


class Experiment(Section):
    pass
