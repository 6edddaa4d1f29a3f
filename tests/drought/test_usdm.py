import json

import polars as pl
import pytest

from landaudit.tasks.sources.base import Context, File
from landaudit.tasks.sources.stations import usdm
from landaudit.warehouse.errors import InputError
from landaudit.warehouse.project.datasets import Series
from landaudit.warehouse.tables.inputs import SITES

HEADER = "MapDate,FIPS,County,State,None,D0,D1,D2,D3,D4,ValidStart,ValidEnd,StatisticFormatID"
WEEKS = (
    "20120717,{},A County,AL,{},2012-07-17,2012-07-23,{}",
    "20120710,{},A County,AL,{},2012-07-10,2012-07-16,{}",
)
CUMULATIVE = ("0.00,100.00,80.00,50.00,49.99,0.00", "60.00,40.00,10.00,0.00,0.00,0.00")
CATEGORICAL = ("0.00,20.00,30.00,0.01,49.99,0.00", "60.00,30.00,10.00,0.00,0.00,0.00")
SQUARE_MILES = (
    '0.00,"2,000.00","1,600.00","1,000.00",999.80,0.00',
    '"1,200.00",800.00,200.00,0.00,0.00,0.00',
)


def download(areas, kind, county="01001"):
    rows = [week.format(county, its, kind) for week, its in zip(WEEKS, areas, strict=True)]
    return "\r\n".join([HEADER, *rows, WEEKS[0].format("48201", areas[1], kind), ""])


def read(text, counties=("1001", "06001")):
    attributes = [json.dumps({"FIPS": county}) for county in counties]
    sites = pl.DataFrame({"site": ["a", "b"], "utc_offset_hours": -6.0, "attributes": attributes})
    context = Context(Series(path="usdm.csv", format="usdm"), SITES.conform(sites))
    return usdm.read(File.of("usdm.csv", text.encode()), context)


def without_kind(text):
    return "\n".join(line.rpartition(",")[0] for line in text.splitlines()) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        download(CUMULATIVE, 1),
        download(CATEGORICAL, 2),
        download(SQUARE_MILES, 1),
        without_kind(download(CUMULATIVE, 1)),
        without_kind(download(CATEGORICAL, 2)),
        download(CUMULATIVE, 1, "1001").replace(",", ";").replace(".", ",").lower(),
    ],
    ids=["cumulative", "categorical", "areas", "cumulative, unsaid", "categorical, unsaid", "saved again"],
)
def test_a_station_gets_the_worst_category_that_covers_half_of_its_county(text):
    delivery = read(text)
    rows = delivery.series.select("site", pl.col("time").dt.to_string("%F %H"), "value").rows()
    assert rows == [("a", "2012-07-11 06", -1), ("a", "2012-07-18 06", 2)]  # the ends of local Tuesdays
    assert delivery.notes == ["It has no county for b."]


@pytest.mark.parametrize(
    ("text", "counties", "cause"),
    [
        (download(CUMULATIVE, 1), (None, None), "Add a column `fips`"),
        (download(CUMULATIVE, 1), ("06001", "06003"), "none of the stations' counties"),
        (download(CUMULATIVE, 1).replace("FIPS", "Region"), ("1001", None), "by county"),
        (download(CATEGORICAL, 1), ("1001", None), "county 01001 has the areas"),
        (without_kind(download(SQUARE_MILES, 1)), ("1001", None), "StatisticFormatID"),
    ],
    ids=["no counties", "other counties", "states", "mislabelled", "ambiguous"],
)
def test_refusals_name_the_cause(text, counties, cause):
    with pytest.raises(InputError, match=cause):
        read(text, counties)
