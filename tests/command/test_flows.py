"""What a real Prefect server gets to see of a run."""

import json
import subprocess
import sys

from .processes import plain_environment

SCRIPT = """
import gc, json, sys, weakref
from landaudit.tasks.temporary_server import prefect_server

with prefect_server():
    from landaudit.flows import pipeline
    from landaudit.tasks.runners.threads import Threads
    from landaudit.tasks.runtime import flow, prefect, task

    class Large: ...

    tries, held = {"own": 0, "passing": 0, "bug": 0}, weakref.WeakSet()

    def attempt(name, error):
        tries[name] += 1
        if tries[name] < 2:
            raise error
        held.add(result := Large())
        return result

    @flow
    def mapping():
        gc.disable()
        for call in [("own", ValueError), ("passing", ConnectionError), ("bug", ValueError)]:
            try:
                its = task(attempt, retries=1) if call[0] == "own" else task(attempt)
                list(Threads().map(its, [call], 1))
            except ValueError:
                pass
        return len(held)

    n_held = mapping()
    gc.enable()
    for start, more in [(pipeline.pipeline, ["run", ["ingest", "paper", "alerts"]]), (pipeline.alerts, [])]:
        try:
            start(".", *more)
        except pipeline.RunFailed:
            pass
    with prefect.get_client(sync_client=True) as client:
        runs = [run for run in client.read_flow_runs() if run.parameters]
        runs = sorted([run.name, run.state_name, bool(run.parent_task_run_id)] for run in runs)
        artifacts = [[each.key or each.type, each.data] for each in client.read_artifacts()]
    print(json.dumps([tries, n_held, runs, dict(artifacts)]))
"""


def test_stages_are_subflows_and_tasks_keep_their_retries(tmp_path):
    (tmp_path / "landaudit.toml").write_text('[observations.a]\npath = "a.parquet"\n')
    (tmp_path / "a.parquet").write_text("not parquet")
    environment = plain_environment() | {"PREFECT_LOGGING_LEVEL": "INFO"}  # as under `serve`
    environment["PREFECT_LOGGING_LOGGERS_PREFECT_TASK_RUNS_LEVEL"] = "CRITICAL"
    done = subprocess.run(
        [sys.executable, "-P", "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    tries, n_held, runs, artifacts = json.loads(done.stdout)
    assert tries == {"own": 2, "passing": 2, "bug": 1} and n_held == 0
    assert runs == [
        ["alerts", "Completed", False],
        ["alerts", "Completed", True],
        ["ingest", "Failed", True],
        ["run", "Failed", False],
    ]
    assert artifacts["progress"] == 100 and "a.parquet" in artifacts["refused-files"]
    assert "a.parquet (a) was refused" in done.stderr and "Traceback" not in done.stderr
