"""Where two gridded versions differ, for the pages Compare and Drought."""

from typing import Any

import polars as pl

from ...analysis.drought import unseen_sentence
from .. import markup, words
from ..canvas import Canvas
from ..figures.grids import grid_map
from ..figures.lines import Curve, curves
from ..store import Store, named, target_options

Row = dict[str, Any]

_MEASURES = {
    "mean_difference": ("Mean difference", "The new version less the old. Blue is higher, and red lower."),
    "rms_difference": ("RMS difference", "The usual size of a day's difference."),
    "anomaly_correlation": ("Anomaly correlation", "It is 1 where the two versions rise and fall together."),
    "category_differs": ("Days in another drought category", "As a share of the days that have a category."),
}
_OF_PAIR = "where baseline = ? and model = ? and target = ?"
_MOST_POINTS = 400


def draw_grid(canvas: Canvas, store: Store, new: str, old: str | None = None) -> None:
    """The stored maps of `new`, if there are any. The rest of the page compares it with `old`."""
    summaries = store.sql("from map_summaries where model = ?", new)
    if summaries.is_empty():
        return
    for target in canvas.each("mapped", "On the grid", target_options(summaries["target"])):
        row = summaries.filter(target=target).row(0, named=True)
        if old not in (None, row["baseline"]):
            canvas.note(f"The stored map is against {row['baseline']}, and not against {old}.")
        _headline(canvas, row)
        if not row["n_changed_cells"]:
            continue
        names = [name for name in _MEASURES if name != "category_differs" or row[name] is not None]
        measure = canvas.choose("cells", "Map of", {name: _MEASURES[name][0] for name in names})
        with canvas.row():
            _map(canvas, store, row, measure)
            meaning = "The RMS difference, only in cells that are neither near a station nor like one."
            with canvas.card("What no station sees", meaning):
                cells = _cells(store, row, "if(is_unseen, rms_difference, null)")
                if cells["value"].count():
                    title = f"RMS difference ({words.unit(target)})"
                    canvas.figure(grid_map(cells, store.placed(), title, "amounts", 310))
                else:
                    canvas.note("Every cell is near a station or like one.")
        canvas.note(f"Dots are stations. The file {row['file']} has every cell, and each season.")


def draw_drought_grid(canvas: Canvas, store: Store, target: str) -> None:
    """Where the category changes, and the area in drought by both versions."""
    summaries = store.sql("from map_summaries where target = ? and category_differs is not null", target)
    if summaries.is_empty():
        return
    for new in canvas.each("gridded", "Gridded version", named(store.in_order(summaries)["model"])):
        row = summaries.filter(model=new).row(0, named=True)
        _headline(canvas, row)
        areas = store.sql(f"from map_areas {_OF_PAIR} order by date", row["baseline"], new, target)
        with canvas.row():
            _map(canvas, store, row, "category_differs")
            with canvas.card(
                "Area in drought", "The share of the grid in D1 or worse, and dotted in D3 or worse."
            ):
                lines = []
                for name in (row["baseline"], new):
                    days, look = _thinned(areas.filter(version=name)), store.look(name)
                    lines.append(Curve(name, days, "d1", look._replace(dash="solid"), 1.4))
                    lines.append(Curve(f"{name}, D3+", days, "d3", look._replace(dash="dot"), 1))
                canvas.figure(curves(lines, "date", "Date", "Share of the area", yaxis={"tickformat": ".0%"}))


def _thinned(areas: pl.DataFrame) -> pl.DataFrame:
    """Means of a few days each, with gaps left open."""
    every = f"{-(-len(areas) // _MOST_POINTS) or 1}d"
    means = areas.group_by_dynamic("date", every=every).agg(pl.col("d1", "d3").mean())
    return means.upsample("date", every=every)


def _headline(canvas: Canvas, row: Row) -> None:
    headline = (
        f"On the grid, {row['model']} differs from {row['baseline']} in {row['n_changed_cells']:,} of "
        f"{words.count(row['n_cells'], 'cell')}, from {words.day(row['first'])} to {words.day(row['last'])}."
    )
    tone: markup.Tone = "warning" if (row["unseen_share"] or 0) > 0.5 else "plain"
    canvas.html(markup.banner(tone, headline, unseen_sentence(row)))


def _map(canvas: Canvas, store: Store, row: Row, measure: str) -> None:
    title, meaning = _MEASURES[measure]
    unit = words.unit(row["target"]) if measure.endswith("difference") else None
    label = f"{title} ({unit})" if unit else "Share of days" if measure == "category_differs" else title
    with canvas.card(title, meaning):
        scale = "gains" if measure == "mean_difference" else "amounts"
        canvas.figure(grid_map(_cells(store, row, measure), store.placed(), label, scale, 310))


def _cells(store: Store, row: Row, value: str) -> pl.DataFrame:
    query = f"select latitude, longitude, {value} as value from map_cells {_OF_PAIR}"
    return store.sql(query, row["baseline"], row["model"], row["target"])
