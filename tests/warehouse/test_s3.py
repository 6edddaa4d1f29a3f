"""A warehouse on S3, against SeaweedFS on loopback."""

import os
import pickle
import shutil
import socket
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from projects import landaudit, run_stages
from s3_server import KEY, SECRET
from streamlit.testing.v1 import AppTest

from landaudit.flows.pipeline import EVERYTHING
from landaudit.warehouse import Warehouse
from landaudit.warehouse.errors import LandauditError
from landaudit.warehouse.guarded import QueryRefused, guarded_sql
from landaudit.warehouse.pairing import as_times, read_steps
from landaudit.warehouse.series import store_series
from landaudit.warehouse.tables.inputs import SITES
from landaudit.warehouse.views import view_names
from landaudit.warehouse.writer import open_writer

on_s3 = pytest.mark.parametrize("project", ["s3"], indirect=True)


@contextmanager
def serving(answer):
    """A loopback server that replies to each request with the status, headers and body from `answer`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response_only(status)
            for name, value in ({"content-length": len(body)} | headers).items():
                self.send_header(name, value)
            self.send_header("connection", "close")
            self.end_headers()
            self.wfile.write(body)

        do_PUT = do_POST = do_HEAD = do_DELETE = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def assert_same_views(one, other, skipped=(), unsteady=()):
    one, other = Warehouse(one).snapshot(), Warehouse(other).snapshot()
    for view in set(view_names()) - set(skipped):
        left, right = (snapshot.sql(f"from {view} order by all") for snapshot in (one, other))
        assert_frame_equal(*(rows.drop(unsteady, strict=False) for rows in (left, right)), rel_tol=1e-9)


def test_a_warehouse_moves_to_s3_runs_as_on_disk_and_moves_back(released, move, tmp_path):
    local, _ = released
    remote = move(shutil.copytree(local, tmp_path / "remote"))
    shutil.rmtree(remote / "warehouse")
    assert_same_views(local, remote)
    for folder in (local, remote):
        shutil.copytree(tmp_path / "further", folder, dirs_exist_ok=True)
        assert run_stages(folder, *EVERYTHING, "report").problems == []
    assert_same_views(
        local, remote, ["runs", "stages", "files"], ["result_id", "started", "raised", "arrived"]
    )
    assert not (remote / "warehouse").exists()

    move(remote, str(tmp_path / "back"))
    assert run_stages(remote, "ingest").problems == []
    assert (
        Warehouse(remote)
        .sql("from pairs order by all")
        .equals(Warehouse(local).sql("from pairs order by all"))
    )


def test_commands_and_the_dashboard_read_it(released, move):
    folder, _ = released
    query = (
        "sql",
        "--run",
        1,
        "--format",
        "csv",
        "select count(*), max(time) from pairs",
        "--project",
        folder,
    )
    on_disk = landaudit(*query).stdout
    shutil.rmtree(move(folder) / "warehouse")
    done = landaudit(*query)
    assert (done.returncode, done.stdout, done.stderr) == (0, on_disk, "")
    assert "stations" in landaudit("status", "--project", folder).stdout
    script = f"import pathlib, landaudit.dashboard.app as app; app.show(pathlib.Path({str(folder)!r}))"
    page = AppTest.from_string(script, default_timeout=120).run()
    assert not page.exception and "Run 3" in "".join(str(part.proto) for part in page.get("html"))


@on_s3
def test_the_sql_box_reads_it_and_stays_guarded(project):
    with open_writer(project) as writer:
        writer.append(SITES, pl.DataFrame({"site": ["A"]}))
        writer.commit()
    snapshot = Warehouse(project.folder).snapshot()
    everything = "select site, (select string_agg(sql) from duckdb_views()) from sites"
    site, definitions = guarded_sql(snapshot, everything).rows.row(0)
    assert site == "A" and SECRET not in definitions
    for query in (
        f"from sites, '{project.folder.parent}/*/landaudit.toml'",
        "from sites, read_text('/proc/self/environ')",
        f"with a as (copy sites to '{snapshot.files(SITES)[0]}') from sites",
    ):
        with pytest.raises(QueryRefused) as refusal:
            guarded_sql(snapshot, query)
        assert SECRET not in str(refusal.value)
    assert snapshot.sql("select site from sites").rows() == [("A",)]
    assert not any(word.encode() in pickle.dumps((snapshot, snapshot.root)) for word in (KEY, SECRET))


@on_s3
def test_a_few_sites_cost_only_their_row_groups(project, monkeypatch):
    hours, names = 65_536, [f"S{number:02}" for number in range(48)]
    values = np.random.default_rng(0).random((len(names), hours))
    rows = pl.DataFrame([as_times(np.tile(np.arange(1, hours + 1) * 3600, len(names)))]).with_columns(
        site=pl.Series(names).gather(np.arange(values.size) // hours),
        variable=pl.lit("latent_heat"),
        interval_seconds=3600,
        value=values.ravel(),
    )
    with open_writer(project) as writer:
        store_series(writer, "wanted", rows, "file")
        store_series(writer, "other", rows.head(10), "file")
        writer.commit()
    real, fetched = os.environ["AWS_ENDPOINT_URL"], []

    def relay(request, _):
        reply = client.request(request.command, real + request.path, headers=request.headers.items())
        if "/series/dataset" in request.path:
            assert "wanted" in request.path
            fetched.append(len(reply.content))
        kept = ("etag", "last-modified", "content-range", "content-length")
        return reply.status_code, {k: v for k, v in reply.headers.items() if k in kept}, reply.content

    with httpx.Client(trust_env=False) as client, serving(relay) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        snapshot, two = Warehouse(project.folder).snapshot(), ["S01", "S41"]
        query = "select sum(value) from series where dataset = 'wanted' and site in ?"
        assert snapshot.sql(query, [two]).item() == pytest.approx(values[[1, 41]].sum())
        # Two sites are a 24th of the values. Their first and last rows share a row group with other sites'.
        assert 0 < sum(fetched) < 2.2 / 12 * values.nbytes
        fetched.clear()
        steps = read_steps(snapshot, "wanted", ["latent_heat"], 3600, sites=two)
        np.testing.assert_array_equal(steps["S41"].values["latent_heat"], values[41])
        assert 0 < sum(fetched) < 2.2 / 12 * values.nbytes


def refusal(project):
    with pytest.raises(LandauditError) as error, open_writer(project):
        pass
    assert project.warehouse in str(error.value) and "\n" not in str(error.value)
    return str(error.value)


@on_s3
def test_a_missing_bucket_and_wrong_credentials_are_named(project, monkeypatch):
    assert "no such bucket" in refusal(project.model_copy(update={"warehouse": "s3://absent/a"}))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "refused the credentials (SignatureDoesNotMatch)" in refusal(project)


@on_s3
def test_missing_credentials_are_named(project, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    asked = []
    with serving(lambda request, _: asked.append(request.path) or (404, {}, b"")) as metadata:
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", metadata)
        assert "no credentials" in refusal(project) and not asked
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
        assert "no credentials" in refusal(project) and asked


@on_s3
@pytest.mark.parametrize("is_silent", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_server_out_of_reach_is_named(project, monkeypatch, is_silent):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_silent:
            port.listen()
        monkeypatch.setenv("AWS_ENDPOINT_URL", address := f"http://127.0.0.1:{port.getsockname()[1]}")
        assert f"{address} cannot be reached" in refusal(project)


@on_s3
@pytest.mark.parametrize("honoured", ["If-None-Match", "If-Match"])
def test_a_server_that_ignores_a_condition_is_refused(project, monkeypatch, honoured):
    written = []

    def answer(request, _):
        if request.command == "PUT":
            written.append(request.path)
            return 412 if honoured in request.headers else 200, {"etag": '"1"'}, b""
        deleted = b"<DeleteResult><Deleted><Key>a</Key></Deleted></DeleteResult>"
        return 200, {}, b"<ListBucketResult/>" if request.command == "GET" else deleted

    with serving(answer) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        assert "ignores conditional puts" in refusal(project)
    assert all("/writer.lease." in path for path in written)
