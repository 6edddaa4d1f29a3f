"""The mark on a page whose results do not match the data or the project file."""

from ..analysis.operations import out_of_date_sentences
from . import markup
from .canvas import Canvas, Page
from .store import Store

_SCORES = ("simulate", "benchmark", "monitor")
_STAGES = {
    "overview": _SCORES,
    "uncertainty": (*_SCORES, "split", "paper", "attribution"),
    "sensitivity": ("sensitivity",),
    "conditionals": ("conditionals",),
    "operations": None,
    "provenance": None,
    "sql": None,
}
"""The stages whose results a page shows; None for all."""


def mark_out_of_date(canvas: Canvas, store: Store, page: Page) -> None:
    stages = _STAGES.get(page.path, (*_SCORES, "split", page.path))
    sentences = store.recall(
        ("out of date", stages), lambda: out_of_date_sentences(store.snapshot, store.project, stages)
    )
    if sentences:
        is_busy = store.writing_run is None and "running" in store.runs["status"]
        remedy = "A run is under way." if is_busy else "`landaudit run` brings them up to date."
        detail = markup.with_code(" ".join([*sentences, remedy]))
        canvas.html(markup.banner("warning", "Some results are out of date", detail))
