"""The mark on a page whose results do not match the data or the project file."""

from ..analysis.operations import out_of_date_sentences
from . import markup
from .canvas import Canvas, Page
from .store import Store

_SCORES = ("simulate", "benchmark", "monitor")
_STAGES = {
    "summary": (*_SCORES, "split", "sensitivity"),
    "overview": _SCORES,
    "uncertainty": (*_SCORES, "split", "paper", "attribution"),
    "sensitivity": ("sensitivity",),
    "conditionals": ("conditionals",),
    "operations": None,
    "provenance": None,
    "sql": None,
}
"""The stages whose results a page shows; None for all."""


def out_of_date(store: Store, stages: tuple[str, ...] | None) -> list[str]:
    return store.recall(
        ("out of date", stages), lambda: out_of_date_sentences(store.snapshot, store.project_file, stages)
    )


def mark_out_of_date(canvas: Canvas, store: Store, page: Page) -> None:
    if not (sentences := out_of_date(store, _STAGES.get(page.path, (*_SCORES, "split", page.path)))):
        return
    if store.is_earlier:
        remedy = "This report is of an earlier run, and shows the results as that run left them."
    elif store.writing_run is None and "running" in store.runs["status"]:
        remedy = "The results are shown as they were stored. A run is under way."
    else:
        remedy = "The results are shown as they were stored. A run is due: start `landaudit run`."
    detail = markup.with_code(" ".join([*sentences, remedy]))
    canvas.html(markup.banner("warning", "Some results are out of date", detail))
