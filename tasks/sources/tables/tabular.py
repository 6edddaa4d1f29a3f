"""Read any table that a user brings: CSV as people and spreadsheets save it, Parquet or xlsx."""

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import polars as pl
import pyarrow as pa

from ....warehouse.errors import InputError, suggest
from ....warehouse.project.datasets import TableKeys
from ..files import File
from ..limits import MOST_HELD_BYTES, MOST_HELD_CELLS, check_count, check_size
from .cells import SHEET_ERRORS, RowError, has_decimal_comma, numbers, words
from .headers import (
    HEAD_BYTES,
    MOST_TITLE_LINES,
    Header,
    check_complete,
    find_header,
    header_score,
    locate_header,
    plain_name,
    split_unit,
)
from .parquet_batches import parquet_batches
from .text_blocks import text_blocks
from .workbook_size import check_workbook

_MOST_CELLS_PER_BYTE = 4
_PARQUET, _WORKBOOKS = ("*.parquet", "*.pq"), ("*.xlsx", "*.xlsm")
_DAYS_ZERO = {"1899-12-31 ": "1900-01-01 00:00:00", "1904-01-01 ": "1904-01-02 00:00:00"}  # and their ends
_EMPTY_LAST_CELL = re.compile(rb'[,;\t|"]$', re.MULTILINE)
_MOST_UNIT_ROWS = 3
_VALUE_OR_DATE = r"^\s*[-+−]?[\d.,]+([eE][-+]?\d+)?\s*$|\d{4}|[-/:. ]\d\d\b|\d[a-zA-Z]{3}\d\d"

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
    return Batches(file, expected, keys or TableKeys(), is_header_required).whole()


@dataclass
class Batches:
    """`read_cells` in parts that fit in memory, as often as wanted. A small table is parsed only once."""

    file: File
    expected: Collection[str]
    keys: TableKeys
    is_header_required: bool = True
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other plain names of columns. They count only where no column has the proper name."""
    is_site: Callable[[str], bool] = lambda _: False
    """Whether a first cell that begins with `#` names a site, and so begins no comment."""
    may_have_units: bool = False
    """Whether rows without any number or date, right under the header, describe the columns."""

    headings: dict[str, str] = field(default_factory=dict, init=False)
    """By column, its heading as typed."""
    units: dict[str, str | None] = field(default_factory=dict, init=False)
    """By column, its cell in the row of units."""
    n_unit_rows: int = field(default=0, init=False)
    commented: dict[str, None] = field(default_factory=dict, init=False)
    """The first cells of some comments that have the shape of rows."""
    _only: pl.DataFrame | None = None

    def __iter__(self) -> Iterator[pl.DataFrame]:
        batches = self._read() if self._only is None else iter([self._only])
        first = list(islice(batches, 2))
        self._only = first[0] if len(first) == 1 else None
        return chain(first, batches)

    def whole(self) -> pl.DataFrame:
        batches, n_cells = [], 0
        for batch in self:
            check_count(n_cells := n_cells + len(batch) * batch.width, MOST_HELD_CELLS, "cells; split it")
            batches.append(batch.cast({pl.Categorical: pl.String}))
        return pl.concat(batches)

    def _read(self) -> Iterator[pl.DataFrame]:
        file, keys = self.file, self.keys
        renames = {plain_name(theirs): ours for ours, theirs in keys.columns.items()}
        names = {plain_name(name): name for name in self.expected} | renames
        sought = [*names, *self.aliases]
        try:
            if file.matches(_PARQUET):
                parts = parquet_batches(file)
            elif file.matches(_WORKBOOKS):
                parts = iter([_read_workbook(file.read(), sought, keys.sheet, self.is_header_required)])
            else:
                parts = _read_text(file, sought, self.is_header_required, self._is_row)
            for number, (header, frame) in enumerate(parts):
                cells = _named(frame, self._names(header, names))
                yield self._below_units(cells) if self.may_have_units and not number else cells
        except (pl.exceptions.PolarsError, pa.ArrowException, csv.Error) as error:
            raise InputError(f"it cannot be read as a table: {str(error).splitlines()[0][:200]}") from None

    def _is_row(self, first_cell: str) -> bool:
        # A spreadsheet saves ### for what is too wide for its column.
        is_row = first_cell.lower() in SHEET_ERRORS or not first_cell.strip("#") or self.is_site(first_cell)
        if not is_row and len(self.commented) < 5:
            self.commented[first_cell[:40]] = None
        return is_row

    def _names(self, header: list[str], known: dict[str, str]) -> list[str | None]:
        """Each column's name, or None if it is left out."""
        ignored = [pattern.lower() for pattern in self.keys.ignore]
        chosen = set(map(plain_name, self.keys.columns.values()))
        taken = {known.get(plain_name(heading)) for heading in header}
        is_timed = not taken.isdisjoint(("time", "date"))
        names: list[str | None] = []
        for position, heading in enumerate(map(str.strip, header)):
            plain, lower = plain_name(heading), heading.lower()
            alias = self.aliases.get(plain_name(split_unit(heading)[0]))
            is_index = (position == 0 and heading in ("", "Unnamed: 0")) or heading == "__index_level_0__"
            # A pattern spares the names that landaudit knows, so that "*" means all the others.
            is_known = plain in known or (alias is not None and not is_timed)
            is_matched = not is_known and any(fnmatchcase(lower, pattern) for pattern in ignored)
            if is_index or is_matched or (lower in ignored and plain not in chosen):
                names.append(None)
                continue
            names.append(name := known.get(plain) or (alias if alias and alias not in taken else heading))
            taken.add(name)
            self.headings[name] = heading
        return names

    def _below_units(self, cells: pl.DataFrame) -> pl.DataFrame:
        top = cells.head(_MOST_UNIT_ROWS + 1).drop("site", strict=False)
        if set(top.dtypes) != {pl.String()}:
            return cells
        is_data = pl.any_horizontal(pl.all().str.contains(_VALUE_OR_DATE) & (pl.all() != "1")).fill_null(
            False
        )
        self.n_unit_rows = top.select(is_data).to_series().arg_max() or 0
        if self.n_unit_rows:
            self.units = top.row(0, named=True)
        return cells[self.n_unit_rows :]


