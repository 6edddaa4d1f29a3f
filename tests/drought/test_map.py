"""`landaudit map` on a small synthetic grid with water, missing days and a planted change."""

import numpy as np
import polars as pl
import pytest
import xarray as xr
from projects import run_stages
from scipy.signal import lfilter
from typer.testing import CliRunner

from landaudit.cli.app import app
from landaudit.dashboard.report import write_report
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import InputError, UsageError

TARGET = "soil_moisture_10cm"
PROJECT = """[sites]
path = "sites.csv"
[models.old]
path = "old/*.nc"
[models.new]
path = "new/*.nc"
"""
LAT, LON = np.arange(30.0, 54, 4), np.arange(-110.0, -82, 4)


def versions(calendar="standard", years=4):
    """The new version differs in the north-east corner only, which is also the wettest part."""
    time = xr.date_range("2003-01-01", f"{2002 + years}-12-31", calendar=calendar, use_cftime=True)
    rng, shape = np.random.default_rng(0), (2, len(time), len(LAT), len(LON))
    weather, change = lfilter([0.004], [1, -0.9], rng.normal(size=shape), axis=1)
    is_changed = (LAT[:, None] > 44) & (LON > -96)
    climate = 0.2 + 0.2 * is_changed + 0.05 * np.sin(np.arange(len(time)) / 58.1)[:, None, None]
    coordinates = {"time": time, "lat": ("lat", LAT, {"units": "degrees_north"})}
    coordinates["lon"] = ("lon", LON, {"units": "degrees_east"})
    old, new = (
        xr.DataArray(values.astype(np.float32), coordinates, name=TARGET, attrs={"units": "m3 m-3"})
        for values in (climate + weather, climate + weather + is_changed * (change - 0.01))
    )
    old[:, 0, :2] = new[:, 0, :2] = np.nan
    old[500:520, 5, 6] = np.nan
    return old, new.drop_isel(time=[40, 41, 300])


def write(folder, old, new, keys='stamp = "start"\n', more=""):
    for name, values in (("old", old), ("new", new)):
        (folder / name).mkdir(exist_ok=True)
        for year, part in values.groupby("time.year"):
            part.to_netcdf(folder / name / f"{year}.nc")
    pl.DataFrame({"site": "a", "latitude": [34.1], "longitude": -102.2}).write_csv(folder / "sites.csv")
    (folder / "landaudit.toml").write_text(PROJECT.replace('.nc"\n', '.nc"\n' + keys) + more)


