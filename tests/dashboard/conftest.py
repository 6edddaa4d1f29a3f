import os
import shutil

import pytest
from projects import run_stages

from .awkward import BAD_FILE, write_awkward
from .driver import chromium, chromium_path


@pytest.fixture(scope="session")
def awkward_project(tmp_path_factory):
    """Read-only. Its one run ended with a report, and failed in part because a file was refused."""
    from landaudit.flows.pipeline import EVERYTHING
    from landaudit.lib.benchmark import paper, paper_lags

    folder = tmp_path_factory.mktemp("awkward")
    write_awkward(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paper, "SITE_PSEUDO_INPUTS", 8)
        patch.setattr(paper, "POOLED_PSEUDO_INPUTS", 8)
        patch.setattr(paper_lags, "_PSEUDO_INPUTS", 8)
        problems = run_stages(folder, *EVERYTHING, "report").problems
    assert len(problems) == 1 and BAD_FILE in problems[0], problems
    return folder


def require(path, reason):
    if path is None:
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def pdftotext():
    require(shutil.which("pdftotext"), "needs pdftotext on the PATH: apt-get install poppler-utils")


@pytest.fixture(scope="module")
def browser():
    """Closed after its module, since Playwright keeps an event loop running in this thread."""
    require(chromium_path(), "needs Chromium on the PATH: apt-get install chromium")
    with chromium() as started:
        yield started
