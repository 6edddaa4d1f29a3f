"""Tell of a project file that stops the schedules. Such a run never reaches the warehouse, or its alerts."""

import time
from datetime import UTC, datetime

from cronsim import CronSim

from ..tasks.monitoring.recipients import Recipient
from ..warehouse.errors import UsageError
from ..warehouse.project import Project, load_project

_SECONDS_BETWEEN_CHECKS = 10


class Watch:
    """Keeps the last valid project in memory, since the addresses of its alerts must not be stored."""

    def __init__(self, project: Project, cron_lines: list[str], now: datetime) -> None:
        self._project, self._cron_lines, self._checked = project, cron_lines, now
        self._told: set[tuple[str, str]] = set()

    def keep(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_CHECKS)
            self.check(datetime.now(UTC))

    def check(self, now: datetime) -> None:
        """A file that is being edited troubles nobody: a fault counts only when a schedule falls due."""
        since, self._checked = self._checked, now
        try:
            self._project = load_project(self._project.folder)
            self._told.clear()
        except UsageError as error:
            if any(next(CronSim(line, since)) <= now for line in self._cron_lines):
                self._tell(str(error))

    def _tell(self, fault: str) -> None:
        title = f"landaudit: the schedules of {self._project.folder.name} have stopped"
        body = f"No run can start until the project file is mended.\n{fault}"
        for number, address in enumerate(self._project.alerts.notify, 1):
            try:
                recipient = Recipient(number, address)
            except UsageError:  # every run has complained of this address already
                continue
            if (recipient.digest, fault) not in self._told and recipient.send(title, body, False):
                self._told.add((recipient.digest, fault))
