"""Providers' station files: synthetic ones for the known traps, and real ones."""

import json
import shutil
from datetime import UTC, datetime

import polars as pl
import pytest

from landaudit.tasks.sources.base import Context, File, reader_for
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series
from landaudit.warehouse.tables.inputs import SITES

KNOWN = SITES.conform(pl.DataFrame({"site": ["A", "SCAN-7"], "utc_offset_hours": -6, "elevation_m": 0}))
BASE = "# Site: A\n# Version: 1-5\nTIMESTAMP_START,TIMESTAMP_END,{}\n201007011200,201007011230,{}\n"
PAGE = "Site Id,Date,Time,SMS.I-1:-2 (pct)  (loam),PRCP.H-1 (in) ,\n7,2010-07-01,12:00,  20.0,-99.9,\n"
REPORT = "#\tSCAN 7: Name, AL\nDate,Soil Moisture Percent -2in (pct)\n2010-07-01 12:00,20.0\n"
ISMN_NAME = "NET_NET_Top_sm_0.000000_0.100000_Probe-2_20150101_20151231.stm"
ISMN = "NET NET Top 45.5 7.25 300.0 0.00 0.10 Probe 2\r2015/01/10 03:00 0.112 D01 probe in ice,OK\r"
CRN = "12345 20200101 0100 20191231 1800 2.6 -105.5 40.0 " + " ".join(["0"] * 29) + " -9999.0\n"


def read(format_name, content, name="a.csv", **keys):
    context = Context(Series(path=name, format=format_name, **keys), KNOWN)
    file = File.of(name, content.encode() if isinstance(content, str) else content)
    return reader_for(format_name).read(file, context)


def values(delivery, *columns):
    return delivery.series.drop_nulls("value").select(*columns, pl.col("value").round(6)).rows()


def awdb(triplet, *sensors):
    kind = {"elementCode": "SMS", "heightDepth": -2, "durationName": "HOURLY", "storedUnitCode": "pct"}
    data = [
        {
            "stationElement": kind | {"ordinal": ordinal},
            "values": [{"date": f"2010-07-01 {hour}:00", "value": value} for hour, value in readings.items()],
        }
        for ordinal, readings in enumerate(sensors, 1)
    ]
    return {"stationTriplet": triplet, "data": data}


def test_tower_times_are_local_and_dew_keeps_its_sign():
    delivery = read("ameriflux", BASE.format("LE", -5))
    assert values(delivery, "time", "interval_seconds") == [
        (datetime(2010, 7, 1, 18, 30, tzinfo=UTC), 1800, -5)
    ]
    with pytest.raises(InputError, match="UTC offset of site 'US-Xyz' is unknown"):
        read("ameriflux", BASE.format("LE", 1).replace("Site: A", "Site: US-Xyz"))


def test_qualifiers():
    text = BASE.format("LE,LE_PI_F,H_1_1_1,H_1_1_1_SD,H_SSITC_TEST,SWC_PI_1", "-9999,80,40,3,2,25")
    assert values(read("ameriflux", text), "variable", "sensor", "flag") == [
        ("latent_heat", None, "gap-filled", 80),
        ("sensible_heat", "H_1_1_1", None, 40),
        ("soil_moisture", "SWC_1", None, 0.25),
    ]


def test_a_base_file_saved_again_by_a_spreadsheet():
    text = BASE.format("LE,TA", "12.5,1.25")
    saved = text.replace(",", ";").replace(".", ",").lower().replace("site: a", "Site: A")
    assert values(read("ameriflux", saved.encode("utf-16")), "time") == values(
        read("ameriflux", text), "time"
    )
    with pytest.raises(InputError, match=r"YYYYMMDDHHMM|spreadsheet"):
        read("ameriflux", text.replace("201007011200,201007011230", "2.01007E+11,2.01007E+11"))


