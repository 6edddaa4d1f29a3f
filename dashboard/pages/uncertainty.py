"""Does the missing information lie in the forcing, the parameters or the structure?"""

from typing import Any

import plotly.graph_objects as go
import polars as pl
from markupsafe import Markup

from ...analysis.shares import SHARES, share_with_bound
from ...analysis.wording import listed
from ...lib.benchmark.folds import FEWEST_SITES
from .. import markup, words
from ..canvas import Canvas, Page
from ..figures import bars
from ..figures.bars import Estimates
from ..figures.style import GREY, faded
from ..store import Store, named, target_options
from .benchmarks import draw_benchmarks
from .inputs import draw_inputs
from .overview import NO_BENCHMARK

Row = dict[str, Any]

_VIEWS = {"split": "The split", "benchmarks": "Benchmarks", "inputs": "Inputs"}
_SOURCES = {
    "forcing": ("Forcing", "What is lost because the weather that drove the model is wrong."),
    "parameter": ("Parameters", "What is lost because a place is known only through its parameters."),
    "structure": (
        "Structure",
        "What the inputs hold and the model does not use. A steady bias in an input also shows here.",
    ),
}
_BUDGET = {
    "Structure": ("structure_share", GREY, False),
    "Parameters": ("parameter_share", faded(GREY, 0.65), False),
    "Forcing": ("forcing_share", faded(GREY, 0.35), False),
    "Unresolved": ("unresolved_share", faded(GREY, 0.5), True),
    "Noise": ("noise_share", faded(GREY, 0.12), False),
}
_QUANTITIES = {
    "entropy_nats": "Observations, H(z)",
    "signal_nats": "Without noise and drift",
    "forcing_nats": "Forcing, I(z;u)",
    "parameter_nats": "With parameters, I(z;u,θ)",
    "model_nats": "Model, I(z;y)",
}


def draw(canvas: Canvas, store: Store) -> None:
    results = store.in_order(store.sql("from efficiencies order by method, model"))
    if results.is_empty():
        canvas.empty("No version has been benchmarked.", condition=NO_BENCHMARK)
        return
    for target in canvas.each("target", "Target", target_options(results["target"])):
        its = results.filter(target=target)
        model = canvas.choose("version", "Version in detail", named(its["model"]), store.project.baseline)
        for view in canvas.each("view", "View", _VIEWS, as_tabs=True):
            if view == "split":
                _draw_split(canvas, store, its, model)
            else:
                (draw_benchmarks if view == "benchmarks" else draw_inputs)(canvas, store, model, target)


def _draw_split(canvas: Canvas, store: Store, results: pl.DataFrame, model: str) -> None:
    rows = results.unique("model", keep="first", maintain_order=True)  # held out, where there is both
    own = rows.filter(model=model).row(0, named=True)
    canvas.html(markup.banner("plain", model, f"{own['summary']} {own['note'] or ''}"))
    for name, warning in rows.drop_nulls("warning")["model", "warning"].rows():
        canvas.html(markup.banner("warning", f"The result for {name} is in doubt", warning))
    _shares(canvas, store, rows)
    with canvas.row():
        meaning = (
            "Each bar is all there is to know of the observations. The coloured part is what the version "
            "supplies. The grey parts are the best estimate of where the rest is lost."
        )
        with canvas.card("The information budget", meaning):
            canvas.figure(bars.stacked(rows["model"].to_list(), _budget(store, rows), "Information (nats)"))
        meaning = (
            "The information left at each stage, with 95% intervals. The regressions give lower bounds: "
            "the inputs hold at least this much."
        )
        with canvas.card(f"From observations to {model}", meaning):
            canvas.figure(_stages(store, own))
    meaning = (
        "The best estimate of each share, and the bound that has been shown for it. The shares sum to 100%. "
        "Noise is sensor noise and drift, which no model can supply. Unresolved is what the regressions "
        "would lose even with exact inputs."
    )
    with canvas.card("Shares of the missing information", meaning):
        canvas.html(_share_table(store, results))
    with canvas.card("Efficiencies", "The part of its input's information that each stage passes on."):
        canvas.html(_efficiency_table(store, results))
    _in_sample(canvas, store, results.filter(model=model))
    canvas.download(results, f"efficiencies-{own['target']}")


def _shares(canvas: Canvas, store: Store, rows: pl.DataFrame) -> None:
    is_held_out, models = pl.col("method") == "held-out", rows["model"].to_list()
    colours = [store.look(model).colour for model in models]
    # A held-out share has a measured bound on one side only.
    rows = rows.with_columns(
        pl.when(is_held_out)
        .then(f"{source}_share")
        .otherwise(f"{source}_share_high")
        .alias(f"{source}_share_high")
        for source in _SOURCES
    )
    ends = rows.select(pl.col(f"^({'|'.join(_SOURCES)})_share.*$")).unpivot()["value"].drop_nulls().to_numpy()
    axis = {"range": [ends.min(initial=0) - 0.02, ends.max(initial=0.5) + 0.02], "tickformat": ".0%"}
    with canvas.row():
        for source, (title, meaning) in _SOURCES.items():
            with canvas.card(title, meaning):
                if rows[f"{source}_share"].is_null().all():
                    canvas.note(" ".join(["There is no share to show.", *rows["note"].drop_nulls().head(1)]))
                    continue
                is_unshown = (rows[f"{source}_share_low"] <= 0).fill_null(False).to_list()
                shares = Estimates(f"{title} share", rows, f"{source}_share", colours, is_unshown)
                canvas.figure(bars.bars(models, [shares], "Share of what is missing", xaxis=axis))
    split = rows.drop_nulls("forcing_share")
    if "held-out" in split["method"]:
        canvas.note(
            "A bar is the best estimate. Its line reaches down to the least that the source has been shown "
            "to lose. A hatched bar may be nothing at all."
        )
    if names := split.filter(~is_held_out)["model"].to_list():
        canvas.note(
            f"For {listed(names)} the shares are in-sample, and the forcing's also holds observation error."
        )
    if names := split.filter(pl.col("parameter_share").is_null())["model"].to_list():
        canvas.note(
            f"The parameters have no bound for {listed(names)}, so their share counts as structure. A bound "
            f"needs the version's `parameters`, at {FEWEST_SITES} or more stations that lie apart."
        )


