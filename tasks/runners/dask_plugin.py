"""Prepare Dask's workers. Importing this does not load Prefect, whose environment comes first."""

from typing import Any

from distributed import WorkerPlugin

from ..arguments import fetch
from ..environment import prepare_environment


class Preparation(WorkerPlugin):
    """Runs on every worker, also on those that join later."""

    def setup(self, worker: Any) -> None:
        prepare_environment()

    def teardown(self, worker: Any) -> None:
        fetch.cache_clear()
