"""Find the header of a table among the titles and comments above it."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from ....warehouse.errors import InputError
from ..limits import MOST_COLUMNS, check_count

MOST_TITLE_LINES = 500
HEAD_BYTES = 262_144
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"-?\d+(\.\d*)?")
_UNIT = re.compile(r"(.+?)\s*[(\[]([^\[\]]{1,40})[)\]]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def plain_name(heading: str) -> str:
    """A heading without its case, spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def split_unit(heading: str) -> tuple[str, str | None]:
    """`latent_heat (W/m2)` as its name and its unit."""
    match = _UNIT.fullmatch(heading[:200])
    return (match[1], match[2]) if match else (heading, None)


def refuse_web_page(text: str) -> None:
    if text[:1000].lstrip().lower().startswith(("<!doctype", "<html")):
        raise InputError("it is a web page, not data; the download may have needed a login")


def header_score(cells: Iterable[str | None], names: Collection[str]) -> int:
    return sum(plain_name(cell) in names for cell in cells if cell)


def find_header(rows: Sequence[Sequence[str | None]], names: Collection[str], is_required: bool) -> int:
    """The first of the rows that name most expected columns, or else the first of the fullest."""
    widths = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    if not any(widths):
        raise InputError("it is empty")
    scores = [(header_score(row, names), width) for row, width in zip(rows, widths, strict=True)]
    best = max(scores)
    if is_required and not best[0]:
        first = next(cell for row in rows for cell in row if cell and cell.strip())
        wanted = ", ".join(map(repr, list(names)[:3]))
        raise InputError(f"no heading line was found: none names any of {wanted}. It begins {first[:60]!r}")
    return scores.index(best)


class Header(NamedTuple):
    end: int
    """Where the rows begin in the text."""
    cells: list[str]
    separator: str
    is_commented: bool = False
    """Whether its line begins with `#`."""


def locate_header(text: str, names: Collection[str], is_required: bool) -> Header:
    refuse_web_page(text)
    first_lines = islice(_LINE.finditer(text, 0, HEAD_BYTES), MOST_TITLE_LINES)
    lines = [line for line in first_lines if not line[0].startswith("sep=")]
    # Splitting a line in every possible way is slow, and few lines can be the header.
    starts = {name.partition("_")[0] for name in names}
    likely = [line for line in lines if any(start in line[0].lower() for start in starts)]
    plain = [line for line in lines if not line[0].startswith("#")]
    likely_plain = [line for line in likely if not line[0].startswith("#")]
    options = _split(likely_plain if likely_plain and is_required else plain)
    best = max((header_score(option.cells, names) for option in options), default=0)
    if best < 2:
        # A comment may name columns too, but only a header has as many cells as the rows.
        options += [
            option
            for option in _split(line for line in likely if line[0].startswith("#"))
            if header_score(option.cells, names) > best and _is_as_wide_as_a_row(option, text)
        ]
    header = options[find_header([option.cells for option in options], names, is_required)]
    check_count(len(header.cells), MOST_COLUMNS, "columns")
    return header


def _split(lines: Iterable[re.Match[str]]) -> list[Header]:
    """Each line, by each separator that it has."""
    return [
        Header(line.end(), _cells(line[0].lstrip("#"), mark), mark, line[0].startswith("#"))
        for line in lines
        for mark in [mark for mark in _SEPARATORS if mark in line[0]] or ","
    ]


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _is_as_wide_as_a_row(header: Header, text: str) -> bool:
    lines = (line[0] for line in islice(_LINE.finditer(text, header.end), MOST_TITLE_LINES))
    row = next((line for line in lines if re.match(r"(?!# ).*\d", line)), "")
    return len(_cells(row, header.separator)) == len(header.cells) > 1


def check_complete(ending: str, header: Header) -> None:
    """Refuse a download that stopped in the middle of a row."""
    *lines, last = ending.split("\n")
    if not last.strip() or last.startswith("#"):
        return
    if last.count(header.separator) < len(header.cells) - 1:
        raise InputError(f"it is cut short: its last line, {last[:60]!r}, has fewer cells than the header")
    *above, own = (line.rpartition(header.separator)[2].strip() for line in [*lines[-50:], last])
    if len(above) == 50 and all(map(_NUMBER.fullmatch, [*above, own])):
        places = {len(cell.partition(".")[2]) for cell in above}
        if len(places) == 1 and len(own.partition(".")[2]) < min(places):
            raise InputError(
                f"it seems cut short: it ends in {own!r}, which has fewer decimals than the numbers above. "
                "If it is whole, add a line end"
            )
