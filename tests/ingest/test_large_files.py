"""Files that do not fit in memory, stood in for by small synthetic ones under a tiny allowance."""

import errno
import gzip
import io
import zipfile
from datetime import UTC, datetime, timedelta

import netCDF4
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from landaudit.tasks.sources import spill
from landaudit.tasks.sources.base import Context, File
from landaudit.tasks.sources.tables import parquet_batches, table, text_blocks
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series
from landaudit.warehouse.tables.inputs import SERIES

SITES, HOURS = list("ABCDE"), 60
START = datetime(2020, 1, 1, tzinfo=UTC)
ROWS = pl.DataFrame(
    [
        (site, START + timedelta(hours=hour), 100.0 * number + hour, -hour / 4)
        for number, site in enumerate(SITES)
        for hour in range(HOURS)
    ],
    ["site", "time", "latent_heat", "ground_heat"],
    orient="row",
)
STORED = "select site, time, variable, value, interval_seconds from series order by all"


@pytest.fixture(autouse=True)
def _little_memory(monkeypatch):
    monkeypatch.setattr(spill, "VALUES_AT_ONCE", 250)
    monkeypatch.setattr(parquet_batches, "CELLS_AT_ONCE", 200)
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 1000)


@pytest.fixture
def network(project):
    project.write("sites.csv", "site,latitude,longitude\n" + "".join(f"{site},40,0\n" for site in SITES))
    return project


def expected(rows):
    long = rows.unpivot(index=["site", "time"]).drop_nulls().with_columns(interval_seconds=3600)
    return sorted(long.rows())


def saved(rows, kind):
    content = io.BytesIO()
    if kind == "parquet":
        rows.write_parquet(content)
    elif kind == "zip":
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for number, part in enumerate(rows.iter_slices(140)):
                archive.writestr(f"{number}.csv", part.write_csv())
    else:
        text = rows.write_csv(line_terminator="\r\n")
        content.write(gzip.compress(text.encode()) if kind == "csv.gz" else text.encode("utf-16"))
    return content.getvalue()


def read(text, **keys):
    delivery = table.read(File.of("a.csv", text.encode("cp1252")), Context(Series(path="a.csv", **keys)))
    assert delivery.pieces
    return pl.concat(delivery.frames())


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        ("parquet", ROWS.sort("time")),
        ("csv", ROWS),
        ("csv.gz", ROWS.sample(fraction=1, shuffle=True, seed=1)),
        ("zip", ROWS.sort("time")),
    ],
)
def test_any_order_is_stored_whole_and_in_order_of_site(network, kind, rows):
    network.write(f"data/all.{kind}", saved(rows, kind))
    assert network.ingest() == ""
    assert network.rows(STORED) == expected(ROWS)
    assert network.rows("select n_values, sites from files where dataset = 'obs'") == [(600, SITES)]
    files = [pq.ParquetFile(path).read()["site"] for path in Warehouse(network.path).snapshot().files(SERIES)]
    assert len(files) >= 6 and all(sites.to_pylist() == sorted(sites.to_pylist()) for sites in files)


@pytest.mark.parametrize("chunk", [(HOURS, 1), (7, 5), None])
def test_netcdf_is_read_in_tiles_however_it_is_chunked(network, chunk, monkeypatch):
    monkeypatch.setattr("landaudit.tasks.sources.netcdf.chunks._SMALLEST_VALUES", 1)
    with netCDF4.Dataset(network.path / "model.nc", "w") as nc:
        nc.createDimension("time", HOURS), nc.createDimension("site", len(SITES))
        nc.createVariable("site", str, "site")[:] = np.array(SITES[::-1], object)
        nc.createVariable("time", "i4", "time").units = "hours since 2020-01-01"
        nc["time"][:] = np.arange(HOURS)
        for name in ("latent_heat", "ground_heat"):
            nc.createVariable(
                name, "f4", ("time", "site"), chunk and "zlib", chunksizes=chunk
            ).units = "W m-2"
            nc[name][:] = ROWS[name].to_numpy().reshape(-1, HOURS)[::-1].T
    network.section('path = "model.nc"\nformat = "netcdf"\nstamp = "end"')
    assert network.ingest() == ""
    assert network.rows(STORED) == expected(ROWS)


