"""The `paper` stage on a small synthetic project, with few pseudo-inputs to keep it quick."""

import pickle
import shutil

import polars as pl
import pytest
from projects import run_stages
from sklearn.metrics import mutual_info_score

from landaudit.cli.attribution import show_attribution
from landaudit.flows.run import Run
from landaudit.lib.benchmark import paper, paper_lags
from landaudit.tasks import batches
from landaudit.tasks.demo import write_demo
from landaudit.tasks.paper import regressions
from landaudit.warehouse import Warehouse

SETTINGS = '[benchmark]\nmethods = ["paper"]\ntargets = ["latent_heat"]\npaper_tolerance = 0.2'
SERIES = ("observations", "weather", "baseline")


@pytest.fixture(scope="module", autouse=True)
def few_pseudo_inputs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paper, "SITE_PSEUDO_INPUTS", 8)
        patch.setattr(paper, "POOLED_PSEUDO_INPUTS", 8)
        patch.setattr(paper_lags, "_PSEUDO_INPUTS", 8)
        yield


def edit(folder, old, new):
    file = folder / "landaudit.toml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def add_version(folder, name, keys='parameters = "survey"', path="baseline.parquet"):
    section = f'[models.{name}]\npath = "{path}"\nforcing = "weather"\n{keys}\n'
    edit(folder, "[sites]", f"{section}\n[sites]")


def run(folder, **options):
    done = run_stages(folder, "ingest", "paper", **options)
    assert done.problems == []
    return done


def result(folder, model="baseline", table="efficiencies"):
    return Warehouse(folder).sql(f"from {table} where model = ?", [model]).row(0, named=True)


