"""Read any table that a user brings: CSV as people and spreadsheets save it, Parquet or xlsx."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import polars as pl

from ...warehouse.errors import InputError, suggest
from ...warehouse.project.datasets import TableKeys
from .files import File, check_packing, decode

MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", "--", ".", "missing")
MISSING_NUMBERS = (-9999.0, -9999.9, -9999.99, -99999.0, -6999.0, -999.0, -999.9, -999.99)
MOST_COLUMNS = 10_000
_MOST_TITLE_LINES = 500
_SEPARATORS = ",;\t|"
_UNIT = re.compile(r"(.+?)\s*[(\[]([^\[\]]{1,40})[)\]]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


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
    keys = keys or TableKeys()
    renames = {plain_name(theirs): ours for ours, theirs in keys.columns.items()}
    names = {plain_name(name): name for name in expected} | renames
    try:
        if file.matches(["*.parquet", "*.pq"]):
            frame = pl.read_parquet(file.path or file.read(), glob=False, hive_partitioning=False)
            header = frame.columns
        elif file.matches(["*.xlsx", "*.xlsm"]):
            header, frame = _read_workbook(file.read(), names, keys.sheet, is_header_required)
        else:
            header, frame = _read_text(decode(file.read()), names, is_header_required)
    except (pl.exceptions.PolarsError, csv.Error) as error:
        raise InputError(f"it cannot be read as a table: {str(error).splitlines()[0][:200]}") from None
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
            columns.append(column.alias(name))
        elif (filled := words(column).drop_nulls()).len():
            raise InputError(f"column {position + 1} has no heading, but holds {filled[0][:40]!r}")
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}")
    if not columns:
        raise InputError("it has no columns")
    is_blank = (
        pl.nth(i).str.strip_chars().fill_null("") == "" if c.dtype == pl.String else pl.nth(i).is_null()
        for i, c in enumerate(columns)
    )
    return pl.DataFrame(columns).filter(~pl.all_horizontal(is_blank))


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


def words(column: pl.Series) -> pl.Series:
    """A column as text without surrounding space. Empty is null, and a whole number has no `.0`."""
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise InputError(f"column {column.name!r} holds {column.dtype}, not text or numbers")
    text = column.cast(pl.String)
    text = text.str.strip_suffix(".0") if column.dtype.is_float() else text.str.strip_chars()
    return text.replace("", None)


def has_decimal_comma(frame: pl.DataFrame) -> bool:
    """Whether some cell is a number whose comma cannot be a thousands separator."""
    pattern = r"^\s*[-+−]?((0|\d{4,}|[\d. ]+[. ]\d{3})?,\d+|\d+,(\d{1,2}|\d{4,})|\d+,\d+[eE][-+]?\d+)\s*$"
    return any(
        column.str.contains(",", literal=True).any() and column.str.contains(pattern).any()
        for column in frame.iter_columns()
        if column.dtype == pl.String
    )


def numbers(
    column: pl.Series, missing: Sequence[float | str] = (), *, decimal_comma: bool = False
) -> pl.Series:
    """A column as Float64, null where missing. A cell that is not a number raises `InputError`."""
    codes = [
        *MISSING_NUMBERS,
        *pl.Series([str(code) for code in missing], dtype=str).cast(float, strict=False),
    ]
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        values = column if column.dtype.is_float() else column.cast(pl.Float64)
    else:
        text = column if column.dtype == pl.String else words(column)
        values = text.cast(pl.Float64, strict=False)
        if decimal_comma or values.null_count() > text.null_count():
            values = _typed_numbers(text, [str(code).lower() for code in missing], decimal_comma)
    is_code = values.is_in(pl.Series(codes).cast(values.dtype).drop_nulls().implode()) | values.is_nan()
    return (values.set(is_code, None) if is_code.any() else values).cast(pl.Float64)


def _typed_numbers(cells: pl.Series, missing: list[str], decimal_comma: bool) -> pl.Series:
    text = cells.str.strip_chars().str.replace("−", "-", literal=True)
    text = text.set(text.str.to_lowercase().is_in([*MISSING_WORDS, *missing]), None)
    text = (
        text.set(text.str.contains(r"^[-+]?\d{1,3}([\s']\d{3})+([.,]\d+)?$").not_(), None)
        .str.replace_all(r"[\s']", "")
        .fill_null(text)
    )
    mark, group = (",", ".") if decimal_comma else (".", ",")
    grouped = rf"^[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+"
    is_unsure = text.str.contains(grouped + "$")
    is_grouped = text.str.contains(grouped + rf"[{mark}]\d+$")
    if is_unsure.any() and not (is_grouped.any() or text.str.contains(rf"\d[{mark}]\d").any()):
        raise InputError(
            f"column {cells.name!r} has {cells.filter(is_unsure)[0]!r}, where {group!r} may mark decimals or "
            "thousands. Save it with a decimal point and no thousands separator"
        )
    text = text.str.replace_all(group, "", literal=True).zip_with(is_grouped.fill_null(False), text)
    text = (
        text.set(is_unsure, "?")
        if not is_grouped.any()
        else text.str.replace_all(group, "", literal=True).zip_with(is_unsure.fill_null(False), text)
    )
    values = (text.str.replace(",", ".", literal=True) if decimal_comma else text).cast(float, strict=False)
    if (is_bad := values.is_null() & text.is_not_null()).any():
        raise InputError(
            f"column {cells.name!r} has {cells.filter(is_bad)[0][:40]!r} in row {is_bad.arg_max() + 1} under "
            "the header, which is not a number. If it means missing, list it in `missing`"
        )
    return values


def _header_score(cells: Iterable[str | None], names: Collection[str]) -> int:
    return sum(plain_name(cell) in names for cell in cells if cell)


def _find_header(rows: Sequence[Sequence[str | None]], names: Collection[str], is_required: bool) -> int:
    """The first row that names an expected column, unless it is a title with fewer cells than a later one."""
    widths = [sum(bool(cell and cell.strip()) for cell in row) for row in rows]
    if not any(widths):
        raise InputError("it is empty")
    scores = [(_header_score(row, names), width) for row, width in zip(rows, widths, strict=True)]
    best = max(scores)
    if best[0]:
        return scores.index(best)
    if is_required:
        first = next(cell for row in rows for cell in row if cell and cell.strip())
        if first.lstrip().lower().startswith(("<!doctype", "<html")):
            raise InputError("it is a web page, not data; the download may have needed a login")
        wanted = ", ".join(map(repr, list(names)[:4]))
        raise InputError(f"no heading line was found: none names {wanted}. It begins {first[:60]!r}")
    return widths.index(max(widths))


def _read_text(text: str, names: Collection[str], is_required: bool) -> tuple[list[str], pl.DataFrame]:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    start, header, separator = locate_header(text, names, is_required)
    # One spare column catches a row with more cells than the header.
    schema = dict.fromkeys(map(str, range(len(header) + 2)), pl.String)
    body = ("" + separator * (len(header) + 1) + "\n" + text[start:].rstrip("\x1a")).encode()
    frame = pl.read_csv(
        body,
        has_header=False,
        separator=separator,
        schema=schema,
        comment_prefix="#",
        truncate_ragged_lines=True,
    )
    return [*header, "", ""], frame


def locate_header(text: str, names: Collection[str], is_required: bool = True) -> tuple[int, list[str], str]:
    """Where the rows begin, the headings, and the separator."""
    lines = []
    for match in _LINE.finditer(text, 0, 2_000_000):
        lines.append(match)
        if len(lines) == _MOST_TITLE_LINES:
            break
    options = [
        (match.end(), next(csv.reader([match[0]], delimiter=separator, skipinitialspace=True), []), separator)
        for match in lines
        if not match[0].startswith(("#", "sep="))
        for separator in [s for s in _SEPARATORS if s in match[0]] or ","
    ]
    found = options[_find_header([cells for _, cells, _ in options], names, is_required)]
    if len(found[1]) > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns")
    return found


def _read_workbook(
    content: bytes, names: Collection[str], sheet: str | None, is_required: bool
) -> tuple[list[str], pl.DataFrame]:
    import fastexcel

    try:
        check_packing(zipfile.ZipFile(io.BytesIO(content)))
        book = fastexcel.read_excel(content)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"it has no sheet {sheet!r}; {suggest(sheet, book.sheet_names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars()
            for name in ([sheet] if sheet else book.sheet_names)
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise InputError(f"it cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    tops = {name: cells.head(_MOST_TITLE_LINES).rows() for name, cells in sheets.items()}
    fitting = [name for name, rows in tops.items() if any(_header_score(row, names) for row in rows)]
    if len(fitting) > 1:
        raise InputError(f"the sheets {', '.join(map(repr, fitting))} each hold a table; name one in `sheet`")
    chosen = fitting[0] if fitting else next(iter(sheets))
    row = _find_header(tops[chosen], names, is_required)
    return [cell or "" for cell in tops[chosen][row]], sheets[chosen].slice(row + 1)
