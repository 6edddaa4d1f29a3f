"""The scheduled deployments. `python -m landaudit.flows.schedules FOLDER` serves them until it is stopped."""

import sys
from contextlib import ExitStack
from datetime import UTC, datetime
from threading import Event, Thread
from typing import Any

from ..analysis.operations import cron_lines, overdue
from ..tasks.monitoring.watch import Watch
from ..tasks.runtime import prefect
from ..warehouse import Warehouse
from ..warehouse.heartbeat import SERVE, heartbeat
from ..warehouse.location import root_at
from ..warehouse.project import Project
from ..warehouse.results import fingerprint
from .pipeline import SCHEDULED, scheduled
from .run import console

_SECONDS_BETWEEN_CHECKS = 5


def serve(folder: str) -> None:
    warehouse = Warehouse(folder)
    project, stopped = warehouse.project, Event()
    deployments = _deployments(project)
    ids = {name: deployment.apply() for name, deployment in deployments.items()}
    # Prefect drops the runs that fell due while it was down, so the warehouse says what was missed.
    for name in overdue(warehouse.snapshot(), project, datetime.now(UTC)):
        prefect.deployments.run_deployment(ids[name], timeout=0)
    follower = Thread(target=_follow_project_file, args=[project, stopped], daemon=True)
    follower.start()
    try:
        prefect.serve(*deployments.values(), limit=1, print_starting_message=False, query_seconds=5)
    finally:
        stopped.set()
        follower.join(_SECONDS_BETWEEN_CHECKS)


def _deployments(project: Project) -> dict[str, Any]:
    # Projects in folders of one name must not take each other's runs on a shared server.
    label = "".join(filter(str.isalnum, project.folder.name)) + f"-{fingerprint(project.folder)[:6]}"
    lines = cron_lines(project)
    return {
        name: scheduled.to_deployment(
            f"{label}-{name}",
            schedules=[prefect.schedules.Cron(lines[name], timezone="UTC")] if name in lines else [],
            parameters={"folder": str(project.folder), "schedule": name},
            entrypoint_type=prefect.types.entrypoint.EntrypointType.MODULE_PATH,
        )
        for name in SCHEDULED
    }


def _follow_project_file(project: Project, stopped: Event) -> None:
    """Hand each changed cron line to Prefect, and let the warehouse's readers know the lines in force."""
    watch, lines, announced = Watch(project, datetime.now(UTC)), cron_lines(project), None
    with ExitStack() as announcement:
        while not stopped.wait(_SECONDS_BETWEEN_CHECKS if announced else 1):
            try:
                project = watch.check(datetime.now(UTC))
                for name, deployment in _deployments(project).items():
                    if (line := cron_lines(project).get(name)) != lines.get(name):
                        deployment.apply()
                        console.print(f"The schedule `{name}` is now {line or 'off'}.")
                lines = cron_lines(project)
                if announced != (state := (project.warehouse_location, lines)):
                    announcement.close()
                    announcement.enter_context(heartbeat(root_at(project.warehouse_location), SERVE, **lines))
                    announced = state
            except Exception as error:  # Prefect or the warehouse may be out of reach for a while
                console.print(
                    f"The schedules could not be brought up to date, and will be tried again: {error}"
                )
                stopped.wait(60)


if __name__ == "__main__":
    serve(sys.argv[1])
