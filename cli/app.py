"""The `landaudit` command. Each of `commands` imports heavy code only when it is run."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from ..warehouse.errors import LandauditError
from .commands import (
    compare,
    condition,
    dashboard,
    demo,
    forget,
    init,
    report,
    run,
    score,
    sensitivity,
    serve,
    sql,
    status,
)
from .commands.map import map_grids
from .terminal import complain, say

app = typer.Typer(
    help="Is this version of a land-surface model better than the last, where, and why?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# The help lists them in this order, which is the order in which they are first needed.
for _command in (
    demo.demo,
    score.score,
    init.init,
    run.ingest,
    run.run,
    forget.forget,
    status.status,
    compare.compare,
    sql.sql,
    report.report,
    dashboard.dashboard,
    serve.serve,
    condition.condition,
):
    app.command()(_command)
app.command("map")(map_grids)
app.add_typer(sensitivity.app, name="sensitivity")


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        say(f"landaudit {version('landaudit')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None: ...


def main() -> None:
    try:
        app()
    except LandauditError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        complain(str(error))
        sys.exit(1)
