"""What the stage trains, keeps and scores again, on a small synthetic project."""

import shutil
from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from projects import run_stages

from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse
from landaudit.warehouse.project import load_project
from landaudit.warehouse.tables.benchmark import REGRESSIONS
from landaudit.warehouse.writer import open_writer

N_SITES = 6
N_FITS = N_SITES + 4  # and the station network, the pooled processes and network, and the version's own
CUT = date(2024, 11, 20)
SERIES = ("observations", "weather", "baseline")


def run(folder, **options):
    finished = run_stages(folder, "ingest", "benchmark", "split", **options)
    assert finished.problems == []
    return finished.regressions_trained


def numbers(folder, model="baseline"):
    return Warehouse(folder).sql(
        "select * exclude (run_id, result_id) from efficiencies where model = ?", [model]
    )


def pairs(folder):
    return Warehouse(folder).sql("from pairs where model = 'baseline' order by site, time")


def edit(folder, name, change, to=None):
    change(pl.read_parquet(folder / f"{name}.parquet")).write_parquet(folder / f"{to or name}.parquet")


def deliver(folder, until):
    for name in SERIES:
        edit(folder, f"whole-{name}", lambda rows: rows.filter(pl.col("date") <= until), to=name)


def add_version(folder, name, change, keys='parameters = "survey"'):
    edit(folder, "baseline", change, to=name)
    with (folder / "landaudit.toml").open("a") as file:
        file.write(f'\n[models.{name}]\npath = "{name}.parquet"\nforcing = "weather"\n{keys}\n')


def write_project(folder):
    write_demo(folder, n_sites=N_SITES, n_years=3, versions=[])
    toml = folder / "landaudit.toml"
    toml.write_text(toml.read_text().replace("[benchmark]", '[benchmark]\ntargets = ["latent_heat"]'))
    for name in SERIES:
        shutil.copy(folder / f"{name}.parquet", folder / f"whole-{name}.parquet")
    deliver(folder, CUT)
    return folder


