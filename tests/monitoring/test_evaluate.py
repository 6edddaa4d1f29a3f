"""`evaluate` and `landaudit score`: scores and verdicts without a project."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from monitoring.synthetic import wandering
from polars.testing import assert_frame_equal
from projects import run_stages
from typer.testing import CliRunner

from landaudit.analysis import evaluate
from landaudit.cli.app import app
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import InputError

DAYS = pd.date_range("2020-01-01", "2021-12-31")
SITES = [f"S{number}" for number in range(8)]


def flux(values, name="latent_heat", times=DAYS, **attributes):
    return xr.DataArray(values, {"site": SITES, "time": times}, name=name, attrs=attributes)


@pytest.fixture(scope="module")
def observed():
    rng = np.random.default_rng(0)
    values = 100 + 30 * wandering(rng, (len(SITES), len(DAYS)), 0.8)
    return flux(np.where(rng.random(values.shape) < 0.1, np.nan, values))


def version(observed, error, seed=1):
    noise = np.random.default_rng([seed, error]).normal(0, error, observed.shape)
    return observed.fillna(100) + noise


def score(*arguments):
    return CliRunner().invoke(app, ["score", *map(str, arguments)])


def test_skill_agrees_with_the_scores_package(observed):
    from scores import continuous

    simulated = 0.9 * version(observed, 20).where(observed.time > DAYS[40])
    y, z = simulated.where(observed.notnull()), observed.where(simulated.notnull())
    parts = continuous.kge(y, z, preserve_dims="site", include_components=True)
    expected = {
        "bias": continuous.additive_bias(y, z, preserve_dims="site"),
        "rmse": continuous.rmse(y, z, preserve_dims="site"),
        "nse": continuous.nse(y, z, preserve_dims="site"),
        "correlation": parts["rho"],
        "std_ratio": parts["alpha"],
        "kge": parts["kge"],
    }
    skill = evaluate(observed, simulated).skill
    for name, values in expected.items():
        assert skill[name].to_numpy() == pytest.approx(values.values, rel=1e-9), name


SHAPES = {
    "transposed": lambda array: array.T,
    "dataset": lambda array: array.to_dataset(),
    "shuffled": lambda array: array.isel(time=np.random.default_rng(0).permutation(len(DAYS))),
    "at noon": lambda array: array.assign_coords(time=DAYS + pd.Timedelta(hours=12)),
    "other unit": lambda array: (array / 1000).assign_attrs(units="kW m-2"),
    "cftime": lambda array: array.convert_calendar("standard", use_cftime=True),
    "wide pandas": lambda array: array.T.to_pandas(),
    "in a zone": lambda array: array.T.to_pandas().tz_localize("Australia/Sydney"),
    "indexed series": lambda array: array.to_series(),
    "long pandas": lambda array: array.to_dataframe().reset_index(),
    "long polars": lambda array: pl.from_pandas(array.to_dataframe().reset_index()).cast({"time": pl.Date}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_object_gives_the_same_skill(observed, shape):
    simulated = version(observed, 20)
    assert_frame_equal(
        evaluate(observed, SHAPES[shape](simulated)).skill, evaluate(observed, simulated).skill
    )


def test_hours_are_averaged_to_days_and_amounts_summed(observed):
    hours = pd.date_range(DAYS[0], periods=24 * len(DAYS), freq="h")
    for name, share in (("latent_heat", 1), ("streamflow", 1 / 24)):
        daily = abs(observed).rename(name)
        skill = evaluate(daily, flux(np.repeat(daily.values, 24, axis=1) * share, name, hours)).skill
        assert skill["rmse"].max() < 1e-4
        assert skill["n"].to_list() == daily.count("time").values.tolist()


def test_two_unnamed_series_of_one_station_are_enough(observed):
    z = observed[0].to_series().rename("obs")
    result = evaluate(z, {"old": (z + 5).rename("sim"), "new": (z - 2).rename(None)})
    assert result.skill["bias"].to_list() == pytest.approx([5, -2])
    assert result.verdicts["verdict"].item() == "better"


def test_what_cannot_be_scored_is_named(observed):
    both = xr.merge([observed, observed.rename("sensible_heat")])
    assert "sensible_heat of the observations" in evaluate(both, observed).notes[0]
    for simulated, cause in (
        (
            observed.assign_attrs(units="m s-2"),
            "new: the unit 'm s-2' cannot be converted to W/m2, as latent_heat",
        ),
        (observed.rename("sensible_heat"), "do not share a variable"),
        (observed.assign_coords(site=list("abcdefgh")), "different stations"),
        (observed.assign_coords(time=DAYS + pd.Timedelta(days=4000)), "no usable value"),
        (xr.concat([observed, observed], "time"), "twice"),
        (observed.expand_dims(layer=2), "dimensions"),
        (observed * 1000, "Give its unit"),
        (observed.values, "ndarray"),
    ):
        with pytest.raises(InputError, match=cause):
            evaluate(observed, {"new": simulated})


@pytest.fixture(scope="module")
def many(observed):
    """Two versions are equally good. The one with gaps would be the best."""
    versions = {"a": version(observed, 20), "b": version(observed, 20, 2), "c": version(observed, 10)}
    holed = version(observed, 5).where(observed.time.dt.month != 3, 1e6)
    return evaluate(observed, versions | {"<d>": version(observed, 40), "holed": holed})


def test_the_ranking_separates_only_the_versions_that_differ(many):
    for metric in ("information", "rmse"):
        rows = many.ranking.filter(metric=metric)["model", "rank_best", "rank_worst"].rows()
        assert rows == [("a", 2, 3), ("b", 2, 3), ("c", 1, 1), ("<d>", 4, 4)]
    assert many.ranking.filter(metric="rmse")["value"].to_list() == pytest.approx([20, 20, 10, 40], rel=0.03)
    assert "is not ranked" in many.ranking.filter(model="holed")["note"].item()
    assert many.verdicts["verdict"].to_list() == ["no detectable change", "better", "worse", "worse"]


def test_one_quantity_has_one_interval(many):
    for model, *estimate in many.ranking.filter(metric="information")["model", "value", "value_low"].rows():
        assert many.summary.filter(model=model)["model_nats", "model_nats_low"].row(0) == pytest.approx(
            estimate
        )


def test_the_display_the_figures_and_the_report(many, observed, tmp_path):
    report = many.write_report(tmp_path / "report.html").read_text()
    for page in (many._repr_html_(), report):
        assert "&lt;d&gt; against a: worse" in page
        assert "<d>" not in page
        assert "A nat is" in page
    assert "holed has no usable value" in repr(many)
    cycle = many.figures()["Seasonal cycle"].data[0]
    assert cycle.y[0] == pytest.approx(observed.where(observed.time.dt.month == 1).mean().item())


def test_score_gives_what_a_run_stores(tmp_path):
    write_demo(tmp_path, n_sites=6, n_years=2, versions=["worse-structure"])
    assert run_stages(tmp_path, "ingest", "benchmark", "monitor").problems == []
    files = [tmp_path / f"{name}.parquet" for name in ("observations", "baseline", "worse-structure")]
    result, warehouse = score(*files, "--format", "json"), Warehouse(tmp_path)
    assert result.exit_code == 3
    printed = json.loads(result.stdout)
    for table, view, columns in (
        ("skill", "skill", ["model", "target", "site", "n", "bias", "kge", "nse", "std_ratio"]),
        ("summary", "efficiencies", ["model", "target", "model_nats", "model_nats_low", "anomaly_nats_high"]),
        ("metrics", "comparison_metrics", ["target", "metric", "change", "change_low", "outcome"]),
        ("ranking", "ranking", ["model", "target", "metric", "value", "rank", "rank_worst"]),
    ):
        ours, stored = pl.DataFrame(printed[table])[columns], warehouse.sql(f"from {view}")[columns]
        assert_frame_equal(ours, stored, check_row_order=False, check_dtypes=False)


def test_score_reads_plain_netcdf_and_loads_nothing_heavy(observed, tmp_path):
    crashed = version(observed, 5).where(observed.time < DAYS[500])
    arrays = {
        "towers": observed,
        "old": version(observed, 20),
        "new": version(observed, 10),
        "crashed": crashed,
    }
    for name, array in arrays.items():
        array.assign_attrs(units="W m-2").to_netcdf(tmp_path / f"{name}.nc")
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import landaudit.cli.__main__"
    command = [sys.executable, "-c", code, "score", "towers.nc", "old.nc", "new.nc"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "new, latent_heat: Better" in done.stdout
    assert not {"prefect", "torch", "numba", "sklearn"} & set(done.stdout.split())
    result = score(*(tmp_path / f"{name}.nc" for name in ("towers", "old", "crashed")))
    assert result.exit_code == 3
    assert "crashed has no usable value" in result.stdout


def test_score_knows_the_alma_names_and_a_file_for_each_station(observed, tmp_path):
    (observed + 5).rename("Qle").assign_attrs(units="W m-2").to_netcdf(tmp_path / "model.nc")
    (tmp_path / "towers").mkdir()
    for site, series in zip(SITES, observed.values, strict=True):
        pd.DataFrame({"date": DAYS, "latent_heat": series}).to_csv(
            tmp_path / "towers" / f"{site}.csv", index=False
        )
    skill = json.loads(score(tmp_path / "towers", tmp_path / "model.nc", "--format", "json").stdout)["skill"]
    assert {row["site"]: row["bias"] for row in skill} == pytest.approx(dict.fromkeys(SITES, 5))


def test_score_guesses_a_clock_only_if_that_moves_all_files_alike(tmp_path):
    times = pd.date_range("2020-01-01", periods=200, freq="h")
    rows = pd.DataFrame({"time": times, "latent_heat": np.random.default_rng(0).uniform(0, 200, 200)})
    for name in ("tower", "bare"):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    rows.assign(time=times.tz_localize("UTC")).to_csv(tmp_path / "zoned.csv", index=False)
    assert "taken as UTC" in score(tmp_path / "tower.csv", tmp_path / "bare.csv").stdout
    files = tmp_path / "tower.csv", tmp_path / "zoned.csv"
    assert "cannot be matched" in str(score(*files).exception)
    told = json.loads(score(*files, "--observed", "clock=utc", "--format", "json").stdout)
    assert (told["skill"][0]["n"], told["skill"][0]["rmse"]) == (200, pytest.approx(0, abs=1e-4))


def test_score_gives_the_published_nse_of_lake_erie(real_data):
    folder = real_data / "studies" / "erie"
    files = [folder / f"{name}.parquet" for name in ("observations", "vic-default", "vic", "lstm")]
    printed = json.loads(score(*files, "--format", "json").stdout)
    assert [row["nse"] for row in printed["summary"]] == pytest.approx([0.286, 0.411, 0.788], abs=6e-4)
    assert printed["verdicts"][1]["verdict"] == "better"