def _named(frame: pl.DataFrame, names: list[str | None]) -> pl.DataFrame:
    """The columns that count under their proper names, and the rows that are not blank."""
    columns = []
    for position, (name, column) in enumerate(zip(names, frame.iter_columns(), strict=True)):
        if name:
            is_coded = column.dtype == pl.Categorical and name != "site"
            columns.append((column.cast(pl.String) if is_coded else column).alias(name))
        elif name is not None and column.count() and (filled := words(column).drop_nulls()).len():
            raise InputError(f"column {position + 1} has no heading, but holds {filled[0][:40]!r}")
    require_distinct(column.name for column in columns)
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
        head = stream.read(HEAD_BYTES).decode("latin-1")
        stream.seek(max((size := stream.seek(0, io.SEEK_END)) - HEAD_BYTES, 0))
        ending = stream.read().decode("latin-1")
    try:
        header = locate_header(head, [plain_name(name) for name in expected], is_required=True)
        check_complete(ending, header)
        names, most_rows = wanted(header.cells), size // len(header.cells)
        # The last column and a spare one show a row that has lost or gained a cell.
        last, spare = str(len(header.cells) - 1), str(len(header.cells))
        frame = pl.read_csv(
            content,
            skip_lines=head.count("\n", 0, header.end),
            has_header=False,
            separator=header.separator,
            schema={str(i): pl.Float64 for i in range(len(header.cells) + 1)},
            columns=sorted({*names, int(last), int(spare)}),
            n_rows=most_rows,
            missing_columns="insert",
            glob=False,
        )
        if len(frame) in (0, most_rows) or frame[last].has_nulls() or frame[spare].count():
            raise InputError("its rows are uneven")
        frame = frame.select(pl.col(str(i)).alias(name) for i, name in names.items())
        preamble, comma = head[: header.end], False
    except (InputError, pl.exceptions.PolarsError, csv.Error):
        cells = read_cells(file, expected, TableKeys(sheet=keys.sheet))
        _check_even(file, cells)
        frame = pl.DataFrame([cells[:, i].alias(name) for i, name in wanted(cells.columns).items()])
        preamble, comma = head[:1000].replace("\0", ""), has_decimal_comma(frame)
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        columns = pool.map(lambda c: numbers(c, keys.missing, decimal_comma=comma), frame.get_columns())
        return preamble, pl.DataFrame(list(columns))


