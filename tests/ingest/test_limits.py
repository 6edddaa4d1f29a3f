"""Synthetic input past each limit of docs/limits.md, read in a child process with memory and time capped."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import netCDF4
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from landaudit.tasks.sources.tables import tabular
from landaudit.warehouse import Warehouse

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

MIB = 1024**2
HEADER = b"site,date,latent_heat\n"
BASE = b"# Site: A\nTIMESTAMP_START,TIMESTAMP_END," + b",".join(b"LE_%d" % i for i in range(50)) + b"\n"
# Address space says little about threads and allocators, so a thread watches the resident memory.
CAPPED = """
import json, os, resource, sys, threading, time, psutil
from landaudit.flows.ingest import ingest
from landaudit.flows.run import execute
from landaudit.warehouse.project import load_project

def watch():
    while psutil.Process().memory_info().rss < 1.5e9:
        time.sleep(0.01)
    os._exit(99)

threading.Thread(target=watch, daemon=True).start()
resource.setrlimit(resource.RLIMIT_DATA, (6 * 1024**3,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[2]),) * 2)
print(json.dumps(execute(load_project(sys.argv[1]), "test", [ingest]).problems))
"""


def sparse(size):
    def write(path):
        with path.open("wb") as file:
            file.truncate(size)

    return write


def gzipped(head, block, times):
    """A gzip file may be many members in a row."""
    return lambda path: path.write_bytes(gzip.compress(head) + gzip.compress(block, 6) * times)


def text(*parts):
    return lambda path: path.write_bytes(b"".join(part * times for part, times in parts))


def zipped(members):
    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members():
                archive.writestr(name, content)

    return write


def workbook(changes):
    def members():
        pl.DataFrame({"site": ["A"], "date": ["2020-01-01"], "latent_heat": [1]}).write_excel(
            book := io.BytesIO()
        )
        with zipfile.ZipFile(book) as archive:
            for name in archive.namelist():
                content = archive.read(name)
                for old, new in changes().items():
                    content = content.replace(old, new)
                yield name, content

    return zipped(members)


def parquet(columns, repeats=1):
    def write(path):
        table = pa.table(columns())
        with pq.ParquetWriter(
            path, table.schema, compression="zstd", store_schema=False, max_rows_per_page=10**6
        ) as file:
            for _ in range(repeats):
                file.write_table(table)

    return write


def constant(label, n_rows):
    return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int8), [label])


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return pa.array([value])


def netcdf(n_times, n_levels=1, chunk=None):
    def write(path):
        with netCDF4.Dataset(path, "w") as nc:
            nc.createDimension("time", n_times), nc.createDimension("level", n_levels)
            nc.createVariable("time", "i4", "time", "zlib").units = "hours since 2020-01-01"
            nc.createVariable("latent_heat", "f4", ("time", "level"), "zlib", chunksizes=chunk).units = "W/m2"
            nc["time"][:2] = [1, 2]

    return write


def one_long_record(path):
    times = pl.Series(np.arange(3_700_000) * 60_000_000).cast(pl.Datetime("us", "UTC"))
    names = ["latent_heat", "sensible_heat", "ground_heat", "net_radiation", "shortwave_down", "shortwave_up"]
    names += ["longwave_down", "longwave_up", "precipitation", "streamflow", "wind_speed", "nitrogen"]
    names += ["potential_evaporation", "vegetation_fraction"]
    zeros = {name: pl.lit(0, pl.Float32) for name in names}
    pl.DataFrame({"time": times}).with_columns(site=pl.lit("A"), **zeros).write_parquet(path)


def swollen_workbook(path):
    """Its directory declares a sheet of over 1 GiB, and the file is too large for that to be implausible."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(3 * MIB))
        archive.infolist()[0].file_size = 1025 * MIB


