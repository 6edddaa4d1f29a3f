"""Where Dask does a map's work: on the project's cluster, or else on this machine."""

import logging
import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT

from ...warehouse.errors import LandauditError, UsageError

Compute = Callable[..., tuple[Any, ...]]
"""As `dask.compute`."""

_MOST_PROCESSES = 3  # each takes about 0.5 GB on NLDAS's grid
_MANY_FILES, _MANY_BYTES = 500, 300 * 1024**2
_CONNECT_SECONDS, _PATIENCE_SECONDS = 10, 600
_DIED = "A worker died while it made the map. It may have run out of memory."


@contextmanager
def open_scheduler(address: str | None, files: Sequence[Path]) -> Iterator[Compute]:
    if address:
        with _cluster(address) as compute:
            yield compute
    elif CPU_COUNT == 1 or (len(files) < _MANY_FILES and sum(f.stat().st_size for f in files) < _MANY_BYTES):
        yield partial(dask.compute, scheduler="threads", num_workers=min(CPU_COUNT, _MOST_PROCESSES))
    else:
        # The NetCDF library serves one thread at a time, so large inputs repay starting processes.
        with ProcessPoolExecutor(
            min(CPU_COUNT, _MOST_PROCESSES), multiprocessing.get_context("spawn")
        ) as pool:
            try:
                yield partial(dask.compute, scheduler=pool, chunksize=1)
            except BrokenProcessPool:
                raise LandauditError(_DIED) from None


@contextmanager
def _cluster(address: str) -> Iterator[Compute]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import FutureCancelledError
    except ModuleNotFoundError as error:
        raise UsageError(f"The key `dask` needs landaudit's extra `[dask]`: {error}.") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # we report its failures ourselves
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise LandauditError(f"No Dask scheduler answers at {address}.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError:
            raise LandauditError(
                f"{address} has had no worker for {_PATIENCE_SECONDS // 60} minutes."
            ) from None
        try:
            yield partial(dask.compute, scheduler=client)
        except KilledWorker:
            raise LandauditError(_DIED) from None
        except FutureCancelledError:
            raise LandauditError(f"The Dask scheduler at {address} has gone.") from None
