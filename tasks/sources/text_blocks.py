"""A text file of any size as blocks of whole lines, in UTF-8 with plain line ends."""

import codecs
import re
from collections.abc import Iterator

from bs4.dammit import EncodingDetector

from ...warehouse.errors import InputError
from .files import File, decode

MOST_LINE_BYTES = 1024**2
BLOCK_BYTES = 16 * 1024**2


def text_blocks(file: File) -> Iterator[bytes]:
    """Only the last block may lack a final line end."""
    rest = b""
    for chunk in _chunks(file):
        if rest:
            end = _row_end(rest)
            yield _as_utf8(rest[:end])
            rest = rest[end:]
        rest += re.sub(rb"\r+\n?", b"\n", chunk.replace(b"\r\n", b"\n")) if b"\r" in chunk else chunk
        check_lines(rest)
    yield _as_utf8(rest).rstrip(b"\x1a")


def check_lines(text: bytes) -> None:
    start = 0
    while len(text) - start > MOST_LINE_BYTES:
        if not (start := text.rfind(b"\n", start, start + MOST_LINE_BYTES + 1) + 1):
            raise InputError(f"it has a line longer than {MOST_LINE_BYTES // 1024**2} MiB")


def _chunks(file: File) -> Iterator[bytes]:
    """In an encoding in which a line end is one byte."""
    with file.open() as stream:
        chunk, encoding = EncodingDetector.strip_byte_order_mark(stream.read(BLOCK_BYTES))
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")("replace")
        while chunk:
            yield chunk if encoding in (None, "utf-8") else decoder.decode(chunk).encode()
            chunk = stream.read(BLOCK_BYTES)


def _as_utf8(lines: bytes) -> bytes:
    return lines if lines.isascii() else decode(lines).encode()


def _row_end(text: bytes) -> int:
    """After the last line end that is not within quotes. A quote that stays open for long is a stray one."""
    end = last = text.rfind(b"\n") + 1
    quotes = text.count(b'"', 0, end) if b'"' in text else 0
    while quotes % 2:
        start = text.rfind(b"\n", 0, text.rfind(b'"', 0, end)) + 1
        if not start or last - start > MOST_LINE_BYTES:
            return last
        quotes, end = quotes - text.count(b'"', start, end), start
    return end