def test_humidity_from_relative_humidity():
    # Saturation at 20 °C is 2339 Pa, so half of it at 100 kPa is 7.31 g/kg.
    rows = dict(values(read("ameriflux", BASE.format("TA,RH,PA", "20,50,100")), "variable"))
    assert rows["specific_humidity"] == pytest.approx(0.00731, abs=1e-5)


def test_fluxnet_uses_measured_values_unless_asked(project):
    text = BASE.format("LE_F_MDS,LE_F_MDS_QC,LE_CORR", "100,0,120") + "201007011230,201007011300,90,1,110\n"
    project.write("data/FLX_A_FLUXNET2015_FULLSET_HH_2010-2010_1-4.csv", text)
    project.write("data/FLX_A_FLUXNET2015_ERAI_HH_2010-2010_1-4.csv", "not ours")
    usable = "select value from series where flag is null order by time"
    for keys, expected in (
        ("", [100]),
        ('gap_filled = true\ncolumns = { latent_heat = "LE_CORR" }', [120, 110]),
    ):
        project.section(f'path = "data"\nformat = "fluxnet"\n{keys}')
        assert project.ingest() == ""
        assert project.column(usable) == expected


def test_soil_columns_are_matched_by_name_and_become_a_layer_once_their_depth_is_given(project):
    project.write("data/2010.csv", BASE.format("SWC_2,SWC_4", "20,40"))
    project.write(
        "data/2011.csv", BASE.format("SWC_1,SWC_2,SWC_3,SWC_4", "10,21,30,41").replace("2010", "2011")
    )
    project.section('path = "data"\nformat = "ameriflux"')
    project.ingest()
    assert project.rows("select sensor, value from series where year(time) = 2010 order by 1") == [
        ("SWC_2", 0.2),
        ("SWC_4", 0.4),
    ]
    project.section('path = "data"\nformat = "ameriflux"\ndepths = { SWC_2 = 0.05 }')
    project.ingest()
    assert project.column("select value from series where sensor is null order by time") == [0.2, 0.21]
    assert project.column("select count(*) from series") == [8]


def test_scan_hours_follow_the_stations_metadata_and_a_change_of_sensor_is_no_wetting(project):
    places = [("1:AL:SCAN", -86.5, -6), ("2:CO:SCAN", -105.0, -8), ("3:UT:SCAN", -111.0, -7)]
    stations = [
        {"stationTriplet": t, "latitude": 38, "longitude": x, "dataTimeZone": z} for t, x, z in places
    ]
    project.write("sites.csv", "site,latitude,longitude,utc_offset_hours\nSCAN-2,38,-105,-7\n")
    project.write(
        "data/a.json", json.dumps([awdb("1:AL:SCAN", {12: 20}, {12: 30, 13: 30}), awdb("2:CO:SCAN", {12: 9})])
    )
    project.section('path = "data"\nformat = "scan"')
    assert "UTC offset of site 'SCAN-1' is unknown" in project.ingest()
    project.write("data/stations.json", json.dumps(stations))
    assert project.ingest() == ""
    paired = "select site, hour(time), round(value, 6) from series where sensor is null order by all"
    assert project.rows(paired) == [("SCAN-1", 18, 0.3), ("SCAN-1", 19, 0.3), ("SCAN-2", 20, 0.09)]
    assert project.column("select value from series where sensor = 'SMS:-2:1' and site = 'SCAN-1'") == [0.2]
    assert project.column("select site from sites order by 1") == ["SCAN-1", "SCAN-2"]


@pytest.mark.parametrize("text", [REPORT, "\n" * 3 + PAGE, "Alabama\nSCAN site, provisional\n\n\n\n" + PAGE])
def test_scan_layouts_under_any_preamble(text):
    expected = [("SCAN-7", datetime(2010, 7, 1, 18, tzinfo=UTC), 0.0508, 0.2)]
    assert values(read("scan", text), "site", "time", "depth_m") == expected


def test_scan_without_a_heading_line():
    with pytest.raises(InputError, match="no heading line"):
        read("scan", "Alabama\n7,2010-07-01,12:00,20.0\n")


