"""Give freed memory back to the system."""

import ctypes
import sys

import pyarrow as pa


def release_memory() -> None:
    """glibc and Arrow keep much of what is freed, so a loop over large arrays would grow with every turn."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
