"""`landaudit sql`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Annotated, Literal

import duckdb
import polars as pl
import typer

from ...warehouse import Snapshot, Warehouse
from ...warehouse.errors import LandauditError
from ...warehouse.export import to_csv, to_json_rows
from ...warehouse.query_errors import naming_a_real_view
from ...warehouse.reader import as_frame
from ..terminal import HERE, ProjectOption, complain, say, show_rows

TABLE_ROWS = 200
_DAYS = (date.min - date(1970, 1, 1)).days, (date.max - date(1970, 1, 1)).days
_SILENT = (duckdb.StatementType.CREATE, duckdb.StatementType.DROP, duckdb.StatementType.SET)


Format = Literal["table", "csv", "json"]


def sql(
    query: Annotated[str | None, typer.Argument(help="DuckDB SQL. Without it, a shell opens.")] = None,
    output: Annotated[Format, typer.Option("--format", help="How to print the rows.")] = "table",
    run: Annotated[int | None, typer.Option(metavar="ID", help="See the warehouse as a run left it.")] = None,
    project: ProjectOption = HERE,
) -> None:
    """Query the warehouse. `show tables` lists the views."""
    snapshot = Warehouse(project).snapshot(run)
    try:
        if query is None:
            _shell(snapshot, output)
        else:
            with snapshot.connect(query) as connection:
                _answer(connection, query, output)
    except duckdb.Error as error:
        raise LandauditError(naming_a_real_view(str(error))) from None


def _answer(connection: duckdb.DuckDBPyConnection, query: str, output: Format) -> None:
    statements = connection.extract_statements(query)
    for statement in statements:
        relation = connection.sql(statement)
        is_wanted = statement.type == duckdb.StatementType.SELECT or statement is statements[-1]
        if relation is None or statement.type in _SILENT or not is_wanted:
            continue
        try:
            _show(relation, output)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OverflowError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise duckdb.Error(f"A column cannot be printed; cast it with ::text. ({cause})") from None


def _show(relation: duckdb.DuckDBPyRelation, output: Format) -> None:
    frame = as_frame(relation.limit(TABLE_ROWS + 1) if output == "table" else relation)
    if any(map(_has_far_date, frame)):
        raise ValueError("A date lies outside the years 1 to 9999.")
    if output == "csv":
        sys.stdout.write(to_csv(frame))
    elif output == "json":
        print(to_json_rows(frame))
    else:
        show_rows(relation.columns, frame.head(TABLE_ROWS).rows())
        if len(frame) > TABLE_ROWS:
            say(f"Only the first {TABLE_ROWS} rows are shown; --format csv gives all.")


def _has_far_date(column: pl.Series) -> bool:
    """Polars panics when it spells one, and prints a trace before the panic can be caught."""
    if column.dtype == pl.Struct:
        return any(map(_has_far_date, column.struct.unnest()))
    if column.dtype == pl.Map:
        return _has_far_date(column.map.entries())
    if column.dtype in (pl.List, pl.Array):
        return _has_far_date(column.explode())
    return column.dtype in (pl.Date, pl.Datetime) and not column.dt.epoch("d").is_between(*_DAYS).all()


def _shell(snapshot: Snapshot, output: Format) -> None:
    is_typed = sys.stdin.isatty()
    if is_typed:
        with suppress(ImportError):
            import readline  # noqa: F401  (gives input() its history and editing)
        say("End a query with a semicolon. `show tables;` lists the views, and Ctrl-D leaves.")
    with snapshot.connect() as connection:
        for query in _queries(is_typed):
            try:
                _answer(connection, query, output)
            except duckdb.Error as error:
                if not is_typed:
                    raise
                complain(naming_a_real_view(str(error)))


def _queries(is_typed: bool) -> Iterator[str]:
    text = ""
    with suppress(EOFError):
        while True:
            prompt = "      ...> " if text.strip() else "landaudit> "
            text += input(prompt if is_typed else "") + "\n"
            if text.strip().lower().rstrip(";") in ("exit", "quit", ".exit", ".quit"):
                return
            if text.rstrip().endswith(";"):
                yield text
                text = ""
    if text.strip():
        yield text
