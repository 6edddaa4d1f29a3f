"""Results as text and files for other programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import polars.selectors as cs

_FORMULA = r"^([=+\-@\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def to_csv(frame: pl.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    flat = frame.with_columns(
        pl.Series(name, [None if value is None else str(value) for value in frame[name].to_list()], pl.String)
        for name, kind in frame.schema.items()
        if kind.is_nested() or kind in (pl.Binary, pl.Duration, pl.Enum, pl.Categorical)
    )
    header = pl.DataFrame({"name": flat.columns}).select(_as_text(pl.col("name"))).to_series()
    safe = flat.with_columns(_as_text(pl.col(name)) for name in cs.expand_selector(flat, cs.string()))
    return safe.rename(dict(zip(flat.columns, header, strict=True))).write_csv()


def to_spreadsheet_csv(frame: pl.DataFrame) -> bytes:
    """With the mark at its start without which Excel misreads accents."""
    return to_csv(frame).encode("utf-8-sig")


def to_json_rows(frame: pl.DataFrame) -> str:
    """An array of row objects. Decimals, which sums of integers are, become plain numbers."""
    numbers = (
        pl.col(name).cast(pl.Float64 if kind.scale else pl.Int128)
        for name, kind in frame.schema.items()
        if isinstance(kind, pl.Decimal)
    )
    return frame.with_columns(*numbers, cs.binary().bin.encode("base64")).write_json()


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` only once it is complete."""
    with TemporaryDirectory(dir=path.parent, prefix=".landaudit-") as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)


def _as_text(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(_NUMBER)).then(text).otherwise(text.str.replace(_FORMULA, "'$1"))
