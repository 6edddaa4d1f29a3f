"""After any fault, nothing is lost and the next run equals an undisturbed one."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from projects import run_stages

from landaudit.flows.pipeline import stage_named
from landaudit.flows.run import execute
from landaudit.tasks.demo import write_demo
from landaudit.warehouse import Warehouse, lease
from landaudit.warehouse.errors import LandauditError
from landaudit.warehouse.project import load_project
from landaudit.warehouse.tables.bookkeeping import RUNS
from landaudit.warehouse.writer import open_writer

LONG = pytest.mark.long
STAGES = {
    "run": ("ingest", "benchmark", "split", "monitor"),
    "ingest": ("ingest",),
    "compaction": ("ingest",),
}
# It prints a line where the part of the work that it is named begins, and one where that ends.
CHILD = f"""
import sys
import landaudit.flows.ingest, landaudit.warehouse.writer as writer
from projects import run_stages
folder, part = sys.argv[1:]
if part == "run":
    import landaudit.flows.split_training, landaudit.lib.regression.fit, landaudit.lib.regression.recurrent
writer._FILES_PER_PARTITION = 1  # so that this run compacts
tidy = writer.Writer.tidy
writer.Writer.tidy = lambda self: (part == "run" or print(flush=True), tidy(self))
part == "compaction" or print(flush=True)
run = run_stages(folder, *{STAGES}[part])
print(flush=True)
sys.exit(bool(run.problems))
"""
CONTENT = {
    "series": "from series order by all",
    "sensors": "from sensors order by all",
    "pairs": "from pairs order by model, target, site, time",
    "efficiencies": "select * exclude (run_id, result_id) from efficiencies order by all",
    "comparisons": "select model, target, verdict, change_nats from comparisons order by all",
}


# Runs a command with a copy of folder $1 on a disk $2 that has $3 kB free, then saves the outcome as $2.left.
ON_A_SMALL_DISK = """mount -t tmpfs none "$2" && cp -a "$1/." "$2" || exit 2
mount -o remount,size=$(($(du -sk "$2" | cut -f1) + $3))k "$2" || exit 2
disk=$2; shift 3; "$@"; status=$?; cp -a "$disk" "$disk.left"; exit $status"""


def start(folder, part="run", within=()):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [*within, sys.executable, "-P", "-c", CHILD, folder, part]
    child = subprocess.Popen(command, env=environment, **pipes)
    child.stdout.readline()
    return child


def content(folder):
    snapshot = Warehouse(folder).snapshot()
    return {name: snapshot.sql(query) for name, query in CONTENT.items()}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    @cache
    def scene(part):
        """A project with new data waiting; its states before and after a run; the length of the part."""
        folder = tmp_path_factory.mktemp("faults") / "project"
        write_demo(folder, n_sites=5, n_years=1, versions=["improved"])
        run_stages(folder, *STAGES[part])
        write_demo(folder, n_sites=5, n_years=2, versions=["improved"])
        child = start(undisturbed := shutil.copytree(folder, folder.with_name("undisturbed")), part)
        began = time.monotonic()
        child.stdout.readline()
        seconds = time.monotonic() - began
        assert child.wait() == 0
        return folder, content(folder), content(undisturbed), seconds

    return scene


@pytest.fixture
def scene(scenes):
    return scenes("run")


def assert_recovers(folder, before, after, part="run", together=(CONTENT,), left=None):
    """The fault left the state `left` if one is given, or else `before` or `after`."""
    found, allowed = content(folder), [left] if left else [before, after]
    for names in together:
        assert any(all(found[name].equals(state[name]) for name in names) for state in allowed)
    stages = [*map(stage_named, STAGES[part])]
    assert execute(load_project(folder), "test", stages, wait_seconds=30).problems == []
    for name, rows in content(folder).items():
        assert_frame_equal(rows, after[name])
    assert "running" not in Warehouse(folder).sql("from runs")["status"]


def kills(place, part, count, *quick):
    seeded = np.random.default_rng(0).random(count).round(3)
    return [*((place, part, f) for f in quick), *(pytest.param(place, part, f, marks=LONG) for f in seeded)]


@pytest.mark.parametrize(
    ("place", "part", "fraction"),
    [
        *kills("disk", "ingest", 50, 0.5),
        *kills("disk", "compaction", 50, 0.5),
        *kills("disk", "run", 50),
        *kills("s3", "ingest", 10, 0.5),
        *kills("s3", "compaction", 10),
        *kills("s3", "run", 5),
    ],
)
def test_a_killed_run(scenes, tmp_path, request, monkeypatch, place, part, fraction):
    original, before, after, seconds = scenes(part)
    folder = shutil.copytree(original, tmp_path / "copy")
    if place == "s3":
        request.getfixturevalue("move")(folder)
        monkeypatch.setattr(lease, "LEASE_SECONDS", 1)
    child = start(folder, part)
    time.sleep(fraction * seconds)
    child.send_signal(signal.SIGKILL)
    child.wait()
    assert_recovers(folder, before, after, part)


@LONG
@pytest.mark.parametrize("most_bytes", [0, 3000, 9000, 60_000])
def test_a_limit_on_the_size_of_files(scene, tmp_path, most_bytes):
    original, before, after, _ = scene
    folder = shutil.copytree(original, tmp_path / "copy")
    child = start(folder)
    resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    assert child.wait() == 1
    assert_recovers(folder, before, after, together=[("series", "sensors"), ("pairs", "efficiencies")])


@pytest.mark.parametrize("free_kb", [500, *(pytest.param(n, marks=LONG) for n in range(0, 2400, 120))])
def test_a_full_disk(scene, tmp_path, free_kb):
    alone = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*alone, "mount", "-t", "tmpfs", "none", tmp_path]):
        pytest.skip("needs unshare, to mount a small disk that no other process sees")
    original, before, after, _ = scene
    (disk := tmp_path / "disk").mkdir()
    child = start(disk, within=[*alone, "sh", "-c", ON_A_SMALL_DISK, "sh", original, disk, str(free_kb)])
    assert child.wait() == 1
    left = disk.with_suffix(".left")
    last_run = "select stage, status from stages where run_id = (select max(run_id) from runs)"
    status, expected = dict(Warehouse(left).sql(last_run).rows()), None
    if (status.get("benchmark"), status.get("split")) == ("completed", "failed"):
        # The scores do not wait for the split, so they must be those of a run that never tried it.
        run_stages(unsplit := shutil.copytree(original, tmp_path / "unsplit"), "ingest", "benchmark")
        expected = content(unsplit)
    together = [("series", "sensors"), ("pairs", "efficiencies")]
    assert_recovers(left, before, after, together=together, left=expected)


def test_readers_never_see_half_a_run_and_a_second_writer_is_refused(scene, tmp_path):
    original, before, after, _ = scene
    child = start(folder := shutil.copytree(original, tmp_path / "copy"))
    query = "select (select count(*) from series), (select count(*) from pairs), (select sum(n) from skill)"
    whole = {(len(state["series"]), len(state["pairs"]), len(state["pairs"])) for state in (before, after)}
    was_refused = False
    while child.poll() is None:
        assert Warehouse(folder).sql(query).row(0) in whole
        if not was_refused and "running" in Warehouse(folder).sql("from runs")["status"]:
            with pytest.raises(LandauditError, match="Another run"):
                run_stages(folder, "ingest")
            was_refused = True
        time.sleep(0.05)
    assert was_refused and child.returncode == 0


def test_a_run_past_the_retention_says_that_it_has_expired(tmp_path):
    (tmp_path / "landaudit.toml").write_text("retention_days = 2")
    project = load_project(tmp_path)
    for _ in range(2):
        execute(project, "test", [])
    with open_writer(project) as writer:
        writer.replace(
            RUNS,
            writer.sql("select * replace (finished - to_days(5 - 2 * run_id::int) as finished) from runs"),
        )
        writer.commit()
    assert Warehouse(tmp_path).sql("from runs", run_id=2).height == 2
    with pytest.raises(LandauditError, match="Run 1 has expired"):
        Warehouse(tmp_path).snapshot(1)
