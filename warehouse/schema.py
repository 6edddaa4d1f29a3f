"""How tables and views are declared. Storage, SQL views and the data dictionary all derive from these."""

import pkgutil
from dataclasses import dataclass
from functools import cache
from importlib import import_module

import polars as pl

from . import tables

FORMAT_VERSION = 2

POLARS_TYPES: dict[str, pl.DataType] = {
    "text": pl.String(),
    "boolean": pl.Boolean(),
    "integer": pl.Int32(),
    "bigint": pl.Int64(),
    "real": pl.Float32(),
    "double": pl.Float64(),
    "date": pl.Date(),
    "timestamptz": pl.Datetime("us", "UTC"),
    "blob": pl.Binary(),
    "double[]": pl.List(pl.Float64),
    "text[]": pl.List(pl.String),
}


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """A key of `POLARS_TYPES`, which is also its name in SQL."""
    description: str


RUN_ID = Column("run_id", "bigint", "The run that stored this row")
RESULT_ID = Column("result_id", "text", "The row of `results` that this belongs to")
SITE = Column("site", "text", "Station identifier")
DATASET = Column("dataset", "text", "Name of the dataset's section in the project file")
MODEL = Column("model", "text", "Model version")
TARGET = Column("target", "text", "The variable that is scored")


def estimate(name: str, description: str) -> tuple[Column, Column, Column]:
    """A quantity with the two ends of its 95% interval."""
    return (
        Column(name, "double", description),
        Column(f"{name}_low", "double", f"Lower end of the 95% interval of `{name}`"),
        Column(f"{name}_high", "double", f"Upper end of the 95% interval of `{name}`"),
    )


@dataclass(frozen=True)
class Table:
    """A Delta table, which SQL sees under its own name."""

    name: str
    description: str
    """What one row is."""
    columns: tuple[Column, ...]
    partition_by: tuple[str, ...] = ()
    is_result: bool = False
    """Rows come only from `Writer.publish`. SQL sees the current ones, and all as `<name>_history`."""

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        return (*self.columns, RUN_ID, RESULT_ID) if self.is_result else self.columns

    def conform(self, frame: pl.DataFrame | None = None) -> pl.DataFrame:
        """Give `frame` this table's columns, order and types. Absent columns and NaN become null."""
        types = {column.name: POLARS_TYPES[column.type] for column in self.stored_columns}
        if frame is None or frame.is_empty():
            return pl.DataFrame(schema=types)
        if unknown := set(frame.columns) - set(types):
            raise ValueError(f"table {self.name} has no column {sorted(unknown)}")
        given, columns = set(frame.columns), []
        for name, kind in types.items():
            column = (
                frame[name].cast(kind)
                if name in given
                else pl.Series(name, dtype=kind).extend_constant(None, len(frame))
            )
            columns.append(column.fill_nan(None) if kind.is_float() and column.is_nan().any() else column)
        return pl.DataFrame(columns)


@dataclass(frozen=True)
class View:
    """A query over tables and other views."""

    name: str
    description: str
    columns: tuple[Column, ...]
    sql: str


@cache
def relations() -> dict[str, Table | View]:
    """Everything declared in the modules of `warehouse.tables`, by name."""
    modules = (import_module(f"{tables.__name__}.{m.name}") for m in pkgutil.iter_modules(tables.__path__))
    declared = (value for module in modules for value in vars(module).values())
    return {value.name: value for value in declared if isinstance(value, Table | View)}
