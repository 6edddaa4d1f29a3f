"""The report's first page: the findings, for a reader who goes no further."""

import polars as pl

from ...analysis import screening
from ...analysis.wording import NAT
from .. import markup, words
from ..canvas import Canvas, Page
from ..store import Store, target_options
from . import overview
from .calibration import wrapping

_MOST_VERSIONS = 3
_MOST_EXPERIMENTS = 3


def draw(canvas: Canvas, store: Store) -> None:
    verdicts = overview.latest_verdicts(store)
    overview.draw_standing(canvas, store, verdicts)
    if len(verdicts):
        _advice(canvas, store, verdicts)
    if len(own := store.held_out.filter(model=store.project.baseline)):
        with canvas.card(f"Where {store.project.baseline} loses information"):
            said = {row["target"]: [row["summary"], row["warning"]] for row in own.to_dicts()}
            rows = (
                (title, markup.join(said[target], " "), "") for target, title in target_options(said).items()
            )
            canvas.html(markup.entries(rows))
    _calibration(canvas, store)
    canvas.note(NAT)


def _advice(canvas: Canvas, store: Store, verdicts: pl.DataFrame) -> None:
    by_version = sorted(
        verdicts.partition_by("model"), key=lambda its: min(map(overview.SEVERITY.index, its["verdict"]))
    )
    shown = by_version[:_MOST_VERSIONS]
    rest = (
        f"These are {len(shown)} of {len(by_version)} versions, worse ones first. The Overview has them all."
    )
    with canvas.card("What to do next", rest * (len(shown) < len(by_version))):
        canvas.html(markup.entries(overview.verdict_entry(canvas, store, its) for its in shown))


def _calibration(canvas: Canvas, store: Store) -> None:
    if (selected := store.sql(screening.SELECTED_BY_TARGET)).is_empty():
        return
    shown = selected.head(_MOST_EXPERIMENTS)
    rest = f" These are {len(shown)} of the {len(selected)} results. The Sensitivity section has them all."
    with canvas.card(
        "Parameters to calibrate", "The most important come first." + rest * (len(shown) < len(selected))
    ):
        rows = ([name, words.title(target), wrapping(names)] for name, target, names in shown.rows())
        canvas.html(markup.table(["Experiment", "Target", "Parameters"], rows))


PAGE = Page("Summary", "summarize", "The main findings. The later sections give the evidence.", draw)
