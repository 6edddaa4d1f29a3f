"""`landaudit map`."""

from pathlib import Path
from typing import Annotated

import typer

from ...warehouse import Warehouse
from ...warehouse.errors import UsageError
from ...warehouse.project.drought import Map
from ..drought import show_map
from ..terminal import HERE, ProjectOption, say


def map_grids(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The version to compare with.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The version that may have changed.")],
    output: Annotated[Path, typer.Option(metavar="FILE.nc", help="The NetCDF file to write.")],
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variable to map; repeat it for several. Default: all shared."),
    ] = None,
    near_km: Annotated[
        float | None, typer.Option(metavar="KM", min=0, help="How far a station counts as near. Default: 50.")
    ] = None,
    project: ProjectOption = HERE,
) -> None:
    """Where do two gridded versions differ, and how much of that can no station see?"""
    from ...tasks.maps.differences import map_versions
    from ...tasks.maps.netcdf_file import check_output, write_netcdf
    from ...tasks.maps.results import summary

    warehouse = Warehouse(project)
    if output.suffix.lower() not in (".nc", ".nc4") or output.is_dir():
        raise UsageError(f"--output {output}: name a NetCDF file, such as map.nc.")
    check_output(warehouse.project, output)
    asked = {name: value for name, value in (("targets", target), ("near_km", near_km)) if value is not None}
    settings = (warehouse.project.map or Map()).model_copy(update=asked)
    maps = map_versions(warehouse.snapshot(), warehouse.project, old, new, settings)
    write_netcdf(maps, output, is_synthetic=warehouse.project.synthetic)
    if warehouse.project.synthetic:
        say("These results come from synthetic data.\n", "bold")
    for its in maps.targets:
        show_map(summary(maps, its))
    for note in maps.notes:
        say(note)
    say(f"The maps are in {output}.")
