"""Prefect, as this package uses it. Import it from here, so that its environment is set first."""

import os
from functools import partial
from typing import Any

from .environment import prepare_environment

prepare_environment()

import prefect  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREADS: Any = prefect.task_runners.ThreadPoolTaskRunner(max_workers=CORES)

# Reuse is decided by provenance in the warehouse. Prefect's own cache would hash every array.
task = partial(prefect.task, cache_policy=NO_CACHE, persist_result=False)
flow = partial(prefect.flow, persist_result=False, task_runner=_THREADS)
