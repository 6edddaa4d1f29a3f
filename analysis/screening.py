"""What the command, the dashboard and the report say about the screened parameters."""

import json
from collections.abc import Mapping
from typing import Any

from ..warehouse.project import Project

SELECTED_BY_TARGET = """select experiment, target, string_agg(parameter, ', ' order by rank, parameter)
    as selected from sensitivity_selection where is_selected group by all order by experiment, target"""

ABOUT_GROUPS = (
    "Names joined by + are one group, since their effects cannot be told apart. In a selected group at least "
    "one member matters, and the others may not."
)
WITHOUT_AN_EMULATOR = (
    "Running a model with chosen parameter values needs no emulator, and works at a single station."
)


def outcome(row: Mapping[str, Any]) -> str:
    """Why a row of `sensitivity_selection` is selected, or not."""
    if row["is_selected"]:
        return "selected"
    if row["refit_share"] is None or row["refit_share"] == 1:
        return "smaller effect"
    return f"held in only {row['refit_share']:.0%} of refits" if row["refit_share"] else "no clear effect"


def own_model_section(project: Project) -> str:
    """An example for the project file, for a model that its user runs."""
    name = _unused("my-model", project)
    return f"[sensitivity.{name}]\nparameters = {{ porosity = [0.35, 0.5], rsmin = [35, 300] }}"


def built_in_sections(project: Project) -> str | None:
    """What to add to the project file to screen the built-in model; None if there is no weather for it."""
    # The likelihood takes many minutes at an hourly step, and the selection does not depend on it.
    section = f"[sensitivity.{_unused('built-in', project)}]\nlikelihood_sites = []\nmodel = "
    for name, model in project.models.items():
        if model.run:
            return section + json.dumps(name, ensure_ascii=False)
    if not project.forcing:
        return None
    name, forcing = _unused("sac-sma", project), json.dumps(next(iter(project.forcing)), ensure_ascii=False)
    return f'[models.{name}]\nrun = "sac-sma"\nforcing = {forcing}\n\n{section}"{name}"'


def _unused(name: str, project: Project) -> str:
    taken = {*project.sensitivity, *project.models, *project.forcing, *project.parameters}
    while name in taken:
        name += "-2"
    return name
