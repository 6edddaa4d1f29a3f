"""The `[schedules]` section."""

from datetime import datetime

from pydantic import field_validator

from .section import Section


class Schedules(Section):
    """Cron lines in UTC. An empty one turns its schedule off."""

    daily: str = "0 6 * * *"
    """Takes in new data, and updates the scores, verdicts, trends, split, attribution, drought and alerts."""
    retrain: str = "0 3 1 * *"
    """Does the same with retraining, method `paper` and the maps, and writes a report into `reports/`."""
    sensitivity: str = "0 3 2 * *"
    """Computes again the sensitivities whose inputs have changed."""
    conditionals: str = "0 4 2 * *"
    """Fits again the conditionals whose pairs of values have changed."""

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
