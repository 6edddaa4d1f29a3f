"""Turn declarations and a snapshot's tables into DuckDB views."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import unquote

from .schema import Table, View, relations

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset

Source: TypeAlias = "str | Dataset"
"""A view's query, or the dataset that stands for it."""

HISTORY = "_history"


def quote(text: str) -> str:
    """`text` as a SQL string literal, for the places that take no bound parameters."""
    return "'" + text.replace("'", "''") + "'"


def view_names() -> list[str]:
    """Every name that SQL can read."""
    declared = relations()
    histories = [name + HISTORY for name, r in declared.items() if isinstance(r, Table) and r.is_result]
    return sorted([*declared, *histories])


def view_sources(text: str | None, stored: Callable[[Table], "Source | None"]) -> dict[str, Source]:
    """The views that the query `text` may need (all if it is None), each after those that it reads."""
    declared, known = relations(), view_names()
    sources: dict[str, Source] = {}

    def define(name: str) -> None:
        if name in sources or name in pending:
            return
        pending.add(name)
        relation = declared.get(name) or declared[name.removesuffix(HISTORY)]
        if isinstance(relation, View):
            query, reads = relation.sql, mentioned(relation.sql)
        elif relation.is_result and name == relation.name:
            query = f"from {name}{HISTORY} semi join current_results using (result_id)"
            reads = [name + HISTORY, "current_results"]
        else:
            query, reads = stored(relation) or _empty(relation), []
        for other in reads:
            define(other)
        sources[name] = query

    def mentioned(query: str) -> list[str]:
        words = set(re.findall(r"\w+", query.lower()))
        return [name for name in known if name in words]

    pending: set[str] = set()
    # A query that names no view may be asking what there is.
    for name in (text and not asks_catalogue(text) and mentioned(text)) or known:
        define(name)
    return sources


def name_in(table: Table, file: str) -> str:
    """The name within its table's folder of a file that Delta lists."""
    return "/".join(file.replace("\\", "/").split("/")[-1 - len(table.partition_by) :])


def name_of(table: Table, file: str) -> str:
    """Its name within the root."""
    return f"{table.name}/{name_in(table, file)}"


def partition_of(table: Table, file: str) -> dict[str, str]:
    folders = (folder.partition("=") for folder in name_in(table, file).split("/")[:-1])
    return {column: unquote(value) for column, _, value in folders}


def by_partition(table: Table, files: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    grouped: dict[tuple[str, ...], list[str]] = {}
    for file in sorted(files):
        grouped.setdefault(tuple(partition_of(table, file).values()), []).append(file)
    return grouped


def asks_catalogue(text: str) -> bool:
    return re.search(r"information_schema|duckdb_|pg_catalog", text, re.IGNORECASE) is not None


def _empty(table: Table) -> str:
    nulls = ", ".join(f'null::{column.type} as "{column.name}"' for column in table.stored_columns)
    return f"select {nulls} where false"
