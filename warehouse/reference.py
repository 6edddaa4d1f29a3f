"""The tables of variables and of the project file's keys. `make docs` writes them to docs/reference.md.

A key's description is the docstring under its field. If that ends in "Default: ...", those words are shown
in place of the field's own default.
"""

import ast
import inspect
import json
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal, get_args, get_origin

from .project import Project
from .project.benchmark import Benchmark
from .project.conditionals import Conditionals, Satellite
from .project.datasets import FORMATS, SERVICES, Dataset, Series, Sites, TableKeys
from .project.drought import Drought, Map
from .project.models import Model
from .project.monitoring import Alerts, Verdicts
from .project.providers import ProviderKeys
from .project.schedules import Schedules
from .project.section import Section
from .project.sensitivity import Experiment
from .project.variables import VariableKeys
from .variables import BUILT_IN, Variable

_INTRODUCTION = """# Variables and keys

This page lists every variable that landaudit knows, and every key of [the project file](project-file.md).
`make docs` generates it from the code.

## Variables

A variable is stored in the unit below, whatever unit its file has. A sum is the amount over the value's
interval. Observations outside the plausible range are [flagged](quality-control.md). Information is counted
in [bins](targets.md#bins), whose width is given for one day if the variable is a sum. Where no width is
given, it is chosen from the observations.
"""
_DATASETS = "`[observations.NAME]`, `[forcing.NAME]`, `[models.NAME]` and `[satellite.NAME]`"
_ALSO = "It also takes the keys of [a dataset](#datasets)."
_TABLES = "It also takes the keys for [tables](#tables)."
_PARTS: list[tuple[str, str, list[type[Section]]]] = [
    ("Top level", "Write these keys above the first section of the file.", [Project]),
    ("`[benchmark]`", "See [targets](targets.md) and [the split](benchmark.md).", [Benchmark]),
    ("`[sites]`", f"See [your data](your-data.md) and [basins](basins.md). {_TABLES}", [Sites]),
    (
        "Datasets",
        f"These keys are for {_DATASETS}. See [your data](your-data.md). Datasets and `[parameters.NAME]` "
        "also take the keys of the next two tables. Of this one, `[parameters.NAME]` takes only `path`, "
        "`format`, `service` and `exclude`.",
        [Dataset, Series],
    ),
    ("Tables", "See [your data](your-data.md#tables).", [TableKeys]),
    (
        "Grids and services",
        "See [gridded data](gridded-data.md) and [services](services.md). `variables` and `stamp` are for "
        "tables too.",
        [ProviderKeys],
    ),
    ("`[models.NAME]`", f"Each such section is one version of a model. {_ALSO}", [Model]),
    ("`[variables.NAME]`", "See [your own variables](targets.md#your-own-variables).", [VariableKeys]),
    ("`[verdicts]`", "See [verdicts](verdicts.md).", [Verdicts]),
    ("`[alerts]`", "See [trends and alerts](trends-and-alerts.md).", [Alerts]),
    ("`[schedules]`", 'Each is a [cron line](operations.md#schedules). `""` turns it off.', [Schedules]),
    ("`[drought]`", "See [drought and maps](drought.md).", [Drought]),
    ("`[map]`", "See [maps of the grid](drought.md#maps-of-the-grid).", [Map]),
    ("`[sensitivity.NAME]`", f"See [sensitivity](sensitivity.md). {_TABLES}", [Experiment]),
    ("`[satellite.NAME]`", f"See [conditionals](conditionals.md). {_ALSO}", [Satellite]),
    ("`[conditionals]`", "See [conditionals](conditionals.md).", [Conditionals]),
]
_CHOICES = {"format": FORMATS, "service": SERVICES}
_SCORED = {"target": "yes", "weather": "if in `targets`", "other": "no"}


def markdown() -> str:
    headings = ("Name", "Meaning", "Unit", "Plausible range", "Over time", "Scored", "Bin width")
    parts = [_INTRODUCTION, _table(headings, map(_variable_row, BUILT_IN.values()))]
    for title, introduction, sections in _PARTS:
        rows = [row for section in sections for row in _key_rows(section)]
        parts += [f"## {title}\n", f"{introduction}\n", _table(("Key", "Default", "Meaning"), rows)]
    return "\n".join(parts)


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (headings, *rows)]
    lines.insert(1, " | ".join(["---"] * len(headings)))
    return "".join(f"| {line} |\n" for line in lines)


def _variable_row(variable: Variable) -> tuple[str, ...]:
    bins = f"{variable.bin_width:g}" if variable.bin_width and variable.role != "other" else ""
    return (
        f"`{variable.name}`",
        variable.description,
        variable.unit,
        f"{variable.lowest:g} to {variable.highest:g}",
        "sum" if variable.is_sum else "mean",
        _SCORED[variable.role],
        f"{bins}, widening from {variable.bins_widen_from:g}" if variable.bins_widen_from else bins,
    )


def _key_rows(section: type[Section]) -> Iterator[tuple[str, ...]]:
    """One for each key that the class itself declares."""
    descriptions = _docstrings(section)
    for name in inspect.get_annotations(section):
        field = section.model_fields.get(name)
        if field is None or any(map(_is_section, _within(field.annotation))):
            continue
        if name not in descriptions:
            raise ValueError(f"{section.__name__}.{name} needs a docstring, which describes it to users")
        meaning, _, default = descriptions[name].partition(" Default: ")
        if not default and not field.is_required():
            value = field.get_default(call_default_factory=True)
            default = "not set" if value in (None, (), {}) else f"`{json.dumps(value)}`"
        literals = [its for its in _within(field.annotation) if get_origin(its) is Literal]
        choices = _CHOICES.get(name) or [choice for literal in literals for choice in get_args(literal)]
        if len(choices) > 1:
            meaning += f" The choices are {', '.join(f'`{choice}`' for choice in choices)}."
        yield f"`{name}`", default.removesuffix(".") or "needed", meaning


def _docstrings(section: type[Section]) -> dict[str, str]:
    """Pydantic could gather these too, but every command would then wait for it to read the source."""
    (declaration,) = ast.parse(inspect.getsource(section)).body
    assert isinstance(declaration, ast.ClassDef)
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(below.value).split())
        for field, below in pairwise(declaration.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _within(annotation: Any) -> list[Any]:
    return [annotation, *(inner for part in get_args(annotation) for inner in _within(part))]


def _is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Section)


if __name__ == "__main__":
    print(markdown(), end="")
