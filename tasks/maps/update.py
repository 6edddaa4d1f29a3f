"""The task of the `maps` stage."""

import os

import polars as pl

from ...warehouse.errors import LandauditError
from ...warehouse.project import Project
from ...warehouse.project.drought import Map
from ...warehouse.reader import Snapshot
from ...warehouse.schema import Table
from ..runtime import task
from .inputs import map_file


@task(retries=0)
def update_map(
    snapshot: Snapshot, project: Project, old: str, new: str
) -> tuple[dict[Table, pl.DataFrame], list[str]] | LandauditError:
    """Write a pair's file, and give its rows and notes. A refusal is handed back, so other pairs go on."""
    from .differences import map_versions  # Dask and numba would slow a run with nothing to do
    from .netcdf_file import check_output, write_netcdf
    from .results import stored_rows

    path = map_file(project, old, new)
    try:
        check_output(project, path)
        maps = map_versions(snapshot, project, old, new, project.map or Map())
    except LandauditError as error:
        return error
    write_netcdf(maps, path, is_synthetic=project.synthetic)
    return stored_rows(maps, os.path.relpath(path, project.folder)), maps.notes
