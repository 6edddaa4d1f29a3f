"""`landaudit score`."""

import gc
import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ...analysis.wording import NAT
from ...warehouse.errors import UsageError
from ..skill import show_ranking, show_skill
from ..terminal import complain, say
from ..verdicts import exit_code, show_judged

_TABLES = ("summary", "skill", "verdicts", "metrics", "ranking", "gaps")
_KEY = "KEY=VALUE"


def score(
    observed: Annotated[
        str, typer.Argument(metavar="OBSERVED", help="The observations: a file, folder or quoted glob.")
    ],
    models: Annotated[
        list[str],
        typer.Argument(metavar="MODEL...", help="Each version's output. The first is the baseline."),
    ],
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Score only this variable. Default: all shared ones."),
    ] = None,
    step: Annotated[
        str | None, typer.Option(help="1h, 3h or 1d. Default: the coarsest of the files.")
    ] = None,
    observed_keys: Annotated[
        list[str] | None,
        typer.Option("--observed", metavar=_KEY, help="A project-file key for reading the observations."),
    ] = None,
    model_keys: Annotated[
        list[str] | None,
        typer.Option("--model", metavar=_KEY, help="A project-file key for reading the models."),
    ] = None,
    sites: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A sites table, if a gridded model needs the stations' positions."),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a report, as one HTML file.")
    ] = None,
    output_format: Annotated[
        Literal["text", "json"], typer.Option("--format", help="How to print it.")
    ] = "text",
) -> None:
    """Score model files against observations, without a project.

    Exits 3 if any version is worse than the first or mixed, else 4 if any has too little data, else 0.
    """
    keys: dict[str, Any] = {
        "observed_keys": _keys(observed_keys or []),
        "model_keys": _keys(model_keys or []),
    }
    gc.disable()  # most of this short command is imports, which the collector only slows
    try:
        from ...dashboard.evaluation import Evaluation
        from ...tasks.evaluation.files import match_files

        matched = match_files(observed, models, **keys, sites=sites, targets=target or (), step=step)
    finally:
        gc.freeze()
        gc.enable()
    result = Evaluation(*matched)
    if output_format == "json":
        tables = {name: getattr(result, name).to_dicts() for name in _TABLES}
        print(json.dumps(tables | {"notes": result.notes}, default=str))
    else:
        show_skill(result.summary)
        for line in result.warnings():
            say(line, "yellow")
        if len(models) > 2:
            show_ranking(result.ranking)
        show_judged(result.verdicts)
        for line in [*result.notes, NAT]:
            say(line)
    if report:
        (say if output_format == "text" else complain)(f"The report is in {result.write_report(report)}.")
    verdicts = result.verdicts
    if len(models) > 1:
        is_judged = verdicts["model"].n_unique() == len(models) - 1
        raise typer.Exit(exit_code([*verdicts["verdict"], *["too little data"] * (not is_judged)]))


def _keys(assignments: list[str]) -> dict[str, Any]:
    """Each is a line of TOML, whose text may go without quotes."""
    lines = []
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        try:
            tomllib.loads(assignment)
            lines.append(assignment)
        except tomllib.TOMLDecodeError:
            lines.append(f"{key} = {json.dumps(value.strip(), ensure_ascii=False) if value else ''}")
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"Give each key once, as {_KEY}, such as stamp=end ({error}).") from None
