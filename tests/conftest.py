import os
import shutil
from pathlib import Path
from uuid import uuid4

import pytest
from filelock import FileLock
from hypothesis import settings

from landaudit.tasks.environment import prepare_environment

prepare_environment()  # before torch loads, as in the command: its sums depend on the number of threads
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real stations and other people's reference answers."""
    folder = os.environ.get("LANDAUDIT_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set LANDAUDIT_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def s3_bucket(tmp_path_factory):
    """An empty `s3://` location on a loopback server, which the AWS_* variables then point to."""
    from s3_server import BUCKET, client_environment, serve

    if not shutil.which("weed"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "needs SeaweedFS: put `weed` on PATH"
        )
    with serve(tmp_path_factory.mktemp("s3")) as endpoint, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in client_environment(endpoint).items():
            patch.setenv(name, value)
        yield f"s3://{BUCKET}/{uuid4().hex}"


@pytest.fixture
def s3_location(s3_bucket):
    """An empty place in `s3_bucket` for one test's warehouse."""
    return f"{s3_bucket}/{uuid4().hex}"


def _built_once(tmp_path_factory, name, write):
    """A project with every stage run, shared by all test processes. Tests must not change it."""
    from projects import run_stages

    from landaudit.flows.pipeline import EVERYTHING

    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(f"{folder}.lock"):
        if not (folder / "built").exists():
            write(folder)
            assert run_stages(folder, *EVERYTHING).problems == []
            (folder / "built").touch()
    return folder


@pytest.fixture(scope="session")
def demo_project(tmp_path_factory):
    from landaudit.tasks.demo import write_demo

    return _built_once(tmp_path_factory, "demo", lambda folder: write_demo(folder, n_sites=14, n_years=4))


@pytest.fixture(scope="session")
def scan_project(tmp_path_factory, real_data):
    from projects import copy_study

    return _built_once(tmp_path_factory, "scan", lambda folder: copy_study(real_data, "scan", folder))
