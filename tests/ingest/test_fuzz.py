"""Mutations of valid synthetic input. A parser gives the right answer or an `InputError`."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import cftime
import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from landaudit.tasks.sources.base import Context, File, reader_for
from landaudit.tasks.sources.netcdf import time as netcdf_time
from landaudit.tasks.sources.netcdf.formulas import terms_of
from landaudit.tasks.sources.tables.cells import has_decimal_comma, numbers
from landaudit.tasks.sources.tables.table import read_sites
from landaudit.tasks.sources.tables.times import read_times
from landaudit.tasks.sources.units import convert
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series, Sites
from landaudit.warehouse.tables.inputs import SITES
from landaudit.warehouse.variables import VARIABLES

PLACE = {"utc_offset_hours": -6, "elevation_m": 0, "latitude": 36.6, "longitude": -97.55}
KNOWN = SITES.conform(pl.DataFrame({"site": ["A", "SCAN-7"], **PLACE}))
HOURS = range(11, 16)


class Sample(NamedTuple):
    format: str
    head: str
    row: str
    """With `{h}` for the hour and `{v}` for a value."""
    name: str = "a.csv"

    def lines(self):
        return [self.row.format(h=hour, v=f"{hour + 10}.5").encode() + b"\n" for hour in HOURS]

    def read(self, content):
        """The values, with all that says what they are."""
        context = Context(Series(path=self.name, format=self.format), KNOWN, "forcing")
        rows = reader_for(self.format).read(File.of(self.name, content), context).series
        if rows is None:
            return set()
        assert rows["site", "time", "interval_seconds"].null_count().row(0) == (0, 0, 0)
        rows = rows.filter(pl.col("value").is_not_nan())
        return set(rows.select("site", "variable", "sensor", pl.col("time").dt.epoch(), "value").rows())


TOWER = "# Site: A\n# Version: 1-5\nTIMESTAMP_START,TIMESTAMP_END,{}\n"
REPLY = (
    "prod_name{0}NLDAS_FORA0125_H\nparam_short_name{0}SWdown\nunit{0}W/m2\nlat{0}36.5625\nlon{0}-97.5625\n"
)
ISMN_NAME = "NET_NET_Top_ta_0.000000_0.100000_Probe-2_20150101_20151231.stm"
ISMN_STATION = "NET NET Top 45.5 7.25 300.0 0.00 0.10"
SAMPLES = [
    Sample("table", "site,time,latent_heat (W/m2),wind_speed\n", "A,2020-01-01T{h}:00Z,{v},3"),
    Sample("table", "Title\n\nSite;Date;depth_m;soil_temperature (degC)\n", '"A";{h}.01.2020;0,05;"21,5"'),
    Sample(
        "ameriflux", TOWER.format("LE,FC,TA,RH,USTAR"), "20100701{h}00,20100701{h}30,{v},1.5,20.5,50,-9999"
    ),
    Sample("fluxnet", TOWER.format("LE_F_MDS,LE_F_MDS_QC,NEE"), "20100701{h}00,20100701{h}30,{v},0,1.5"),
    Sample(
        "scan",
        "Site Id,Date,Time,SMS.I-1:-2 (pct)  (loam),PRCP.H-1 (in) ,\n",
        "7,2010-07-01,{h}:00, {v},0.1,",
    ),
    Sample("scan", "#\tSCAN 7: Name, AL\nDate,Soil Moisture Percent -2in (pct)\n", "2010-07-01 {h}:00,{v}"),
    Sample("ismn", ISMN_STATION + " Probe 2\n", "2015/01/10 {h}:00 {v} G OK", ISMN_NAME),
    Sample("ismn", "", "2015/01/10 {h}:00 " * 2 + ISMN_STATION + " {v} G M", ISMN_NAME),
    Sample("uscrn", "", "12345 20200101 {h}00 20200101 {h}00 2.6 -5.5 40.0 0 {v} " + "0 " * 27 + "-9999.0"),
    Sample("nldas", REPLY.format(",") + "undef,-9999\n\nTimestamp (UTC),Data\n", "2011-06-01 {h}:00,{v}"),
    Sample("nldas", REPLY.format("=") + "\nDate&Time       Data\n", "2011-06-01 {h}Z   {v}"),
]
SENSOR = {"elementCode": "SMS", "heightDepth": -2, "durationName": "HOURLY", "storedUnitCode": "pct"}
READINGS = [{"date": f"2010-07-01 {hour}:00", "value": 20.5, "qcFlag": "V"} for hour in HOURS]
STATION = {"stationTriplet": "7:AL:SCAN", "latitude": 36.6, "longitude": -97.5, "dataTimeZone": -6}
AWDB = [
    STATION | {"elevation": 10, "data": [{"stationElement": SENSOR | {"ordinal": 1}, "values": READINGS}]}
]
DESCRIPTIONS = [
    Sample("scan", json.dumps(AWDB), "", "a.json"),
    Sample("scan", "stationTriplet,name,latitude,longitude,dataTimeZone\n", "{h}:AL:SCAN,x,{v},-86,-6"),
    Sample(
        "ameriflux",
        "SITE_ID,GROUP_ID,VARIABLE,DATAVALUE\nA,1,VAR_INFO_VARNAME,SWC_1\nA,1,VAR_INFO_HEIGHT,-0.05\n",
        "S{h},2,LOCATION_LAT,{v}",
        "a_BIF.csv",
    ),
]

scraps = st.sampled_from(
    [
        *(bytes([byte]) for byte in b",;\t|\n\r\"'\0-+.:/ #()[]=eZ019\xff\x1a\x0c"),
        *(b"", b"9" * 25, b"inf", b"nan", b"null", b"1e999", b"-9999", b"\xff\xfe", "٣²−\u2028".encode()),
    ]
)
edits = st.lists(
    st.tuples(st.integers(0, 999), st.sampled_from([0, 0, 1, 1, 2, 5, 12, 40]), scraps),
    min_size=1,
    max_size=3,
)
moments = st.datetimes(datetime(1950, 1, 1), datetime(2090, 1, 1)).map(lambda t: t.replace(microsecond=0))


def damaged(content, damage):
    for place, length, scrap in damage:
        at = place * 7 % (len(content) + 1)
        content = content[:at] + scrap + content[at + length :]
    return content


def damaged_text(text, damage):
    return damaged(text.encode(), damage).decode(errors="replace")


def any_damage_is_read_or_refused(draw):
    sample = draw(st.sampled_from(SAMPLES + DESCRIPTIONS))
    content = sample.head.encode() + b"".join(sample.lines()[:2])
    with suppress(InputError):
        sample.read(damaged(content, draw(edits)))


def any_damage_to_the_sites_is_read_or_refused(draw):
    content = b"site,latitude,longitude,name,other\nA,36.6,-97.5,x,1\nB,47,8,y,\n"
    with suppress(InputError):
        assert not read_sites(File.of("s.csv", damaged(content, draw(edits))), Sites(path="s"))[
            "site"
        ].has_nulls()


def any_json_value_is_read_or_refused(draw):
    places = list(re.finditer(r'(?<=: )("[^"]*"|[-\d.]+)', text := json.dumps(AWDB)))
    start, end = draw(st.sampled_from(places)).span()
    other = draw(
        st.sampled_from(["null", "[]", "{}", '""', '"x"', "1e999", "NaN", "9" * 30, "-1", "true", '":"'])
    )
    with suppress(InputError):
        DESCRIPTIONS[0].read((text[:start] + other + text[end:]).encode())


def damage_to_one_line_leaves_the_others_as_they_are(draw):
    sample = draw(st.sampled_from(SAMPLES))
    head, lines, number = sample.head.encode(), sample.lines(), draw(st.integers(1, len(HOURS) - 1))
    others = sample.read(head + b"".join(lines[:number] + lines[number + 1 :]))
    lines[number] = damaged(lines[number][:-1], draw(edits)) + b"\n"
    with suppress(InputError):
        assert others <= sample.read(head + b"".join(lines))


def a_further_cell_moves_no_value_to_another_column(draw):
    sample = draw(st.sampled_from(SAMPLES))
    head, lines = sample.head.encode(), sample.lines()
    whole = sample.read(head + b"".join(lines))
    mark = draw(st.sampled_from(list(re.finditer(rb"[,;]| (?=\d+\.)", lines[2]))))
    lines[2] = lines[2][: mark.end()] + b"7" + mark[0] + lines[2][mark.end() :]
    with suppress(InputError):
        assert sample.read(head + b"".join(lines)) <= whole


def a_cut_changes_no_value(draw):
    # A cut within a table's very last cell shows only against many numbers of one shape above it.
    sample = draw(st.sampled_from(SAMPLES[2:]))
    content = sample.head.encode() + b"".join(sample.lines()) * 11
    whole = sample.read(content)
    with suppress(InputError):
        assert sample.read(content[: -draw(st.integers(1, 60))]) <= whole


def a_time_is_the_one_that_was_written(draw):
    moment = draw(moments)
    day = draw(
        st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %B %Y", "%d-%b-%Y"])
    )
    hour = draw(st.sampled_from([" %H:%M:%S", "T%H:%M:%S", " %I:%M:%S %p"]))
    with suppress(InputError):
        assert read_times(pl.Series("time", [moment.strftime(day + hour)]))[0][0] == moment


def a_damaged_time_is_what_its_digits_say(draw):
    text = damaged_text(f"{draw(moments):%Y-%m-%dT%H:%M:%S}+05:30", draw(edits))
    with suppress(InputError):
        (clock,), (hours,) = read_times(pl.Series("time", [text]))
        assert hours is None or -13 < hours < 15
        if iso := re.fullmatch(r"(\d{4})-(\d+)-(\d+)T(\d+):(\d+):(\d+)([-+]\d\d):(\d\d)", text):
            year, month, day, hour, minute, second, zone, rest = map(int, iso.groups())
            assert clock == datetime(year, month, day) + timedelta(hours=hour, minutes=minute, seconds=second)
            assert rest < 60 and abs(hours) == pytest.approx(abs(zone) + rest / 60)


def a_number_is_the_one_that_was_written(draw):
    value = draw(st.integers(-998_000, 10**11)) / 1000
    spelling = draw(st.sampled_from([(",", "."), (".", ","), (" ", ","), ("'", "."), ("", ","), ("", ".")]))
    text = f"{value:,.{draw(st.sampled_from([3, 4]))}f}".removesuffix(".000")
    cells = pl.Series("x", [text.translate(str.maketrans(dict(zip(",.", spelling, strict=True))))])
    # A point before three digits is a decimal point, unless a comma elsewhere says otherwise.
    if not (spelling[0] == "." and cells.str.contains(r"^\d+\.\d{3}$")[0]):
        with suppress(InputError):
            assert numbers(cells, decimal_comma=has_decimal_comma(cells.to_frame()))[0] == value


def a_damaged_unit_converts_or_is_refused(draw):
    unit = draw(
        st.sampled_from(["kg m-2 s-1", "W/m^2", "degC", "mm/day", "kg/(m2 s)", "MJ/m²", "%", "hPa", "dB"])
    )
    with suppress(InputError):
        variable = draw(st.sampled_from(sorted(VARIABLES)))
        one, two = convert(np.array([1.0, 2]), damaged_text(unit, draw(edits)), variable, interval_seconds=60)
        assert 0 < two - one < np.inf


def a_unit_made_of_any_factors_converts_or_is_refused(draw):
    names = [
        "m",
        "km",
        "kg",
        "s",
        "W",
        "degC",
        "degF",
        "K",
        "dB",
        "pi",
        "Ym",
        "ym",
        "1",
        "percent",
        "octave",
        "e",
    ]
    factor = st.tuples(
        st.sampled_from(" /*"), st.sampled_from(names), st.sampled_from(["", "9", "-9", "0", "-1"])
    )
    unit = "".join(part for parts in draw(st.lists(factor, min_size=1, max_size=6)) for part in parts)[1:]
    with suppress(InputError):
        variable = draw(st.sampled_from(["air_temperature", "vegetation_fraction", "precipitation"]))
        assert np.isfinite(convert(1.0, unit, variable, interval_seconds=60))


def a_formula_keeps_its_names_and_signs(draw):
    names = st.sampled_from(["Qle", "SOILM0-10cm", "Wind_E", "a.b"])
    terms = draw(st.lists(st.tuples(st.sampled_from([1, -1]), names), min_size=1, max_size=4))
    text = " ".join(f"{'-+'[sign > 0]} {name}" for sign, name in terms).removeprefix("+ ")
    assert terms_of(text) == terms
    assert all(abs(sign) == 1 for sign, _ in terms_of(damaged_text(text, draw(edits))))


def a_netcdf_time_unit_agrees_with_cftime(draw):
    text = damaged_text(f"hours since {draw(moments):%Y-%m-%d %H:%M:%S}", draw(edits))
    calendar = draw(st.sampled_from(["standard", "noleap"]))
    with suppress(InputError):
        unit, origin = netcdf_time._origin(text, calendar)
        assert np.isfinite([unit, origin]).all()
        if re.fullmatch(r"hours since [1-9]\d*-\d+-\d+ \d+:\d+:\d+", text):
            first = cftime.num2date(0, text, calendar)
            assert origin == cftime.date2num(first, "seconds since 1970-01-01", calendar)


PROPERTIES = [
    any_damage_is_read_or_refused,
    any_damage_to_the_sites_is_read_or_refused,
    any_json_value_is_read_or_refused,
    damage_to_one_line_leaves_the_others_as_they_are,
    a_further_cell_moves_no_value_to_another_column,
    a_cut_changes_no_value,
    a_time_is_the_one_that_was_written,
    a_damaged_time_is_what_its_digits_say,
    a_number_is_the_one_that_was_written,
    a_damaged_unit_converts_or_is_refused,
    a_unit_made_of_any_factors_converts_or_is_refused,
    a_formula_keeps_its_names_and_signs,
    a_netcdf_time_unit_agrees_with_cftime,
]


@pytest.mark.parametrize("n_examples", [25, pytest.param(1500, marks=pytest.mark.long)])
@pytest.mark.parametrize("holds", PROPERTIES)
def test_fuzz(holds, n_examples):
    @settings(max_examples=n_examples, suppress_health_check=list(HealthCheck))
    @given(st.data())
    def check(data):
        holds(data.draw)

    check()


@pytest.mark.parametrize("sample", SAMPLES + DESCRIPTIONS[:1])
def test_the_samples_are_valid(sample):
    assert len(sample.read(sample.head.encode() + b"".join(sample.lines()))) >= len(HOURS)
