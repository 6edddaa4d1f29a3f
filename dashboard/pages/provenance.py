"""The report's last section: the run, the data versions and the settings behind its numbers."""

from ...warehouse.parameters import parameters_version
from .. import markup, words
from ..canvas import Canvas, Page
from ..store import Store

# Other sections may hold addresses, commands or credentials, and a report gets passed round.
_SECTIONS = ("benchmark", "verdicts", "conditionals")


def draw(canvas: Canvas, store: Store) -> None:
    project, run = store.project, store.last_run or {}
    with canvas.row():
        with canvas.card(
            "Data versions",
            "The version of a series is the last run that changed it. That of a parameter table is a short "
            "code made from its values.",
        ):
            versions = store.sql(
                """select dataset, max(run_id)::text, sum(n_added)::bigint, sum(n_revised)::bigint,
                    coalesce(sum(n_withdrawn), 0)::bigint
                from changes where list_contains(?::text[], dataset) group by 1 order by 1""",
                tuple(project.series),
            )
            sets = [
                (name, parameters_version(store.snapshot, name), None, None, None)
                for name in project.parameters
            ]
            listed = [
                (name, version and version[:8], *counts) for name, version, *counts in versions.rows() + sets
            ]
            canvas.html(markup.table(["Dataset", "Version", "Values added", "Revised", "Withdrawn"], listed))
        with canvas.card(
            "Settings",
            "The step, the baseline and the margins are those of the results. The other settings are from "
            "the project file, as it stood when this report was written.",
        ):
            rows = (
                [
                    markup.code(f"{section}.{key}"),
                    ", ".join(map(str, value)) if isinstance(value, list) else str(value),
                ]
                for section in _SECTIONS
                for key, value in getattr(project, section).model_dump(mode="json", exclude_none=True).items()
            )
            canvas.html(markup.table(["Key", "Value"], rows))
    if project.models:
        with canvas.card(
            "Versions", "The project file gives these inputs and this structure for each version."
        ):
            made = (
                [
                    markup.chip(name, store.look(name)),
                    model.forcing,
                    model.parameters,
                    model.structure or model.run,
                ]
                for name, model in project.models.items()
            )
            canvas.html(markup.table(["Version", "Forcing", "Parameters", "Structure"], made))
    meaning = (
        f"This report shows run {run['run_id']} ({run['command']}), begun {words.moment(run['started'])} "
        f"under landaudit {run['code_version']}. "
        "A result is kept from an earlier run as long as its data, settings and method stay the same. "
        "Its fingerprint is a short code made from those. The view current_results lists them in full."
    )
    with canvas.card("Run and results", meaning):
        results = store.sql(
            """select stage, array_to_string(subject, ', '), run_id::text, fingerprint from current_results
            order by all"""
        )
        table = markup.table(["Stage", "Subject", "Computed by run", "Fingerprint"], results.rows())
        canvas.html(markup.folded(words.count(len(results), "result"), table))


PAGE = Page(
    "Provenance", "history", "The run, the data versions and the settings behind these numbers.", draw
)
