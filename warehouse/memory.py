"""Keep memory in bounds."""

import ctypes
import sys
from collections.abc import Iterator, Mapping
from typing import TypeVar

import pyarrow as pa

Key = TypeVar("Key")


def release_memory() -> None:
    """glibc and Arrow keep much of what is freed, so a loop over large arrays would grow with every turn."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def groups_that_fit(sizes: Mapping[Key, int], most: int) -> Iterator[list[Key]]:
    """Sites in their order, in groups of up to `most` values, or of one site that has more."""
    group: list[Key] = []
    total = 0
    for site, size in sizes.items():
        if group and total + size > most:
            yield group
            group, total = [], 0
        group.append(site)
        total += size
    if group:
        yield group
