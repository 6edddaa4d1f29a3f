"""Tell of a project file that stops the schedules. Such a run never reaches the warehouse, or its alerts."""

from datetime import datetime

from cronsim import CronSim

from ...analysis.operations import cron_lines
from ...warehouse.errors import UsageError
from ...warehouse.project import Project, load_project
from .recipients import recipients_of


class Watch:
    """Keeps the last valid project in memory, since the addresses of its alerts must not be stored."""

    def __init__(self, project: Project, now: datetime) -> None:
        self._project, self._checked = project, now
        self._told: set[tuple[str, str]] = set()

    def check(self, now: datetime) -> Project:
        """The last valid project. A fault counts only when a schedule falls due, not during an edit."""
        since, self._checked = self._checked, now
        try:
            self._project = load_project(self._project.folder)
            self._told.clear()
        except UsageError as error:
            if any(next(CronSim(line, since)) <= now for line in cron_lines(self._project).values()):
                self._tell(str(error))
        return self._project

    def _tell(self, fault: str) -> None:
        title = f"landaudit: the schedules of {self._project.folder.name} have stopped"
        body = f"No run can start until the project file is mended.\n{fault}"
        for recipient in recipients_of(self._project.alerts.notify)[0]:  # runs report the faulty addresses
            if (recipient.digest, fault) not in self._told and recipient.send(title, body, False) != "failed":
                self._told.add((recipient.digest, fault))
