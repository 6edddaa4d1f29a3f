"""Tables as people save them, and units. All data is synthetic."""

import gzip
import io
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from landaudit.tasks.sources.base import Context, File
from landaudit.tasks.sources.layers import layer_weights, sensor_weights
from landaudit.tasks.sources.tables import table
from landaudit.tasks.sources.tables.tabular import read_table
from landaudit.tasks.sources.units import convert
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series
from landaudit.warehouse.tables.inputs import SITES

KNOWN = SITES.conform(pl.DataFrame({"site": ["Zürich", "007"], "utc_offset_hours": [1, None]}))
CLEAN = "site,date,soil_moisture_10cm\nZürich,2020-01-13,0.25\nZürich,2020-01-14,\nZürich,2020-01-15,0.3\n"
EXPECTED = [
    ("Zürich", datetime(2020, 1, day, 23, tzinfo=UTC), 86400, v) for day, v in ((13, 0.25), (15, 0.3))
]


def read(content, name="a.csv", role="observations", steps=None, **keys):
    file = File.of(name, content.encode() if isinstance(content, str) else content)
    rows = table.read(file, Context(Series(path=name, **keys), KNOWN, role, steps=steps or {})).series
    return (
        rows.drop_nulls("value").select("site", "time", "interval_seconds", pl.col("value").round(9)).rows()
    )


def dated(pattern):
    text = CLEAN
    for day in (13, 14, 15):
        text = text.replace(f"2020-01-{day}", date(2020, 1, day).strftime(pattern))
    return text


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n,,\r\n\r\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        CLEAN.replace("0.25", '"0,25"').replace("0.3", '"0,3"'),
        CLEAN.replace("soil_moisture_10cm", "Soil Moisture 10cm (%)")
        .replace("0.25", "25")
        .replace("0.3", "30"),
        "Soil water, by site and date\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        *(CLEAN.replace("14,", f"14,{code}") for code in ("NA", "NaN", "-9999", "−9999", "#N/A", "-999.0")),
        *map(dated, ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", '"%B %d, %Y"', "%Y%m%d", "%F 00:00:00")),
    ],
)
def test_every_way_of_saving_gives_the_clean_result(content):
    assert read(content) == EXPECTED


def test_workbooks_and_parquet_give_the_clean_result():
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    frame.write_excel(book := io.BytesIO(), position="B3")
    frame.write_parquet(parquet := io.BytesIO())
    assert read(book.getvalue(), "a.xlsx") == read(parquet.getvalue(), "a.parquet") == EXPECTED


@pytest.mark.parametrize("minutes", [(30, 60), (60, 30)])
def test_a_change_of_step_within_a_file_is_refused(minutes):
    times = np.datetime64("2020-01-01T00:00") + np.cumsum(np.repeat(minutes, [300, 200]))
    text = "site,time,precipitation\n" + "".join(f"007,{time}Z,1\n" for time in times)
    with pytest.raises(
        InputError, match=f"mostly {minutes[0]} minutes apart, but {minutes[1]} from {times[299]}"
    ):
        read(text)
    assert [row[2] for row in read(text, step="30min")] == [1800] * 500


@pytest.mark.parametrize("options", [{}, {"date_1904": True}])
def test_a_time_of_day_is_read_in_either_date_system(options):
    with xlsxwriter.Workbook(book := io.BytesIO(), options) as workbook:
        sheet, day, clock = (
            workbook.add_worksheet(),
            *(workbook.add_format({"num_format": n}) for n in (14, 20)),
        )
        sheet.write_row(0, 0, ["site", "date", "time", "latent_heat"])
        for row, hour in enumerate((22, 23, 24), 1):
            sheet.write_row(row, 0, ["007", None, None, 5])
            sheet.write_datetime(row, 1, date(2020, 1, 13), day)
            sheet.write_number(row, 2, hour / 24, clock)
    ends = [datetime(2020, 1, 13, 22, tzinfo=UTC) + timedelta(hours=n) for n in range(3)]
    assert [row[1] for row in read(book.getvalue(), "a.xlsx", clock="utc")] == ends


def test_a_workbook_may_hold_the_date_and_the_time_of_day_apart():
    cells = {"site": "007", "date": date(2020, 1, 13), "time": [time(0), time(1), time(2)], "latent_heat": 5}
    pl.DataFrame(cells).write_excel(book := io.BytesIO())
    assert read(book.getvalue(), "a.xlsx", clock="utc") == [
        ("007", datetime(2020, 1, 13, hour, tzinfo=UTC), 3600, 5) for hour in range(3)
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("007,01/02/2020,90000", "day or month first"),
        ("007,2020-02-30,90000", "cannot be read as a date"),
        ("007,4384,90000", "cannot be read as a date"),
        ('007,2020-01-02,"101,325"', "decimals or thousands"),
        ("007,2020-01-02,90000,5", "has no heading"),
        ("007,2020-01-02 12:00,90000", "time of day"),
        (",2020-01-02,90000", "'site' is empty in row 1"),
    ],
)
def test_what_is_unclear_is_refused(rows, message):
    with pytest.raises(InputError, match=message):
        read(f"site,date,pressure\n{rows}\n")


