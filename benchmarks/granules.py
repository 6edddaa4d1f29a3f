"""A month of hourly granules at 100 stations: ingest against xarray, and memory against the number of files.

The granules are synthetic, with the grid, variables, storage and size of NLDAS-2's forcing. They take
1.3 GB of temporary space. xarray only selects; ingest also converts, checks and stores. It needs dask.

    python benchmarks/granules.py [HOURS]
"""

import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import netCDF4
import numpy as np
from costs import LANDAUDIT, measure, run_program, show
from scipy.ndimage import gaussian_filter

from landaudit.flows.ingest import ingest
from landaudit.flows.run import console, execute
from landaudit.tasks.sources.netcdf.chunks import Chunks
from landaudit.tasks.sources.netcdf.file import LIBRARY_LOCK, NetCDF
from landaudit.warehouse import Warehouse
from landaudit.warehouse.project import load_project

# Unit, mean, spread and the precision that the GRIB originals kept.
FIELDS = {
    "Tair": ("K", 285, 10, 0.01),
    "Qair": ("kg kg-1", 0.008, 0.002, 1e-7),
    "PSurf": ("Pa", 94_000, 4000, 0.01),
    "Wind_E": ("m s-1", 0, 3, 0.01),
    "Wind_N": ("m s-1", 0, 3, 0.01),
    "LWdown": ("W m-2", 320, 40, 0.01),
    "CRainf_frac": ("fraction", -0.4, 0.3, 0.01),
    "CAPE": ("J kg-1", -100, 300, 0.01),
    "PotEvap": ("kg m-2", 0.1, 0.05, 1e-4),
    "Rainf": ("kg m-2", -1, 1, 1e-4),
    "SWdown": ("W m-2", 0, 200, 0.01),
}
USED = [name for name in FIELDS if name not in ("CRainf_frac", "CAPE")]
PROJECT = '[sites]\npath = "sites.csv"\n[forcing.nldas]\npath = "granules"\nformat = "nldas"\n'
HISTORY_PROJECT = """[sites]
path = "sites.csv"
[models.run]
path = "granules/*.nc"
columns = { latent_heat = "V1", sensible_heat = "V2" }
"""


def write_granule(path: Path, rows: int, columns: int) -> None:
    random = np.random.default_rng(0)

    def pattern() -> np.ndarray:
        smooth = gaussian_filter(random.normal(size=(rows, columns)), 12)
        return (smooth - smooth.mean()) / smooth.std()

    is_water = pattern() > 0.75
    with netCDF4.Dataset(path, "w") as granule:
        granule.shortname = "NLDAS_FORA0125_H_2.0"
        for name, size in {"lon": columns, "lat": rows, "time": 1, "bnds": 2}.items():
            granule.createDimension(name, size)
        for name, first, size in (("lon", -124.9375, columns), ("lat", 25.0625, rows)):
            granule.createVariable(name, "f4", (name,), zlib=True)[:] = first + 0.125 * np.arange(size)
        granule.createVariable("time", "f8", ("time",)).setncatts(
            {"units": "hours since 2010-07-01 00:00:00", "bounds": "time_bnds"}
        )
        granule.createVariable("time_bnds", "f8", ("time", "bnds"))
        for name, (unit, mean, spread, precision) in FIELDS.items():
            values = mean + spread * (pattern() + random.normal(0, 0.02, (rows, columns)))
            values = values if name.startswith("Wind") else np.maximum(values, 0)
            variable = granule.createVariable(name, "f4", ("time", "lat", "lon"), zlib=True, fill_value=-9999)
            variable[0] = np.where(is_water, -9999, np.round(values / precision) * precision)
            one, fill = np.float32(1), np.float32(-9999)
            variable.setncatts(
                {"units": unit, "standard_name": name, "long_name": name, "missing_value": fill}
            )
            variable.setncatts({"scale_factor": one, "add_offset": 0 * one, "vmin": one, "vmax": one})


