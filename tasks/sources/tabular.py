"""Read any table that a user brings: CSV as people and spreadsheets save it, Parquet or xlsx."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl
import pyarrow as pa

from ...warehouse.errors import InputError, suggest
from ...warehouse.project.datasets import TableKeys
from .cells import has_decimal_comma, numbers, words
from .files import File
from .limits import MOST_COLUMNS, MOST_HELD_BYTES, MOST_HELD_CELLS, check_count, check_size
from .parquet_batches import parquet_batches
from .text_blocks import text_blocks
from .workbook_size import check_workbook

__all__ = ["has_decimal_comma", "numbers", "read_cells", "read_numbers", "read_table", "require", "words"]

_MOST_TITLE_LINES = 500
_HEAD = 262_144
_MOST_CELLS_PER_BYTE = 4
_SEPARATORS = ",;\t|"
_UNIT = re.compile(r"(.+?)\s*[(\[]([^\[\]]{1,40})[)\]]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")

_Part = tuple[list[str], pl.DataFrame]
"""A table's headings, and some of its rows."""


def read_table(
    path: Path, expected: Collection[str] = (), *, text: Collection[str] = ("site",)
) -> pl.DataFrame:
    """A user's table, with columns of numbers as Float64 and missing values as null.

    The header is the first row that names one of `expected` or `text`, or else the first full row. Headings
    that differ from those names only in case, spaces or hyphens are given those names; others stay as typed.
    Columns in `text` stay text. Use `numbers` to insist on numbers. Errors are `InputError`s naming the file.
    """
    try:
        frame = read_cells(File.at(path), [*expected, *text], is_header_required=False)
        comma = has_decimal_comma(frame.drop(text, strict=False))
        return pl.DataFrame(
            [words(c) if c.name in text else _numbers_if_all_are(c, comma) for c in frame.iter_columns()]
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def _numbers_if_all_are(column: pl.Series, comma: bool) -> pl.Series:
    try:
        return numbers(column, decimal_comma=comma)
    except InputError:
        return words(column) if column.dtype == pl.String else column


def read_cells(
    file: File, expected: Collection[str], keys: TableKeys | None = None, *, is_header_required: bool = True
) -> pl.DataFrame:
    """The rows under a table's header, renamed as `keys` ask. Cells of text files stay text."""
    batches, n_cells = [], 0
    for batch in Batches(file, expected, keys or TableKeys(), is_header_required):
        check_count(n_cells := n_cells + len(batch) * batch.width, MOST_HELD_CELLS, "cells; split it")
        batches.append(batch.cast({pl.Categorical: pl.String}))
    return pl.concat(batches)


@dataclass
class Batches:
    """`read_cells` in parts that fit in memory, as often as wanted. A small table is parsed only once."""

    file: File
    expected: Collection[str]
    keys: TableKeys
    is_header_required: bool = True
    _only: pl.DataFrame | None = None

    def __iter__(self) -> Iterator[pl.DataFrame]:
        batches = self._read() if self._only is None else iter([self._only])
        first = list(islice(batches, 2))
        self._only = first[0] if len(first) == 1 else None
        return chain(first, batches)

    def _read(self) -> Iterator[pl.DataFrame]:
        file, keys = self.file, self.keys
        renames = {plain_name(theirs): ours for ours, theirs in keys.columns.items()}
        names = {plain_name(name): name for name in self.expected} | renames
        try:
            if file.matches(["*.parquet", "*.pq"]):
                parts = parquet_batches(file)
            elif file.matches(["*.xlsx", "*.xlsm"]):
                parts = iter([_read_workbook(file.read(), names, keys.sheet, self.is_header_required)])
            else:
                parts = _read_text(file, names, self.is_header_required)
            for header, frame in parts:
                yield _named(header, frame, names, self.expected, keys)
        except (pl.exceptions.PolarsError, pa.ArrowException, csv.Error) as error:
            raise InputError(f"it cannot be read as a table: {str(error).splitlines()[0][:200]}") from None


def _named(
    header: list[str], frame: pl.DataFrame, names: dict[str, str], expected: Collection[str], keys: TableKeys
) -> pl.DataFrame:
    """The columns that count under their proper names, and the rows that are not blank."""
    ignored = [pattern.lower() for pattern in keys.ignore]
    columns = []
    for position, (heading, column) in enumerate(zip(header, frame.iter_columns(), strict=True)):
        heading = heading.strip()
        name = names.get(plain_name(heading), heading)
        is_index = (position == 0 and heading in ("", "Unnamed: 0")) or heading == "__index_level_0__"
        if is_index or (
            name == heading not in expected and any(fnmatchcase(name.lower(), p) for p in ignored)
        ):
            continue
        if heading:
            is_coded = column.dtype == pl.Categorical and name != "site"
            columns.append((column.cast(pl.String) if is_coded else column).alias(name))
        elif column.count() and (filled := words(column).drop_nulls()).len():
            raise InputError(f"column {position + 1} has no heading, but holds {filled[0][:40]!r}")
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}")
    for column in columns:
        if column.dtype.is_nested():
            raise InputError(f"column {column.name!r} holds lists or records; list it in `ignore`")
    if not columns:
        raise InputError("it has no columns")
    named = pl.DataFrame(columns)
    is_blank = pl.repeat(True, len(named), eager=True)
    for column in sorted(columns, key=lambda column: column.dtype in (pl.String, pl.Categorical)):
        is_blank &= (words(column) if column.dtype in (pl.String, pl.Categorical) else column).is_null()
        if not is_blank.any():
            return named
    return named.filter(~is_blank)


