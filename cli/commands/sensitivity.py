"""`landaudit sensitivity design` and `analyze`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...tasks.temporary_server import prefect_server
from ...warehouse import Warehouse
from ...warehouse.errors import UsageError, suggest
from ...warehouse.project import load_project
from ..sensitivities import show_experiment
from ..terminal import HERE, ProjectOption, say

if TYPE_CHECKING:
    from ...tasks.sensitivity.experiment import ExperimentSetup

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The [sensitivity.NAME] section.")]

app = typer.Typer(help="Morris screening: which parameters are worth calibrating.", no_args_is_help=True)


@app.command()
def design(
    name: NameArgument,
    sobol: Annotated[
        bool,
        typer.Option("--sobol", help="Write further sets, for Sobol indices of the selected parameters."),
    ] = False,
    project: ProjectOption = HERE,
) -> None:
    """Write the parameter sets for a model that you run yourself."""
    from ...tasks.sensitivity import design_files

    setup = _checked_setup(project, name)
    if setup.kind == "emulator":
        raise UsageError(f"{name} screens an emulator, which landaudit runs itself")
    if sobol:
        query = "select parameter from sensitivity_selection where experiment = ? and is_selected"
        selected = set(Warehouse(project).sql(query, [name])["parameter"])
        path, runs = design_files.write_sobol_design(setup, selected)
    else:
        path, runs = design_files.write_design(setup)
    say(f"Wrote runs {runs[0]} to {runs[-1]} to {path}")
    if setup.kind == "outside" and not setup.keys.command:
        say(
            f"Put their outputs in {design_files.outputs_location(setup)}: series tables with a `run` column,"
        )
        say(f"or a file for each run, such as run-{runs[0]}.csv.")
        say(f"Then: landaudit sensitivity analyze {shlex.quote(name)}")


@app.command()
def analyze(name: NameArgument, project: ProjectOption = HERE) -> None:
    """Compute one experiment from its outputs, store it, and print the selection."""
    with prefect_server():
        from ...flows.pipeline import analyze_experiment

        analyze_experiment(str(_checked_setup(project, name).project.folder), name)
    show_experiment(Warehouse(project).snapshot(), name)


def _checked_setup(folder: Path, name: str) -> "ExperimentSetup":
    from ...tasks.sensitivity.experiment import experiment_setups

    known = experiment_setups(load_project(folder))
    if name not in known:
        raise UsageError(f"No enabled [sensitivity] section is named {name!r}; {suggest(name, known)}")
    try:
        if known[name].kind != "emulator":
            known[name].design()
    except UsageError as error:
        raise UsageError(f"sensitivity.{name}: {error}") from None
    return known[name]
