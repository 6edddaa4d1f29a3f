"""`compare` as a gate: unusable output counts against a version, and stale scores give no verdict."""

import shutil
from contextlib import suppress
from datetime import date

import numpy as np
import polars as pl
import pytest
from projects import run_stages
from typer.testing import CliRunner

from landaudit.cli.app import app
from landaudit.cli.summary import show_summary
from landaudit.dashboard.pages import compare as compare_page
from landaudit.dashboard.report import ReportCanvas
from landaudit.dashboard.store import Memory, Store
from landaudit.flows import benchmark as benchmark_stage
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import LandauditError

SOIL = "soil_moisture_10cm"
STAGES = ("ingest", "benchmark", "monitor")
DAY, SITE = pl.col("date"), pl.col("site")
FAULTS = {
    "flooded": (DAY.dt.month().is_in([12, 1, 2]), 50.0),
    "crashed": ((date(2024, 3, 31) < DAY) & (SITE > "TWIN-01"), np.nan),
    "summers": (~DAY.dt.month().is_in([6, 7, 8]), None),
    "died": (date(2024, 9, 30) < DAY, np.nan),
    "blip": ((date(2023, 5, 5) == DAY) & (SITE == "TWIN-02"), 50.0),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each version is the better one, `improved`, but for its fault."""
    folder = tmp_path_factory.mktemp("gate")
    write_demo(folder, n_sites=6, n_years=2, versions=["improved"])
    text = (
        (folder / "landaudit.toml").read_text().replace("[benchmark]", f'[benchmark]\ntargets = ["{SOIL}"]')
    )
    good = pl.read_parquet(folder / "improved.parquet").select("site", "date", SOIL)
    for name, (is_faulty, value) in FAULTS.items():
        rows = good.with_columns(pl.when(is_faulty).then(value).otherwise(SOIL).alias(SOIL))
        rows.drop_nulls().write_parquet(folder / f"{name}.parquet")
        text += f'[models.{name}]\npath = "{name}.parquet"\nforcing = "weather"\n'
    (folder / "landaudit.toml").write_text(text)
    assert run_stages(folder, *STAGES).problems == []
    return folder


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def command(folder, old, new):
    return CliRunner().invoke(app, ["compare", old, new, "--project", str(folder)])


@pytest.mark.parametrize(
    ("name", "kind", "span"),
    [
        ("flooded", "n_impossible", (date.min, date.max)),
        ("crashed", "n_missing", (date.min, date.max)),
        ("died", "n_missing", (date.min, date.max)),
        ("summers", "n_missing", (date(2023, 6, 1), date(2024, 8, 31))),
    ],
)
def test_unusable_output_makes_a_better_version_worse(folder, name, kind, span):
    warehouse = Warehouse(folder)
    observed = warehouse.sql(
        "select site, (time - interval 12 hour)::date as date from pairs where model = 'baseline'"
    ).filter(DAY.is_between(*span))
    faulty = observed.filter(FAULTS[name][0])
    gaps = warehouse.sql("from output_gaps where model = ?", [name]).row(0, named=True)
    assert gaps[kind] == gaps["n_missing"] + gaps["n_impossible"] == len(faulty)
    assert (gaps["first"], gaps["last"]) == (faulty["date"].min(), faulty["date"].max())
    assert gaps["unusable_fraction"] == pytest.approx(len(faulty) / len(observed))

    result = command(folder, "baseline", name)
    assert result.exit_code == 3
    assert f"{SOIL}: worse\n{name} has no usable value at" in result.stdout
    assert "Next: Keep baseline." in result.stdout
    repair = warehouse.compare(name, "improved").verdicts.row(0, named=True)
    assert (repair["verdict"], repair["is_identical"]) == ("better", True)


def test_one_impossible_value_is_shown_and_does_not_turn_the_verdict(folder):
    warehouse = Warehouse(folder)
    verdicts = dict(warehouse.sql("select model, verdict from comparisons").rows())
    assert verdicts["improved"] == verdicts["blip"] == "better"
    query = "select n_impossible, first, is_serious from output_gaps where model in ('blip', 'improved')"
    assert warehouse.sql(query).rows() == [(1, date(2023, 5, 5), True)]


def test_the_gaps_are_told_by_the_run_the_pages_and_the_alerts(folder, capsys):
    warehouse, canvas = Warehouse(folder), ReportCanvas()
    show_summary(folder)
    compare_page.draw(canvas, Store(warehouse.project, Memory(warehouse.snapshot())))
    alerts = " ".join(warehouse.sql("select message from alerts where cleared is null")["message"])
    printed = capsys.readouterr().out
    assert "RMSE" in printed and "A nat is" in printed
    assert "has no usable value at" in printed
    assert "".join(canvas.pieces).count("It is not ranked") == 4
    assert "Find why crashed gives no usable value" in printed
    for text in ("".join(canvas.pieces), alerts):
        for name in ("flooded", "crashed", "summers"):
            assert f"{name} has no usable value at" in text


def assert_stale(folder, cause):
    result = command(folder, "baseline", "improved")
    assert (result.exception.exit_code, result.stdout) == (1, "")
    assert cause in str(result.exception)


def test_a_refused_file_stops_the_gate_for_its_own_version_until_it_is_mended(copy):
    good = (copy / "improved.parquet").read_bytes()
    (copy / "improved.parquet").write_bytes(good[:1000])
    assert run_stages(copy, *STAGES).problems
    assert_stale(copy, "improved.parquet (improved) was refused")
    with pytest.raises(LandauditError, match="was refused"):
        Warehouse(copy).compare("baseline", "improved")
    assert command(copy, "baseline", "blip").exit_code == 0
    (copy / "improved.parquet").write_bytes(good)
    assert run_stages(copy, *STAGES).problems == []
    assert command(copy, "baseline", "improved").exit_code == 0


@pytest.mark.parametrize(
    ("error", "cause"), [(MemoryError, "Run 3 failed"), (KeyboardInterrupt, "Run 3 was stopped")]
)
def test_new_output_that_no_run_has_scored_stops_the_gate(copy, monkeypatch, error, cause):
    def benchmark(run):
        raise error

    pl.read_parquet(copy / "improved.parquet").with_columns(pl.col(SOIL) / 2).write_parquet(
        copy / "improved.parquet"
    )
    assert_stale(copy, "improved.parquet has not been read yet")
    run_stages(copy, "ingest")
    assert_stale(copy, "The data of improved has changed since it was scored")
    monkeypatch.setattr(benchmark_stage, "benchmark", benchmark)
    with suppress(KeyboardInterrupt):
        run_stages(copy, *STAGES)
    assert_stale(copy, cause)
