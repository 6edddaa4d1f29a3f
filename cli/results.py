"""Print all that a run has stored."""

from pathlib import Path

from ..warehouse import Snapshot, Warehouse
from .attribution import show_attribution
from .drought import show_drought
from .efficiencies import show_efficiencies
from .notices import show_attention, show_out_of_date
from .sensitivities import show_sensitivities
from .skill import show_stored_skill
from .terminal import say, show_table
from .verdicts import show_verdicts


def show_results(folder: Path) -> None:
    warehouse = Warehouse(folder)
    snapshot, project = warehouse.snapshot(), warehouse.project
    if project.synthetic:
        say("These results come from synthetic data.\n", "bold")
    show_efficiencies(snapshot)
    show_stored_skill(snapshot)
    show_attribution(snapshot)
    show_sensitivities(snapshot)
    _show_satellites(snapshot, list(project.satellite))
    show_verdicts(snapshot)
    show_drought(snapshot)
    show_attention(snapshot)
    show_out_of_date(snapshot, project)
    if not snapshot.sql("select count(*) from current_results").item():
        say("There are no results yet. They need observations, and a model version or a satellite product.")


def _show_satellites(snapshot: Snapshot, products: list[str]) -> None:
    rows = snapshot.sql(
        """select dataset, target, fit, held_out, n, round(crps, 3), round(log_score, 2),
        round(coverage_90, 2) from conditional_calibration
        where region = 'all' and dataset in ? order by all""",
        [products],
    ).rows()
    if rows:
        headings = ["product", "target", "fit", "held out", "pairs", "CRPS", "log score", "in 90% interval"]
        show_table(headings, rows, "What a tower would measure, given the satellite's value")
