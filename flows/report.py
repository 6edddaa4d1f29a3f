"""The stage that ends the monthly flow."""

from ..dashboard.report import write_report
from .run import Run


def report(run: Run) -> None:
    """Write this run's results, which readers cannot see yet, into the project's `reports/` folder."""
    path = write_report(run.project, run.warehouse, writing_run=run.warehouse.run_id)
    run.say(f"Wrote {path}")