def test_a_revision_changes_only_what_differs_and_a_late_refusal_nothing(network):
    network.write("data/all.parquet", saved(ROWS, "parquet"))
    network.ingest()
    revised = ROWS.with_columns(pl.col("latent_heat").replace({5.0: 6.0, 405.0: None}))
    clash = ROWS.tail(1).with_columns(latent_heat=1.0)
    network.write("data/all.parquet", saved(pl.concat([revised, clash]), "parquet"))
    before = set(network.path.glob("warehouse/series/dataset=*/*/*"))
    assert "conflicting duplicates: latent_heat at E" in network.ingest()
    assert set(network.path.glob("warehouse/series/dataset=*/*/*")) == before != set()
    assert network.rows(STORED) == expected(ROWS)
    assert network.column("select sum(n) from sensors") == [600]
    network.write("data/all.parquet", saved(revised, "parquet"))
    assert network.ingest() == ""
    assert network.rows(STORED) == expected(revised)
    changes = "select site, n_added, n_revised, n_withdrawn from changes where run_id > 1 order by all"
    assert network.rows(changes) == [("A", 0, 1, 0), ("E", 0, 0, 1)]


def test_a_first_delivery_that_is_refused_late_leaves_no_file(network):
    network.write(
        "data/all.parquet", saved(pl.concat([ROWS, ROWS[-1].with_columns(latent_heat=1.0)]), "parquet")
    )
    assert "conflicting duplicates" in network.ingest()
    assert not list(network.path.glob("warehouse/series/dataset=*/*/*"))
    network.write("data/all.parquet", saved(ROWS, "parquet"))
    assert network.ingest() == ""
    assert network.rows(STORED) == expected(ROWS)


def test_a_file_that_met_a_full_disk_is_read_again(network, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    network.write("data/all.parquet", saved(ROWS, "parquet"))
    for name, cause in (
        ("pyarrow.ipc.new_stream", "TMPDIR"),
        ("landaudit.warehouse.series_files.write_file", "space"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(name, full)
            assert cause in network.ingest()
    assert network.ingest() == ""
    assert network.rows(STORED) == expected(ROWS)


def test_another_reading_of_the_same_file_leaves_nothing_of_the_old(network):
    network.write("data/all.parquet", saved(ROWS, "parquet"))
    network.ingest()
    network.section('path = "data"\nstamp = "start"')
    assert network.ingest() == ""
    assert network.rows(STORED) == expected(ROWS.with_columns(pl.col("time").dt.offset_by("1h")))


def test_the_end_of_a_file_settles_the_spelling_of_its_start():
    lines = [f'S{site};0{day}/02/2020;1,234;"two\nlines"\n' for site in range(99) for day in (1, 2, 3)]
    rows = read("site;date;latent_heat;note\n" + "".join(lines) + "Zürich;13/02/2020;1,5;\n", ignore=["note"])
    assert len(rows) == 298 and rows["site"][-1] == "Zürich"
    assert set(rows["time"].dt.month()) == {2} and set(rows["value"]) == {1.234, 1.5}


def test_plausibility_is_judged_on_the_whole_file(network):
    network.write("data/all.csv", ROWS.with_columns(latent_heat=pl.col("latent_heat") * 20).write_csv())
    assert "most of latent_heat lies outside" in network.ingest()
    broken = pl.when(pl.col("site").is_in(["A", "B"])).then(9000).otherwise("latent_heat")
    network.write("data/all.csv", ROWS.with_columns(latent_heat=broken).write_csv())
    assert network.ingest() == ""
    assert network.column("select count(*) from series") == [600]


def test_a_bad_cell_is_named_by_its_row_in_the_file():
    with pytest.raises(InputError, match="'x' in row 301 under the header"):
        read(ROWS.write_csv() + "E,2020-02-01T00:00Z,x,1\n")
