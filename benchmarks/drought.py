"""`landaudit map` and drought percentiles, on synthetic daily output on NLDAS's grid of 464 by 224 cells.

`python benchmarks/drought.py 3 10` maps records of 3 and 10 years, which is the default. Each year takes
about 0.6 GB of temporary files. With `--daily-files`, each day has its own file, as NLDAS's days do.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from costs import LANDAUDIT, measure, run_program, show

from landaudit.lib.drought.percentiles import Ranking, rank

LAT, LON = 25.0625 + np.arange(224) / 8, -124.9375 + np.arange(464) / 8
IS_CHANGED = (abs(LAT[:, None] - 45) < 2) & (abs(LON + 110) < 4)
TARGET, WINDOW = "soil_moisture_100cm", 15
PROJECT = '[models.old]\npath = "old/*.nc"\n[models.new]\npath = "new/*.nc"\n'


def write_year(folder, year, has_daily_files):
    rng, days = np.random.default_rng(year), np.arange(f"{year}", f"{year + 1}", dtype="datetime64[D]")
    months = days.astype("datetime64[M]")
    for day in days[:, None] if has_daily_files else (days[months == month] for month in np.unique(months)):
        old = 0.2 + 0.1 * rng.random((len(day), len(LAT), len(LON)), np.float32)
        old[:, :50] = np.nan  # water, about as much as NLDAS has
        new, number = old.copy(), day.astype(np.int32)
        new[:, IS_CHANGED] += 0.02 * rng.random((len(day), IS_CHANGED.sum()), np.float32)
        coordinates = {
            "time": ("time", number, {"units": "days since 1970-01-01", "bounds": "time_bnds"}),
            "lat": ("lat", LAT, {"units": "degrees_north"}),
            "lon": ("lon", LON, {"units": "degrees_east"}),
        }
        for name, values in (("old", old), ("new", new)):
            variables = {
                TARGET: (("time", "lat", "lon"), values, {"units": "m3 m-3"}),
                "time_bnds": (("time", "bnds"), np.column_stack([number, number + 1])),
            }
            (folder / name).mkdir(exist_ok=True)
            xr.Dataset(variables, coordinates).to_netcdf(folder / name / f"{day[0]}.nc")


def time_maps(lengths, has_daily_files):
    with tempfile.TemporaryDirectory() as name:
        folder, written = Path(name), 0
        (folder / "landaudit.toml").write_text(PROJECT)
        for n_years in sorted(lengths):
            for year in range(written, written := n_years):
                write_year(folder, 2001 + year, has_daily_files)
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            cost = run_program(folder, LANDAUDIT, "map", "old", "new", "--output", "map.nc")
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            found = xr.load_dataset(folder / "map.nc")[f"{TARGET}_rms_difference"] > 0
            assert (found == IS_CHANGED).all(), "the planted change was not found in exactly its cells"
            show("command", f"map, two versions of {n_years} years", cost, note=f"{cpu:.0f} s of CPU")


def with_xarray(values):
    """The plain way: a rolling window, grouped by day of the year. The padding wraps round the record."""
    windows = values.pad(time=WINDOW // 2, mode="wrap").rolling(time=WINDOW, center=True).construct("window")
    windows = windows.isel(time=slice(WINDOW // 2, -(WINDOW // 2))).assign_coords(time=values.time)

    def ranked(group):
        sample = group.rename(time="year").drop_vars("year")
        n = sample.count(["year", "window"])
        below = (sample < group.isel(window=WINDOW // 2)).sum(["year", "window"])
        return 100 * np.minimum(n, 1 + below) / (n + 1)

    return windows.groupby("time.dayofyear").map(ranked).transpose(*values.dims)


def time_percentiles(n_cells=4640):
    time = xr.date_range("2001-01-01", "2010-12-31", calendar="noleap", use_cftime=True)
    days = np.array([str(day)[:10] for day in time], "datetime64[D]")
    values = np.random.default_rng(0).random((len(days), n_cells), np.float32)
    ranking = Ranking(window_days=WINDOW)
    cost, ours = measure(lambda: rank(values.T, days, ranking).percentile.T, repeats=2)
    peer_cost, peer = measure(with_xarray, xr.DataArray(values, {"time": time}, ("time", "cell")), repeats=2)
    np.testing.assert_allclose(ours, peer, rtol=1e-6)
    show(
        "Python", f"percentiles, 10 years of {n_cells:,} cells", cost, "xarray", peer_cost, "the same values"
    )


if __name__ == "__main__":
    time_percentiles()
    time_maps([int(word) for word in sys.argv[1:] if word.isdigit()] or [3, 10], "--daily-files" in sys.argv)
