"""SQL from people who may read the warehouse and do nothing else.

Each query runs in a process of its own (`guarded_process.py`), since DuckDB's limits on time and memory are
soft: only the operating system's can be relied on.
"""

import os
import pickle
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import BoundedSemaphore

import polars as pl

from .errors import LandauditError
from .reader import DUCKDB_SETTINGS, Snapshot
from .schema import Table
from .views import Source, view_sources

LONGEST_QUERY = 20_000

_PROCESS = Path(__file__).with_name("guarded_process.py")
_START_SECONDS = 5
_FRUGAL = {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
"""Threads, and what an allocator reserves and never uses, would count against the memory limit."""
_TURNS = BoundedSemaphore(2)


class QueryRefused(LandauditError):
    """The query is wrong, is not a plain read, or passed a limit."""


@dataclass(frozen=True)
class Limits:
    seconds: float = 30
    memory_mb: int = 1000
    rows: int = 100_000
    result_mb: int = 50


@dataclass(frozen=True)
class Answer:
    rows: pl.DataFrame
    is_cut: bool
    """The query had more rows than the limit."""


def guarded_sql(snapshot: Snapshot, text: str, limits: Limits | None = None) -> Answer:
    """Run one read-only query on the snapshot's views, or raise `QueryRefused`."""
    limits = limits or Limits()
    if len(text) > LONGEST_QUERY:
        raise QueryRefused(f"The query is longer than {LONGEST_QUERY:,} characters.")
    readable: list[str] = []

    def stored(table: Table) -> "Source | None":
        if isinstance(source := snapshot.source(table), str):
            readable.extend(snapshot.files(table))
        return source

    views = view_sources(text, stored)
    request = {"text": text, "views": views, "files": readable, "settings": DUCKDB_SETTINGS, **asdict(limits)}
    is_remote = not all(isinstance(source, str) for source in views.values())
    if not _TURNS.acquire(timeout=limits.seconds):
        raise QueryRefused("Other queries are running. Try again in a moment.")
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-B", _PROCESS],
            input=pickle.dumps(request),
            capture_output=True,
            timeout=limits.seconds + _START_SECONDS,
            env=_environment(is_remote),
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise QueryRefused(f"The query was stopped after {limits.seconds:g} seconds.") from None
    finally:
        _TURNS.release()
    if done.returncode < 0:
        raise QueryRefused(f"The query was stopped, most likely for using over {limits.memory_mb:,} MB.")
    if done.returncode:
        raise QueryRefused(done.stderr.decode(errors="replace").strip()[:2000])
    rows = pl.read_ipc_stream(done.stdout)
    return Answer(rows.head(limits.rows), len(rows) > limits.rows)


def _environment(is_remote: bool) -> dict[str, str]:
    """What Python needs to start and to reach the warehouse, and none of the server's other secrets."""
    needed = {"PATH", "HOME", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "SYSTEMROOT"}
    needed |= {name for name in os.environ if is_remote and name.startswith(("AWS_", "SSL_CERT_"))}
    return {name: os.environ[name] for name in needed if name in os.environ} | _FRUGAL
