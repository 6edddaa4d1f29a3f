import os
from pathlib import Path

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
