"""`landaudit demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from ...analysis.shares import SHARES
from ...warehouse import Snapshot, Warehouse
from ...warehouse.errors import UsageError
from ...warehouse.project import PROJECT_FILE
from ...warehouse.variables import VARIABLES
from ..demo_drought import show_planted_drought
from ..efficiencies import share_cells
from ..launch import launch
from ..terminal import say, show_table

_SPLIT_VERSIONS = ("baseline", "noisy-forcing", "worse-parameters", "worse-structure")


def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")] = Path("landaudit-demo"),
) -> None:
    """Make a synthetic twin experiment, run it, and show what was planted beside what was found."""
    from ...tasks.demo import HEADING, write_demo

    project_file = folder / PROJECT_FILE
    if not (project_file.is_file() and project_file.read_bytes().startswith(HEADING.encode())):
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise UsageError(f"{folder} already holds something else. Name a new folder for the demo.")
        write_demo(folder, with_drought=True)
    launch(folder, "demo", show=_show_findings)
    say(f"Open the dashboard with: {_own_name()} dashboard --project {shlex.quote(str(folder))}")


def _show_findings(folder: Path) -> None:
    from ...lib.twin import PARAMETERS_THAT_MATTER, VERSIONS, fault_onset

    warehouse = Warehouse(folder)
    snapshot = warehouse.snapshot()
    say("A twin experiment: every station and value is synthetic.\n", "bold")
    _show_splits(snapshot, with_drought=warehouse.project.drought is not None)
    found = snapshot.sql(
        "select model, target, verdict, cause, change_nats from comparisons order by target desc"
    )
    cells = [
        [model, version.planted, ", ".join(version.expected), target, f"{verdict}, {cause}", f"{change:+.2f}"]
        for name, version in VERSIONS.items()
        for model, target, verdict, cause, change in found.iter_rows()
        if model == name and version.expected and change is not None
    ]
    headings = ["version", "planted", "so expect", "target", "found", "change in nats"]
    show_table(headings, cells, "Each version against the baseline")

    query = "select min(onset) from alerts where cleared is null and subject like 'degrades%'"
    onset = snapshot.sql(query).item()
    say(
        f"`degrades` turns bad in {fault_onset()}. "
        + (f"The alert says {onset:%Y-%m}." if onset else "No alert.")
    )
    for target, planted in PARAMETERS_THAT_MATTER.items():
        query = """select name from input_information where model = 'baseline' and target = ?
            and kind = 'parameter' order by added_nats desc limit ?"""
        top = snapshot.sql(query, [target, len(planted)])["name"]
        say(f"Made to matter for {target}: {', '.join(planted)}. Found on top: {', '.join(top)}.")
    show_planted_drought(snapshot)


def _show_splits(snapshot: Snapshot, with_drought: bool) -> None:
    from ...lib.twin import generate, true_shares

    size = """select count(distinct site), count(distinct year(month))
        from monthly_scores where model = 'baseline'"""
    n_sites, n_years = snapshot.sql(size).row(0)
    twin, cells = generate(n_sites=n_sites, n_years=n_years, with_drought=with_drought), []
    rows = snapshot.sql(
        """from efficiencies where method = 'held-out' and model in $models
        order by target desc, list_position($models, model)""",
        {"models": list(_SPLIT_VERSIONS)},
    ).to_dicts()
    for row in rows:
        truth = true_shares(twin, row["model"], row["target"], VARIABLES[row["target"]].bin_width or 1)
        cells.append(
            [row["model"], row["target"], "true", *(f"{share:z.0%}" for share in truth.values()), "-"]
        )
        cells.append(["", "", "found", *share_cells(row)])
    title = "Where the missing information lies. The truth comes from running the true model"
    show_table(["version", "target", "", *SHARES], cells, title)
    for row in (row for row in rows if row["model"] == "baseline"):
        say(f"baseline, {row['target']}: {row['summary']}")
    say()


def _own_name() -> str:
    """The command as the user can type it: `make demo` does not put it on the path."""
    return (
        "landaudit"
        if shutil.which("landaudit")
        else shlex.quote(str(Path(sys.executable).with_name("landaudit")))
    )