def make_project(folder: Path, hours: int, rows: int = 224, columns: int = 464) -> np.ndarray:
    """Returns the stations' latitudes and longitudes."""
    (folder / "granules").mkdir(parents=True)
    write_granule(folder / "template", rows, columns)
    for hour in range(hours):
        with netCDF4.Dataset(
            shutil.copy(folder / "template", folder / "granules" / f"{hour:05}.nc"), "a"
        ) as granule:
            granule["time"][0], granule["time_bnds"][0] = hour, (hour - 1, hour)
    places = np.random.default_rng(1).random((100, 2)) * (rows / 8, columns / 8) + (25, -125)
    lines = (f"s{number:03},{north},{east}\n" for number, (north, east) in enumerate(places))
    (folder / "sites.csv").write_text("site,latitude,longitude\n" + "".join(lines))
    (folder / "landaudit.toml").write_text(PROJECT)
    return places


def ours(folder: Path) -> None:
    console.quiet = True
    if problems := execute(load_project(folder), "ingest", [ingest]).problems:
        raise SystemExit(problems)


def theirs(paths: list[Path], places: np.ndarray) -> np.ndarray:
    import xarray as xr

    north, east = (xr.DataArray(degrees, dims="site") for degrees in places.T)
    with xr.open_mfdataset(paths, combine="nested", concat_dim="time") as granules:
        return granules[USED].sel(lat=north, lon=east, method="nearest").load()["Tair"].to_numpy()


def speed(root: Path, hours: int) -> None:
    places = make_project(root / "warm", 2)
    ours(root / "warm")  # imports and unit definitions load once, on both sides
    theirs(sorted((root / "warm/granules").iterdir()), places)
    folder = root / "month"
    make_project(folder, hours)
    paths = sorted((folder / "granules").iterdir())
    first, _ = measure(ours, folder)
    again, _ = measure(ours, folder)
    peer, selected = measure(theirs, paths, places)
    query = "select value from series where variable = 'air_temperature' order by time, site"
    np.testing.assert_array_equal(Warehouse(folder).sql(query)["value"], selected[~np.isnan(selected)])
    show(
        "Python", f"ingest, {hours} granules of {paths[0].stat().st_size / 1e6:.1f} MB", first, "xarray", peer
    )
    show("Python", "  nothing new", again)
    shutil.rmtree(folder / "warehouse")
    with patch.object(Chunks, "gather", return_value=None), patch.object(Chunks, "read_ahead"):
        through_library, _ = measure(ours, folder)
    show("Python", "  with our own inflating of chunks", first, "without", through_library)


def history_files(root: Path, months: int = 120, n_variables: int = 500) -> None:
    """A land model's monthly files hold hundreds of variables, and `open_dataset` would describe them all."""
    import xarray as xr

    make_project(folder := root / "history", 0, 40, 40)
    (folder / "landaudit.toml").write_text(HISTORY_PROJECT)
    with netCDF4.Dataset(folder / "template", "a") as template:
        for number in range(n_variables):
            variable = template.createVariable(f"V{number}", "f4", ("time", "lat", "lon"), fill_value=1e36)
            variable.setncatts({"units": "W m-2", "long_name": "a flux", "cell_methods": "time: mean"})
            variable[0] = 100
    for month in range(months):
        path = shutil.copy(folder / "template", folder / f"granules/{month:03}.nc")
        with netCDF4.Dataset(path, "a") as file:
            file["time"][0], file["time_bnds"][0] = 24 * month, (24 * month - 24, 24 * month)
    opening = NetCDF.__init__

    def with_xarray(self, *arguments):
        opening(self, *arguments)
        with LIBRARY_LOCK:
            store = xr.backends.NetCDF4DataStore(self._dataset, lock=False)
            xr.open_dataset(store, decode_cf=False, create_default_indexes=False).set_close(None)

    def command() -> None:
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        ours(folder)

    own, _ = measure(command)
    with patch.object(NetCDF, "__init__", with_xarray):
        through_library, _ = measure(command)
    show("Python", f"ingest, {months} files of {n_variables} variables", own, "open_dataset", through_library)


def memory(root: Path, hours: int) -> None:
    folder = root / "small"
    make_project(folder, 8 * hours, 40, 40)
    paths = sorted((folder / "granules").iterdir())
    for count in (8 * hours, 4 * hours, 2 * hours):
        for path in paths[count:]:
            path.unlink(missing_ok=True)
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        show(
            "command",
            f"ingest, {count:,} granules of 40 × 40 cells",
            run_program(folder, LANDAUDIT, "ingest"),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        n_hours = int(sys.argv[1]) if len(sys.argv) > 1 else 744
        speed(Path(scratch), n_hours)
        history_files(Path(scratch))
        memory(Path(scratch), n_hours)