def _check_even(file: File, cells: pl.DataFrame) -> None:
    """Where no cell is ever left empty, a short row has lost one, and its values have moved."""
    *others, n_short = cells.null_count().row(0)
    is_suspect = n_short and not any(others) and not file.matches([*_PARQUET, *_WORKBOOKS])
    if is_suspect and not any(_EMPTY_LAST_CELL.search(block) for block in text_blocks(file)):
        raise RowError("a cell is missing", cells[:, -1].is_null().arg_true()[0], "")


def require(frame: pl.DataFrame, *names: str) -> None:
    for name in names:
        if name not in frame.columns:
            found = ", ".join(column[:40] for column in frame.columns[:12])
            raise InputError(f"it has no column {name!r}, only {found}. Name the right one in `columns`")


def require_distinct(names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}")


def _read_text(
    file: File, names: Collection[str], is_required: bool, is_row: Callable[[str], bool]
) -> Iterator[_Part]:
    blocks = text_blocks(file)
    first = next(blocks)
    head = first[:HEAD_BYTES].decode(errors="ignore")
    header = locate_header(head, names, is_required)
    # Two spare columns catch a row with more cells than the header, and a blank first row fixes the width.
    cells = [*header.cells, "", ""]
    blank = (header.separator * (len(cells) - 1) + "\n").encode()
    # Any other quote is a mere character, as in 5" probe.
    opening_quote = re.compile(rb'[\n%b]"' % header.separator.encode())
    first = first[len(head[: header.end].encode()) :]
    under = first[: first.find(b"\n") + 1].decode()
    has_same_cells = under.count(header.separator) == len(header.cells) - 1
    if header.is_commented and has_same_cells and not re.search(r"\d\d", under):
        first = first.lstrip(b"#")  # the units, marked as the header is
    for block in (_with_hashed_rows(lines, header, is_row) for lines in chain([first], blocks)):
        check_complete(block[-HEAD_BYTES:].decode(errors="ignore"), header)
        if block.count(b"\n") * len(cells) > _MOST_CELLS_PER_BYTE * len(block) + 10**6:
            raise InputError("nearly all of its rows are empty, or have far fewer cells than the header")
        frame = pl.read_csv(
            blank + block,
            has_header=False,
            separator=header.separator,
            infer_schema=False,
            quote_char='"' if b'"' in block and opening_quote.search(blank + block) else None,
            comment_prefix="#",
            truncate_ragged_lines=True,
        )
        yield cells, frame[1:]


def _with_hashed_rows(block: bytes, header: Header, is_row: Callable[[str], bool]) -> bytes:
    """With a space before each row that begins with `#`, so that it does not pass for a comment."""
    if b"#" not in block:
        return block
    mark = re.escape(header.separator)
    n_others = max(sum(map(bool, header.cells)) - 1, 1)
    shaped = rf"(?m)^#[^\s{mark}][^{mark}\n]*(?=(?:{mark}[^{mark}\n]*+){{{n_others}}})(?=.*\d)"
    spelled = cache(lambda cell: b" " * is_row(cell.decode().strip()) + cell)
    return re.sub(shaped.encode(), lambda match: spelled(match[0]), block)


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
        tops = {name: load(name, "string", MOST_TITLE_LINES).rows() for name in candidates}
        fitting = [name for name, rows in tops.items() if any(header_score(row, names) for row in rows)]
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
    row = find_header(tops[chosen], names, is_required)
    cells = pl.DataFrame([_as_time_of_day(column) for column in columns])
    return [cell or "" for cell in tops[chosen][row]], cells.slice(row + 1)


def _as_time_of_day(cells: pl.Series) -> pl.Series:
    """A workbook keeps a time of day as a moment of day zero, in either of its two date systems."""
    for day, end in _DAYS_ZERO.items():
        if (is_of_day := cells.str.starts_with(day)).any():
            is_later = ~is_of_day & cells.str.contains(r"^\d{4}-") & (cells != end)
            return cells if is_later.any() else cells.str.strip_prefix(day).replace(end, "24:00:00")
    return cells
