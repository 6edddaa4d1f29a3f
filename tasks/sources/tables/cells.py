"""Text and numbers from a table's cells, as people and spreadsheets write them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ....warehouse.errors import InputError

MISSING_WORDS = ("", "na", "n/a", "nan", "null", "none", "-", "–", "—", "--", ".", "missing", "<na>")
SHEET_ERRORS = (
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"),
    *("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#nombre!", "#n/d", "#¡div/0!", "#¡valor!"),
)
"""What a spreadsheet saves for a formula that has no result, also in German, French and Spanish."""
MISSING_NUMBERS = (-9999.0, -9999.9, -9999.99, -99999.0, -6999.0, -999.0, -999.9, -999.99)


class RowError(InputError):
    """Names a row under the header, between `before` and `after`. Rows count from 0."""

    def __init__(self, before: str, row: int, after: str) -> None:
        super().__init__(f"{before} in row {row + 1} under the header{after}")
        self._parts = before, row, after

    def below(self, n_rows: int) -> "RowError":
        before, row, after = self._parts
        return RowError(before, row + n_rows, after)


def runs_of(labels: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    """Of a categorical column without nulls: its labels, and each run's label number and length."""
    codes = labels.to_physical().to_numpy()
    starts = np.append(0, np.flatnonzero(codes[1:] != codes[:-1]) + 1)[: len(codes)]
    rows = np.full(codes.max(initial=0) + 1, -1)
    rows[heads := codes[starts]] = starts
    is_used = rows >= 0
    return labels.gather(rows[is_used]), (np.cumsum(is_used) - 1)[heads], np.diff(starts, append=len(codes))


def words(column: pl.Series) -> pl.Series:
    """A column as text without surrounding space. Empty is null, and a whole number has no `.0`."""
    if column.dtype == pl.Binary:
        raise InputError(f"column {column.name!r} holds bytes, not text or numbers")
    text = column.cast(pl.String)
    text = text.str.strip_suffix(".0") if column.dtype.is_float() else text.str.strip_chars()
    return text.replace("", None)


def check_filled(column: pl.Series) -> None:
    if column.has_nulls():
        raise RowError(
            f"column {column.name!r} is empty",
            column.is_null().arg_true()[0],
            ". Fill it in, or take out the row if it holds units, totals or a remark",
        )


def has_commas(frame: pl.DataFrame) -> bool:
    return any(c.dtype == pl.String and c.str.contains(",", literal=True).any() for c in frame.iter_columns())


def has_decimal_comma(frame: pl.DataFrame) -> bool:
    """Whether some cell is a number whose comma cannot be a thousands separator."""
    pattern = r"^\s*[-+−]?((0|\d{4,}|[\d. ]+[. ]\d{3})?,\d+|\d+,(\d{1,2}|\d{4,})|\d+,\d+[eE][-+]?\d+)\s*$"
    return any(has_commas(c.to_frame()) and c.str.contains(pattern).any() for c in frame.iter_columns())


def numbers(
    column: pl.Series, missing: Sequence[float | str] = (), *, decimal_comma: bool = False
) -> pl.Series:
    """A column as Float64, null where missing. A cell that is not a number raises `InputError`."""
    own_words = [str(code).strip().lower() for code in missing]
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        values = column if column.dtype.is_float() else column.cast(pl.Float64)
    else:
        text = column if column.dtype == pl.String else words(column)
        values = text.cast(pl.Float64, strict=False)
        if decimal_comma or values.null_count() > text.null_count():
            values = _typed_numbers(text, own_words, decimal_comma)
    own_codes = pl.Series(own_words, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
    codes = pl.Series([*MISSING_NUMBERS, *own_codes]).cast(values.dtype).to_numpy()
    array = values.to_numpy()
    # The codes lie below nearly all values, so a comparison spares most look-ups.
    is_code = array <= codes.max()
    if is_code.any():
        suspects = array[is_code]
        is_code[is_code] = (
            True if suspects.min() == suspects.max() and suspects[0] in codes else np.isin(suspects, codes)
        )
        array = np.where(is_code, np.nan, array)
    return pl.Series(column.name, array.astype(np.float64, copy=False), nan_to_null=True)


def _typed_numbers(cells: pl.Series, missing: list[str], decimal_comma: bool) -> pl.Series:
    text = cells.str.strip_chars().str.replace("−", "-", literal=True)
    text = text.set(text.str.to_lowercase().is_in([*MISSING_WORDS, *SHEET_ERRORS, *missing]), None)
    mark, group = (",", ".") if decimal_comma else (".", ",")
    grouped = rf"^[-+]?[1-9]\d{{0,2}}([{group}\s'’]\d{{3}})+"
    is_grouped = text.str.contains(grouped + rf"([{mark}]\d+)?$").fill_null(False)
    is_unsure = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}[{group}]\d{{3}}$")
    if is_unsure.any() and not text.filter(is_grouped).str.contains(mark, literal=True).any():
        raise InputError(
            f"column {cells.name!r} has {cells.filter(is_unsure)[0]!r}, where {group!r} may mark decimals or "
            "thousands. Save it with a decimal point and no thousands separator"
        )
    text = text.str.replace_all(rf"[{group}\s'’]", "").zip_with(is_grouped, text)
    values = text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)
    if len(bad := (values.is_null() & text.is_not_null()).arg_true()):
        raise RowError(
            f"column {cells.name!r} has {cells[bad[0]][:40]!r}",
            bad[0],
            ", which is not a number. If it means missing, list it in `missing`",
        )
    return values
