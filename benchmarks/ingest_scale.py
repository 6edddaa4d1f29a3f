"""Ingest's time and peak memory as one synthetic file grows: python benchmarks/ingest_scale.py

Each site has 11 years of hours in two variables.
"""

import argparse
import gzip
import shutil
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import polars as pl
import pyarrow.parquet as pq
from costs import LANDAUDIT, run_program, show

N_HOURS = 96_432
FIRST = np.datetime64("2010-01-01T01", "us")


def rows(sites, hours, revised=False):
    """Values that depend on the site and the hour alone."""
    noise = np.sin(hours * 12.9898 + sites * 78.233)
    flux = 200 * np.maximum(-np.cos((hours + 0.5) * np.pi / 12), 0) + 9 * noise + revised * (hours == 50_000)
    return pl.DataFrame(
        {
            "site": "S" + pl.Series(sites).cast(pl.String).str.zfill(4),
            "time": pl.Series(FIRST + hours.astype("timedelta64[h]")).dt.replace_time_zone("UTC"),
            "latent_heat": flux.round(1).astype(np.float32),
            "soil_moisture_10cm": (0.3 + 0.1 * np.sin(hours / 900) + noise / 2000)
            .round(4)
            .astype(np.float32),
        }
    )


def batches(n_sites, order, revised):
    for start in range(0, n_sites * N_HOURS, N_HOURS):
        index = np.arange(start, start + N_HOURS)
        yield rows(
            *(np.divmod(index, N_HOURS) if order == "site" else np.divmod(index, n_sites)[::-1]), revised
        )


def write(path, n_sites, order, revised=False):
    if path.suffix == ".parquet":
        with pq.ParquetWriter(path, rows(np.arange(1), np.arange(1)).to_arrow().schema) as file:
            for batch in batches(n_sites, order, revised):
                file.write_table(batch.to_arrow())
    elif path.suffix == ".nc":
        write_netcdf(path, n_sites, order, revised)
    else:
        with gzip.open(path, "wb", compresslevel=1) if path.suffix == ".gz" else path.open("wb") as file:
            for number, batch in enumerate(batches(n_sites, order, revised)):
                file.write(batch.write_csv(include_header=not number, datetime_format="%FT%RZ").encode())


def write_netcdf(path, n_sites, order, revised):
    with netCDF4.Dataset(path, "w") as nc:
        nc.createDimension("time", N_HOURS), nc.createDimension("site", n_sites)
        nc.createVariable("site", str, "site")[:] = np.array([f"S{i:04}" for i in range(n_sites)], object)
        nc.createVariable("time", "i4", "time").units = f"hours since {FIRST}"
        nc["time"][:] = np.arange(N_HOURS)
        chunk = (N_HOURS, 1) if order == "site" else (24, n_sites)
        for name, unit in (("latent_heat", "W m-2"), ("soil_moisture_10cm", "m3 m-3")):
            nc.createVariable(
                name, "f4", ("time", "site"), "zlib", complevel=1, chunksizes=chunk
            ).units = unit
            values = np.concatenate([batch[name] for batch in batches(n_sites, order, revised)])
            nc[name][:] = values.reshape(n_sites, -1).T if order == "site" else values.reshape(-1, n_sites)


def ingest(folder, label, n_values):
    show("command", f"{label}, {n_values:,} values", run_program(folder, LANDAUDIT, "ingest"))


def measure(folder, n_sites, kind, order, is_continued):
    (folder / "data").mkdir(parents=True)
    sites = "".join(f"S{number:04},50,0\n" for number in range(n_sites))
    (folder / "sites.csv").write_text("site,latitude,longitude\n" + sites)
    keys = 'format = "netcdf"\nstamp = "end"\n' * (kind == "nc")
    (folder / "landaudit.toml").write_text(
        f'[sites]\npath = "sites.csv"\n[observations.x]\npath = "data"\n{keys}'
    )
    path, n_values = folder / f"data/all.{kind}", 2 * n_sites * N_HOURS
    write(path, n_sites, order)
    ingest(folder, f"ingest, {kind} by {order}", n_values)
    if is_continued:
        if kind != "nc":
            day = rows(*np.divmod(np.arange(24 * n_sites), 24) + np.array([[0], [N_HOURS]]))
            day.write_parquet(folder / "data/latest.parquet")
            ingest(folder, "  one more day", 2 * len(day))
        write(path, n_sites, order, revised=True)
        ingest(folder, "  an hour revised everywhere", n_values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "cases", nargs="*", default=["parquet:site", "parquet:time", "csv.gz:time", "nc:time"]
    )
    parser.add_argument("--sites", type=int, nargs="+", default=[50, 200])
    parser.add_argument("--continued", action="store_true", help="then add a day, and deliver a revision")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the projects")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            for n_sites in options.sites:
                folder = (options.keep or Path(scratch)) / f"{case.replace(':', '-')}-{n_sites}"
                measure(folder, n_sites, *case.split(":"), options.continued)
                if not options.keep:
                    shutil.rmtree(folder)
