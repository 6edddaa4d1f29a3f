"""Refuse a small workbook that would fill the memory: its reader makes room for every empty cell."""

import io
import re
import zipfile
from collections import Counter
from functools import reduce

from ..files import check_packing
from ..limits import GIB, MOST_SHEET_CELLS, check_count, check_size

_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)""")
_ROW_NUMBER = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*(\d{1,20})""")
_ROW, _CELL, _TEXT = (re.compile(rb"<(?:\w{1,20}:)?%b[\s>/]" % tag) for tag in (b"row", b"c", b"si"))
_SHARED = re.compile(rb"""["']s["'][^<>]{0,200}>\s*<(?:\w{1,20}:)?v>\s*(\d{1,20})""")


def check_workbook(content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_packing(archive, len(content))
        check_size(sum(entry.file_size for entry in archive.infolist()), GIB)
        lengths: list[int] = []
        uses: Counter[bytes] = Counter()
        for entry in archive.infolist():
            part = archive.read(entry)
            if entry.filename.lower().endswith("sharedstrings.xml"):
                lengths = [len(text) for text in _TEXT.split(part)[1:]]
            elif b"sheetData" in part:
                check_count(_extent(part), MOST_SHEET_CELLS, "cells up to a sheet's last row and column")
                uses.update(_SHARED.findall(part))
    check_size(sum(n * lengths[int(index)] for index, n in uses.items() if int(index) < len(lengths)), GIB)


def _extent(sheet: bytes) -> int:
    """Rows times columns. A row or cell without an address follows the one before it."""
    rows = _ROW.split(sheet)
    letters = max(set(_COLUMN.findall(sheet)), key=_number, default=b"")
    widest = max(len(_CELL.findall(row)) for row in rows)
    last = max(map(int, set(_ROW_NUMBER.findall(sheet))), default=0)
    return max(len(rows) - 1, last) * max(_number(letters), widest)


def _number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter % 32, letters[:9], 0)