ISMN = "ismn/N_N_A_sm_0.05_0.05_P_20200101_20201231.stm"
QUICK = {
    "table/huge.csv": (sparse(101 * 1024 * MIB), "more than 100 GiB"),
    "table/huge.xlsx": (sparse(3 * 1024 * MIB), "more than 2 GiB"),
    "ameriflux/huge.csv": (sparse(3 * 1024 * MIB), "more than 2 GiB"),
    "uscrn/CRNH0203-2020-X.txt": (sparse(257 * MIB), "more than 256 MiB"),
    "scan/huge.json": (sparse(257 * MIB), "more than 256 MiB"),
    ISMN: (text((b"\n", 10_000_001)), "more than 10,000,000 lines"),
    "table/line.csv": (text((HEADER, 1), (b"A", MIB + 1), (b"\n", 1)), "line longer than 1 MiB"),
    "table/endless.csv": (sparse(50 * 1024 * MIB), "line longer than 1 MiB"),
    "table/wide.csv": (text((b"site", 1), (b",x", 10_000), (b"\n", 1)), "more than 10,000 columns"),
    "table/title.csv": (text((b"title\n", 501), (HEADER, 1)), "no heading line"),
    "table/short.csv": (text((b"site" + b",x" * 9000 + b"\n", 1), (b"A\n", 10**6)), "far fewer cells"),
    "ameriflux/blank.csv": (text((BASE, 1), (b"\n", 30 * MIB)), "rows are empty"),
    "ameriflux/bomb.csv.gz": (gzipped(BASE, b"0" * 10 * MIB, 10), "500 times its size"),
    "table/bomb.zip": (zipped(lambda: [("a.csv", b"0" * 65 * MIB)]), "500 times its size"),
    "table/nested.zip": (zipped(lambda: [("a.zip", b"PK")]), "the zip has no file named like"),
    "table/bomb.xlsx": (zipped(lambda: [("xl/workbook.xml", b" " * 65 * MIB)]), "500 times its size"),
    "table/swollen.xlsx": (swollen_workbook, "more than 1 GiB"),
    "table/corner.xlsx": (
        workbook(
            lambda: {b"</sheetData>": b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'}
        ),
        "more than 50,000,000 cells",
    ),
    "table/repeated.xlsx": (
        workbook(
            lambda: {
                b"<t>site</t>": b"<t>" + b"x" * MIB + b"</t>",
                b"</sheetData>": b'<row><c t="s"><v>0</v></c></row>' * 5000 + b"</sheetData>",
            }
        ),
        "more than 1 GiB",
    ),
    "table/constant.parquet": (parquet(lambda: {"site": constant("A", 10**6)}, 70), "500 times its size"),
    "table/repeated.parquet": (parquet(lambda: {"site": constant("x" * MIB, 10**5)}), "more than 1 GiB"),
    "table/wide.parquet": (parquet(lambda: {str(i): [1] for i in range(10_001)}), "10,000 columns"),
    "table/deep.parquet": (parquet(lambda: {"site": ["A"], "latent_heat": nested(30)}), "lists or records"),
    "scan/deep.json": (text((b"[", 10**6)), "recursion limit"),
    "netcdf/long.nc": (netcdf(10**9), "more than 50,000,000 values in time"),
    "netcdf/hollow.nc": (netcdf(2, 10**9), "500 times its size"),
    "netcdf/chunk.nc": (netcdf(None, chunk=(300_000_000, 1)), "chunks of more than 1 GiB"),
}
SLOW = {
    "table/many.zip": (zipped(lambda: ((f"{i}.csv", "") for i in range(100_001))), "100,000 files"),
    "table/bomb.csv.gz": (gzipped(HEADER, b"#" * MIB + b"\n", 2000), "500 times its size"),
    "table/record.parquet": (one_long_record, "more than 50,000,000 values at site 'A'"),
}


@pytest.mark.parametrize("cases", [QUICK, pytest.param(SLOW, marks=pytest.mark.long)], ids=["quick", "slow"])
def test_input_past_a_limit_is_refused_by_name_and_stops_nothing_else(project, cases):
    project.write("table/good.csv", HEADER + b"A,2020-01-01,7\n")
    sections = ""
    for kind in {name.partition("/")[0] for name in cases}:
        (project.path / kind).mkdir(exist_ok=True)
        keys = 'site = "A"\nstamp = "end"\n' * (kind == "netcdf")
        sections += f'[observations.{kind}]\npath = "{kind}"\nformat = "{kind}"\n{keys}'
    project.write("landaudit.toml", '[sites]\npath = "sites.csv"\n' + sections)
    for name, (write, _) in cases.items():
        write(project.path / name)
    command = [sys.executable, "-c", CAPPED, project.path, "30"]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    refused = dict(
        Warehouse(project.path).sql("select path, cause from files where cause is not null").rows()
    )
    for name in cases:
        (project.path / name).unlink()
    assert child.returncode == 0, child.stderr
    assert {name: cause for name, cause in refused.items() if cases[name][1] not in cause} == {}
    assert refused.keys() == cases.keys() and json.loads(child.stdout)
    assert project.column("select value from series") == [7]


def test_a_table_that_is_held_whole_is_refused_past_its_cells(project, monkeypatch):
    """The limit is lowered, since a table that reaches it takes gigabytes."""
    assert tabular.MOST_HELD_CELLS == 200_000_000
    project.write("data/a.csv", HEADER + b"A,2020-01-01,7\n")
    monkeypatch.setattr(tabular, "MOST_HELD_CELLS", 8)
    assert project.ingest() == ""
    project.write("sites.csv", (project.path / "sites.csv").read_text() + "C,0,0,0\n")
    assert "sites.csv (sites) was refused: it has more than 8 cells" in project.ingest()
    assert project.column("select site from sites order by 1") == ["A", "B"]
