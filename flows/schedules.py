"""The scheduled deployments. `python -m landaudit.flows.schedules FOLDER` serves them until it is stopped."""

import sys
import threading
from datetime import UTC, datetime

from cronsim import CronSim

from ..tasks.runtime import prefect
from ..warehouse import Warehouse
from ..warehouse.project import Project
from ..warehouse.results import fingerprint
from .pipeline import SCHEDULED, scheduled
from .watch import Watch


def cron_lines(project: Project) -> dict[str, str]:
    """The schedules that are on, by name."""
    return {name: line for name in SCHEDULED if (line := getattr(project.schedules, name))}


def overdue(warehouse: Warehouse, now: datetime) -> list[str]:
    """The schedules whose last due time has passed without a run that reached its end."""
    query = "select command, max(started) from runs where status in ('completed', 'failed') group by command"
    last_run = dict(warehouse.sql(query).iter_rows())
    return [
        name
        for name, line in cron_lines(warehouse.project).items()
        if name not in last_run or last_run[name] < next(CronSim(line, now, reverse=True))
    ]


def serve(folder: str) -> None:
    warehouse = Warehouse(folder)
    project = warehouse.project
    # Projects in folders of one name must not take each other's runs on a shared server.
    label = "".join(filter(str.isalnum, project.folder.name)) + f"-{fingerprint(project.folder)[:6]}"
    lines = cron_lines(project)
    deployments = {
        name: scheduled.to_deployment(
            f"{label}-{name}",
            schedule=prefect.schedules.Cron(lines[name], timezone="UTC") if name in lines else None,
            parameters={"folder": str(project.folder), "schedule": name},
            entrypoint_type=prefect.types.entrypoint.EntrypointType.MODULE_PATH,
        )
        for name in SCHEDULED
    }
    watch = Watch(project, list(lines.values()), datetime.now(UTC))
    threading.Thread(target=watch.keep, daemon=True).start()
    # Prefect drops the runs that fell due while it was down, so the warehouse says what was missed.
    for name in overdue(warehouse, datetime.now(UTC)):
        prefect.deployments.run_deployment(deployments[name].apply(), timeout=0)
    prefect.serve(*deployments.values(), limit=1, print_starting_message=False, query_seconds=5)


if __name__ == "__main__":
    serve(sys.argv[1])
