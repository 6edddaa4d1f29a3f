"""A target's rows of `ranking`, as a table and as a figure."""

from collections.abc import Callable

import plotly.graph_objects as go
import polars as pl
from markupsafe import Markup

from ..analysis.wording import RANKING_NOTE, ranks_by_version
from . import markup, words
from .figures import bars
from .figures.style import Look


def ranking_table(rows: pl.DataFrame) -> Markup:
    ranks = ranks_by_version(rows)
    notes = rows["note"].drop_nulls().unique(maintain_order=True).to_list()
    if not ranks:
        return markup.join(map(markup.note, notes))
    headings = ["Version", *(words.QUANTITIES[metric].label for metric in next(iter(ranks.values())))]
    cells = ([model, *map(markup.figures, its.values())] for model, its in ranks.items())
    basis = RANKING_NOTE.format(stations=words.count(int(rows["n_sites"].drop_nulls()[0]), "station"))
    return markup.join([markup.table(headings, cells), *map(markup.note, [basis, *notes])])


def ranking_figure(rows: pl.DataFrame, metric: str, look: Callable[[str], Look]) -> go.Figure:
    rows = rows.filter(metric=metric).sort("rank", "model")
    quantity, models = words.QUANTITIES[metric], rows["model"].to_list()
    values = bars.Estimates(quantity.label, rows, "value", [look(model).colour for model in models])
    over = "over all stations" if metric.endswith("information") else "mean over stations"
    return bars.dots(models, [values], f"{quantity.heading(rows['target'][0])}, {over}", shapes=[])
