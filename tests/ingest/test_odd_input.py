"""Synthetic input that once crashed a parser, held it up, or gave a wrong value."""

import numpy as np
import polars as pl
import pytest

from landaudit.tasks.sources.base import Context, File, reader_for
from landaudit.tasks.sources.netcdf import time as netcdf_time
from landaudit.tasks.sources.netcdf.formulas import terms_of
from landaudit.tasks.sources.tables.times import read_times
from landaudit.tasks.sources.units import convert
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series
from landaudit.warehouse.tables.inputs import SITES

KNOWN = SITES.conform(
    pl.DataFrame([{"site": "A", "utc_offset_hours": -6, "latitude": 36.6, "longitude": -97.55}])
)
BASE = "# Site: A\nTIMESTAMP_START,TIMESTAMP_END,LE,TA,USTAR\n" + "201007011200,201007011230,80,20,0.3\n" * 2
ROD = "param_short_name=SWdown\nunit=W m-2\nlat=36.5625\nlon=-97.5625\nDate&Time  Data\n2011-06-01 11Z  5\n"


def read(format_name, text, **keys):
    context = Context(Series(path="a.csv", format=format_name, **keys), KNOWN, "forcing")
    return reader_for(format_name).read(File.of("a.csv", text.encode()), context).series["value"].to_list()


@pytest.mark.parametrize(
    ("format_name", "text", "message"),
    [
        ("ameriflux", BASE + "201007011230,201007011300,7,80,20,0.3\n", "no heading"),
        ("ameriflux", BASE + "201007011230,201007011300,20,0.3\n", "a cell is missing in row 3"),
        ("table", "site,date,latent_heat\n" + "A,2020-01-01,21.5\n" * 50 + "A,2020-01-02,2", "cut short"),
        ("scan", "stationTriplet,Name,name,latitude,longitude,dataTimeZone\n1:A:B,a,b,1,1,1\n", "2 columns"),
        ("nldas", ROD + "2011-06-01 11Z  6\n", "conflicting duplicates"),
        ("nldas", ROD.replace("36.5625", "inf"), "no `lat` and `lon`"),
    ],
    ids=["gained cell", "lost cell", "cut number", "names alike", "two values", "no place"],
)
def test_damaged_files_are_refused(format_name, text, message):
    with pytest.raises(InputError, match=message):
        read(format_name, text)


def test_an_empty_last_cell_is_merely_missing():
    assert read("ameriflux", BASE + "201007011230,201007011300,70,20,\n")[:3] == [80, 80, 70]


def test_an_inch_mark_is_no_quote():
    text = 'site,date,latent_heat,note\nA,2020-01-01,1,5" probe\nA,2020-01-02,2,\nA,2020-01-03,3,6" probe\n'
    assert read("table", text, ignore=["note"]) == [1, 2, 3]


def test_long_blank_stretches_cost_no_more_than_their_length():
    assert read("nldas", ROD + "\n" * 900_000) == [5]
    assert terms_of("a" + " " * 900_000 + "b - c") == [(1, "a b"), (-1, "c")]


@pytest.mark.parametrize(
    "text",
    ["2020-01-01T00:00+99:00", "2020-01-01T00:00-00:75", "2020-01-01T00:00+٣٣", "2020111", "20201101120"],
)
def test_impossible_zones_and_runs_of_digits_of_unclear_length_are_refused(text):
    with pytest.raises(InputError, match="cannot be read as a date"):
        read_times(pl.Series("time", [text]))


@pytest.mark.parametrize(
    "origin", ["1 25:00", "1 00:61", "1 00:00:99", "1 00:00 +99", "011", "1 12:345", "1 30"]
)
def test_impossible_netcdf_origins_are_refused(origin):
    with pytest.raises(InputError, match="time unit"):
        netcdf_time._origin(f"hours since 2000-01-{origin}", "standard")


@pytest.mark.parametrize("time", ["1230", "12:30", "06:30:00 -6:00", "18:00:00 +0530", "13:30:0.0 1:00"])
def test_spellings_of_a_netcdf_origin(time):
    _, seconds = netcdf_time._origin(f"hours since 2000-01-01 {time}", "standard")
    assert np.datetime64(int(seconds), "s") == np.datetime64("2000-01-01T12:30")


@pytest.mark.parametrize(
    ("unit", "variable"),
    [
        ("dB", "vegetation_fraction"),
        ("1/dB", "vegetation_fraction"),
        ("Ym9 Ym9/ym9/ym9", "vegetation_fraction"),
        ("kdegC", "air_temperature"),
        ("degC m/km", "air_temperature"),
        ("kg kg-1", "soil_moisture"),
        ("mmol/mol", "specific_humidity"),
    ],
)
def test_units_that_no_scale_converts_are_refused(unit, variable):
    with pytest.raises(InputError):
        convert(1.0, unit, variable)