def read_numbers(
    file: File, expected: Collection[str], is_wanted: Callable[[str], bool], keys: TableKeys
) -> tuple[str, pl.DataFrame]:
    """The text above the header of a wide table of numbers, and its `expected` and wanted columns.

    Headings come back in upper case. A file as its provider wrote it is parsed straight to numbers, which
    is several times quicker; one that a spreadsheet has saved again takes the way of any other table.
    """
    ignored = [pattern.upper() for pattern in keys.ignore]

    def wanted(headings: Sequence[str]) -> dict[int, str]:
        names = enumerate(heading.strip().upper() for heading in headings)
        kept = {i: n for i, n in names if not any(fnmatchcase(n, pattern) for pattern in ignored)}
        return {i: name for i, name in kept.items() if name in expected or is_wanted(name)}

    check_size(file.known_size, MOST_HELD_BYTES)
    content = file.path or file.read()
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
        head = stream.read(_HEAD).decode("latin-1")
        stream.seek(max((size := stream.seek(0, io.SEEK_END)) - _HEAD, 0))
        ending = stream.read().decode("latin-1")
    try:
        header = _locate_header(head, [plain_name(name) for name in expected], is_required=True)
        _check_complete(ending, header)
        names, most_rows = wanted(header.cells), size // len(header.cells)
        frame = pl.read_csv(
            content,
            skip_lines=head.count("\n", 0, header.end),
            has_header=False,
            separator=header.separator,
            schema={str(i): pl.Float64 for i in range(len(header.cells))},
            columns=list(names),
            n_rows=most_rows,
            glob=False,
        )
        frame = frame.rename({str(i): name for i, name in names.items()})
        preamble, comma = head[: header.end], False
        if len(frame) in (0, most_rows) or frame.to_series().has_nulls():
            raise InputError("it has blank rows")
    except (InputError, pl.exceptions.PolarsError, csv.Error):
        cells = read_cells(file, expected, TableKeys(sheet=keys.sheet))
        frame = pl.DataFrame([cells[:, i].alias(name) for i, name in wanted(cells.columns).items()])
        preamble, comma = head[:1000].replace("\0", ""), has_decimal_comma(frame)
    return preamble, pl.DataFrame(
        [numbers(c, keys.missing, decimal_comma=comma) for c in frame.iter_columns()]
    )