@pytest.fixture(scope="module", autouse=True)
def short_training():
    """These tests are about what is trained and when, and not about how well."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("_STATION_STEPS", "_POOLED_STEPS"):
            patch.setattr(f"landaudit.lib.benchmark.memory.{name}", (0, 4, 4))
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("twin"))
    assert run(folder) == N_FITS
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def test_the_same_input_and_seed_give_the_same_numbers(trained, tmp_path):
    run(write_project(tmp_path))
    assert_frame_equal(numbers(tmp_path), numbers(trained), check_exact=True)


def test_a_rerun_trains_and_stores_nothing(folder):
    assert run(folder) == run(folder, retrain=True) == 0
    assert Warehouse(folder).sql("select run_id from efficiencies_history").rows() == [(1,)]


def test_the_mean_of_the_row_scores_is_the_result(trained):
    for name in ("entropy_nats", "forcing_nats", "parameter_nats", "model_nats", "anomaly_nats"):
        assert pairs(trained)[name].cast(pl.Float64).mean() == pytest.approx(numbers(trained)[name].item())


def test_a_soil_class_scores_as_the_properties_that_it_stands_for(folder):
    sites = Warehouse(folder).sql("select site from sites order by site")["site"].to_list()
    soils = {  # sand, silt loam and clay in NLDAS-2's Noah
        1: "0.395,0.275,0.023,4.05,0.035,1.76e-4",
        4: "0.476,0.389,0.084,5.33,0.7586,2.8089e-6",
        12: "0.457,0.416,0.135,11.55,0.4677,9.7394e-7",
    }
    tables = {"classes": ("soil_class", [*soils] * 2)}
    tables["properties"] = ("porosity,field_capacity,wilting_point,b,psi_sat,k_sat", [*soils.values()] * 2)
    for name, (header, rows) in tables.items():
        lines = (f"{site},{row}\n" for site, row in zip(sites, rows, strict=True))
        (folder / f"{name}.csv").write_text(f"site,{header}\n" + "".join(lines))
        add_version(folder, f"by-{name}", lambda rows: rows, f'parameters = "{name}"')
        with (folder / "landaudit.toml").open("a") as file:
            file.write(f'[parameters.{name}]\npath = "{name}.csv"\n')
    run(folder)
    query = "select pooled_prediction from pairs where model = ? order by site, time"
    by_class, by_property = (Warehouse(folder).sql(query, [f"by-{name}"]) for name in tables)
    assert_frame_equal(by_class, by_property)


def test_a_new_version_reuses_the_regressions_and_moves_nobody(folder, trained, tmp_path):
    fresh = write_project(tmp_path / "fresh")
    for each in (folder, fresh):
        add_version(each, "lagged", lambda rows: rows.with_columns(pl.col("latent_heat").shift(3)))
    assert run(folder) == 1
    run(fresh)
    for model, reference in (("baseline", trained), ("lagged", folder)):
        assert_frame_equal(numbers(fresh, model), numbers(reference, model), check_exact=True)
    assert_frame_equal(numbers(folder), numbers(trained), check_exact=True)


def test_new_days_are_scored_forward_until_a_retraining(folder, trained, tmp_path):
    for until in (date(2024, 11, 21), date(2024, 12, 5)):
        deliver(folder, until)
        assert run(folder) == 0
    scored = pairs(folder)
    observed = pl.read_parquet(folder / "observations.parquet").filter(pl.col("date") > CUT)
    assert scored["is_forward"].sum() == len(observed)
    # November is scored again from two years of weather, so a prediction may cross the edge of a bin.
    kept, before = scored.filter(~pl.col("is_forward")), pairs(trained)
    assert_frame_equal(*(rows.filter(pl.col("month") < date(2024, 11, 1)) for rows in (kept, before)))
    assert_frame_equal(
        *(rows.select("time", "model_nats", "site_prediction") for rows in (kept, before)), abs_tol=0.5
    )
    assert numbers(folder)["n"].item() == len(scored)
    assert scored.filter("is_forward")["forcing_nats"].mean() > 0.5

    add_version(folder, "copy", lambda rows: rows)
    assert run(folder) == 1

    assert run(folder, retrain=True) > N_SITES
    deliver(fresh := write_project(tmp_path / "fresh"), until)
    run(fresh)
    assert_frame_equal(numbers(folder), numbers(fresh), check_exact=True)


def test_a_small_revision_is_rescored_and_a_large_one_retrains_its_station(folder):
    def raise_by_50(is_revised):
        revised = pl.col("latent_heat") + 50 * ((pl.col("site") == "TWIN-01") & is_revised)
        edit(folder, "observations", lambda rows: rows.with_columns(revised))

    before = pairs(folder)["observed"]
    raise_by_50(pl.col("date") == date(2023, 7, 1))
    assert run(folder) == 0
    assert (pairs(folder)["observed"] - before).sum() == pytest.approx(50)
    raise_by_50(pl.col("date").dt.year() == 2023)
    assert run(folder) == N_FITS - N_SITES + 1


def test_a_station_that_starts_to_report_is_taken_in(tmp_path):
    folder = write_project(tmp_path)
    edit(folder, "observations", lambda rows: rows.filter(pl.col("site") != "TWIN-01"))
    run(folder)
    is_recent = (pl.col("site") != "TWIN-01") | (pl.col("date") > date(2024, 11, 15))
    edit(
        folder,
        "whole-observations",
        lambda rows: rows.filter(is_recent, pl.col("date") <= CUT),
        "observations",
    )
    run(folder)
    assert numbers(folder)["n_sites"].item() == N_SITES
    assert numbers(folder)["forcing_nats"].item() > 0.5


@pytest.mark.parametrize("damage", ["bytes", "file"])
def test_a_damaged_regression_is_trained_again(folder, damage):
    with open_writer(load_project(folder)) as writer:
        if damage == "bytes":
            writer.replace(
                REGRESSIONS, writer.sql("select * replace ('junk'::blob as state) from regressions")
            )
            writer.commit()
        else:
            for file in (folder / "warehouse" / "regressions").glob("*.parquet"):
                file.write_bytes(b"junk")
    deliver(folder, date(2024, 11, 21))
    assert run(folder) == N_FITS
    deliver(folder, date(2024, 11, 22))
    assert run(folder) == 0


def test_odd_versions_get_their_warning_or_note(folder):
    add_version(folder, "tiny", lambda rows: rows.with_columns(pl.col("latent_heat") / 10))
    add_version(folder, "upturned", lambda rows: rows.with_columns(latent_heat=250 - pl.col("latent_heat")))
    add_version(folder, "analysis", lambda rows: rows, "assimilates = true")
    add_version(folder, "bare", lambda rows: rows, "")
    add_version(folder, "brief", lambda rows: rows.filter(site="TWIN-02").head(20))
    run(folder)
    rows = {row["model"]: row for row in Warehouse(folder).sql("from efficiencies").to_dicts()}
    assert "scale" in rows["tiny"]["warning"] and "sign" in rows["upturned"]["warning"]
    assert rows["tiny"]["model_nats"] == pytest.approx(rows["baseline"]["model_nats"], abs=1e-3)
    assert rows["analysis"]["forcing_share"] is None and "assimilates" in rows["analysis"]["note"]
    assert rows["bare"]["parameter_nats"] is None and "no parameters" in rows["bare"]["note"]
    assert rows["brief"]["model_nats"] is None and "too little" in rows["brief"]["summary"]


def test_a_version_that_meets_no_observation_is_named_and_the_others_stand(folder):
    add_version(folder, "early", lambda rows: rows.with_columns(pl.col("date") - pl.duration(days=5000)))
    (problem,) = run_stages(folder, "ingest", "benchmark").problems
    assert "early.parquet: no overlap" in problem
    assert Warehouse(folder).sql("select model from efficiencies").rows() == [("baseline",)]


def test_a_version_taken_out_of_the_project_leaves_the_results_and_keeps_its_data(folder):
    toml = (folder / "landaudit.toml").read_text()
    add_version(folder, "extra", lambda rows: rows)
    run(folder)
    (folder / "landaudit.toml").write_text(toml)
    run(folder)
    count = Warehouse(folder).sql
    for view in ("efficiencies", "skill", "pairs"):
        assert count(f"select distinct model from {view}").rows() == [("baseline",)]
    assert count("select count(*) from series where dataset = 'extra'").item() > 0


def test_a_version_whose_values_are_withdrawn_loses_its_results(folder):
    edit(folder, "baseline", lambda rows: rows.with_columns(latent_heat=pl.lit(None, pl.Float64)))
    assert "no overlap" in run_stages(folder, "ingest", "benchmark").problems[0]
    assert numbers(folder).is_empty() and pairs(folder).is_empty()


def test_a_version_that_is_too_coarse_or_misses_the_reference_period_fails_alone(folder):
    add_version(folder, "weekly", lambda rows: rows.filter(pl.col("date").dt.weekday() == 1), 'step = "7d"')
    add_version(folder, "late", lambda rows: rows.filter(pl.col("date").dt.year() == 2024))
    add_version(folder, "good", lambda rows: rows)
    toml = folder / "landaudit.toml"
    toml.write_text(
        toml.read_text().replace("[benchmark]", "[benchmark]\nreference_period = [2022-01-01, 2022-12-31]")
    )
    late, weekly = run_stages(folder, "ingest", "benchmark").problems
    assert "reference_period" in late and "too coarse" in weekly
    assert set(Warehouse(folder).sql("from efficiencies")["model"]) == {"baseline", "good"}


def test_a_station_taken_out_of_the_project_is_no_longer_scored(folder):
    pl.read_csv(folder / "sites.csv").filter(pl.col("site") != "TWIN-03").write_csv(folder / "sites.csv")
    deliver(folder, date(2024, 11, 21))  # the files still name it
    run(folder)
    assert pairs(folder)["site"].n_unique() == N_SITES - 1
    assert Warehouse(folder).sql("from series where site = 'TWIN-03'").height


def test_results_do_not_depend_on_how_stations_and_versions_are_batched(tmp_path, monkeypatch):
    monkeypatch.setattr("landaudit.tasks.benchmark.assessing.HISTOGRAM_ROWS", 3000)
    monkeypatch.setattr("landaudit.tasks.benchmark.regressions.LEVEL_ROWS", 3000)
    for name in ("together", "apart"):
        folder = write_project(tmp_path / name)
        add_version(folder, "gappy", lambda rows: rows.filter(pl.col("date").dt.day() > 5, site="TWIN-02"))
        run(folder)
        monkeypatch.setattr("landaudit.tasks.batches.VALUES_PER_BATCH", 1)
        monkeypatch.setattr("landaudit.flows.scoring._VERSIONS_AT_ONCE", 1)
    for model in ("baseline", "gappy"):
        assert_frame_equal(numbers(folder, model), numbers(tmp_path / "together", model), check_exact=True)


def test_a_verdicts_scores_are_stored_before_any_regression_is_trained(trained, tmp_path):
    folder = write_project(tmp_path)
    assert run_stages(folder, "ingest", "benchmark").regressions_trained == 0
    early, own = numbers(folder), ["entropy_nats", "model_nats", "model_nats_low", "anomaly_nats"]
    assert_frame_equal(early[own], numbers(trained)[own], check_exact=True)
    assert early["forcing_share"].item() is None and "not ready yet" in early["note"].item()
    assert run(folder) == N_FITS
    assert_frame_equal(numbers(folder), numbers(trained), check_exact=True)


@pytest.mark.parametrize("placeholder", ["constant", "noise"])
def test_a_forcing_that_adds_nothing_gets_no_split_and_the_reason(tmp_path, placeholder):
    def as_placeholder(rows):
        kelvin = np.random.default_rng(0).normal(288, 5 * (placeholder == "noise"), len(rows))
        return rows.select("site", "date", air_temperature=kelvin)

    edit(write_project(tmp_path), "weather", as_placeholder)
    run(tmp_path)
    row = numbers(tmp_path).row(0, named=True)
    assert row["model_nats"] > 0.5 and "'weather' adds nothing" in row["note"]
    assert [row[name] for name in ("noise_share", "forcing_share", "leading_source")] == [None] * 3


@pytest.mark.parametrize(
    "error", [duckdb.OutOfMemoryException("no memory"), OSError(24, "Too many open files")]
)
def test_an_error_while_loading_fits_loses_none_of_them(folder, monkeypatch, error):
    def fail(*_):
        raise error

    keys = Warehouse(folder).sql("select key from regressions order by key")
    deliver(folder, date(2024, 11, 21))
    with monkeypatch.context() as patch:
        patch.setattr("landaudit.tasks.benchmark.stored.load", fail)
        assert run_stages(folder, "ingest", "benchmark", "split").problems
    assert_frame_equal(Warehouse(folder).sql("select key from regressions order by key"), keys)
    assert run(folder) == 0
