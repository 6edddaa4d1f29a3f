"""The `[schedules]` section."""

from datetime import datetime

from pydantic import field_validator

from .section import Section


class Schedules(Section):
    """Cron lines in UTC. An empty one turns its schedule off."""

    daily: str = "0 6 * * *"
    retrain: str = "0 3 1 * *"
    sensitivity: str = "0 3 2 * *"
    conditionals: str = "0 4 2 * *"

    @field_validator("*")
    @classmethod
    def _is_cron(cls, line: str) -> str:
        from cronsim import CronSim, CronSimError

        if line and len(line.split()) != 5:
            raise ValueError(f"{line!r} needs five fields: minute, hour, day of month, month, day of week")
        try:
            CronSim(line or "* * * * *", datetime(2000, 1, 1))
        except CronSimError as error:
            raise ValueError(f"{line!r} is not a cron line: {error}") from None
        return line
