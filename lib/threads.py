"""Spread compiled work that releases the GIL over the cores.

numba's own `prange` aborts the process when two threads enter it at once and neither TBB nor OpenMP is
installed, and tasks do run on threads. `NUMBA_NUM_THREADS` still sets the number of cores.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from numba import config

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def map_on_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    threads = min(getattr(config, "NUMBA_NUM_THREADS", 1), len(items))
    if threads < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