def mapped(folder, output="map.nc"):
    arguments = ["map", "old", "new", "--output", str(folder / output), "--project", str(folder)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    found = xr.load_dataset(folder / output)
    return found.rename({name: name.removeprefix(f"{TARGET}_") for name in found.data_vars}), result.output


def plain_categories(values, window=31):
    is_leap_day = (values.time.dt.month == 2) & (values.time.dt.day == 29)
    number = xr.DataArray(
        [
            np.datetime64(f"2001-{t.month:02}-{min(t.day, 28) if t.month == 2 else t.day:02}")
            for t in values.time.values
        ],
        {"time": values.time},
    ).dt.dayofyear.values
    percentile = np.full(values.shape, np.nan)
    for day in range(1, 366):
        apart = abs(number - day)
        sample = values.values[(np.minimum(apart, 365 - apart) <= window // 2) & ~is_leap_day.values]
        own, n = values.values[number == day], np.isfinite(sample).sum(0)
        percentile[number == day] = 100 * np.minimum(n, 1 + (sample < own[:, None]).sum(1)) / (n + 1)
    return values.copy(data=sum(percentile <= limit for limit in (30, 20, 10, 5, 2)) - 1).where(
        values.notnull()
    )


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_results_equal_plain_xarray(tmp_path, calendar, monkeypatch):
    for module in ("days", "differences"):  # many stretches and bands, as on a large grid
        monkeypatch.setattr(f"landaudit.tasks.maps.{module}.VALUES_AT_ONCE", 12_000)
    old, new = versions(calendar)
    write(tmp_path, old, new)
    found, said = mapped(tmp_path)
    old, new = (its.astype(float) for its in xr.align(old, new))
    old, new = old.where(new.notnull()), new.where(old.notnull())
    x, y = (its.groupby("time.month") - its.groupby("time.month").mean() for its in (old, new))
    before, after = plain_categories(old), plain_categories(new)
    daily = {
        "mean_difference": new - old,
        "rms_difference": (new - old) ** 2,
        "category_differs": (before != after).where(old.notnull()),
    }
    for season in (None, "DJF", "MAM", "JJA", "SON"):
        days = {"time": old.time.dt.season == season} if season else {}
        expected = {name: values.sel(days).mean("time") for name, values in daily.items()}
        expected["rms_difference"] **= 0.5
        expected["anomaly_correlation"] = xr.corr(x.sel(days), y.sel(days), "time")
        for name, values in expected.items():
            ours = found[f"{name}_by_season"].sel(season=season) if season else found[name]
            np.testing.assert_allclose(ours, values, rtol=1e-5, atol=1e-8, err_msg=f"{name} {season}")
    for version, categories in (("old", before), ("new", after)):
        for k, label in enumerate(found.category.values, -1):
            share = (
                (categories == k)
                .where(old.notnull())
                .weighted(np.cos(np.radians(old.lat)))
                .mean(["lat", "lon"])
            )
            np.testing.assert_allclose(
                found.area_share.sel(version=version, category=label), share, atol=1e-6
            )
    assert [str(day)[:10] for day in found.time.values] == [str(day)[:10] for day in old.time.values]
    assert "that only old has were left out: 3" in said


def test_a_regional_change_is_found_in_its_cells_and_the_stations_do_not_see_it(tmp_path):
    old, new = versions()
    # The same grid, stored from north to south and with longitudes from 0 to 360.
    write(
        tmp_path,
        old,
        new.isel(lat=slice(None, None, -1)).assign_coords(lon=("lon", LON + 360, new.lon.attrs)),
    )
    found, said = mapped(tmp_path)
    is_changed = (found.lat > 44) & (found.lon > -96)
    for name in ("rms_difference", "category_differs"):
        assert ((found[name] > 0) == is_changed).all()
    assert found.rms_difference.isnull().sum() == 2
    assert (found.far_share, found.unseen_share) == (1, 1)
    assert "100% of the change lies in cells that are neither near a station nor like one" in said
    pl.DataFrame({"site": "a", "latitude": [46.0], "longitude": -90.0}).write_csv(tmp_path / "sites.csv")
    found, _ = mapped(tmp_path)
    change = np.cos(np.radians(found.lat)) * found.rms_difference**2
    assert found.far_share == pytest.approx(float(1 - change.sel(lat=46, lon=-90) / change.sum()))
    assert found.unseen_share <= found.far_share


def test_hours_become_days_only_where_they_cover_them(tmp_path):
    old, _ = versions(years=1)
    hours = old[:96].assign_coords(time=xr.date_range("2003-01-01", periods=96, freq="h"))
    write(tmp_path, hours, (hours + np.float32(0.125)).drop_isel(time=range(24, 30)))
    found, said = mapped(tmp_path)
    assert found.n_days.max() == 3
    assert found.mean_difference[1:].values == pytest.approx(0.125, abs=1e-6)
    assert found.category_differs.isnull().all()
    assert "has no drought categories" in said


def test_refusals(tmp_path):
    old, new = versions(years=1)
    write(tmp_path, old, new.assign_coords(lon=("lon", LON + 2, new.lon.attrs)))
    with pytest.raises(InputError, match=r"different grids: old has 6 by 7 cells.*longitude -108 to -84"):
        mapped(tmp_path)
    with pytest.raises(UsageError, match="would be read as a file of the dataset 'old'"):
        mapped(tmp_path, "old/2003.nc")
    old.to_netcdf(tmp_path / "mine.nc")
    with pytest.raises(UsageError, match="left as it is"):
        mapped(tmp_path, "mine.nc")
    assert not (tmp_path / "map.nc").exists()


def test_a_run_keeps_the_map_up_to_date_and_the_report_shows_it(tmp_path):
    old, new = versions()
    write(tmp_path, old, new, more="[map]\n[drought]\n")
    warehouse, state = Warehouse(tmp_path), "select run_id, n_changed_cells from map_summaries"
    for _ in range(2):
        assert run_stages(tmp_path, "ingest", "drought", "maps").problems == []
        assert warehouse.sql(state).rows() == [(1, 6)]
    report = write_report(warehouse.project, warehouse.snapshot()).read_text()
    for page in ("compare", "drought"):
        section = report.split(f'<section id="{page}">')[1].split("</section>")[0]
        assert "differs from old in 6 of 40 cells" in section
        assert '"heatmap"' in section
    write(tmp_path, old, old, more="[map]\n")
    assert run_stages(tmp_path, "maps").problems == []
    assert warehouse.sql(state).rows() == [(3, 0)]
    assert xr.load_dataset(tmp_path / "maps/new-against-old.nc")[f"{TARGET}_rms_difference"].max() == 0


@pytest.mark.long
@pytest.mark.parametrize("where", ["processes", "cluster"])
def test_processes_and_a_cluster_give_what_threads_give(tmp_path, monkeypatch, where):
    from distributed import LocalCluster

    write(tmp_path, *versions())
    expected, _ = mapped(tmp_path)
    if where == "processes":
        monkeypatch.setattr("landaudit.tasks.maps.scheduler._MANY_FILES", 0)
        xr.testing.assert_equal(mapped(tmp_path)[0], expected)
        return
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        project = tmp_path / "landaudit.toml"
        project.write_text(f'dask = "{cluster.scheduler_address}"\n{project.read_text()}')
        xr.testing.assert_equal(mapped(tmp_path)[0], expected)
        assert cluster.scheduler.n_tasks >= 5
