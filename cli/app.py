"""The `landaudit` command. Each module of `commands` adds its own, and imports heavy code only when run."""

import pkgutil
import sys
from importlib import import_module

import typer

from ..warehouse.errors import LandauditError
from . import commands
from .terminal import complain

app = typer.Typer(
    help="Is this version of a land-surface model better than the last, where, and why?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}").register(app)


def main() -> None:
    try:
        app()
    except LandauditError as error:
        complain(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        complain(str(error))
        sys.exit(1)
