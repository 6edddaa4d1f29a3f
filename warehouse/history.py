"""Keep earlier states in few files, and delete them when they have outlived the retention.

Every Delta commit leaves files that only earlier states need. Every few runs they are copied into one zip in
`history/`, and when the next zip is made they are deleted, by when no reader can still be using them. Large
files stay where they are, and go with the zip that lists them. Each step can be repeated after a kill.
"""

import io
import re
import shutil
import tempfile
import time
import weakref
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from deltalake import DeltaTable

from .root import Root
from .schema import Table
from .views import name_of

RUNS_PER_ZIP = 7
_DAYS_PER_ZIP = 7
_SMALL_BYTES = 128 * 1024
_FOLDER = "history"
_LARGE = "large-files.txt"
_LOG = re.compile(r"/_delta_log/(\d{20})\.(json|checkpoint\.[^/]*parquet)$")


class _Zip(NamedTuple):
    run_id: int
    made: int
    """Seconds since 1970. It is in the name, since a copy of the warehouse has new times."""

    @property
    def name(self) -> str:
        return f"{_FOLDER}/{self.run_id}-{self.made}.zip"


def pack_history(root: Root, tables: Mapping[Table, int], run_id: int, began: float, days: int) -> None:
    """`tables` have the versions that readers are sent to. The warehouse was `began` at that time."""
    zips, now = _zips(root), int(time.time())
    last = zips[-1] if zips else _Zip(0, int(began))
    if run_id - last.run_id < RUNS_PER_ZIP and now - last.made < 86_400 * min(days, _DAYS_PER_ZIP):
        return
    if zips:
        root.delete(_contents(root, last)[0])
    content, large = io.BytesIO(), []
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, size in (
            file for table, version in tables.items() for file in _spent(root, table, version)
        ):
            archive.writestr(name, root.get(name)) if size <= _SMALL_BYTES else large.append(name)
        archive.writestr(_LARGE, "\n".join(large))
    root.confirm_lock()
    zips.append(_Zip(run_id, now))
    root.put(zips[-1].name, content.getbuffer())
    for expired in (each for each in zips if now - each.made >= 86_400 * days):
        small, large = _contents(root, expired)
        root.delete([*large, *small * (expired is zips[-1])])
        root.delete([expired.name])


def root_of_run(root: Root, run_id: int) -> Root:
    """Where the files are that a run left: in their places, or else gathered in a temporary folder."""
    later = [each for each in _zips(root) if each.run_id > run_id]
    return _Unpacked(root, later) if later else root


class _Unpacked(Root):
    """Gathers each table's files when it is opened."""

    def __init__(self, root: Root, zips: list[_Zip]) -> None:
        super().__init__(str(Path(tempfile.mkdtemp(prefix="landaudit-")).resolve()))
        weakref.finalize(self, shutil.rmtree, self.location, ignore_errors=True)
        self._root = root
        self._packed = {name: each for each in zips for name in _contents(root, each)[0]}

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Root, (self.location,)

    def has_log(self, table: Table) -> bool:
        return True

    def delta(self, table: Table, version: int | None = None) -> DeltaTable:
        names = [*self._root.sizes(f"{table.name}/_delta_log"), *self._packed]
        log = _log(name for name in names if name.startswith(f"{table.name}/"))
        start = _checkpoint(log, version or 0)
        self._gather([name for name, number in log.items() if start <= number <= (version or 0)])
        delta = super().delta(table, version)
        self._gather([name_of(table, file) for file in delta.file_uris()])
        return delta

    def _gather(self, names: list[str]) -> None:
        by_zip: dict[_Zip | None, list[str]] = {}
        for name in names:
            if not Path(self / name).exists():
                by_zip.setdefault(self._packed.get(name), []).append(name)
        for source, its in by_zip.items():
            if source is None:
                for name in its:
                    self._root.lend(name, self)
            else:
                with _opened(self._root, source) as archive:
                    for name in its:
                        self.put(name, archive.read(name))


def _zips(root: Root) -> list[_Zip]:
    found = (re.fullmatch(rf"{_FOLDER}/(\d+)-(\d+)\.zip", name) for name in root.sizes(_FOLDER))
    return sorted(_Zip(int(match[1]), int(match[2])) for match in found if match)


@contextmanager
def _opened(root: Root, which: _Zip) -> Iterator[zipfile.ZipFile]:
    with root.open(which.name) as stream, zipfile.ZipFile(stream) as archive:
        yield archive


def _contents(root: Root, which: _Zip) -> tuple[list[str], list[str]]:
    """The files in it, and the large ones that it lists."""
    with _opened(root, which) as archive:
        return [n for n in archive.namelist() if n != _LARGE], archive.read(_LARGE).decode().splitlines()


def _log(names: Iterator[str] | Mapping[str, int]) -> dict[str, int]:
    return {name: int(match[1]) for name in names if (match := _LOG.search(name))}


def _checkpoint(log: Mapping[str, int], version: int) -> int:
    """The version from which on the log is needed to open `version`."""
    return max((n for name, n in log.items() if n <= version and name.endswith(".parquet")), default=0)


def _spent(root: Root, table: Table, version: int) -> Iterator[tuple[str, int]]:
    """With their sizes, the files that neither this version of a table needs nor any later one."""
    sizes = root.sizes(table.name)
    log = _log(sizes)
    start = _checkpoint(log, version)
    # After a failed stage a table is ahead of the manifest, and restoring it reads both versions.
    versions = {version, max(log.values())}
    needed = {name_of(table, file) for each in versions for file in root.delta(table, each).file_uris()}
    for name, size in sizes.items():
        if log[name] < start if name in log else name not in needed and "/_delta_log/" not in name:
            yield name, size
