"""The command and the Compare page name the stations at which a fault was planted."""

import re

import polars as pl
import pytest
from projects import run_stages
from typer.testing import CliRunner

from landaudit.analysis.deciding import worst_first
from landaudit.cli.app import app
from landaudit.tasks.demo import write_demo

from .test_pages import SOIL, View, store_of

FAULTY = ["TWIN-02", "TWIN-04", "TWIN-06"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`wetter` is biased, most of all at three stations. `late` is late there, and lacks two others."""
    folder = tmp_path_factory.mktemp("planted")
    write_demo(folder, n_sites=8, n_years=2, versions=[])
    rows = pl.read_parquet(folder / "baseline.parquet").select("site", "date", SOIL)
    soil, is_faulty = pl.col(SOIL), pl.col("site").is_in(FAULTY)
    late = pl.when(is_faulty).then(soil.shift(3).over("site")).otherwise(soil)
    versions = {
        "wetter": rows.with_columns(soil + 0.05 + 0.02 * is_faulty),
        "late": rows.with_columns(late).filter(pl.col("site") <= "TWIN-06"),
    }
    with (folder / "landaudit.toml").open("a") as file:
        for name, output in versions.items():
            output.write_parquet(folder / f"{name}.parquet")
            file.write(f'[models.{name}]\npath = "{name}.parquet"\nforcing = "weather"\n')
    assert run_stages(folder, "ingest", "benchmark").problems == []
    return folder


@pytest.mark.parametrize(("version", "count"), [("wetter", "8 of 8"), ("late", "3 of 6")])
def test_the_command_lists_them_first(folder, version, count):
    printed = CliRunner().invoke(app, ["compare", "baseline", version, "--project", str(folder)]).stdout
    assert sorted(re.findall(r"^TWIN-\d+", printed, re.MULTILINE)[:3]) == FAULTY
    assert f"RMSE rose at {count}" in printed


@pytest.mark.parametrize(("measure", "column"), [("model_nats", "change_nats"), ("rmse", "rmse_change")])
def test_the_page_lists_the_changes_that_its_map_shows(folder, measure, column):
    store = store_of(folder)
    text = View(store, "Compare", version="late", measure=measure).text.replace("−", "-")
    listed = dict(re.findall(r"(TWIN-\d+)\s+Synthetic station \d+\s+(\S+)", text))
    parts = store.comparison("baseline", "late", where=True).parts.filter(dimension="site")
    assert sorted(list(listed)[:3]) == FAULTY
    losing = parts.filter(pl.col(column) > 0 if measure == "rmse" else pl.col(column) < 0)
    assert list(listed) == worst_first(losing, measure)["part"].to_list()
    for site, change in losing["part", column].rows():
        assert float(listed[site]) == round(change, len(listed[site].partition(".")[2]))
