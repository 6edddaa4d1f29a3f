"""A format-1 warehouse opens whole, for ever. Never write `format-1.tar.xz` again.

It holds a synthetic project after three runs of landaudit 0.1.0, the `figures` of every view as that release
gave them, and in `further/` the project's files with one more day.
"""

import shutil

from format_1 import assert_as_recorded
from projects import run_stages

from landaudit.flows.pipeline import SCHEDULED
from landaudit.warehouse import Warehouse


def test_every_view_is_as_released_and_a_further_day_runs(released):
    folder, recorded = released
    warehouse = Warehouse(folder)
    assert_as_recorded(warehouse.snapshot(), recorded)
    series, last = warehouse.sql("from series"), warehouse.sql("select max(time) from pairs").item()

    shutil.copytree(folder.with_name("further"), folder, dirs_exist_ok=True)
    assert run_stages(folder, *SCHEDULED["daily"]).problems == []
    assert series.join(warehouse.sql("from series"), series.columns, "anti", nulls_equal=True).is_empty()
    assert (warehouse.sql("select max(time) from pairs").item() - last).days == 1
    assert warehouse.sql("select sum(n) = (select count(*) from pairs) from skill").item()
    assert_as_recorded(warehouse.snapshot(run_id=3), recorded)
