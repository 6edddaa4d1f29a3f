import json
import time
from datetime import UTC, datetime

import polars as pl
import pytest
from deltalake import write_deltalake

from landaudit.flows.run import execute
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import InputError, LandauditError, UsageError
from landaudit.warehouse.location import root_at
from landaudit.warehouse.project import load_project
from landaudit.warehouse.results import Result, outdated
from landaudit.warehouse.schema import View, relations
from landaudit.warehouse.series import store_series
from landaudit.warehouse.tables.benchmark import SKILL
from landaudit.warehouse.tables.inputs import SERIES, SITES
from landaudit.warehouse.views import name_of
from landaudit.warehouse.writer import matching, open_writer


def site(name):
    return pl.DataFrame({"site": [name]})


def stored_sites(project, **options):
    return Warehouse(project.folder).sql("select site from sites order by 1", **options)["site"].to_list()


def test_readers_see_nothing_until_the_commit(project):
    with open_writer(project) as writer:
        writer.append(SITES, site("a"))
        assert (writer.sql("from sites").height, stored_sites(project)) == (1, [])
        writer.commit()
        assert stored_sites(project) == ["a"]


@pytest.mark.parametrize("earlier", [[], ["a"]])
def test_what_a_dead_writer_left_never_shows(project, earlier):
    with open_writer(project) as writer:
        for name in earlier:
            writer.append(SITES, site(name))
        writer.commit()
        writer.append(SITES, site("lost"))
    with open_writer(project) as writer:
        writer.append(SITES, site("b"))
        writer.commit()
    assert stored_sites(project) == [*earlier, "b"]


def test_a_failed_stage_leaves_nothing_and_the_others_run(project):
    def faulty(run):
        run.warehouse.append(SITES, site("half"))
        raise InputError("x.csv: broken")

    execute(project, "test", [faulty, lambda run: run.warehouse.append(SITES, site("whole"))])
    assert stored_sites(project) == ["whole"]
    runs = Warehouse(project.folder).sql("select status, message from runs")
    assert runs.rows() == [("failed", "faulty: x.csv: broken")]


def test_an_earlier_run_stays_readable_through_compaction(project):
    def many_appends(run):
        for number in range(30):
            run.warehouse.append(SITES, site(f"{number:02}"))

    execute(project, "test", [lambda run: run.warehouse.append(SITES, site("a"))])
    execute(project, "test", [many_appends])
    assert len(Warehouse(project.folder).snapshot().files(SITES)) == 1
    assert (stored_sites(project, run_id=1), len(stored_sites(project))) == (["a"], 31)
    with pytest.raises(UsageError, match="no finished run 9"):
        stored_sites(project, run_id=9)


def test_compacted_series_can_be_filtered_and_revised(project, monkeypatch):
    def store(writer, site, value):
        row = {"site": site, "variable": "latent_heat", "time": datetime(2020, 1, 1, tzinfo=UTC)}
        store_series(writer, "d", pl.DataFrame([{**row, "interval_seconds": 3600, "value": value}]), site)

    monkeypatch.setattr("landaudit.warehouse.writer._FILES_PER_PARTITION", 1)
    with open_writer(project) as writer:
        for name in "abc":
            store(writer, name, 1.0)
        writer.tidy()
        assert len(writer.files(SERIES)) == 1
        assert writer.sql("select site from series where site > 'a' and source = 'b'").rows() == [("b",)]
        store(writer, "b", 2.0)
        assert writer.sql("select value from series order by site")["value"].to_list() == [1, 2, 1]


@pytest.mark.parametrize("name", ["2024", "NULL", "a/b=c", "it's <b>100%41</b> *é?", "..", "a+b [1]"])
def test_any_dataset_name_survives_partitioning(project, name):
    row = {"variable": "latent_heat", "site": "a", "time": datetime(2020, 1, 1, tzinfo=UTC)}
    with open_writer(project) as writer:
        writer.append(SERIES, pl.DataFrame([{**row, "dataset": d, "value": 1.0} for d in (name, "other")]))
        writer.replace(SERIES, pl.DataFrame([{**row, "dataset": name, "value": 2.0}]), matching(dataset=name))
        assert dict(writer.sql("select dataset, value from series").iter_rows()) == {name: 2.0, "other": 1.0}


def test_views_show_the_latest_result_of_each_subject_in_the_project(project):
    def publishing(biases, keep):
        results = [
            Result((model,), {"v": bias}, {SKILL: pl.DataFrame({"model": [model], "bias": [bias]})})
            for model, bias in biases.items()
        ]
        return [lambda run: run.warehouse.publish("stage", results, [(model,) for model in keep])]

    execute(project, "test", publishing({"a": 1.0, "b": 2.0, "c": 3.0}, "abc"))
    execute(project, "test", publishing({"a": 4.0}, "ab"))
    snapshot = Warehouse(project.folder).snapshot()
    assert snapshot.sql("select model, bias, run_id from skill order by 1").rows() == [
        ("a", 4, 2),
        ("b", 2, 1),
    ]
    assert snapshot.sql("from skill_history").height == 4
    assert outdated(snapshot, "stage", {(model,): {"v": 4.0} for model in "abc"}) == [("b",), ("c",)]


def test_a_second_writer_is_refused(project):
    with open_writer(project), pytest.raises(LandauditError, match="Another run"), open_writer(project):
        pass


def test_a_newer_format_is_refused_untouched(project):
    root = root_at(project.warehouse_location)
    row = pl.DataFrame({"format_version": [3], "versions": [json.dumps({})]})
    write_deltalake(root / "manifest", row, storage_options=root.storage_options)
    before = sorted(project.folder.rglob("*"))
    with pytest.raises(LandauditError, match="format 3"):
        execute(project, "test", [])
    assert sorted(project.folder.rglob("*")) == before
    with pytest.raises(FileNotFoundError):
        root.get("writer.lease")


def test_only_what_has_outlived_the_retention_is_deleted(project):
    def revise(days, value):
        with open_writer(project.model_copy(update={"retention_days": days})) as writer:
            rows = pl.DataFrame([{"dataset": "a/b %41é", "variable": "v", "value": value}])
            writer.replace(SERIES, rows)
            writer.commit()
            time.sleep(0.01 if days else 1.1)  # S3 gives times to the second
            writer.tidy()
            return writer.root, name_of(SERIES, *writer.files(SERIES))

    root, first = revise(1, 1.0)
    revise(1, 2.0)
    assert root.get(first)
    revise(0, 3.0)
    with pytest.raises(FileNotFoundError):
        root.get(first)
    assert Warehouse(project.folder).sql("select value from series").rows() == [(3.0,)]


def test_a_moved_project_still_opens(project):
    execute(project, "test", [lambda run: run.warehouse.append(SITES, site("a"))])
    moved = project.folder.rename(project.folder.with_name("elsewhere"))
    assert stored_sites(load_project(moved)) == ["a"]


@pytest.mark.parametrize("relation", relations().values(), ids=relations())
def test_every_relation_has_the_columns_it_declares(tmp_path, relation):
    (tmp_path / "landaudit.toml").touch()
    declared = relation.columns if isinstance(relation, View) else relation.stored_columns
    assert Warehouse(tmp_path).sql(f"from {relation.name}").columns == [c.name for c in declared]
    assert all(column.description for column in declared)