def plain_name(heading: str) -> str:
    """A heading without its case, spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


def split_unit(heading: str) -> tuple[str, str | None]:
    """`latent_heat (W/m2)` as its name and its unit."""
    match = _UNIT.fullmatch(heading[:200])
    return (match[1], match[2]) if match else (heading, None)


def require(frame: pl.DataFrame, *names: str) -> None:
    for name in names:
        if name not in frame.columns:
            found = ", ".join(column[:40] for column in frame.columns[:12])
            raise InputError(f"it has no column {name!r}, only {found}. Name the right one in `columns`")


def refuse_web_page(text: str) -> None:
    if text[:1000].lstrip().lower().startswith(("<!doctype", "<html")):
        raise InputError("it is a web page, not data; the download may have needed a login")


def _header_score(cells: Iterable[str | None], names: Collection[str]) -> int:
    return sum(plain_name(cell) in names for cell in cells if cell)


def _find_header(rows: Sequence[Sequence[str | None]], names: Collection[str], is_required: bool) -> int:
    """The first of the rows that name most expected columns, or else the first of the fullest."""
    widths = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    if not any(widths):
        raise InputError("it is empty")
    scores = [(_header_score(row, names), width) for row, width in zip(rows, widths, strict=True)]
    best = max(scores)
    if is_required and not best[0]:
        first = next(cell for row in rows for cell in row if cell and cell.strip())
        wanted = ", ".join(map(repr, list(names)[:3]))
        raise InputError(f"no heading line was found: none names any of {wanted}. It begins {first[:60]!r}")
    return scores.index(best)


class _Header(NamedTuple):
    end: int
    """Where the rows begin in the text."""
    cells: list[str]
    separator: str


def _locate_header(text: str, names: Collection[str], is_required: bool) -> _Header:
    refuse_web_page(text)
    first_lines = islice(_LINE.finditer(text, 0, _HEAD), _MOST_TITLE_LINES)
    lines = [line for line in first_lines if not line[0].startswith(("#", "sep="))]
    # Splitting a line in every possible way is slow, and few lines can be the header.
    starts = {name.partition("_")[0] for name in names}
    likely = [line for line in lines if any(start in line[0].lower() for start in starts)]
    options = [
        _Header(line.end(), next(csv.reader([line[0]], delimiter=mark, skipinitialspace=True), []), mark)
        for line in (likely if likely and is_required else lines)
        for mark in [mark for mark in _SEPARATORS if mark in line[0]] or ","
    ]
    header = options[_find_header([option.cells for option in options], names, is_required)]
    check_count(len(header.cells), MOST_COLUMNS, "columns")
    return header


def _check_complete(ending: str, header: _Header) -> None:
    """Refuse a download that stopped in the middle of a row."""
    last = ending.rpartition("\n")[2]
    if last.strip() and not last.startswith("#") and last.count(header.separator) < len(header.cells) - 1:
        raise InputError(f"it is cut short: its last line, {last[:60]!r}, has fewer cells than the header")


def _read_text(file: File, names: Collection[str], is_required: bool) -> Iterator[_Part]:
    blocks = text_blocks(file)
    first = next(blocks)
    head = first[:_HEAD].decode(errors="ignore")
    header = _locate_header(head, names, is_required)
    # Two spare columns catch a row with more cells than the header, and a blank first row fixes the width.
    cells = [*header.cells, "", ""]
    blank = (header.separator * (len(cells) - 1) + "\n").encode()
    for block in chain([first[len(head[: header.end].encode()) :]], blocks):
        _check_complete(block[block.rfind(b"\n") + 1 :].decode(), header)
        if block.count(b"\n") * len(cells) > _MOST_CELLS_PER_BYTE * len(block) + 10**6:
            raise InputError("nearly all of its rows are empty, or have far fewer cells than the header")
        frame = pl.read_csv(
            blank + block,
            has_header=False,
            separator=header.separator,
            infer_schema=False,
            comment_prefix="#",
            truncate_ragged_lines=True,
        )
        yield cells, frame[1:]


def _read_workbook(content: bytes, names: Collection[str], sheet: str | None, is_required: bool) -> _Part:
    import fastexcel

    def load(name: str, kind: Literal["string", "float"], rows: int | None = None) -> pl.DataFrame:
        return book.load_sheet(name, header_row=None, dtypes=kind, n_rows=rows).to_polars()

    try:
        check_workbook(content)
        book = fastexcel.read_excel(content)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}; {suggest(sheet, book.sheet_names)}")
        candidates = [sheet] if sheet else book.sheet_names
        tops = {name: load(name, "string", _MOST_TITLE_LINES).rows() for name in candidates}
        fitting = [name for name, rows in tops.items() if any(_header_score(row, names) for row in rows)]
        if len(fitting) > 1:
            raise InputError(
                f"the sheets {', '.join(map(repr, fitting))} each hold a table; name one in `sheet`"
            )
        chosen = (fitting or candidates)[0]
        texts, floats = load(chosen, "string"), load(chosen, "float")
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"it cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    # A number read as text keeps only nine decimals, which is too few for a conductivity in m/s.
    columns = (
        text.zip_with((text.cast(pl.Float64, strict=False) == exact).fill_null(True), exact.cast(pl.String))
        for text, exact in zip(texts.iter_columns(), floats.iter_columns(), strict=True)
    )
    row = _find_header(tops[chosen], names, is_required)
    return [cell or "" for cell in tops[chosen][row]], pl.DataFrame(list(columns)).slice(row + 1)
