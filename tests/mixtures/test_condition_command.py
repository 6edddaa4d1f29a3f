import io

import numpy as np
import polars as pl
import pytest
import xarray as xr
from projects import landaudit, run_stages
from typer.testing import CliRunner

from landaudit.cli.app import app
from landaudit.tasks.conditionals import grid_files
from landaudit.warehouse.errors import InputError, UsageError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A synthetic product that reads 30 W/m² too high over grass, and right over forest, with noise of 10."""
    folder, rng = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
    sites = pl.DataFrame({"site": [f"S{i}" for i in range(40)], "land_cover": ["GRA", "ENF"] * 20})
    sites.with_columns(latitude=40, longitude=-90).write_csv(folder / "sites.csv")
    days = pl.DataFrame(
        {"time": [f"2020-{m:02}-{d:02}T18:00Z" for m in range(5, 10) for d in range(1, 29, 3)]}
    )
    rows, sensed = sites.join(days, how="cross"), rng.uniform(100, 400, 2000)
    observed = sensed - 30 * (rows["land_cover"] == "GRA").to_numpy() + rng.normal(0, 10, 2000)
    rows = rows.drop("land_cover")
    rows.with_columns(latent_heat=observed).write_csv(folder / "towers.csv")
    rows.with_columns(latent_heat=sensed, vegetation_fraction=rng.random(2000)).write_csv(folder / "eye.csv")
    (folder / "landaudit.toml").write_text(
        '[sites]\npath = "sites.csv"\n[observations.towers]\npath = "towers.csv"\n'
        '[satellite.eye]\npath = "eye.csv"\n'
    )
    assert run_stages(folder, "ingest", "conditionals").problems == []
    return folder


def condition(folder, *arguments):
    arguments = ["condition", *map(str, arguments), "--project", str(folder)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_each_row_is_conditioned_in_its_narrowest_region(folder, tmp_path):
    (tmp_path / "in.csv").write_text(
        "id,site,latent_heat,land_cover,vegetation_fraction\n007,,250,GRA,0.1\n=1+1,,250,enf,\n3,s0,250,,\n"
        "4,,250,URB,0.9\n5,,900,,\n6,,,GRA,\n7,,1e30,,\n"
    )
    done = landaudit("condition", tmp_path / "in.csv", "--project", folder)
    rows = pl.read_csv(io.StringIO(done.stdout))
    assert rows["id"][:2].to_list() == ["007", "'=1+1"]
    assert rows["region"].to_list() == ["GRA/0-0.3", "ENF", "S0", "all/0.6-1", "all", None, "all"]
    np.testing.assert_allclose(rows["mean"][:4], [220, 250, 220, 235], atol=6)
    assert rows["is_outside_range"].to_list() == [False] * 4 + [True, None, True]
    assert rows["mean"].is_null().to_list() == [False] * 5 + [True] * 2
    np.testing.assert_allclose(rows["q95"][:2] - rows["q05"][:2], 3.29 * rows["std"][:2], rtol=0.15)
    assert "6 values" in done.stderr and "2 lie outside" in done.stderr


def test_a_table_as_people_save_it(folder, tmp_path):
    (tmp_path / "clean.csv").write_text("latent_heat,land_cover\n250.5,GRA\n")
    (tmp_path / "saved.csv").write_text("July scene\n\nLatent Heat (W/m2);Land Cover\n250,5;Grasslands\n;\n")
    for name in ("clean", "saved"):
        condition(
            folder, tmp_path / f"{name}.csv", "-o", tmp_path / f"{name}.parquet", "--quantiles", "0.025"
        )
    clean, saved = (pl.read_parquet(tmp_path / f"{name}.parquet")[:, 2:] for name in ("clean", "saved"))
    assert clean.columns == ["region", "mean", "std", "q2_5", "is_outside_range"] and clean.equals(saved)


def test_a_saved_csv_tells_a_spreadsheet_how_its_accents_are_written(folder, tmp_path):
    (tmp_path / "in.csv").write_text("place,latent_heat\nÉvora,250\n", encoding="utf-8")
    condition(folder, tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    saved = (tmp_path / "out.csv").read_bytes()
    assert saved.startswith(b"\xef\xbb\xbfplace,") and b"\xc3\x89vora," in saved


@pytest.mark.parametrize("has_names", [True, False])
def test_a_grid_gives_what_a_table_does(folder, tmp_path, monkeypatch, has_names):
    monkeypatch.setattr(grid_files, "_BLOCK_PIXELS", 5)
    values = np.linspace(50, 450, 24).round().reshape(2, 3, 4)
    values[0, 1, 1] = np.nan
    codes = np.resize([10, 1, 1], (4, 3))
    names = {"flag_values": [1, 10], "flag_meanings": "evergreen_needleleaf_forests grasslands"}
    scene = xr.Dataset(
        {
            "LE": (("time", "y", "x"), values, {"units": "W m-2"}),
            "land_cover": (("x", "y"), codes, names if has_names else {}),
            "vegetation_fraction": ("y", [10, 50, 90], {"units": "%"}),
        },
        {"time": np.array(["2021-07-01", "2021-07-02"], "datetime64[ns]"), "y": [1.0, 2, 3], "x": range(4)},
    )
    packing = {"LE": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}
    scene.to_netcdf(tmp_path / "in.nc", encoding=packing)
    options = ["--variable", "LE"] + ["--igbp"] * (not has_names)
    condition(folder, tmp_path / "in.nc", "-o", tmp_path / "out.nc", *options)

    table = scene.to_dataframe(["time", "y", "x"])
    table.assign(
        land_cover=table.land_cover.map({1: "ENF", 10: "GRA"}),
        vegetation_fraction=table.vegetation_fraction / 100,
    ).to_csv(tmp_path / "in.csv")
    expected = pl.read_csv(io.StringIO(condition(folder, tmp_path / "in.csv", *options).stdout))
    with xr.open_dataset(tmp_path / "out.nc") as found:
        assert found.coords.equals(scene.coords) and found["mean"].units == "W/m2"
        for name in ("mean", "std", "q05", "q95", "is_outside_range"):
            np.testing.assert_allclose(found[name].values.ravel(), expected[name].cast(float), rtol=1e-5)
        assert found["region"].flag_meanings.split()[int(found["region"][1, 0, 0])] == "GRA/0-0.3"


@pytest.mark.parametrize(
    ("name", "content", "options", "error", "message"),
    [
        ("in.csv", "flux\n3\n", [], InputError, "in.csv: it has no column 'latent_heat', only flux"),
        ("in.csv", "latent_heat\ncloud\n", [], InputError, "'cloud' in row 1"),
        ("in.csv", "latent_heat,vegetation_fraction\n3,60\n", [], InputError, "not a percentage"),
        ("in.csv", "latent_heat\n3\n", ["--region", "GRAS"], UsageError, "nearest is 'GRA'"),
        ("in.csv", "latent_heat\n3\n", ["--quantiles", "5,95"], UsageError, "between 0 and 1"),
        ("in.nc", "<html>", [], InputError, "in.nc: not a NetCDF file"),
        ("out.csv", "kept", [], UsageError, "must not be the input"),
    ],
)
def test_a_refusal_names_the_cause_and_keeps_the_old_output(
    folder, tmp_path, name, content, options, error, message
):
    (tmp_path / name).write_text(content)
    output = (tmp_path / name).with_stem("out")
    output.write_text("kept")
    with pytest.raises(error, match=message):
        condition(folder, tmp_path / name, "-o", output, *options)
    assert output.read_text() == "kept" and {file.name for file in tmp_path.iterdir()} == {name, output.name}
