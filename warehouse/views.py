"""Turn declarations and a snapshot's file lists into DuckDB views."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from urllib.parse import unquote

from .schema import Table, View, relations

HISTORY = "_history"


def quote(text: str) -> str:
    """`text` as a SQL string literal, for the places that take no bound parameters."""
    return "'" + text.replace("'", "''") + "'"


def view_names() -> list[str]:
    """Every name that SQL can read."""
    declared = relations()
    histories = [name + HISTORY for name, r in declared.items() if isinstance(r, Table) and r.is_result]
    return sorted([*declared, *histories])


def view_queries(text: str | None, files: Callable[[Table], list[str]]) -> dict[str, str]:
    """The views that the query `text` may need (all if it is None), each after those that it reads."""
    declared, known = relations(), view_names()
    queries: dict[str, str] = {}

    def define(name: str) -> None:
        if name in queries or name in pending:
            return
        pending.add(name)
        relation = declared.get(name) or declared[name.removesuffix(HISTORY)]
        if isinstance(relation, View):
            query, reads = relation.sql, mentioned(relation.sql)
        elif relation.is_result and name == relation.name:
            query = f"from {name}{HISTORY} semi join current_results using (result_id)"
            reads = [name + HISTORY, "current_results"]
        else:
            query, reads = _scan(relation, files(relation)), []
        for other in reads:
            define(other)
        queries[name] = query

    def mentioned(query: str) -> list[str]:
        words = set(re.findall(r"\w+", query.lower()))
        return [name for name in known if name in words]

    pending: set[str] = set()
    # A query that names no view may be asking what there is.
    for name in (text and not _asks_catalogue(text) and mentioned(text)) or known:
        define(name)
    return queries


def name_of(table: Table, file: str) -> str:
    """A file's path within its table's folder."""
    return "/".join(file.replace(os.sep, "/").split("/")[-1 - len(table.partition_by) :])


def partition_of(table: Table, file: str) -> dict[str, str]:
    folders = (folder.partition("=") for folder in name_of(table, file).split("/")[:-1])
    return {column: unquote(value) for column, _, value in folders}


def _asks_catalogue(text: str) -> bool:
    return re.search(r"information_schema|duckdb_|pg_catalog", text, re.IGNORECASE) is not None


def _scan(table: Table, files: list[str]) -> str:
    if not files:
        nulls = ", ".join(f'null::{column.type} as "{column.name}"' for column in table.stored_columns)
        return f"select {nulls} where false"
    # DuckDB's own hive reading would also take a `model=x` folder above the warehouse for a partition.
    partitions: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for file in files:
        partitions[tuple(partition_of(table, file).values())].append(file)
    scans = []
    for values, paths in sorted(partitions.items()):
        fixed = dict(zip(table.partition_by, values, strict=True))
        columns = ", ".join(
            f'{quote(fixed[c.name])} as "{c.name}"' if c.name in fixed else f'"{c.name}"'
            for c in table.stored_columns
        )
        listed = ", ".join(map(quote, sorted(paths)))
        scans.append(f"select {columns} from read_parquet([{listed}], hive_partitioning = false)")
    return " union all ".join(scans)
