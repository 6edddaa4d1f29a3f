"""`landaudit demo`."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from ...warehouse import Warehouse
from ...warehouse.errors import UsageError
from ...warehouse.project import PROJECT_FILE
from ..demo_drought import show_planted_drought
from ..efficiencies import show_efficiencies
from ..launch import launch
from ..terminal import say, show_table

_SHARES = ("forcing", "parameter", "structure")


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

    snapshot = Warehouse(folder).snapshot()
    say("A twin experiment: every station and value is synthetic.\n", "bold")
    show_efficiencies(snapshot, only="baseline")
    rises = ", ".join(f"new.{share}_share - old.{share}_share" for share in _SHARES)
    found = snapshot.sql(
        f"""with held_out as (from efficiencies where method = 'held-out')
        select c.model, c.target, verdict, cause, change_nats, [{rises}] from comparisons c
        join held_out new using (model, target)
        join held_out old on old.model = c.baseline and old.target = c.target order by c.target desc"""
    ).rows()
    cells = [
        [model, version.planted, ", ".join(version.expected), target, f"{verdict}, {cause}", f"{change:+.2f}"]
        + [f"{rise:+z.2f}" for rise in rise_by_share]
        for name, version in VERSIONS.items()
        for model, target, verdict, cause, change, rise_by_share in found
        if model == name and version.expected and None not in (change, *rise_by_share)
    ]
    headings = ["version", "planted", "so expect", "target", "found", "nats", *_SHARES]
    show_table(
        headings, cells, "Each version against the baseline: the verdict, and the change in each share"
    )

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


def _own_name() -> str:
    """The command as the user can type it: `make demo` does not put it on the path."""
    return (
        "landaudit"
        if shutil.which("landaudit")
        else shlex.quote(str(Path(sys.executable).with_name("landaudit")))
    )
