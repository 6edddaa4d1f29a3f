"""What commands share: the project option, and printing that never treats users' text as markup."""

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from ..warehouse.errors import UsageError
from ..warehouse.project import load_project


def _with_its_variables(context: typer.Context, folder: Path) -> Path:
    """Puts the project's own variables in force for the command, which itself reports a faulty file."""
    with suppress(UsageError):
        context.with_resource(load_project(folder).variables_in_force())
    return folder


ProjectOption = Annotated[
    Path, typer.Option("--project", metavar="DIR", help="The project's folder.", callback=_with_its_variables)
]
HERE = Path()

Key = TypeVar("Key", bound=Hashable)

_UNLIMITED = 100_000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(text: str = "", style: str | None = None) -> None:
    """Print part of the result, on standard output."""
    _console().print(_plain(text), style=style, soft_wrap=True)


def complain(text: str) -> None:
    _console(stderr=True).print(_plain(text), style="red", soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Print a table at its natural width, so that no number is cut or folded."""
    if title:
        say(title, "bold")
    _console(width=_UNLIMITED).print(_table(headings, list(rows)))
    say()


def show_rows(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print a table, or where a terminal is too narrow for it, each row as a list of its columns."""
    screen = _console()
    if (
        not screen.is_terminal
        or _console(width=_UNLIMITED).measure(_table(headings, rows)).maximum <= screen.width
    ):
        show_table(headings, rows)
        return
    for number, row in enumerate(rows, 1):
        screen.print(_table((f"row {number}", ""), list(zip(headings, map(_cell, row), strict=True))))
        say()
    if not rows:
        say(f"No rows. The columns are {', '.join(headings)}.")


def _table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(headings):
        is_numeric = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(_plain(heading), justify="right" if is_numeric else "left")
    for row in rows:
        table.add_row(*map(_cell, row))
    return table


def grouped(pairs: Iterable[tuple[Key, str]]) -> dict[Key, str]:
    """From pairs of a remark and a name, each remark with all the names of which it is made."""
    names: dict[Key, list[str]] = {}
    for remark, name in dict.fromkeys(pairs):
        names.setdefault(remark, []).append(name)
    return {remark: ", ".join(its) for remark, its in names.items()}


def _console(**options: Any) -> Console:
    return Console(markup=False, highlight=False, emoji=False, **options)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00")
    return _plain(str(value))


def _plain(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)
