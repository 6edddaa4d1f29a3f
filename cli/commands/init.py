"""`landaudit init`."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...warehouse.errors import UsageError
from ...warehouse.project import PROJECT_FILE
from ..terminal import HERE, ProjectOption, say


def init(
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Made if it is absent.")] = None,
    preset: Annotated[
        Literal["files", "scan", "nldas"],
        typer.Option(
            help="files: your own tables. scan: SCAN and the built-in model. nldas: NLDAS-2's models."
        ),
    ] = "files",
    project: ProjectOption = HERE,
) -> None:
    """Write a commented project file."""
    path = (folder or project) / PROJECT_FILE
    text = (files("landaudit.cli") / "presets" / f"{preset}.toml").read_text(encoding="utf-8")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise UsageError(f"{path} exists already, and was left as it is.") from None
    say(f"Wrote {path}. Its comments say what to fill in; then run `landaudit run` in that folder.")