def test_the_sections_keys_describe_another_layout():
    text = "When,T,note\n01/02/2020 12:00,10,x\n01/02/2020 12:30,-99,y\n"
    keys = {"columns": {"time": "when", "air_temperature": "T"}, "units": {"air_temperature": "degC"}}
    keys |= {"ignore": ["no*"], "missing": [-99], "clock": "local-standard", "time_format": "%d/%m/%Y %H:%M"}
    assert read(text, site="Zürich", **keys) == [
        ("Zürich", datetime(2020, 2, 1, 11, tzinfo=UTC), 1800, 283.15)
    ]
    with pytest.raises(InputError, match="UTC offset of site '007' is unknown"):
        read(text, site="007", **keys)


@pytest.mark.parametrize(
    "stamp",
    ["2020-01-02T00:00Z", "2020-01-01 18:00:00-06:00", "2020-01-02T05:30+0530", "2020-01-01 24:00 UTC"],
)
def test_offsets(stamp):
    assert read(f"site,time,latent_heat\n007,{stamp},1\n")[0][1] == datetime(2020, 1, 2, tzinfo=UTC)


def test_the_interval_is_told_from_the_times():
    def interval(*stamps, **keys):
        text = "site,time,latent_heat\n" + "".join(f"007,2020-01-{stamp}Z,1\n" for stamp in stamps)
        return {row[2] for row in read(text, **keys)}

    hourly = ("01T01:00", "01T02:00", "01T03:00", "01T09:00")
    assert interval(*hourly) == {3600}
    assert interval(*hourly, step="30min") == {1800}
    assert interval(*hourly, role="satellite") == {0}
    assert interval("01T14:30", "04T19:00", "09T16:00") == {0}
    assert interval("01T01:00", "01T04:00", steps={"007": 3600}) == {3600}


def test_times_may_start_their_interval():
    text = "site,time,latent_heat\n007,2020-01-01T00:00Z,1\n007,2020-01-01T01:00Z,2\n"
    assert [row[1].hour for row in read(text, stamp="start")] == [1, 2]


def test_a_workbook_keeps_small_numbers_and_leading_zeros(tmp_path):
    frame = pl.DataFrame({"site": ["007", "2057"], "k_sat": [9.7394e-7, 1.2345e-12]})
    frame.write_excel(tmp_path / "p.xlsx")
    assert read_table(tmp_path / "p.xlsx").equals(frame)


def test_any_table_can_be_read_into_a_frame(tmp_path):
    path = tmp_path / "t.csv.gz"
    path.write_bytes(gzip.compress(b"Runs\nSITE;Run Id;score;label\n007;1;0,5;a\n008;2;NA;b\n"))
    frame = read_table(path, ["run_id"])
    assert frame.columns == ["site", "run_id", "score", "label"]
    assert frame.rows() == [("007", 1, 0.5, "a"), ("008", 2, None, "b")]
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("value", "unit", "variable", "expected"),
    [
        (2.0, "kg m-2", "precipitation", 2.0),
        (0.0005, "kg m-2 s-1", "precipitation", 1.8),
        (0.0005, "kg/(m2 s)", "precipitation", 1.8),
        (24, "mm/day", "precipitation", 1),
        (1, "in", "precipitation", 25.4),
        (50, "degF", "air_temperature", 283.15),
        (9, "degF", "air_temperature_range", 5),
        (0.36, "kg/m^2", "latent_heat", 250.1),
        (1, "MJ/m²", "shortwave_down", 1e6 / 3600),
        (25, "kg m-2", "soil_moisture_10cm", 0.25),
        (25, "%", "soil_moisture_10cm", 0.25),
        (7, "g kg-1", "specific_humidity", 0.007),
    ],
)
def test_units(value, unit, variable, expected):
    assert convert(value, unit, variable, interval_seconds=3600, thickness_m=0.1) == pytest.approx(expected)


@pytest.mark.parametrize("unit", ["", "furlongs", "K", "9**9**9", "m^99999", "degC/s", "W/m2)"])
def test_unknown_and_unsuitable_units_are_errors(unit):
    with pytest.raises(InputError):
        convert(1.0, unit, "latent_heat")


def test_depth_weights():
    scan = [0.0508, 0.1016, 0.2032, 0.508, 1.016]
    assert sensor_weights(scan, 0.1) == pytest.approx([0.762, 0.238, 0, 0, 0])
    assert sensor_weights(scan, 1) == pytest.approx([0.0762, 0.0762, 0.2032, 0.4064, 0.238])
    assert sensor_weights(scan[:3], 1) is None and sensor_weights(scan[2:], 0.1) is None
    assert layer_weights([0, 0.1, 0.4], [0.1, 0.4, 2], 1) == pytest.approx([0.1, 0.3, 0.6])
    assert layer_weights([0, 0], [0.1, 1], 1) is None


@given(
    st.lists(st.floats(-299, 1499).map(lambda x: round(x, 4)), min_size=1, max_size=9),
    st.sampled_from(";\t|"),
)
def test_decimal_commas_never_change_a_number(values, mark):
    rows = [
        f"007{mark}2020-01-0{day}{mark}{value:.4f}".replace(".", ",") for day, value in enumerate(values, 1)
    ]
    assert [row[3] for row in read("\n".join([mark.join(["site", "date", "latent_heat"]), *rows]))] == values
