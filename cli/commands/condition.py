"""`landaudit condition`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import polars as pl
import typer

from ...warehouse import Warehouse
from ...warehouse.errors import InputError, UsageError
from ...warehouse.export import to_csv, to_spreadsheet_csv, written_whole
from ..terminal import HERE, ProjectOption

if TYPE_CHECKING:
    from ...tasks.conditionals.applying import Conditioner

_GRID_SUFFIXES = (".nc", ".nc4", ".cdf")
_TABLE_SUFFIXES = (".csv", ".parquet")
_MOST_QUANTILES = 99


def condition(
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A table or NetCDF grid of satellite values.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .csv or .parquet for a table, .nc for a grid. Default: print CSV."
        ),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(help="The product or model that the values are from.")
    ] = None,
    target: Annotated[str | None, typer.Option(help="The variable, if the dataset has several.")] = None,
    region: Annotated[
        str | None, typer.Option(help="One region for all. Default: each value's narrowest.")
    ] = None,
    quantiles: Annotated[str, typer.Option(help="Levels between 0 and 1, or `none`.")] = "0.05,0.5,0.95",
    variable: Annotated[str | None, typer.Option(help="The file's name for the values.")] = None,
    unit: Annotated[str | None, typer.Option(help="Their unit, if the file does not say.")] = None,
    land_cover: Annotated[str | None, typer.Option(help="The file's name for land_cover.")] = None,
    vegetation: Annotated[str | None, typer.Option(help="The file's name for vegetation_fraction.")] = None,
    igbp: Annotated[bool, typer.Option("--igbp", help="Land covers are IGBP codes from 1 to 17.")] = False,
    project: ProjectOption = HERE,
) -> None:
    """Say what a station would have measured, for each value of a table or grid."""
    from ...tasks.conditionals.applying import Layout, load_conditioner

    is_grid = file.suffix.lower() in _GRID_SUFFIXES
    _check_output(file, output, is_grid)
    warehouse = Warehouse(project)
    conditioner = load_conditioner(
        warehouse.snapshot(),
        warehouse.project,
        dataset=dataset,
        target=target,
        region=region,
        levels=_levels(quantiles),
        has_igbp_codes=igbp,
    )
    layout = Layout(variable, land_cover, vegetation, unit)
    try:
        if is_grid and output:
            from ...tasks.conditionals.grid_files import condition_grid

            with written_whole(output) as draft:
                condition_grid(file, draft, conditioner, layout)
        else:
            from ...tasks.conditionals.table_files import condition_table

            _write_table(condition_table(file, conditioner, layout), output)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    _report(conditioner)


def _check_output(file: Path, output: Path | None, is_grid: bool) -> None:
    if output is None:
        if is_grid:
            raise UsageError("A grid needs --output FILE.nc.")
        return
    suffixes = _GRID_SUFFIXES if is_grid else _TABLE_SUFFIXES
    if output.suffix.lower() not in suffixes:
        raise UsageError(f"--output must end in {' or '.join(suffixes)} for this kind of input.")
    if not output.parent.is_dir():
        raise UsageError(f"--output: there is no folder {output.parent}.")
    if output.exists() and output.samefile(file):
        raise UsageError("--output must not be the input file.")


def _levels(text: str) -> list[float]:
    parts = [] if text.strip().lower() == "none" else text.replace(",", " ").split()
    try:
        levels = sorted({round(float(part), 6) for part in parts})
    except ValueError:
        levels = [0]
    if len(levels) > _MOST_QUANTILES or not all(0 < level < 1 for level in levels):
        raise UsageError(
            f"--quantiles takes up to {_MOST_QUANTILES} levels between 0 and 1, such as 0.05,0.5,0.95."
        )
    return levels


def _write_table(rows: pl.DataFrame, output: Path | None) -> None:
    if output is None:
        sys.stdout.write(to_csv(rows))
        return
    with written_whole(output) as draft:
        if output.suffix.lower() == ".parquet":
            rows.write_parquet(draft)
        else:
            draft.write_bytes(to_spreadsheet_csv(rows))


def _report(conditioner: "Conditioner") -> None:
    typer.echo(
        f"Conditioned {conditioner.n_values:,} values of {conditioner.target} on {conditioner.dataset}; "
        f"{conditioner.n_outside:,} lie outside the fitted range.",
        err=True,
    )
    if unknown := sorted(conditioner.unknown_covers):
        hint = " If they are IGBP codes, pass --igbp." * (
            unknown[0].isdigit() and not conditioner.has_igbp_codes
        )
        names = ", ".join(repr(name[:40]) for name in unknown[:8])
        typer.echo(f"No station has the land cover {names}, so all stations stood in.{hint}", err=True)
