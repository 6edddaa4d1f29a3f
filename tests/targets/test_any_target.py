"""Variables of any kind, without forcing and by the month, through whole runs on synthetic data."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np
import polars as pl
import pytest
import shapely
from projects import run_stages
from providers.grids import AXES, GRID, netcdf

from landaudit.analysis import evaluate
from landaudit.dashboard.report import write_report
from landaudit.tasks.arguments import SentArgument
from landaudit.tasks.runtime import task
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import UsageError
from landaudit.warehouse.project import load_project
from landaudit.warehouse.variables import VARIABLES

SITES = list("ABCDEFGH")
DAYS = np.arange("2003-01-01", "2006-01-01", dtype="datetime64[D]")
VERDICTS = ("ingest", "benchmark", "monitor")
SECTIONS = """
[sites]
path = "sites.csv"
[observations.measured]
path = "measured.csv"
[models.old]
path = "old.csv"
[models.new]
path = "new.csv"
"""


def noise(seed, size=1.0):
    return np.random.default_rng(seed).normal(0, size, (len(SITES), len(DAYS)))


def daily(**variables):
    columns = {name: values.ravel() for name, values in variables.items()}
    return pl.DataFrame({"site": np.repeat(SITES, len(DAYS)), "date": np.tile(DAYS, len(SITES)), **columns})


def write(folder, keys, **tables):
    """The sites have no UTC offset, and the versions no forcing."""
    folder.mkdir(exist_ok=True)
    (folder / "landaudit.toml").write_text(keys + SECTIONS)
    pl.DataFrame({"site": SITES, "latitude": range(30, 38), "longitude": -100}).write_csv(
        folder / "sites.csv"
    )
    for name, rows in tables.items():
        rows.write_csv(folder / f"{name}.csv")
    return folder


def test_all_that_both_sides_have_is_judged_and_the_rest_is_named(tmp_path, capsys):
    latent, sensible, sap = 80 + noise(0, 30), 40 + noise(1, 30), np.exp(noise(2)) / 100
    write(
        tmp_path,
        '[variables.sap_flow]\nunit = "g m-2 s-1"\n',
        measured=daily(latent_heat=latent, sensible_heat=sensible, sap_flow=sap, ground_heat=noise(3)),
        old=daily(
            latent_heat=latent + noise(4, 20), sensible_heat=sensible + noise(5, 10), sap_flow=sap * 1.1
        ),
        new=daily(
            latent_heat=latent + noise(4, 10), sensible_heat=sensible + noise(5, 40), gpp=5 + noise(6)
        ).with_columns(pl.Series("sap_flow (kg m-2 h-1)", sap.ravel() * 1.1 * 3.6)),
    )
    assert run_stages(tmp_path, *VERDICTS, "split", "attribution", "sensitivity").problems == []
    said = capsys.readouterr().err
    assert "old, new: not scored, because only the observations have it: ground_heat." in said
    assert "new: not scored, because no observations have it: gpp." in said
    warehouse = Warehouse(tmp_path)
    verdicts = {"latent_heat": "better", "sensible_heat": "worse", "sap_flow": "no detectable change"}
    assert dict(warehouse.compare("old", "new").verdicts["target", "verdict"].rows()) == verdicts
    assert warehouse.sql("from skill where target = 'sap_flow'")["std_ratio"].to_numpy() == pytest.approx(1.1)
    assert set(warehouse.sql("from trends")["target"]) == set(verdicts)
    assert all("With a `forcing`" in note for note in warehouse.sql("from efficiencies")["note"])
    assert "Sap flow (g m-2 s-1)" in write_report(warehouse.project, warehouse.snapshot()).read_text()
    assert "sap_flow" not in VARIABLES

    # Wider bins hold less, and only that variable is scored again.
    query = "select target, run_id, entropy_nats from efficiencies where model = 'old' order by target"
    before = warehouse.sql(query)
    write(tmp_path, '[variables.sap_flow]\nunit = "g m-2 s-1"\n[variables.latent_heat]\nbin_width = 10\n')
    assert run_stages(tmp_path, "ingest", "benchmark").problems == []
    after = warehouse.sql(query)
    assert after[1:].equals(before[1:])
    assert before[0, "entropy_nats"] - after[0, "entropy_nats"] == pytest.approx(np.log(2), abs=0.01)


def test_a_unit_that_cannot_be_converted_is_refused_with_the_variable_s_name(tmp_path):
    rows = daily(sap_flow=noise(0))
    write(tmp_path, '[variables.sap_flow]\nunit = "g m-2 s-1"\n', measured=rows, old=rows)
    rows.rename({"sap_flow": "sap_flow (K)"}).write_csv(tmp_path / "new.csv")
    (problem,) = run_stages(tmp_path, "ingest").problems
    assert "new.csv" in problem and "'K' cannot be converted to g m-2 s-1, as sap_flow needs" in problem


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("[variables.sap_flow]\nbin_width = 1", "variables.sap_flow: a variable of your own needs `unit`"),
        ('[variables.latent_heat]\nunit = "mm"', "latent_heat is always stored in W/m2"),
        ('[variables."../x"]\nunit = "mm"', "small letters, digits and _"),
        ('[variables.x]\nunit = "mm"\nbin_width = 0', "variables.x.bin_width"),
        ('[variables.x]\nunit = "mm"\nlowest = 2\nhighest = 1', "must be below `highest`"),
        ('[benchmark]\ntargets = ["sap_flow"]', "unknown target 'sap_flow'"),
        ('[benchmark]\nstep = "1mo"\nmethods = ["paper"]', "a step of a day or less"),
        ('[models.own]\nrun = "sac-sma"', "the built-in model needs `forcing`"),
    ],
)
def test_a_faulty_section_is_named(tmp_path, keys, cause):
    with pytest.raises(UsageError, match=cause):
        load_project(write(tmp_path, keys))


def test_a_worker_sees_the_variables_of_the_project_that_sent_each_call(tmp_path):
    @task
    def unit_of(name):
        return VARIABLES[name].unit

    sent = []
    for unit in ("mm", "K"):
        with load_project(write(tmp_path, f'[variables.own]\nunit = "{unit}"')).variables_in_force():
            sent.append(pickle.dumps(SentArgument(None, "own", version("landaudit"))))
    with ThreadPoolExecutor(1) as worker:
        assert list(worker.map(unit_of.fn, map(pickle.loads, sent))) == ["mm", "K"]
        assert not worker.submit(VARIABLES.__contains__, "own").result()


def test_monthly_output_is_set_against_calendar_months_of_daily_observations(tmp_path):
    wave = np.sin(np.arange(len(DAYS)) / 40 + np.arange(8)[:, None])
    measured = daily(latent_heat=80 + 40 * wave + noise(0, 5), streamflow=np.exp(wave + noise(1, 0.2)))
    months = measured.group_by("site", pl.col("date").dt.truncate("1mo"), maintain_order=True).agg(
        pl.mean("latent_heat"), pl.sum("streamflow")
    )
    scatter = np.random.default_rng(2).normal(0, 1, len(months))
    old = months.with_columns(
        pl.col("latent_heat") + 15 * scatter, pl.col("streamflow") * np.exp(scatter / 2)
    )
    new = months.with_columns(pl.col("latent_heat") + 3, pl.col("streamflow") + 2)
    write(tmp_path, '[benchmark]\nstep = "1mo"\n', measured=measured, old=old, new=new)
    assert (
        run_stages(tmp_path, *VERDICTS, "split", "attribution", "sensitivity", "conditionals").problems == []
    )
    warehouse = Warehouse(tmp_path)
    skill = warehouse.sql("from skill where model = 'new' order by target, site")
    assert set(skill["n"]) == {36}
    assert skill["bias"].to_numpy() == pytest.approx([3] * 8 + [2] * 8)
    assert skill["ubrmse"].max() < 1e-4
    gains = warehouse.sql("select outcome from comparison_metrics where metric in ('rmse', 'information')")
    assert gains["outcome"].to_list() == ["gain"] * 4
    assert warehouse.sql("select count(distinct month) from trends").item() == 36
    assert warehouse.sql("from output_gaps").is_empty()
    write_report(warehouse.project, warehouse.snapshot())
    in_memory = evaluate(measured, {"new": new}).skill.sort("target", "site")
    assert in_memory["bias"].to_numpy() == pytest.approx(skill["bias"].to_numpy())

    write(tmp_path, "")
    assert 'Set a longer [benchmark] step, such as "1mo"' in run_stages(tmp_path, *VERDICTS).problems[0]


def test_gridded_runoff_is_scored_against_the_gauge_of_a_basin(tmp_path, capsys):
    runoff = np.random.default_rng(0).gamma(1, 2, (400, 4, 5))
    time = (("time",), np.arange(400) + 0.5, {"units": "days since 2003-01-01"})
    (tmp_path / "grid.nc").write_bytes(
        netcdf({**AXES, "time": time, "runoff": (GRID, runoff, {"units": "mm/day"})})
    )
    outline = shapely.geometry.mapping(shapely.box(-97.875, 36.125, -97.6875, 36.25))
    basin = {"type": "Feature", "properties": {"site": 1013500}, "geometry": outline}
    (tmp_path / "basins.geojson").write_text(json.dumps(basin))
    (tmp_path / "sites.csv").write_text("site,latitude,longitude\n01013500,36.125,-97.8\n")
    area_m2 = 0.125 * 110_960 * 0.1875 * 89_950
    flow = (2 * runoff[:, 1, 1] + runoff[:, 1, 2]) / 3 / 1000 * area_m2 / 86_400
    pl.DataFrame({"site": "01013500", "date": DAYS[:400], "streamflow (m3/s)": flow}).write_csv(
        tmp_path / "q.csv"
    )
    (tmp_path / "landaudit.toml").write_text(
        '[sites]\npath = "sites.csv"\nbasins = "basins.geojson"\n[observations.gauge]\npath = "q.csv"\n'
        '[models.grid]\npath = "grid.nc"\nstamp = "middle"\n'
    )
    assert run_stages(tmp_path, *VERDICTS).problems == []
    assert "grid: runoff is set against the observed streamflow" in capsys.readouterr().err
    (row,) = Warehouse(tmp_path).sql("from skill").to_dicts()
    assert (row["target"], row["n"]) == ("streamflow", 400)
    assert (row["correlation"], row["std_ratio"]) == pytest.approx((1, 1), abs=1e-3)
