"""Plain, gzipped and zipped files, behind one interface and one size limit."""

import gzip
import io
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from bs4 import UnicodeDammit

from ...warehouse.errors import InputError

MOST_BYTES = 2 * 1024**3
"""Of one file in memory, after unpacking. A file that is read from its `path` has no limit."""
MOST_MEMBERS = 100_000
MOST_PACKING = 500
"""Unpacked over packed size. Station files that are nearly all fill values reach about 100."""
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # after any byte-order mark
_ALWAYS_ALLOWED = 64 * 1024**2
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError, RuntimeError)


@dataclass(frozen=True)
class File:
    name: str
    """Without folders or `.gz`."""
    read: Callable[[], bytes]
    """The whole content, unpacked."""
    path: Path | None = None
    """Where it lies on disk, if it is not packed: a large file can be read in part from there."""

    @classmethod
    def at(cls, path: Path) -> "File":
        if path.suffix.lower() == ".gz":
            return cls(path.stem, lambda: _gunzip(path.open("rb"), path.stat().st_size))
        return cls(path.name, partial(_read_plain, path), path)

    @classmethod
    def of(cls, name: str, content: bytes) -> "File":
        """Bytes that are already in memory, such as a service's reply."""
        return cls(name, lambda: content)

    def matches(self, patterns: Iterable[str]) -> bool:
        return any(fnmatchcase(self.name.lower(), pattern) for pattern in patterns)


def decode(content: bytes) -> str:
    text = UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup
    return unicodedata.normalize("NFC", text or "")


def is_litter(name: str) -> bool:
    """Hidden files, and what editors and archivers leave behind."""
    return name.startswith((".", "~$"))


@contextmanager
def unpacked(path: Path) -> Iterator[list[File]]:
    """The files in a zip, at any depth, or else the one file at `path`."""
    if not is_zip(path):
        yield [File.at(path)]
        return
    try:
        archive = zipfile.ZipFile(path)
    except _DAMAGE as error:
        raise InputError(f"the zip is damaged or cut short ({error})") from None
    with archive:
        check_packing(archive)
        named = ((PurePosixPath(e.filename.replace("\\", "/")).name, e) for e in archive.infolist())
        yield [
            File(name.removesuffix(".gz"), partial(_read_member, archive, entry))
            for name, entry in named
            if not (entry.is_dir() or is_litter(name))
        ]


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def check_packing(archive: zipfile.ZipFile) -> None:
    entries = archive.infolist()
    if len(entries) > MOST_MEMBERS:
        raise InputError(f"it holds more than {MOST_MEMBERS:,} files")
    packed = sum(entry.compress_size for entry in entries)
    if sum(entry.file_size for entry in entries) > max(_ALWAYS_ALLOWED, MOST_PACKING * packed):
        raise InputError(f"it unpacks to more than {MOST_PACKING} times its size")
    _check_size(max((entry.file_size for entry in entries), default=0))


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"it is larger than {MOST_BYTES // 1024**3} GiB; split it, or save it as Parquet")


def _read_plain(path: Path) -> bytes:
    _check_size(path.stat().st_size)
    return path.read_bytes()


def _read_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    try:
        content = archive.read(entry)
    except _DAMAGE as error:
        raise InputError(f"it cannot be unzipped ({error})") from None
    return _gunzip(io.BytesIO(content), entry.compress_size) if entry.filename.endswith(".gz") else content


def _gunzip(packed: IO[bytes], size: int) -> bytes:
    content = io.BytesIO()
    try:
        with packed, gzip.open(packed) as stream:
            while block := stream.read(1024**2):
                content.write(block)
                _check_size(content.tell())
                if content.tell() > max(_ALWAYS_ALLOWED, MOST_PACKING * size):
                    raise InputError(f"it unpacks to more than {MOST_PACKING} times its size")
    except _DAMAGE as error:
        raise InputError(f"the gzip file is damaged or cut short ({error})") from None
    return content.getvalue()
