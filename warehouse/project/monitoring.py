"""The `[verdicts]`, `[alerts]` and `[schedules]` sections."""

from .section import Section


class Verdicts(Section):
    pass


class Alerts(Section):
    pass


class Schedules(Section):
    pass
