"""The `[verdicts]` and `[alerts]` sections."""

from .section import Section


class Verdicts(Section):
    pass


class Alerts(Section):
    pass
