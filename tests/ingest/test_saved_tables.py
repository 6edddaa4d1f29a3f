"""Layouts that loggers, spreadsheets and flux software write. All data is synthetic."""

import io
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landaudit.tasks.sources.base import Context, File
from landaudit.tasks.sources.tables import table
from landaudit.tasks.sources.tables.times import read_times
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series, Sites
from landaudit.warehouse.tables.inputs import SITES
from landaudit.warehouse.variables import VARIABLES

NAMES = ["A", "#12", "US-Ha1", "US-Ha1-b", "7"]
KNOWN = SITES.conform(
    pl.DataFrame({"site": NAMES, "utc_offset_hours": [-6, 0, 0, 0, None], "attributes": '{"area_km2": 86.4}'})
)
DAY = 86_400


def deliver(content, name="x.csv", steps=None, **keys):
    file = File.of(name, content.encode() if isinstance(content, str) else content)
    return table.read(file, Context(Series(path=name, **keys), KNOWN, steps=steps or {}))


def read(content, *columns, **keys):
    rows = deliver(content, **keys).series.drop_nulls("value")
    return rows.select(*columns, pl.col("value").round(6)).rows()


def utc(*fields):
    return datetime(*fields, tzinfo=UTC)


TOA5 = (
    '"TOA5","plot","CR1000","1","CR1000.Std.32","CPU:soil.CR1","1","Hourly"\n'
    '"TIMESTAMP","RECORD","T_Avg","Batt"\n"TS","RN","Deg C","Volts"\n"","","Avg","Min"\n'
    '"2020-06-01 01:00:00",0,20,12\n"2020-06-01 02:00:00",1,"NAN",12\n"2020-06-01 03:00:00",2,21,12\n'
)
LOGGER = {"site": "A", "clock": "local-standard", "columns": {"air_temperature": "T_Avg"}}


def test_a_loggers_row_of_units_is_used_and_variables_needs_no_ignore():
    assert read(TOA5, "time", variables=["air_temperature"], **LOGGER) == [
        (utc(2020, 6, 1, 7), 293.15),
        (utc(2020, 6, 1, 9), 294.15),
    ]
    assert read(TOA5, ignore=["*"], units={"air_temperature": "degF"}, **LOGGER)[0] == (266.483333,)
    with pytest.raises(InputError, match="'x' in row 5 under the header"):
        read(TOA5.replace(",21,", ",x,"), ignore=["*"], **LOGGER)


def test_reddyprocs_layout_to_the_years_last_midnight():
    text = "Year\tDoY\tHour\tNEE\tVPD\tUstar\n-\t-\t-\tumolm-2s-1\thPa\tms-1\n"
    text += "1998\t365\t23.5\t-1.2\t4.6\t0.7\n1998\t366\t0\t1.7\t-9999\t0.5\n"
    keys = {"site": "A", "clock": "utc", "columns": {"vapour_pressure_deficit": "VPD"}, "ignore": ["ustar"]}
    assert read(text, "time", "interval_seconds", **keys) == [
        (utc(1998, 12, 31, 23, 30), 1800, -1.2),
        (utc(1999, 1, 1), 1800, 1.7),
        (utc(1998, 12, 31, 23, 30), 1800, 460),
    ]


@pytest.mark.parametrize(
    ("headings", "first", "second"),
    [
        ("year,month,day,hour,minute", "2020,1,13,23,30", "2020,1,14,0,0"),
        ("YR,Month,Day,Hour", "2020,Jan,13,23.5", "2020,January,13,24"),
        ("year,doy,hour", "2020,13,2330", "2020,13,2400"),
        ("year,month,day,time", "2020,1,13,23:30", "2020,1,14,00:00:00"),
        ("date,hour", "2020-01-13,23:30", "2020-01-14,0:00"),
        ("date,time", "43843,0.979167", "43844,0"),
        ("time", "43843.97917", "43844"),
        ("time,year", "202001132330,2020", "202001140000,2020"),
        ("Date Time", "13-Jan-20 11:30 PM", "14-Jan-20 12:00 AM"),
    ],
)
def test_times_in_parts_and_as_day_numbers(headings, first, second):
    text = f"site,{headings},latent_heat\nA,{first},1\nA,{second},2\n"
    assert read(text, "time", clock="utc") == [(utc(2020, 1, 13, 23, 30), 1), (utc(2020, 1, 14), 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,month,day\n2021,2,29", "past the month's end"),
        ("year,doy\n2021,366", "past the year's end"),
        ("year,day\n2021,45", "nor 'year' with 'month'"),
        ("year,doy,hour\n2021,1,13.30", "decimal hours, or hours and minutes"),
        ("year,doy,hour\n2021,1,1375", "no time of day"),
        ("time\n43843.04", "too few decimals"),
        ("date\n58849", "cannot be read as a date"),
        ("date\n21/01/05", "day or year first"),
        ("date\n6/30/55", "century is unclear"),
        ("date\n########", "cannot be read as a date"),
    ],
)
def test_unclear_times_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text.replace("\n", ",site,latent_heat\n") + ",A,5\n", clock="utc")


