"""A map as a CF NetCDF file."""

from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ...lib.drought.cells import MEASURES, N_LEVELS, SEASONS
from ...warehouse.errors import InputError, UsageError
from ...warehouse.export import written_whole
from ...warehouse.project import Project
from ...warehouse.variables import VARIABLES
from ..ingest.arrivals import lies_at
from ..sources.netcdf.file import LIBRARY_LOCK, open_netcdf
from .differences import Maps, TargetMap
from .grids import Grid
from .results import area_shares, summary

# A unit of None stands for the target's own.
_MEANINGS = {
    "n_days": ("days that both versions have", "1"),
    "mean_difference": ("mean of the new version less the old", None),
    "rms_difference": ("root-mean-square difference", None),
    "anomaly_correlation": ("correlation of the two versions, less their calendar-month means", "1"),
    "category_differs": ("share of days in another drought category", "1"),
}
_SHARES = {
    "far_share": "share of the change that is near no station",
    "unlike_share": "share of the change in cells that are like no station's cell",
    "unseen_share": "share of the change in cells that are neither near a station nor like one",
}
_FLAGS = {"_FillValue": -1, "dtype": "int8"}
_LEVELS = ["none", *(f"D{k}" for k in range(N_LEVELS - 1))]


def write_netcdf(maps: Maps, path: Path, *, is_synthetic: bool) -> None:
    """Each variable's name begins with its target's. The file appears whole or not at all."""
    dims, coordinates = _coordinates(maps.grid)
    days = np.unique(np.concatenate([its.days for its in maps.targets]))
    area = maps.grid.areas.reshape(maps.grid.latitude.shape)
    variables = {"cell_area": xr.Variable(dims, area, {"standard_name": "cell_area", "units": "km2"})}
    for its in maps.targets:
        variables |= {f"{its.target}_{name}": v for name, v in _variables(maps, its, dims, days).items()}
    labels = {
        "season": (SEASONS, "three calendar months"),
        "category": (_LEVELS, "drought category"),
        "version": ([maps.grid.name, maps.new], "model version"),
    }
    for name, (values, meaning) in labels.items():
        coordinates[name] = xr.Variable(name, list(values), {"long_name": meaning}, {"dtype": "S1"})
    coordinates["time"] = xr.Variable(
        "time",
        days.astype("datetime64[s]"),
        {"standard_name": "time", "axis": "T", "long_name": "start of the UTC day"},
        {"units": "days since 1970-01-01", "calendar": "proleptic_gregorian", "dtype": "int32"},
    )
    attributes = {
        "Conventions": "CF-1.8",
        "title": f"{'Synthetic data: ' * is_synthetic}{maps.new} against {maps.grid.name}",
        "old_version": maps.grid.name,
        "new_version": maps.new,
        "history": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} landaudit {version('landaudit')} map",
        **({"comment": "\n".join(maps.notes)} if maps.notes else {}),
    }
    dataset = xr.Dataset(variables, coordinates, attributes)
    for variable in dataset.data_vars.values():
        if variable.ndim:
            variable.encoding |= {"zlib": True, "complevel": 1}
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as draft, LIBRARY_LOCK:
        dataset.to_netcdf(draft, engine="netcdf4")


def _coordinates(grid: Grid) -> tuple[tuple[str, str], dict[str, xr.Variable]]:
    is_regular = grid.data["latitude"].ndim == grid.data["longitude"].ndim == 1
    dims = ("lat", "lon") if is_regular else ("y", "x")
    coordinates = {}
    for name, standard_name, unit, values in (
        ("lat", "latitude", "degrees_north", grid.latitude[:, 0] if is_regular else grid.latitude),
        ("lon", "longitude", "degrees_east", grid.longitude[0] if is_regular else grid.longitude),
    ):
        attributes = {"standard_name": standard_name, "units": unit}
        coordinates[name] = xr.Variable(
            name if is_regular else dims, values, attributes, {"_FillValue": None}
        )
    return dims, coordinates


def _variables(maps: Maps, its: TargetMap, dims: tuple[str, str], days: np.ndarray) -> dict[str, xr.Variable]:
    known, shape = VARIABLES[its.target], maps.grid.latitude.shape
    is_land, has_categories = its.found.measures[:, 0, 0] > 0, its.found.areas.any()

    def described(meaning: str, unit: str | None = "1") -> dict[str, Any]:
        return {"long_name": f"{known.description}: {meaning}", "units": unit or known.unit}

    def on_land(values: np.ndarray) -> np.ndarray:
        return np.where(is_land, values, np.nan).reshape(*values.shape[:-1], *shape).astype(np.float32)

    variables = {}
    for name, values in zip(MEASURES, its.found.measures.transpose(1, 2, 0), strict=True):
        attributes = described(*_MEANINGS[name]) | {"cell_measures": "area: cell_area"}
        variables[name] = xr.Variable(dims, on_land(values[0]), attributes)
        variables[f"{name}_by_season"] = xr.Variable(("season", *dims), on_land(values[1:]), attributes)
    if has_categories:
        shares, ranked = np.full((2, len(days), N_LEVELS), np.nan, np.float32), np.zeros(len(days))
        place = np.searchsorted(days, its.days)
        shares[:, place], ranked[place] = area_shares(its), its.found.areas[0].sum(1)
        meaning = described("share of the ranked area that is in each drought category")
        variables["area_share"] = xr.Variable(("version", "category", "time"), shares.swapaxes(1, 2), meaning)
        variables["ranked_area"] = xr.Variable("time", ranked, described("area with a category", "km2"))
    distance = np.where(np.isinf(its.reach.distance_km), np.nan, its.reach.distance_km)
    variables["station_distance"] = xr.Variable(
        dims, on_land(distance), described("distance to a station", "km")
    )
    flags = {
        "long_name": f"{known.description}: whether a station is near the cell, or like it",
        "flag_values": np.arange(4, dtype=np.int8),
        "flag_meanings": "unseen near alike near_and_alike",
    }
    variables["seen"] = xr.Variable(dims, on_land(its.reach.is_near + 2 * its.reach.is_alike), flags, _FLAGS)
    whole = summary(maps, its)
    stations = {name: whole[name] for name in ("near_km", "n_stations")}
    return variables | {
        n: xr.Variable((), whole[n], described(text) | stations) for n, text in _SHARES.items()
    }


def check_output(project: Project, path: Path) -> None:
    """Refuse to replace anything but an earlier map, or to write among a dataset's files."""
    for name, section in project.series.items():
        place = project.folder / Path(section.path or "").expanduser()
        if section.path and lies_at(str(path.resolve()), str(place.resolve())):
            raise UsageError(f"{path} would be read as a file of the dataset {name!r}. Choose another place.")
    if path.exists():
        with suppress(InputError), open_netcdf(path) as nc:
            if "old_version" in nc.attributes:
                return
        raise UsageError(f"{path} exists and is not a map that landaudit wrote, so it was left as it is.")
