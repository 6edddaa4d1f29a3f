"""The stages, and the order in which commands and schedules run them.

A stage is the function `NAME(run)` in the module `NAME` of this package. It is loaded when its turn comes.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..warehouse.project import Project

DATA = ("changes", "sites", "parameters")
"""The tables of which one is written whenever a project's data changes."""
SCORES = ("monthly_scores",)


@dataclass(frozen=True)
class Stage:
    description: str
    reads: tuple[str, ...] = ()
    """Once another stage has written to one of these tables, this one is out of date until it has run."""
    results: tuple[str, ...] = ()
    """The names under which it publishes results, besides its own."""
    is_wanted: Callable[[Project], bool] = lambda project: True
    """If not, and it has no results to withdraw, it is left out."""
    keeps_old_results: bool = False
    """A result that it fails to compute again stays, so the stage is then still out of date."""
    commits: bool = True
    """False if readers should see its work only together with that of the next stage."""


STAGES = {
    "ingest": Stage("Take in what is new or revised.", commits=False),
    "simulate": Stage(
        "Run the versions of the built-in model.",
        DATA,
        is_wanted=lambda project: any(model.run for model in project.models.values()),
        commits=False,
    ),
    "benchmark": Stage("Score each version against the observations.", DATA, commits=False),
    "monitor": Stage(
        "Give verdicts, and follow trends.", DATA + SCORES, ("comparisons", "trends", "ranking")
    ),
    "alerts": Stage("Raise, clear and send alerts."),
    "split": Stage(
        "Find whether the forcing, the parameters or the structure limits each version.",
        SCORES,
        ("training",),
        commits=False,
    ),
    "paper": Stage(
        "Repeat the in-sample recipe of Nearing et al. (2016).",
        DATA,
        is_wanted=lambda project: "paper" in project.benchmark.methods,
        keeps_old_results=True,
    ),
    "attribution": Stage("Find which inputs carry the information.", SCORES),
    "sensitivity": Stage("Find which parameters matter.", DATA, keeps_old_results=True),
    "conditionals": Stage(
        "Fit what a station would measure, given a satellite's or a model's value.",
        DATA,
        keeps_old_results=True,
    ),
    "drought": Stage(
        "Rank each day for drought, and score and compare the categories.",
        DATA,
        ("drought skill", "drought comparisons"),
        is_wanted=lambda project: project.drought is not None,
    ),
    "maps": Stage("Map where gridded versions differ.", is_wanted=lambda project: project.map is not None),
    "report": Stage("Write the report into the project's folder `reports`."),
}

# A new version's verdict is stored and sent before any slow stage begins.
_VERDICTS = ["ingest", "simulate", "benchmark", "monitor", "alerts"]
# The split fills further columns of the verdicts and trends.
_SPLIT = [*_VERDICTS, "split", "monitor"]
EVERYTHING = [*_SPLIT, "paper", "attribution", "sensitivity", "conditionals", "drought", "maps", "alerts"]
SCHEDULED = {
    "daily": [*_SPLIT, "attribution", "drought", "alerts"],
    "retrain": [*_SPLIT, "paper", "attribution", "drought", "maps", "report", "alerts"],
    "sensitivity": ["ingest", "simulate", "sensitivity", "alerts"],
    "conditionals": ["ingest", "simulate", "conditionals", "alerts"],
}
