"""The Uncertainty page's view of a version beside the regressions and the simple benchmarks."""

import math

import numpy as np
import polars as pl

from .. import markup, words
from ..canvas import Canvas
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.densities import histogram
from ..figures.style import GREY, faded
from ..store import Store
from .absences import why_no_attribution, why_no_regression

_MOST_ROWS = 600_000
_PREDICTORS = {
    "model": (
        "simulated",
        "Simulated",
        "The narrower the cloud, the more the model tells of the observations.",
    ),
    "forcing": (
        "site_prediction",
        "Per-station regression",
        "This regression predicts from the forcing, at a station that it was trained on.",
    ),
    "parameter": (
        "pooled_prediction",
        "Pooled regression",
        "This regression predicts from the forcing and the parameters, and is trained on many stations.",
    ),
}
_CELLS = """select {observed} as observed, {cells}, count(*) as n
    from pairs where model = $1 and target = $2 and {stations} group by grouping sets ({sets})"""


def draw_benchmarks(canvas: Canvas, store: Store, model: str, target: str) -> None:
    held_out, which = _held_out_cells(store, model, target)
    in_sample = store.sql("from paper_histograms where model = ? and target = ?", model, target)
    methods = {"held-out": ("Held out", held_out), "paper": ("In-sample", in_sample)}
    options = {method: label for method, (label, cells) in methods.items() if len(cells)}
    if options:
        method = canvas.choose("method", "Densities", options) if len(options) > 1 else next(iter(options))
        _densities(canvas, store, model, target, methods[method][1])
        canvas.note(which if method == "held-out" else _in_sample_note(store, model, target))
    _ladder(canvas, store, model, target)


def _held_out_cells(store: Store, model: str, target: str) -> tuple[pl.DataFrame, str]:
    """Counts of observed against each predictor, and which steps they count. A large record is sampled."""
    counts = store.sql(
        "select site, n from skill where model = ? and target = ? order by site", model, target
    )
    sites = counts["site"].gather_every(math.ceil(max(counts["n"].sum(), 1) / _MOST_ROWS))
    bins = store.bins(target)
    middle = "(floor({} / $3) + 0.5) * $3"
    if k := bins.widen_from:
        middle = f"{k} * sinh({middle.format(f'{k} * asinh({{}} / {k})')} / {k})"
    query = _CELLS.format(
        observed=middle.format("observed"),
        cells=", ".join(
            f"{middle.format(column)} as {name}_cell" for name, (column, *_) in _PREDICTORS.items()
        ),
        sets=", ".join(f"(1, {name}_cell)" for name in _PREDICTORS),
        stations=f"site in ({', '.join(f'${4 + i}' for i in range(len(sites))) or 'null'})",
    )
    wide = store.sql(query, model, target, bins.width, *sites)
    cells = wide.unpivot(
        index=["observed", "n"], variable_name="predictor", value_name="predicted"
    ).drop_nulls()
    which = (
        "every station"
        if len(sites) == len(counts)
        else f"{len(sites)} of the {len(counts)} stations, evenly picked"
    )
    note = f"The densities count the steps of {which}."
    if cells["predictor"].n_unique() > 1:
        note += " No regression saw the values that it predicts here."
    return cells.with_columns(pl.col("predictor").str.strip_suffix("_cell")), note


def _in_sample_note(store: Store, model: str, target: str) -> str:
    note = "These regressions were fitted to the very values that they predict."
    for row in store.sql("from paper_checks where model = ? and target = ?", model, target).to_dicts():
        values = (words.number(row[f"{name}_anomaly_correlation"], 2) for name in _PREDICTORS)
        note += f" Mean anomaly correlations, in the same order: {', '.join(values)}."
    return note


def _densities(canvas: Canvas, store: Store, model: str, target: str, cells: pl.DataFrame) -> None:
    bins, unit = store.bins(target), words.unit(target)
    values, weights = (
        np.concatenate([cells[a], cells[b]]) for a, b in (("observed", "predicted"), ("n", "n"))
    )
    low, high = np.quantile(bins.evened(values), [0.0002, 0.9998], weights=weights, method="inverted_cdf")
    span = (float(low - bins.width), float(high + bins.width))
    with canvas.row():
        for name, (_, label, meaning) in _PREDICTORS.items():
            with canvas.card(model if name == "model" else label, meaning):
                if (own := cells.filter(predictor=name)).is_empty():
                    canvas.note(
                        markup.with_code(why_no_regression(store, model, target, name == "parameter"))
                    )
                    continue
                colour = store.look(model).colour if name == "model" else GREY
                canvas.figure(histogram(own, bins, span, colour, (f"{label} ({unit})", f"Observed ({unit})")))


def _ladder(canvas: Canvas, store: Store, model: str, target: str) -> None:
    query = "from ladder where model = ? and target = ? order by benchmark_nats nulls last, rung"
    ladder = store.sql(query, model, target)
    meaning = (
        "These are simple benchmarks, scored on values that they never saw. The one with the least "
        "information is at the top. A model ought to beat each of them."
    )
    if ladder.is_empty():
        with canvas.card("The benchmark ladder", meaning):
            canvas.note(markup.with_code(why_no_attribution(store, model, target)))
        return
    labels = [words.capital(name) for name in ladder["benchmark"]]
    with canvas.row():
        with canvas.card("The benchmark ladder", meaning):
            groups = [
                Estimates("Benchmark", ladder, "benchmark_nats", faded(GREY, 0.5)),
                # The version's information has its one interval higher on the page, from all of its steps.
                Estimates(model, ladder.select("model_nats"), "model_nats", store.look(model).colour),
            ]
            canvas.figure(bars.bars(labels, groups, "Information (nats)"))
        with canvas.card(
            f"{model} against each benchmark",
            "Each number is the model's score minus the benchmark's, with its 95% interval. "
            "The last column goes by information, not by RMSE.",
        ):
            rows = (
                [
                    label,
                    markup.estimate(row, "difference_nats", 2, signed=True),
                    markup.estimate(row, "difference_rmse", signed=True),
                    row["outcome"] and markup.state(row["outcome"]),
                ]
                for label, row in zip(labels, ladder.to_dicts(), strict=True)
            )
            headings = ["Benchmark", "Information (nats)", words.QUANTITIES["rmse"].axis(target), "The model"]
            canvas.html(markup.table(headings, rows))
