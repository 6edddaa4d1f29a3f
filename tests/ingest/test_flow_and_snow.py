"""USGS discharge and NRCS snow, from synthetic files in the providers' layouts."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

from landaudit.tasks.sources.base import Context, File, reader_for
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series
from landaudit.warehouse.tables.inputs import SITES

# 100 cubic feet a second are 244,657.55 m³ a day, which over this area is 1 mm.
AREA = json.dumps({"area_km2": 244.65755})
KNOWN = SITES.conform(
    pl.DataFrame(
        {"site": ["USGS-01013500", "02000000", "SNOTEL-602"], "utc_offset_hours": [-5, None, -8]}
    ).with_columns(attributes=pl.lit(AREA))
)
RDB = (
    "# Data provided for site 01013500\n#\n"
    "agency_cd\tsite_no\tdatetime\t7_00065_00003\t7_00065_00003_cd\t8_00060_00003\t8_00060_00003_cd\n"
    "5s\t15s\t20d\t14n\t10s\t14n\t10s\n"
    "USGS\t01013500\t2020-01-13\t3.1\tA\t100\tA\n"
    "USGS\t01013500\t2020-01-14\t3.1\tA\tIce\tP\n"
    "USGS\t01013500\t2020-01-15\t3.1\tA\t250\tA:e\n"
)
ITEMS = [
    {"monitoring_location_id": "USGS-01013500", "parameter_code": code, "statistic_id": statistic}
    | {"time": f"2020-01-{day}", "value": value, "unit_of_measure": "ft^3/s", "qualifier": qualifier}
    for code, statistic, day, value, qualifier in (
        ("00060", "00003", 15, "250", ["ESTIMATED", "ICE"]),
        ("00060", "00001", 13, "900", None),
        ("00065", "00003", 13, "3.1", None),
        ("00060", "00003", 14, None, ["ICE"]),
        ("00060", "00003", 13, "100", None),
    )
]
GEOJSON = json.dumps({"features": [{"properties": item, "geometry": None} for item in ITEMS]})
CSV = pl.DataFrame(ITEMS).with_columns(pl.col("qualifier").list.join(",")).write_csv()


def read(format_name, text, name="a.txt", columns=("site", "time", "flag"), **keys):
    context = Context(Series(path=name, format=format_name, **keys), KNOWN)
    rows = reader_for(format_name).read(File.of(name, text.encode()), context).series
    return rows.drop_nulls("value").sort("time").select(*columns, pl.col("value").round(6)).rows()


def january(day, hour):
    return datetime(2020, 1, day, hour, tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.rdb", RDB),
        ("a.csv", RDB.replace("\t", ";").replace(";01013500", ";1013500")),
        ("a.json", GEOJSON),
        ("a.csv", CSV),
        ("a.csv", CSV.replace(",000", ",")),
    ],
    ids=["rdb", "rdb saved again", "geojson", "csv", "csv without zeros"],
)
def test_every_layout_gives_the_daily_mean_in_mm(name, text):
    assert read("usgs", text, name) == [
        ("USGS-01013500", january(14, 5), None, 1),
        ("USGS-01013500", january(16, 5), "gap-filled", 2.5),
    ]


def test_each_gauge_has_its_own_columns_and_needs_no_offset():
    second = "#\nagency_cd\tsite_no\tdatetime\t1_00060_00003\t2_00060_00003\n5s\t15s\t20d\t14n\t14n\n"
    days = {20: "\t300", 21: "400\t500", 22: "\t600", 23: "700\t"}
    second += "".join(f"USGS\t02000000\t2020-01-{day}\t{cells}\n" for day, cells in days.items())
    assert read("usgs", RDB + second)[2:] == [
        ("02000000", january(day, 0), None, mm) for day, mm in ((21, 3), (22, 5), (23, 6), (24, 7))
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RDB.replace("01013500", "09999999"), "basin area of site 'USGS-09999999' is unknown"),
        (RDB.replace("00060_00003", "00060"), "no daily mean discharge"),
        (RDB.replace("-13", "-13 00:15"), "times of day"),
    ],
    ids=["no area", "no mean", "no days"],
)
def test_discharge_that_cannot_become_a_daily_depth_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read("usgs", text)


def test_the_area_comes_from_the_providers_metadata_unless_the_sites_table_has_one(project):
    project.write("data/flow.rdb", RDB)
    project.write(
        "data/site_info.rdb",
        "agency_cd\tsite_no\tdec_lat_va\tdec_long_va\ttz_cd\tdrain_area_va\n5s\t15s\t16s\t16s\t6s\t8s\n"
        "USGS\t01013500\t47.2\t-68.6\tEST\t100\n",
    )
    project.section('path = "data"\nformat = "usgs"')
    first = "select hour(time), round(value, 4) from series where flag is null"
    assert project.ingest() == ""
    assert project.rows(first) == [(5, 0.9446)]  # 100 square miles are 258.9988 km²
    project.write("sites.csv", "site;latitude;longitude;Area km2\nUSGS-01013500;47,2;-68,6;122,328775\n")
    assert project.ingest() == ""
    assert project.rows(first) == [(5, 2)]


def awdb_snow():
    data = [
        {
            "stationElement": {"elementCode": code, "durationName": "DAILY", "storedUnitCode": "in"},
            "values": [{"date": "2020-01-13", "value": value}],
        }
        for code, value in (("WTEQ", 10), ("SNWD", 50))
    ]
    return json.dumps([{"stationTriplet": "602:CO:SNTL", "data": data}])


REPORT = "# Peak (602) \n# Colorado  SNOTEL Site - 9000 ft\n"
REPORT += "Date,Snow Water Equivalent (in) {0},Snow Depth (in) {0}\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", REPORT.format("Start of Day Values") + "2020-01-14,10,50\n"),
        ("a.csv", REPORT.format("End of Day Values") + "2020-01-13,10,50\n"),
        ("a.csv", "Site Id,Date,Time (),WTEQ.I-1 (in) ,SNWD.I-1 (in) ,\n602,2020-01-14,,10,50,\n"),
        ("a.json", awdb_snow()),
    ],
    ids=["start of day", "end of day", "station page", "awdb"],
)
def test_the_snow_at_the_start_of_a_day_is_that_at_the_end_of_the_day_before(name, text):
    assert read("scan", text, name, ("site", "time", "variable")) == [
        ("SNOTEL-602", january(14, 8), "snow_water_equivalent", 254),
        ("SNOTEL-602", january(14, 8), "snow_depth", 1.27),
    ]


def test_a_station_page_keeps_the_clock_that_its_heading_names():
    page = "Site Id,Date,Time (CST),SMS.I-1:-2 (pct) ,\n602,2020-01-14,12:00,20,\n"
    assert read("scan", page) == [("SNOTEL-602", january(14, 18), None, 0.2)]
    with pytest.raises(InputError, match="no known standard time"):
        read("scan", page.replace("CST", "XYZ"))
