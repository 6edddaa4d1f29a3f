"""A text file of any size as blocks of whole lines, in UTF-8 with plain line ends."""

import codecs
import re
from collections.abc import Iterator

from bs4.dammit import EncodingDetector

from ....warehouse.errors import InputError
from ..files import File, decode
from ..limits import MIB, MOST_LINE_BYTES, MOST_LINES, MOST_PARSED_BYTES, check_count, check_size

BLOCK_BYTES = 16 * MIB


def text_blocks(file: File) -> Iterator[bytes]:
    """Only the last block may lack a final line end."""
    check_size(file.known_size)
    rest = b""
    for chunk in _chunks(file):
        if rest:
            end = _row_end(rest)
            yield _as_utf8(rest[:end])
            rest = rest[end:]
        rest += re.sub(rb"\r+\n?", b"\n", chunk.replace(b"\r\n", b"\n")) if b"\r" in chunk else chunk
        _check_lines(rest)
    yield _as_utf8(rest).rstrip(b"\x1a")


def whole_text(file: File) -> str:
    """A station's file, or a service's reply, with plain line ends."""
    content = File.of(file.name, file.read(MOST_PARSED_BYTES))
    text = b"".join(text_blocks(content)).decode()
    check_count(text.count("\n"), MOST_LINES, "lines")
    return text


def _check_lines(text: bytes) -> None:
    start = 0
    while len(text) - start > MOST_LINE_BYTES:
        if not (start := text.rfind(b"\n", start, start + MOST_LINE_BYTES + 1) + 1):
            raise InputError(f"it has a line longer than {MOST_LINE_BYTES // MIB} MiB")


def _chunks(file: File) -> Iterator[bytes]:
    """In an encoding in which a line end is one byte."""
    with file.open() as stream:
        chunk, encoding = EncodingDetector.strip_byte_order_mark(stream.read(BLOCK_BYTES))
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")("replace")
        while chunk:
            yield chunk if encoding in (None, "utf-8") else decoder.decode(chunk).encode()
            chunk = stream.read(BLOCK_BYTES)


def _as_utf8(lines: bytes) -> bytes:
    if b"\0" in lines:  # a logger that loses power leaves NUL bytes between its lines
        lines = re.sub(rb"(?m)^\x00+", b"", lines)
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
