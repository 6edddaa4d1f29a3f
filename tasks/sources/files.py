"""Plain, gzipped and zipped files, behind one interface."""

import gzip
import io
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from bs4 import UnicodeDammit

from ...warehouse.errors import InputError
from .limits import MOST_HELD_BYTES, MOST_MEMBERS, check_count, check_size, check_unpacked

_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # after any byte-order mark
_BLOCK = 1024**2
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError, RuntimeError)


@dataclass(frozen=True)
class File:
    name: str
    """Without folders or `.gz`."""
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    """The content as a stream, unpacked."""
    path: Path | None = None
    """Where it lies on disk, if it is not packed: a large file can be read in part from there."""

    @classmethod
    def at(cls, path: Path) -> "File":
        if path.suffix.lower() == ".gz":
            return cls(path.stem, lambda: _unpacking(path.open("rb"), path.stat().st_size, is_gzip=True))
        return cls(path.name, lambda: path.open("rb"), path)

    @classmethod
    def of(cls, name: str, content: bytes) -> "File":
        """Bytes that are already in memory, such as a service's reply."""
        return cls(name, lambda: io.BytesIO(content))

    def read(self, most_bytes: int = MOST_HELD_BYTES) -> bytes:
        """The whole content."""
        check_size(self.known_size, most_bytes)
        content = io.BytesIO()
        with self.open() as stream:
            while block := stream.read(_BLOCK):
                content.write(block)
                check_size(content.tell(), most_bytes)
        return content.getvalue()

    @property
    def known_size(self) -> int:
        """In bytes; 0 if it is packed."""
        return self.path.stat().st_size if self.path else 0

    def matches(self, patterns: Iterable[str]) -> bool:
        return any(fnmatchcase(self.name.lower(), pattern) for pattern in patterns)


def decode(content: bytes) -> str:
    text = UnicodeDammit(content, user_encodings=_ENCODINGS).unicode_markup
    return unicodedata.normalize("NFC", text or "")


def is_litter(name: str) -> bool:
    """Hidden files, and what editors and archivers leave behind."""
    return name.startswith((".", "~$"))


@contextmanager
def unpacked(
    path: Path, patterns: Collection[str], is_excluded: Callable[[str], bool] = lambda _: False
) -> Iterator[list[File]]:
    """The files in a zip that match `patterns`, at any depth, or else the one file at `path`."""
    if not is_zip(path):
        yield [File.at(path)]
        return
    try:
        archive = zipfile.ZipFile(path)
    except _DAMAGE as error:
        raise InputError(f"the zip is damaged or cut short ({error})") from None
    with archive:
        check_packing(archive, path.stat().st_size)
        members = ((PurePosixPath(e.filename.replace("\\", "/")), e) for e in archive.infolist())
        files = [
            File(inner.name.removesuffix(".gz"), partial(_open_member, archive, entry))
            for inner, entry in members
            if not (entry.is_dir() or is_litter(inner.name) or is_excluded(str(inner)))
        ]
        if not (files := [file for file in files if file.matches(patterns)]):
            raise InputError(f"the zip has no file named like {', '.join(patterns)}")
        yield files


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def check_packing(archive: zipfile.ZipFile, size: int) -> None:
    check_count(len(archive.infolist()), MOST_MEMBERS, "files in it")
    check_unpacked(sum(entry.file_size for entry in archive.infolist()), size)


@contextmanager
def _open_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    try:
        member = archive.open(entry)
    except _DAMAGE as error:
        raise InputError(f"it cannot be unzipped ({error})") from None
    with _unpacking(member, entry.compress_size, is_gzip=entry.filename.endswith(".gz")) as stream:
        yield stream


@contextmanager
def _unpacking(packed: IO[bytes], packed_size: int, *, is_gzip: bool) -> Iterator[IO[bytes]]:
    with packed, gzip.open(packed) if is_gzip else packed as stream:
        yield io.BufferedReader(_Unpacked(stream, packed_size))


class _Unpacked(io.RawIOBase):
    """Refuses a stream that is damaged or that swells too much."""

    def __init__(self, stream: IO[bytes] | gzip.GzipFile, packed_size: int) -> None:
        self._stream, self._packed_size, self._size = stream, packed_size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            block = self._stream.read(min(len(buffer), _BLOCK))
        except _DAMAGE as error:
            raise InputError(f"it cannot be unpacked: it is damaged or cut short ({error})") from None
        self._size += len(block)
        check_unpacked(self._size, self._packed_size)
        buffer[: len(block)] = block
        return len(block)
