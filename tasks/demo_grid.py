"""The demo's two gridded versions, and the sections that turn on drought and maps."""

from pathlib import Path

import numpy as np
import xarray as xr

from ..lib.twin import Twin
from ..lib.twin_drought import spread_over_grid

OLD, NEW = "gridded", "regional-change"

_TARGET = "soil_moisture_10cm"
_SECTIONS = f"""[models.{OLD}]  # planted: nothing; the baseline's soil moisture, spread over a grid
path = "{OLD}.nc"

[models.{NEW}]  # planted: a late, dry surface in highlands that have no station
path = "{NEW}.nc"

[drought]

[map]
baseline = "{OLD}"
"""


def write_grids(folder: Path, twin: Twin) -> str:
    """Write the two versions' files, and return their part of the project file."""
    grid = spread_over_grid(
        twin.simulated["baseline"][_TARGET].round(5), twin.sites["latitude"], twin.sites["longitude"]
    )
    day = twin.days.astype(np.int32)
    coordinates = {
        "time": ("time", day, {"units": "days since 1970-01-01", "bounds": "time_bnds"}),
        "lat": ("lat", grid.latitude, {"units": "degrees_north"}),
        "lon": ("lon", grid.longitude, {"units": "degrees_east"}),
    }
    for name, values in ((OLD, grid.old), (NEW, grid.new)):
        variables = {
            _TARGET: (("time", "lat", "lon"), values, {"units": "m3 m-3", "cell_methods": "time: mean"}),
            "time_bnds": (("time", "bnds"), np.column_stack([day, day + 1])),
        }
        attributes = {"title": "Synthetic data from landaudit's demo"}
        xr.Dataset(variables, coordinates, attributes).to_netcdf(folder / f"{name}.nc", engine="netcdf4")
    return _SECTIONS
