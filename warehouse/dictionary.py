"""The data dictionary, from the declarations. `make docs` writes it to docs/data-dictionary.md."""

from .schema import Table, relations

_INTRODUCTION = """# Data dictionary

This page describes every view that you can [query in SQL](sql.md). `make docs` generates it from the code.
The variables and their units are in [variables and keys](reference.md#variables).

Times are in UTC. Where a column is marked ±, two more columns, ending in `_low` and `_high`, hold its 95%
interval. A view that has a history shows only the latest results, and `<view>_history` shows all of them.
Both also have the columns `run_id` and `result_id`."""


def markdown() -> str:
    lines = [_INTRODUCTION]
    for name, relation in sorted(relations().items()):
        history = " Has a history." if isinstance(relation, Table) and relation.is_result else ""
        lines += [
            f"\n## {name}\n",
            f"{relation.description}.{history}\n",
            "| Column | Type | Meaning |",
            "|---" * 3 + "|",
        ]
        for column in relation.columns:
            if " end of the 95% interval of `" not in column.description:
                has_interval = any(
                    f"95% interval of `{column.name}`" in c.description for c in relation.columns
                )
                meaning = column.description.replace("|", "\\|")
                lines.append(f"| `{column.name}`{' ±' * has_interval} | {column.type} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(markdown(), end="")
