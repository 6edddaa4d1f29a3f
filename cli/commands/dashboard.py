"""`landaudit dashboard`."""

from typing import Annotated

import typer

from ...warehouse import Warehouse
from ..terminal import HERE, ProjectOption, say


def dashboard(
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="The port to listen on.")] = 8501,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            help="The address to listen on. Any but loopback needs LANDAUDIT_DASHBOARD_LOGIN=user:password.",
        ),
    ] = "127.0.0.1",
    project: ProjectOption = HERE,
) -> None:
    """Browse the stored results."""
    from ...dashboard.gate import login_for

    warehouse = Warehouse(project)
    warehouse.snapshot()  # a warehouse that cannot be read is better reported here than on a page
    login = login_for(host)

    from ...dashboard.server import serve

    serve(warehouse.project.folder, host, port, login, lambda url: say(f"Dashboard: {url} (Ctrl-C stops it)"))