def _budget(store: Store, rows: pl.DataFrame) -> list[Estimates]:
    supplied = pl.col("model_nats").clip(0)
    missing = pl.col("entropy_nats") - supplied
    parts = rows.select(
        *(pl.col(column) * missing for column, *_ in _BUDGET.values()),
        supplied=supplied,
        unsplit=pl.when(pl.col("forcing_share").is_null()).then(missing),
    )
    groups = [
        Estimates("Supplied", parts, "supplied", [store.look(name).colour for name in rows["model"]]),
        *(Estimates(title, parts, *look) for title, look in _BUDGET.items()),
        Estimates("Not split", parts, "unsplit", faded(GREY, 0.2), True),
    ]
    return [group for group in groups if parts[group.column].is_not_null().any()]


def _stages(store: Store, own: Row) -> go.Figure:
    known = [name for name in _QUANTITIES if own[name] is not None]
    values = pl.DataFrame(
        [[own[name + end] for end in ("", "_low", "_high")] for name in known],
        dict.fromkeys(("nats", "nats_low", "nats_high"), pl.Float64),
        orient="row",
    ).with_columns(
        climate=pl.Series(
            [own["climatology_nats"] if n == "forcing_nats" else None for n in known], dtype=pl.Float64
        )
    )
    colours = [
        store.look(own["model"]).colour if name == "model_nats" else faded(GREY, 0.45) for name in known
    ]
    groups = [Estimates("Information", values, "nats", colours)]
    if values["climate"].is_not_null().any():
        groups.append(Estimates("Station and season alone", values, "climate", GREY, True))
    return bars.bars([_QUANTITIES[name] for name in known], groups, "Information (nats)", barmode="overlay")


def _share_table(store: Store, results: pl.DataFrame) -> Markup:
    def cell(row: Row, column: str) -> str:
        if row["method"] == "paper":
            return markup.estimate(row, column, 2)
        return markup.figures(*share_with_bound(row, column))

    rows = (
        [
            _version(store, row),
            *(cell(row, column) for column in SHARES.values()),
            row["leading_source"] or "cannot tell",
        ]
        for row in results.to_dicts()
    )
    return markup.table(["Version", *(name.capitalize() for name in SHARES), "Largest source"], rows)


def _efficiency_table(store: Store, results: pl.DataFrame) -> Markup:
    rows = (
        [_version(store, row), *(markup.estimate(row, f"{source}_efficiency", 2) for source in _SOURCES)]
        for row in results.to_dicts()
    )
    return markup.table(["Version", *(title for title, _ in _SOURCES.values())], rows)


def _version(store: Store, row: Row) -> Markup:
    chip = markup.chip(row["model"], store.look(row["model"]))
    return chip + markup.lesser("in-sample") if row["method"] == "paper" else chip


def _in_sample(canvas: Canvas, store: Store, results: pl.DataFrame) -> None:
    model, target = results["model", "target"].row(0)
    checks = store.sql("from paper_checks where model = ? and target = ?", model, target)
    title = "Held out beside in-sample"
    meaning = (
        "The 2016 recipe scores its regressions on the data that they were fitted to, which flatters the "
        "inputs."
    )
    if "paper" not in results["method"]:
        with canvas.card(title, meaning):
            canvas.empty(
                "The in-sample recipe has not been run.", condition='with "paper" in [benchmark] methods'
            )
        return
    colour = store.look(model).colour
    with canvas.row():
        with canvas.card(title, meaning):
            groups = []
            for row in results.to_dicts():
                ends = {
                    f"nats{end}": [row[name + end] for name in _QUANTITIES] for end in ("", "_low", "_high")
                }
                is_paper = row["method"] == "paper"
                values = pl.DataFrame(ends, dict.fromkeys(ends, pl.Float64))
                groups.append(
                    Estimates("In-sample" if is_paper else "Held out", values, "nats", colour, is_paper)
                )
            canvas.figure(bars.bars(list(_QUANTITIES.values()), groups, "Information (nats)"))
        for check in checks.drop_nulls("meaningless_efficiency").to_dicts():
            meaning = (
                f"Given weather from another place and season, the recipe still scores "
                f"{words.percent(check['meaningless_efficiency'])}, against "
                f"{words.percent(check['real_efficiency'])} "
                f"with the real weather, at {words.count(len(check['control_sites']), 'station')}. "
                "That part is memory."
            )
            with canvas.card("The score of meaningless input", meaning):
                values = pl.DataFrame({"score": [check["real_efficiency"], check["meaningless_efficiency"]]})
                scores = Estimates("Forcing efficiency", values, "score", [colour, GREY], True)
                labels, axis = ["Real weather", "Meaningless weather"], {"range": [0, 1], "tickformat": ".0%"}
                canvas.figure(bars.bars(labels, [scores], "In-sample forcing efficiency", xaxis=axis))
                if check["n_unconverged"]:
                    canvas.note(
                        f"{check['n_unconverged']} of {check['n_regressions']} regressions did not converge."
                    )


PAGE = Page(
    "Uncertainty",
    "stacked_bar_chart",
    "Whether the missing information lies in the forcing, the parameters or the structure.",
    draw,
)