def numbers(folder):
    rows = result(folder) | result(folder, table="paper_checks")
    return {name: value for name, value in rows.items() if not name.endswith("_id")}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Three stations, the last day of whose files is held back."""
    folder = tmp_path_factory.mktemp("paper")
    write_demo(folder, n_sites=3, n_years=2, versions=[])
    edit(folder, "[benchmark]", SETTINGS)
    for name in SERIES:
        rows = pl.read_parquet(shutil.copy(folder / f"{name}.parquet", folder / f"{name}.later"))
        rows.filter(pl.col("date") < pl.col("date").max()).write_parquet(folder / f"{name}.parquet")
    return folder, run(folder)


@pytest.fixture
def project(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "project")


def test_the_result_is_labelled_and_can_be_counted_again_from_its_histograms(first_run, capsys):
    folder, done = first_run
    assert done.regressions_trained == 3 + 3 + 3 + 1  # stations, controls, rain alone, pooled
    row, checks = result(folder), result(folder, table="paper_checks")
    assert (row["method"], row["n"], row["n_sites"]) == ("paper", 3 * 167, 3)
    assert "in-sample" in row["summary"]
    for predictor in ("forcing", "parameter", "model"):
        cells = Warehouse(folder).sql("from paper_histograms where predictor = ?", [predictor])
        z, y = (
            cells[side].cast(pl.String).to_numpy().repeat(cells["n"]) for side in ("observed", "predicted")
        )
        assert row[f"{predictor}_nats"] == pytest.approx(mutual_info_score(z, y))
    is_ordered = row["entropy_nats"] >= row["forcing_nats"] >= row["parameter_nats"] >= row["model_nats"]
    assert checks["is_ordered"] == is_ordered == ("ordering fails" not in (row["warning"] or ""))
    assert checks["real_nats"] == pytest.approx(row["forcing_nats"])  # all three stations are controls
    assert checks["meaningless_efficiency"] > 0.3
    assert Warehouse(folder).sql("select count(*), min(n_sites) from lag_relevance").row(0) == (121, 3)
    show_attribution(Warehouse(folder).snapshot())
    assert (
        f"meaningless weather scores {checks['meaningless_efficiency']:.2f} H(z)" in capsys.readouterr().out
    )


def test_a_new_day_changes_nothing_and_new_versions_train_nothing(project):
    before = result(project)
    for name in SERIES:
        (project / f"{name}.later").replace(project / f"{name}.parquet")
    add_version(project, "perfect", path="observations.parquet")
    add_version(project, "assimilating", 'parameters = "survey"\nassimilates = true')
    add_version(project, "bare", "")
    output = pl.read_parquet(project / "baseline.parquet")
    output.filter(pl.col("date") > pl.date(2024, 9, 1)).write_parquet(project / "late.parquet")
    add_version(project, "late", path="late.parquet")
    assert run(project).regressions_trained == 0
    assert result(project) == before

    perfect, assimilating, bare = (result(project, name) for name in ("perfect", "assimilating", "bare"))
    assert perfect["model_nats"] == pytest.approx(perfect["entropy_nats"])
    assert "I(z;y) exceeds I(z;u,θ)" in perfect["warning"]
    assert (assimilating["forcing_nats"], assimilating["model_nats"]) == (None, before["model_nats"])
    assert (bare["parameter_nats"], bare["forcing_nats"]) == (None, before["forcing_nats"])
    assert "has none" in result(project, "late")["note"]


def test_classes_enter_as_their_properties_and_a_wrong_class_is_named(project):
    sites = pl.read_csv(project / "survey.csv").select("site")
    sites.with_columns(soil_class=pl.Series([1, 6, 12])).write_csv(project / "classes.csv")
    sites.with_columns(soil_class=pl.Series([1, 6, 14])).write_csv(project / "water.csv")
    for name in ("classes", "water"):
        edit(project, "[sites]", f'[parameters.{name}]\npath = "{name}.csv"\n[sites]')
        add_version(project, f"on-{name}", f'parameters = "{name}"')
    done = run_stages(project, "ingest", "paper")
    assert done.regressions_trained == 1
    [problem] = done.problems
    assert "'water', site TWIN-03: soil_class 14 is not a land class" in problem
    assert result(project, "on-classes")["parameter_nats"] > 0


def test_a_revision_waits_for_retraining_which_redoes_one_station(project):
    rows = pl.read_parquet(project / "observations.parquet")
    revised = (pl.col("site") == "TWIN-02") & pl.col("date").is_between(
        pl.date(2023, 6, 1), pl.date(2023, 6, 20)
    )
    rows.with_columns(pl.col("latent_heat") + 10 * revised).write_parquet(project / "observations.parquet")
    assert run(project).regressions_trained == 0
    # Its own, its rain alone, the pooled one, and the two controls that it takes part in.
    assert run(project, retrain=True).regressions_trained == 5
    assert Warehouse(project).sql("select count(*) from paper_regressions").item() == 4 * 3


def test_leaving_the_method_out_withdraws_its_results_and_keeps_the_regressions(project):
    edit(project, '["paper"]', '["held-out"]')
    run(project)
    assert Warehouse(project).sql("from efficiencies").is_empty()
    edit(project, '["held-out"]', '["paper"]')
    assert run(project).regressions_trained == 0
    edit(project, "tolerance = 0.2", "tolerance = 0.3")
    assert run(project).regressions_trained == 10
    assert result(project, table="paper_checks")["tolerance"] == 0.3


def test_an_interrupted_stage_keeps_its_finished_fits(project, tmp_path, monkeypatch):
    edit(project, "tolerance = 0.2", "tolerance = 0.3")
    undisturbed, before = shutil.copytree(project, tmp_path / "undisturbed"), result(project)
    waiting = project / "warehouse" / ".paper-fits"
    shutil.rmtree(waiting)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(regressions, "fit_rain_alone", interrupt)
        run(project)
    assert result(project) == before
    next(file for file in waiting.iterdir() if "-" not in file.name).write_bytes(b"")  # as after a power cut
    assert run(project).regressions_trained == 3 + 1
    run(undisturbed)
    assert numbers(project) == numbers(undisturbed)
    run(project)
    assert not waiting.exists()


def test_tasks_are_handed_no_series_and_the_batches_change_nothing(first_run, project, monkeypatch):
    sizes, plain_map = [], Run.map

    def as_if_on_a_cluster(run, task, calls, description, **_):
        parcels = [pickle.dumps(call) for call in calls]
        sizes.extend(map(len, parcels))
        return (pickle.loads(pickle.dumps(r)) for r in plain_map(run, task, map(pickle.loads, parcels), ""))

    shutil.rmtree(project / "warehouse")
    run_stages(project, "ingest")
    monkeypatch.setattr(Run, "map", as_if_on_a_cluster)
    monkeypatch.setattr(batches, "VALUES_PER_BATCH", 1)
    assert run_stages(project, "paper").regressions_trained == 10
    assert numbers(project) == numbers(first_run[0])
    assert max(sizes) < 8 * 730 * 2  # two series of one station


def test_records_that_are_too_short_give_the_reason(project):
    edit(project, '["latent_heat"]', '["soil_moisture_10cm"]')
    run(project)
    row = result(project)
    assert (row["n"], row["model_nats"]) == (0, None)
    assert "No station has 17,520 hours" in row["note"]
