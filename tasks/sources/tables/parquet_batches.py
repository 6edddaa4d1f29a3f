"""A Parquet file's rows, a batch at a time."""

from collections.abc import Iterator

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..files import File
from ..limits import GIB, MOST_COLUMNS, check_count, check_size, check_unpacked

CELLS_AT_ONCE = 3_000_000


def parquet_batches(file: File) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """The headings, and rows under them. Text comes as categories, and a nested column unread."""
    source = file.path or pa.BufferReader(file.read())
    footer = pq.read_metadata(source)
    check_count(footer.num_columns, MOST_COLUMNS, "columns")
    size = source.size() if isinstance(source, pa.BufferReader) else source.stat().st_size
    check_unpacked(sum(footer.row_group(i).total_byte_size for i in range(footer.num_row_groups)), size)
    check_unpacked(footer.num_rows * footer.num_columns, size)
    schema = footer.schema.to_arrow_schema()
    flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
    coded = [leaf.path for leaf in footer.schema if leaf.physical_type == "BYTE_ARRAY" and leaf.path in flat]
    with pq.ParquetFile(source, read_dictionary=coded, pre_buffer=False, buffer_size=1024**2) as parquet:
        batches = parquet.iter_batches(
            CELLS_AT_ONCE // max(len(schema), 1),
            columns=flat if len(flat) < len(schema) else None,
            use_threads=False,
        )
        for batch in batches if footer.num_rows else [pa.RecordBatch.from_pylist([], schema).select(flat)]:
            texts = [column for column in batch.columns if pa.types.is_dictionary(column.type)]
            check_size(sum(map(_spelled_out_bytes, texts)), GIB)
            read, unread = (
                iter(batch.columns),
                pl.repeat(None, len(batch), dtype=pl.List(pl.Null), eager=True),
            )
            columns = (unread if pa.types.is_nested(field.type) else _series(next(read)) for field in schema)
            yield schema.names, pl.DataFrame({str(i): column for i, column in enumerate(columns)})


def _spelled_out_bytes(column: pa.DictionaryArray) -> int:
    """A dictionary holds a long text once, however many rows have it."""
    lengths = pc.binary_length(column.dictionary)
    longest = pc.max(lengths).as_py() or 0
    return longest * len(column) if longest < 100 else pc.sum(lengths.take(column.indices)).as_py() or 0


def _series(column: pa.Array) -> pl.Series:
    is_bytes = pa.types.is_dictionary(column.type) and pa.types.is_binary(column.type.value_type)
    return pl.Series(column.dictionary_decode() if is_bytes else column)
