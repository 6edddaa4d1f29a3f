"""The process behind `guarded_sql`: a pickled request on standard input, an Arrow stream on standard output.

It is run as a script, and for a warehouse on disk imports nothing of landaudit, so that it starts quickly.
"""

import json
import pickle
import sys
from collections.abc import Iterator
from typing import Any

import duckdb
import pyarrow as pa

# The others read files, run further SQL or change the database, and each release of DuckDB adds some.
TABLE_FUNCTIONS = {
    *("range", "generate_series", "unnest", "json_each", "json_tree"),
    *("duckdb_columns", "duckdb_functions", "duckdb_tables", "duckdb_views"),
}
_KEPT_TYPES = {
    *("boolean", "varchar", "float", "double", "decimal"),
    *("tinyint", "smallint", "integer", "bigint", "hugeint", "utinyint", "usmallint", "uinteger", "ubigint"),
}
_TIME_TYPES = {"date", "timestamp", "timestamp with time zone"}
_INTERPRETER_MB = 500
_ONLY_READS = "Only a single SELECT, FROM, DESCRIBE, SUMMARIZE or SHOW can be run here."


def main() -> None:
    request = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":
        import resource

        most = (request["memory_mb"] + _INTERPRETER_MB) * 10**6
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        connection = _connect(request)
        _check(connection, request["text"])
        _answer(connection, request)
    except (duckdb.Error, pa.ArrowException, OSError, MemoryError, RecursionError) as error:
        sys.exit(_explain(error, request))


def _connect(request: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            **request["settings"],
            "memory_limit": f"{request['memory_mb']}MB",
            "temp_directory": "",
            "threads": 2,
        }
    )
    connection.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    for name, source in request["views"].items():
        if isinstance(source, str):
            connection.execute(f'create view "{name}" as {source}')
        else:
            connection.register(name, source)
    connection.execute("set allowed_paths = ?::text[]", [request["files"]])
    connection.execute(f"set max_execution_time = {round(1000 * request['seconds'])}")
    connection.execute("set enable_external_access = false; set lock_configuration = true")
    return connection


def _check(connection: duckdb.DuckDBPyConnection, text: str) -> None:
    if [statement.type for statement in connection.extract_statements(text)] != [duckdb.StatementType.SELECT]:
        sys.exit(_ONLY_READS)
    tree = json.loads(connection.execute("select json_serialize_sql(?)", [text]).fetchall()[0][0])
    if tree["error"]:
        sys.exit(_ONLY_READS)
    for name in _table_functions(tree):
        if name.lower() not in TABLE_FUNCTIONS:
            sys.exit(f"{name}() cannot be used here: this page reads the warehouse's views and nothing else.")


def _table_functions(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "TABLE_FUNCTION":
            yield node["function"]["function_name"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _table_functions(child)


def _answer(connection: duckdb.DuckDBPyConnection, request: dict[str, Any]) -> None:
    # Allowed paths are also writable, and a COPY inside a WITH is classed as a SELECT. query() refuses it.
    literal = request["text"].replace("'", "''")
    relation = connection.sql(f"from query('{literal}')").limit(request["rows"] + 1)
    names = (name.replace('"', '""') for name in relation.columns)
    columns = (
        f'{_portable(f"#{number}", kind.id)} as "{name}"'
        for number, (name, kind) in enumerate(zip(names, relation.types, strict=True), 1)
    )
    batches, size = relation.project(", ".join(columns)).to_arrow_reader(2048), 0
    with pa.ipc.new_stream(sys.stdout.buffer, batches.schema) as stream:
        for batch in batches:
            size += batch.nbytes
            if size > request["result_mb"] * 10**6:
                sys.exit(
                    f"The result is larger than {request['result_mb']} MB. Ask for fewer rows or columns."
                )
            stream.write_batch(batch)


def _portable(column: str, kind: str) -> str:
    """A column as something that a page can show and a download can hold."""
    if kind in _TIME_TYPES:
        fault = "error('A date lies outside the years 1 to 9999. Cast it to text.')"
        return f"if({column} is null or year({column}) between 1 and 9999, {column}, {fault})"
    return column if kind in _KEPT_TYPES else f"{column}::text"


def _explain(error: BaseException, request: dict[str, Any]) -> str:
    # An error that arises while rows stream arrives through Arrow, as text.
    message = str(error)
    if isinstance(error, MemoryError) or message.startswith("Out of Memory") or "bad_alloc" in message:
        return f"The query needs more than {request['memory_mb']:,} MB of memory."
    if message.startswith("INTERRUPT"):
        return f"The query was stopped after {request['seconds']:g} seconds."
    return message


if __name__ == "__main__":
    main()
