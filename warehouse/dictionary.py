"""The data dictionary, from the declarations. `make docs` writes it to docs/data-dictionary.md."""

from .schema import Table, relations
from .variables import VARIABLES

_INTRODUCTION = """# Data dictionary

Generated from the schema by `make docs`. Times are UTC. Where a quantity is marked ±, the columns
`_low` and `_high` hold its 95% interval. A view with a history shows the latest result of each subject;
`<view>_history` shows all of them, and both have `run_id` and `result_id`.
"""


def markdown() -> str:
    lines = [
        _INTRODUCTION,
        "## Variables\n",
        "| Name | Meaning | Unit | Plausible range | Over time |",
        "|---" * 5 + "|",
    ]
    lines += [
        f"| `{v.name}` | {v.description} | {v.unit} | {v.lowest:g} to {v.highest:g} | "
        f"{'sum' if v.is_sum else 'mean'} |"
        for v in VARIABLES.values()
    ]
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
