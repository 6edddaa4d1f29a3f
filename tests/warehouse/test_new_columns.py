"""A table that an earlier release wrote with other columns."""

from dataclasses import replace

import polars as pl
import pytest

from landaudit.warehouse.files import write_files
from landaudit.warehouse.inventory import read_whole
from landaudit.warehouse.schema import Column
from landaudit.warehouse.tables.inputs import SITE_DETAILS
from landaudit.warehouse.writer import open_writer

EARLIER = replace(SITE_DETAILS, columns=(*SITE_DETAILS.columns[:2], Column("dropped", "double[]", "Gone")))
NEW = pl.DataFrame({"site": ["b"], "latitude": [1.0]})
WRITES = {
    "append": lambda writer: writer.append(SITE_DETAILS, NEW),
    "replace": lambda writer: writer.replace(SITE_DETAILS, NEW, "latitude > 0"),
    "files": lambda writer: writer.add_files(SITE_DETAILS, write_files(writer, SITE_DETAILS, NEW)),
}


@pytest.mark.parametrize("write", WRITES)
def test_an_absent_column_reads_as_null_and_the_next_write_adds_it(project, write):
    query = "select site, latitude from site_details order by site"
    with open_writer(project) as writer:
        writer.append(EARLIER, pl.DataFrame({"site": ["a"], "dropped": [[1.0]]}))
        assert writer.sql(query).rows() == [("a", None)]
        WRITES[write](writer)
        writer.commit()
        assert writer.sql(query).rows() == [("a", None), ("b", 1)]
        assert read_whole(writer, SITE_DETAILS).sort("site")["latitude"].to_list() == [None, 1]
        writer.replace(SITE_DETAILS, NEW)
        assert writer.sql(query).rows() == [("b", 1)]