def test_ismn_in_both_layouts_with_free_text_in_the_providers_flag():
    ceop = "2015/01/10 03:00 " * 2 + "NET NET Top 45.5 7.25 300.0 0.00 0.10 0.112 D01 probe in ice,OK\n\r"
    for text in (ISMN, ceop):
        delivery = read("ismn", text, ISMN_NAME)
        time, flag = datetime(2015, 1, 10, 3, tzinfo=UTC), "provider: D01 (probe in ice,OK)"
        assert values(delivery, "site", "time", "depth_m", "flag") == [("NET-Top", time, 0.05, flag, 0.112)]
        assert delivery.sites["latitude", "longitude"].row(0) == (45.5, 7.25)


def test_a_uscrn_file_that_is_cut_short():
    assert read("uscrn", CRN).sites["site", "utc_offset_hours"].row(0) == ("USCRN-12345", -7)
    for length in (50, -4):
        with pytest.raises(InputError, match="cut short"):
            read("uscrn", CRN + CRN[:length])


def test_real_files_need_no_sites_table(project, real_data):
    sections = ""
    for name in ("scan", "uscrn", "ameriflux", "fluxnet"):
        shutil.copytree(real_data / "native" / name, project.path / name, copy_function=shutil.copyfile)
        (project.path / name).chmod(0o700)
        sections += f'[observations.{name}]\npath = "{name}"\nformat = "{name}"\n'
    project.write("landaudit.toml", sections)
    (problem,) = project.ingest().splitlines()
    assert "data_CO_602_PREC.json" in problem and "MONTHLY" in problem
    assert project.rows("select site, utc_offset_hours from sites order by 1") == [
        ("CH-Cha", 1),
        ("SCAN-2057", -6),
        ("SCAN-2168", -7),
        ("US-CRT", -5),
        ("USCRN-94082", -7),
    ]
    # Expected values are worked out here from the files' text, with no reader involved.
    lines = (real_data / "native/scan/report-generator_2057_daily.csv").read_text().splitlines()
    cells = next(line for line in lines if line.startswith("2009-07-01")).split(",")
    query = "select variable, value from series where site = 'SCAN-2057' and time = '2009-07-02 06:00Z'"
    day = dict(project.rows(query))
    assert day["soil_moisture_10cm"] == pytest.approx(
        (0.762 * float(cells[7]) + 0.238 * float(cells[8])) / 100
    )
    assert day["air_temperature"] == pytest.approx((float(cells[4]) + 459.67) / 1.8)
    hours = [line.split() for line in next((real_data / "native/uscrn").iterdir()).read_text().splitlines()]
    frozen = sum(float(hour[29]) >= 0 and -99 < float(hour[34]) < 0 for hour in hours)
    query = "select count(*) from series where dataset = 'uscrn' and sensor = '10cm' and flag = 'frozen'"
    assert project.column(query) == [frozen]
    assert project.ingest().splitlines() == [problem]
    assert project.column("select distinct run_id from files where cause is null") == [1]


BIF = "SITE_ID,GROUP_ID,VARIABLE_GROUP,VARIABLE,DATAVALUE\n"
SOIL = "# Site: A\nTIMESTAMP_START,TIMESTAMP_END,{}\n"
SOIL += "202405312330,202406010000,30\n202406010000,202406010030,20\n"
DEPTHS = "select depth_m, value from series where sensor is not null order by time"


def variable_info(*groups):
    return BIF + "".join(
        f"A,{number},GRP_VAR_INFO,VAR_INFO_{name},{value}\n"
        for number, group in enumerate(groups)
        for name, value in zip(("VARNAME", "HEIGHT", "DATE"), group, strict=False)
    )


