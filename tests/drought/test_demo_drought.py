import re

from projects import run_stages

from landaudit.cli.demo_drought import show_planted_drought
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse


def test_the_demo_finds_its_drought_and_its_regional_change(tmp_path, capsys):
    write_demo(tmp_path, versions=[], with_drought=True)
    assert run_stages(tmp_path, "ingest", "drought", "maps").problems == []
    snapshot = Warehouse(tmp_path).snapshot()
    show_planted_drought(snapshot)
    said = capsys.readouterr().out
    assert "found are 2022-05 to 2022-08" in said
    east, west = map(int, re.search(r"(\d+)% of the days in the east and (\d+)%", said).groups())
    assert east > 60 and west < 30
    assert "changed in 56 cells of the grid. The map finds 56 of them, and 0 others" in said
    assert snapshot.sql("select unseen_share from map_summaries").item() > 0.9
