"""`landaudit forget`, as a run of its own."""

from ..tasks.ingest.forgetting import Forgetting, Selection
from ..warehouse.project import Project
from .ingest import report_changes
from .run import Run, execute


def forget_values(project: Project, selection: Selection) -> Run:
    def forget(run: Run) -> None:
        writer = run.warehouse
        forgetting = Forgetting(project, writer, writer.run_id, selection)
        forgetting.stage()
        report_changes(run, forgetting.intake, forgetting.intake.update.store(writer))
        forgetting.ledger.save(writer)

    return execute(project, "forget", [forget])