@pytest.mark.parametrize(
    ("groups", "depths"),
    [
        ([("SWC_F_MDS_1", -0.2, 202406), ("SWC_F_MDS_1", -0.05, 20230101)], [0.05, 0.2]),
        ([("SWC_F_MDS_1", -0.05, 2025)], [0.05, 0.05]),
        ([("SWC_F_MDS_1",), ("LE_F_MDS", 3)], [None, None]),
    ],
    ids=["moved", "dated later", "no depths"],
)
def test_each_date_of_the_variable_information_starts_a_depth(project, groups, depths):
    project.write("data/X_A_FLUXNET_FLUXMET_HH_2024.csv", SOIL.format("SWC_F_MDS_1"))
    project.write("data/X_A_FLUXNET_BIFVARINFO_HH_2024.csv", variable_info(*groups))
    project.section('path = "data"\nformat = "fluxnet"')
    assert project.ingest() == ""
    assert project.rows(DEPTHS) == list(zip(depths, [0.3, 0.2], strict=True))


def test_the_measurement_height_table_gives_the_depths_of_base_files(project):
    project.write("data/AMF_A_BASE_HH_1-5.csv", SOIL.format("SWC_PI_1_1_1"))
    project.write(
        "data/BASE_MeasurementHeight_20250101.csv",
        "Site_ID,Variable,Start_Date,Height,Comment\nA,SWC_PI_1_1_1,,-0.05,\nA,LE,,3,\n"
        "A,SWC_PI_1_1_1,202406010000,-0.1,moved\nUS-Xyz,SWC_1_1_1,,-0.5,\nA,TS_1,,,\n",
    )
    project.section('path = "data"\nformat = "ameriflux"')
    assert project.ingest() == ""
    assert project.rows(DEPTHS) == [(0.05, 0.3), (0.1, 0.2)]


@pytest.mark.parametrize(
    ("format_name", "headings", "measured", "filled"),
    [
        ("ameriflux", "FC,NEE_PI,NEE_PI_F,GPP_PI_F", "-4,-5,-5,9", "-9999,-9999,-6,10"),
        (
            "fluxnet",
            "NEE_CUT_REF,NEE_VUT_REF,NEE_VUT_REF_QC,NEE_VUT_25,GPP_DT_VUT_REF,GPP_NT_VUT_REF",
            "1,-5,0,1,1,9",
            "1,-6,2,1,1,10",
        ),
    ],
)
def test_gpp_counts_as_measured_where_nee_is(format_name, headings, measured, filled):
    text = BASE.format(headings, measured) + f"201007011230,201007011300,{filled}\n"
    assert values(read(format_name, text), "variable", "flag") == [
        ("nee", None, -5),
        ("nee", "gap-filled", -6),
        ("gpp", None, 9),
        ("gpp", "gap-filled", 10),
    ]


@pytest.mark.parametrize(("stamp", "days"), [("20200229", 1), ("202002", 29)])
def test_daily_and_monthly_fluxnet_files_give_amounts_per_day(stamp, days):
    text = f"TIMESTAMP,P_F,GPP_NT_VUT_REF\n{stamp},2,12.011\n"
    delivery = read("fluxnet", text, "FLX_US-Xyz_FULLSET.csv")
    assert set(delivery.series["time", "interval_seconds"].rows()) == {
        (datetime(2020, 3, 1, tzinfo=UTC), days * 86_400)
    }
    expected = {"precipitation": 2 * days, "gpp": 1e6 / 86_400}  # a mole a day
    assert dict(values(delivery, "variable")) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("format_name", ["ameriflux", "fluxnet"])
def test_towers_give_humidity_as_measured(format_name):
    rows = dict(values(read(format_name, BASE.format("RH,VPD", "50,11.7")), "variable"))
    assert rows == {"relative_humidity": 50, "vapour_pressure_deficit": 1170}


def test_nul_bytes_in_a_uscrn_file_are_blank():
    later = CRN.replace("0100", "0200").replace("1800", "1900")
    damaged = CRN + "\0" * 500 + "\n\0\0" + later + "\0" * 9
    assert read("uscrn", damaged).series.equals(read("uscrn", CRN + later).series)