@given(
    st.dates(date(1975, 1, 1), date(2024, 1, 1)),
    st.integers(32, 800),
    st.sampled_from(["%y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y-%m-%d", "%d.%m.%y", "%y.%m.%d"]),
)
def test_a_daily_record_settles_where_its_two_digit_year_stands(first, n_days, spelling):
    days = [first + timedelta(days=n) for n in range(n_days)]
    clock, _ = read_times(pl.Series("date", [day.strftime(spelling) for day in days]))
    assert clock.dt.date().to_list() == days


@pytest.mark.parametrize("start", ["#", "# ", "# site, date and rain follow\n# "])
def test_a_header_may_begin_with_a_hash(start):
    text = f"{start}site,date,precipitation\n#-,-,in\nA,2020-01-13,1\n"
    assert read(text, "site") == [("A", 25.4)]


def test_a_site_may_begin_with_a_hash_and_other_such_rows_are_named():
    text = "site,date,latent_heat\n#12,2020-01-13,1\n# wet, see log, p. 3\n#A,2020-01-13,2\nA,2020-01-14,3\n"
    assert read(text, "site") == [("#12", 1), ("A", 3)]
    assert "#A were taken as comments" in deliver(text).notes[0]

    def listed(*names):
        text = "site,lat,lon\n" + "".join(f"{name},40,-100\n" for name in names)
        return table.read_sites(File.of("s.csv", text.encode()), Sites(path="s"))["site"].to_list()

    assert listed("#12", "A", "#B", '"#C"') == ["#12", "A", "#C"]
    assert listed("#2057", "2058") == ["2058"]


def test_a_spreadsheets_errors_and_a_loggers_nul_bytes_are_no_values():
    text = "latent_heat,site,date\n#DIV/0!,A,2020-01-13\n\0\0\0\n\0\x005,A,2020-01-14\n#REF!,A,2020-01-15\n"
    assert deliver(text).series["value"].to_list() == [None, 5, None]


@pytest.mark.parametrize(
    ("name", "pattern", "site"),
    [
        ("a.csv", None, "A"),
        ("7.csv", None, "7"),
        ("flux_US-Ha1_2020_7.dat", None, "US-Ha1"),
        ("US_Ha1_b 2020.csv", None, "US-Ha1-b"),
        ("plot7_a.csv", "plot{site}_*", "7"),
        ("US-Ha1-b-2020.csv", "{site}-*.csv", "US-Ha1-b"),
    ],
)
def test_the_site_may_be_in_the_files_name(name, pattern, site):
    keys = {"site_in_name": pattern} if pattern else {}
    assert read("date,latent_heat\n2020-01-13,1\n", "site", name=name, **keys) == [(site, 1)]


@pytest.mark.parametrize(
    ("name", "heading", "message"),
    [
        ("export (7).csv", "x", "holds no known site"),
        ("A_and_US-Ha1.csv", "x", "holds the sites A, US-Ha1"),
        ("A.csv", "Station ID", "If 'Station ID' holds the sites"),
    ],
)
def test_a_name_that_leaves_the_site_open_is_refused(name, heading, message):
    with pytest.raises(InputError, match=message):
        read(f"date,latent_heat,{heading}\n2020-01-13,1,B\n", name=name, variables=["latent_heat"])


@pytest.mark.parametrize(
    ("variable", "value", "hint"), [("pressure", 1013, "hPa"), ("specific_humidity", 55, "relative_humidity")]
)
def test_a_column_in_another_unit_is_refused_with_a_safe_hint(project, variable, value, hint):
    project.write("data/a.csv", f"site,date,{variable}\nA,2020-01-13,{value}\n")
    problem = project.ingest()
    assert f"most of {variable} lies outside" in problem and hint in problem and 'g/kg"' not in problem


def test_a_hint_names_a_variable_only_if_it_is_near():
    def hint(heading):
        with pytest.raises(InputError) as refusal:
            read(f"site,date,{heading}\nA,2020-01-13,1\n")
        return {name for name in VARIABLES if name in str(refusal.value)}

    assert hint("TA_F") == {"air_temperature"}
    assert hint("RH") == {"relative_humidity"}
    assert hint("latent_heet") == {"latent_heat"}
    assert hint("humidity") == hint("battery") == hint("water_temperature") == set()


