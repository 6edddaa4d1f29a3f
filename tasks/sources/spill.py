"""Regroup rows by site in bounded memory, whatever order they come in."""

import mmap
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import IO, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from ...warehouse.memory import groups_that_fit, release_memory
from .limits import MOST_AT_A_SITE, check_count
from .tables.cells import runs_of

VALUES_AT_ONCE = 6_000_000


class _Run(NamedTuple):
    """Rows on disk, in order of site."""

    offset: int
    sites: np.ndarray
    starts: np.ndarray
    """Each site's first row, and then the number of rows."""


class Spill:
    """Frames with a categorical `site`. What does not fit in memory waits in a nameless temporary file."""

    def __init__(self, *, is_long: bool = False) -> None:
        """Rows that are `is_long` repeat their labels for each value, so fewer of them fit."""
        self._at_once = VALUES_AT_ONCE // 2 if is_long else VALUES_AT_ONCE
        self._waiting: list[pl.DataFrame] = []
        self._n_waiting = 0
        self._values_per_row = 1
        self._runs: list[_Run] = []
        self._sizes: Counter[str] = Counter()
        self._file: IO[bytes] | None = None

    @property
    def is_large(self) -> bool:
        return bool(self._runs)

    @property
    def sites(self) -> list[str]:
        return sorted({*self._sizes, *(site for rows in self._waiting for site in rows["site"].unique())})

    def add(self, rows: pl.DataFrame, values_per_row: int = 1) -> None:
        if self._n_waiting and self._n_waiting + len(rows) * values_per_row > self._at_once:
            self._write()
            release_memory()
        self._waiting.append(rows)
        self._n_waiting += len(rows) * values_per_row
        self._values_per_row = values_per_row

    def groups(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """The rows of a few whole sites at a time. Each site's rows keep their order."""
        if not self.is_large:
            if self._waiting:
                yield pl.concat(self._waiting).select(columns or pl.all())
            return
        if self._n_waiting:
            self._write()
        for group in groups_that_fit(dict(sorted(self._sizes.items())), self._at_once):
            yield self._read(group[0], group[-1], columns)

    def _write(self) -> None:
        rows, sites, counts = _by_site(pl.concat(self._waiting))
        self._waiting, self._n_waiting = [], 0
        self._sizes.update(dict(zip(sites.tolist(), (counts * self._values_per_row).tolist(), strict=True)))
        site, size = self._sizes.most_common(1)[0]
        check_count(size, MOST_AT_A_SITE, f"values at site {site[:60]!r}; split it by time")
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._schema = rows.schema
        self._runs.append(_Run(self._file.tell(), sites, np.cumsum([0, *counts])))
        table = rows.select(c.name for c in rows.iter_columns() if c.null_count() < len(c)).to_arrow()
        try:
            with pa.ipc.new_stream(self._file, table.schema) as stream:
                stream.write_table(table)
            self._file.flush()
        except OSError as error:
            cause = f"it is sorted in {tempfile.gettempdir()}: {error.strerror}. TMPDIR names another folder"
            raise OSError(error.errno, cause) from None

    def _read(self, first: str, last: str, columns: Sequence[str] | None) -> pl.DataFrame:
        assert self._file is not None
        schema = {name: self._schema[name] for name in columns or self._schema}
        # Mapped anew for each group, so that the pages of earlier ones leave this process.
        content = pa.py_buffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        parts = [pl.DataFrame(schema=schema)]
        for run in self._runs:
            low, high = run.starts[[run.sites.searchsorted(first), run.sites.searchsorted(last, "right")]]
            if high > low:
                table = pa.ipc.open_stream(content[run.offset :]).read_all().slice(low, high - low)
                parts.append(pl.DataFrame(table.select([n for n in schema if n in table.schema.names])))
        return _by_site(pl.concat(parts, how="diagonal_relaxed").rechunk())[0]


def ahead(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Each frame is made on another thread, while the one before it is in use."""
    source, context = iter(frames), copy_context()  # which holds the project's own variables

    def following() -> pl.DataFrame | None:
        return context.run(lambda: next(source, None))

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(following)
        while (rows := coming.result()) is not None:
            coming = pool.submit(following)
            yield rows


def _by_site(rows: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """The rows in order of site, the sites, and how many rows each has."""
    distinct, which, lengths = runs_of(rows["site"])
    sites = np.array(distinct.to_list(), object)
    order = sites.argsort()
    # NumPy sorts short integers by counting.
    ranks = order.argsort().astype(np.min_scalar_type(len(sites)))[which]
    if (ranks[1:] < ranks[:-1]).any():
        rows = rows.rechunk()[ranks.repeat(lengths).argsort(kind="stable")]
    return rows, sites[order], np.bincount(which, lengths).astype(int)[order]
