"""The same flows on a real Dask cluster give the local results, on a shared disk and on S3."""

import pickle
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
from dask_cluster import LOOPBACK, dask_cluster
from distributed import Client
from polars.testing import assert_frame_equal
from projects import landaudit, run_stages

from landaudit.flows.pipeline import EVERYTHING
from landaudit.tasks.arguments import SCRATCH, SentArgument, receive
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import LandauditError
from landaudit.warehouse.root import Root

VIEWS = (
    *("efficiencies", "skill", "ladder", "input_information", "comparisons", "trends"),
    *("conditionals", "sensitivities", "pairs"),
)


def write_project(folder, **keys):
    write_demo(folder, n_sites=6, n_years=3, versions=["improved"])
    toml = folder / "landaudit.toml"
    text = toml.read_text().replace("[benchmark]", '[benchmark]\ntargets = ["latent_heat"]')
    text += '\n[models.sac]\nrun = "sac-sma"\nforcing = "weather"\n'
    toml.write_text("".join(f'{key} = "{value}"\n' for key, value in keys.items()) + text)
    return folder


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("local"))
    assert run_stages(folder, *EVERYTHING).problems == []
    return folder


def assert_same_results(folder, local):
    for view in VIEWS:
        query = f"select columns(lambda c: c not in ('run_id', 'result_id')) from {view} order by all"
        ours, theirs = Warehouse(folder).sql(query), Warehouse(local).sql(query)
        assert len(theirs) or view == "sensitivities"
        assert_frame_equal(ours, theirs, rel_tol=1e-9, abs_tol=1e-12)


def kill_a_busy_worker(cluster, running, after_tasks):
    """Returns the task that it was in the middle of."""
    seen = set()
    with Client(cluster.direct_address, set_as_default=False) as client:
        while not running.done():
            busy = client.run(lambda dask_worker: (dask_worker.name, list(dask_worker.active_keys)))
            for name, keys in busy.values():
                seen.update(keys)
                if keys and len(seen) > after_tasks:
                    cluster.workers[name].kill()
                    return keys[0]
            time.sleep(0.02)
    return None


def test_results_on_a_shared_disk_equal_local_ones_and_arrays_bypass_the_scheduler(local, tmp_path):
    with dask_cluster(tmp_path / "dask") as cluster:
        folder = write_project(tmp_path / "project", dask=cluster.address)
        with Client(cluster.direct_address, set_as_default=False) as client:
            client.wait_for_workers(2)
            done = landaudit("run", "--project", folder)
            assert done.returncode == 0, done.stderr
            counts = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert_same_results(folder, local)
    assert min(counts) > 0
    # Prefect's own context weighs 20 kB a task. The fits alone would pass at least twice.
    fits = Warehouse(folder).sql("select sum(octet_length(state)) from regressions").item()
    assert cluster.relayed_bytes < 30_000 * sum(counts) < fits
    assert not (folder / "warehouse" / SCRATCH).exists()


@pytest.mark.long
@pytest.mark.parametrize("after_tasks", [0, 4, 9, 14])
def test_results_on_s3_equal_local_ones_when_a_worker_is_killed(local, tmp_path, s3_location, after_tasks):
    with dask_cluster(tmp_path / "dask") as cluster, ThreadPoolExecutor() as pool:
        folder = write_project(tmp_path / "project", dask=cluster.address, warehouse=s3_location)
        running = pool.submit(landaudit, "run", "--project", folder)
        assert kill_a_busy_worker(cluster, running, after_tasks)
        assert running.result().returncode == 0, running.result().stderr
    assert_same_results(folder, local)


@pytest.mark.long
def test_a_lost_scheduler_fails_the_run_and_the_next_makes_it_good(local, tmp_path):
    with dask_cluster(tmp_path / "dask") as cluster, ThreadPoolExecutor() as pool:
        folder = write_project(tmp_path / "project", dask=cluster.address)
        running = pool.submit(landaudit, "run", "--project", folder)
        assert kill_a_busy_worker(cluster, running, after_tasks=4)
        cluster.scheduler.kill()
        assert running.result().returncode == 1
        assert "has gone" in running.result().stderr and "Traceback" not in running.result().stderr
    toml = folder / "landaudit.toml"
    toml.write_text(toml.read_text().partition("\n")[2])
    assert run_stages(folder, *EVERYTHING).problems == []
    assert_same_results(folder, local)


def test_without_a_scheduler_the_data_is_still_ingested(tmp_path, monkeypatch):
    monkeypatch.setattr("landaudit.tasks.runners.cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{unused.getsockname()[1]}"
        problems = run_stages(write_project(tmp_path, dask=address), "ingest", "benchmark").problems
    assert problems == [f"benchmark: No Dask scheduler answers at {address}."]
    assert len(Warehouse(tmp_path).sql("from coverage"))


def test_a_worker_refuses_another_version_an_unseen_warehouse_and_a_changed_argument(tmp_path):
    sent = SentArgument(Root(str(tmp_path)), list(range(1000)), version("landaudit"))
    with pytest.raises(LandauditError, match=r"and this run 0\.0"):
        receive(SentArgument(Root(str(tmp_path)), 1, "0.0"))
    (file,) = (tmp_path / SCRATCH).iterdir()
    file.write_bytes(b"other")
    with pytest.raises(LandauditError, match="was changed"):
        receive(sent)
    file.unlink()
    with pytest.raises(LandauditError, match="cannot see"):
        receive(sent)


def test_alert_addresses_are_not_sent_to_workers(tmp_path):
    (tmp_path / "landaudit.toml").write_text('[alerts]\nnotify = "json://127.0.0.1/a-token"\nloss_months = 5')
    project = Warehouse(tmp_path).project
    assert b"a-token" not in pickle.dumps(project)
    assert pickle.loads(pickle.dumps(project)).alerts.loss_months == 5
    assert "a-token" in project.alerts.notify[0].get_secret_value()