def test_a_known_variable_can_be_ignored_by_its_name():
    assert read("site,date,latent_heat,gpp\nA,2020-01-13,1,high\n", ignore=["GPP"]) == [(1,)]


def test_humidity_is_taken_as_what_it_is():
    text = "site,date,relative_humidity,vapor_pressure_deficit (kPa)\nA,2020-01-13,55,1.2\n"
    assert read(text, "variable") == [("relative_humidity", 55), ("vapour_pressure_deficit", 1200)]


@pytest.mark.parametrize(
    ("heading", "value", "keys", "message"),
    [
        (
            "RH",
            20,
            {"columns": {"specific_humidity": "RH"}, "units": {"specific_humidity": "g/kg"}},
            "is rel",
        ),
        ("specific_humidity (g/kg)", 55, {}, "name it relative_humidity"),
        ("relative_humidity", 0.55, {}, "a fraction"),
        ("vapour_pressure_deficit", 12, {}, "hPa or kPa"),
    ],
)
def test_humidity_of_another_kind_or_unit_is_refused(heading, value, keys, message):
    with pytest.raises(InputError, match=message):
        read(f"site,date,{heading}\nA,2020-01-13,{value}\n", **keys)


@pytest.mark.parametrize(
    ("headings", "months", "keys"),
    [
        ("date", ["2020-01", "2020-02", "2020-03"], {}),
        ("time", ["Jan 2020", "Feb 2020", "Mar 2020"], {}),
        ("year,month", ["2020,1", "2020,2", "2020,3"], {}),
        ("date", ["2020-01-01", "2020-02-01", "2020-03-01"], {}),
        ("time", ["2020-01-31", "2020-02-29", "2020-03-31"], {}),
        ("time", ["2020-01-16 12:00", "2020-02-15 12:00", "2020-03-16 12:00"], {}),
        ("time", ["2020-02-01T00:00Z", "2020-03-01T00:00Z", "2020-04-01T00:00Z"], {}),
        ("time", ["2020-01-01T00:00Z", "2020-02-01T00:00Z", "2020-03-01T00:00Z"], {"stamp": "start"}),
        ("date", ["202001", "202002", "202003"], {"step": "1mo"}),
        ("date", ["Jan-20", "Feb-20", "Mar-20"], {"step": "1mo"}),
    ],
)
def test_a_month_has_its_own_length(headings, months, keys):
    text = f"site,{headings},precipitation (mm/day)\n" + "".join(f"7,{month},2\n" for month in months)
    assert read(text, "time", "interval_seconds", **keys) == [
        (utc(2020, month + 1, 1), days * DAY, 2 * days) for month, days in ((1, 31), (2, 29), (3, 31))
    ]


def test_what_else_a_row_a_month_may_mean():
    text = "site,date,nitrogen\n" + "".join(f"7,2020-{month:02}-01,2\n" for month in range(1, 13))
    assert set(read(text, "interval_seconds", step="1d")) == {(DAY, 2)}
    with pytest.raises(InputError, match='stamp = "start"'):
        read(text.replace("date", "time").replace("-01,", "-01T00:00Z,"))
    one_more = "site,date,nitrogen\n7,2021-02-01,2\n"
    assert read(one_more, "interval_seconds", steps={"7": 30 * DAY}) == [(28 * DAY, 2)]


def test_daily_values_need_no_offset():
    expected = [(utc(2020, 1, 14), DAY, 1), (utc(2020, 1, 15), DAY, 2)]
    frame = pl.DataFrame({"site": "7", "time": [date(2020, 1, 13), date(2020, 1, 14)], "latent_heat": [1, 2]})
    frame.write_parquet(parquet := io.BytesIO())
    assert read(frame.write_csv(), "time", "interval_seconds") == expected
    assert read(parquet.getvalue(), "time", "interval_seconds", name="a.parquet") == expected
    ends = "site,time,latent_heat\n7,2020-01-14 00:00,1\n7,2020-01-15 00:00,2\n"
    assert read(ends, "time", "interval_seconds", clock="local-standard") == expected


def test_a_heading_may_state_the_clock_and_the_unit():
    text = "site,Time (UTC-6),Rain (in)\n7,2020-01-13 12:00,1\n"
    assert read(text, "time", columns={"precipitation": "Rain (in)"}) == [(utc(2020, 1, 13, 18), 25.4)]


def test_discharge_becomes_a_depth_over_the_basin():
    assert read("site,date,streamflow (m3/s)\nA,2020-01-13,3\n") == [(3,)]
